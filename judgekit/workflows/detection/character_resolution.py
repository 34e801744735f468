"""Resolve command arguments to characters and to the directories of the local models."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from judgekit.engine.blinded_image_cache import BlindedImageCache, open_image_cache
from judgekit.engine.experiment_config import ExperimentConfig, build_experiment_config
from judgekit.engine.options import RunOptions
from judgekit.judges.local.provider import LOCAL_PANEL
from judgekit.judges.registry import get_provider
from judgekit.records.errors import ErrorCollector, InputError, make_input_error
from judgekit.records.identifiers import make_ledger_id
from judgekit.records.judging import Seat
from judgekit.spec.cast import CastEntry
from judgekit.spec.character import Character
from judgekit.spec.protocol import parse_protocol, read_character_or_protocol
from judgekit.spec.validation import ConfigLocation, read_toml
from judgekit.store.database import Store
from judgekit.store.history.character_identity import CurrentCharacter, is_character_file, resolve_current_character
from judgekit.store.location import DATABASE_FILENAME
from judgekit.workflows.detection.gallery_builder import GalleryCharacter


def load_character_by_name(name: str, store_directory: Path) -> Character:
    """Load a character from a character file, a protocol, or the file that the store records for `name`.

    Raises InputError if `name` is unknown or the file is invalid.
    """
    if is_character_file(name):
        character = read_character_or_protocol(Path(name), errors := ErrorCollector())
        errors.raise_if_any()
    else:
        current_character = _resolve_stored_character(name, store_directory)
        if (character := current_character.character) is None:
            raise make_input_error(
                f"no longer describes '{name}'; give that character's .toml file",
                current_character.stored_character.source,
            )
        character.location.errors.raise_if_any()
    assert character
    return character


def _resolve_stored_character(name: str, store_directory: Path) -> CurrentCharacter:
    try:
        if not (store_directory / DATABASE_FILENAME).exists():
            raise make_input_error(f"knows no character '{name}' yet; give the character's .toml file", store_directory)
        with Store(store_directory) as store:
            return resolve_current_character(store, name)
    except InputError:
        if Path(name).exists():
            raise make_input_error(
                "is not a character; the first argument is its .toml file or its name", name
            ) from None
        raise


def resolve_cast_entry(name: str, store_directory: Path, cast_entries: Sequence[CastEntry]) -> CastEntry:
    """Return the entry for `name`. A character file, which may hold tolerances, takes precedence over a directory."""
    matches = [
        cast_entry
        for cast_entry in cast_entries
        if make_ledger_id(name) in (make_ledger_id(cast_entry.id), make_ledger_id(cast_entry.name))
    ]
    if matches and matches[0].character:
        return matches[0]
    try:
        return CastEntry.from_character(load_character_by_name(name, store_directory))
    except InputError:
        if matches:
            return matches[0]
        raise


def merge_distinct_characters(
    character: GalleryCharacter, others: Sequence[GalleryCharacter]
) -> list[GalleryCharacter]:
    """Return `character`, followed by `others` without duplicates.

    A cast usually includes the character itself, perhaps under another name, and it must not be its own negative.
    """
    characters = [character]
    for other in others:
        if not any(_is_same_character(existing, other) for existing in characters):
            characters.append(other)
    return characters


def _is_same_character(first: GalleryCharacter, second: GalleryCharacter) -> bool:
    names = [{make_ledger_id(character.id), make_ledger_id(character.name)} for character in (first, second)]
    digests = [{image.digest for image in character.references} for character in (first, second)]
    return bool(names[0] & names[1] or digests[0] & digests[1])


def read_judge_configs(name: str) -> list[Seat]:
    """Return the judges of `name` if it is a protocol file, since they may configure the local models' directories."""
    data = read_toml(Path(name)) if is_character_file(name) else {}
    return parse_protocol(data, ConfigLocation(Path(name), ErrorCollector()))[0].seats if data else []


def get_model_directories(judge_configs: Sequence[Seat]) -> dict[str, str]:
    """Return the configured directory of each local model, by model ID."""
    return {
        judge_config.model_id: judge_config.folder
        for judge_config in judge_configs
        if get_provider(judge_config).calibrates and judge_config.folder
    }


@contextmanager
def open_local_experiment(
    character: Character, options: RunOptions
) -> Iterator[tuple[ExperimentConfig, BlindedImageCache]]:
    """Yield a configuration and image cache with the default canvas, so that labels do not depend on a protocol."""
    config = build_experiment_config(
        parse_protocol({"judges": list(LOCAL_PANEL)}, character.location, character)[0], character
    )
    config.errors.raise_if_any()
    with open_image_cache(config, options) as image_cache:
        yield config, image_cache
