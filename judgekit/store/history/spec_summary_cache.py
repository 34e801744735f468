"""Summaries of character files for the ledgers, cached until a file changes, since the parser is slow to import."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from judgekit.analysis.definitions import Definitions
from judgekit.records.errors import ErrorCollector
from judgekit.records.filesystem import list_images
from judgekit.records.identifiers import compute_fingerprint
from judgekit.records.serialization import from_builtins
from judgekit.store.database import Store
from judgekit.store.digest_cache import get_spec_summary, save_spec_summary
from judgekit.store.history import image_digests
from judgekit.store.history.definition_reader import read_definitions

if TYPE_CHECKING:
    from judgekit.spec.character import Character

CACHE_VERSION = 2  # increment when the same files would give a different summary


@dataclass(frozen=True)
class RegionSummary:
    """The definition and cache key of one element's region."""

    key: str  # cache key of the region's digest
    given: dict[str, Any]  # the element's `region` and `layers`
    painted: float  # the mask's modification time in Unix seconds; 0 without a mask


@dataclass(frozen=True)
class SpecSummary:
    """The parts of a character file that the ledgers need."""

    file: str
    id: str
    id_given: bool
    name: str
    reference: str  # the reference's digest
    elements: list[str]
    pictures: list[str]  # names of the variants and stacks
    keeps: dict[str, str]
    regions: dict[str, RegionSummary] = field(default_factory=dict)
    definitions: Definitions = field(default_factory=Definitions)


@dataclass(frozen=True)
class _CachedSpecSummary:
    """A summary with the files and directories it depends on; `state` is their fingerprint."""

    outline: SpecSummary
    files: list[str]
    folders: dict[str, bool]  # directory path to whether it is listed recursively
    state: str


def summarize_spec(character: Character, reference_digest: str) -> SpecSummary:
    """Return the summary of `character`, without its regions and definitions."""
    declared = [(name, label) for name, element in character.elements.items() for label in element.variants]
    return SpecSummary(
        str(character.location.file.resolve()),
        character.id,
        character.id_given,
        character.name,
        reference_digest,
        list(character.elements),
        [*dict.fromkeys(map(".".join, [*declared, *character.variants])), *character.stacks],
        {name: element.keep for name, element in character.elements.items() if element.keep},
    )


def _summarize_with_regions(store: Store, character: Character, reference_digest: str) -> SpecSummary:
    keys = image_digests.compute_region_keys(store, character)
    regions = {
        name: RegionSummary(
            keys[name],
            element.model_dump(mode="json", include={"region", "layers"}),
            element.region.mask.stat().st_mtime if element.region and element.region.mask else 0,
        )
        for name, element in character.elements.items()
    }
    return replace(summarize_spec(character, reference_digest), regions=regions)


def read_spec_summary(store: Store, path: Path, *, strict: bool) -> SpecSummary:
    """Return the summary of the file at `path`, cached if possible. Raises like `parse_character_file`."""
    key = compute_fingerprint(CACHE_VERSION, image_digests.CACHE_VERSION, str(path.resolve()))
    if stored := get_spec_summary(store, key):
        cached = from_builtins(_CachedSpecSummary, stored)
        with suppress(OSError):
            if _fingerprint_files(cached.files, cached.folders) == cached.state:
                return cached.outline
    started_ns = time.time_ns()
    character = parse_character_file(path, strict=strict)
    summary = _summarize_with_regions(store, character, image_digests.get_reference_digest(store, character))
    definitions, input_files = read_definitions(store, character)
    summary = replace(summary, definitions=definitions)
    # The paths are not resolved, since a symbolic link can be retargeted.
    watched_paths = [
        file.absolute()
        for file in (path, character.location.file, *image_digests.get_artwork_files(character).values(), *input_files)
    ]
    if not character.location.errors.issues and image_digests.are_unmodified_since(watched_paths, started_ns):
        # A new file can match a glob pattern or appear in the layers directory.
        directories = {str(reference.absolute().parent): False for reference in character.references[:1]}
        directories |= (
            {str(character.layers.absolute()): True} if character.layers and character.layers.is_dir() else {}
        )
        files = list(map(str, watched_paths))
        save_spec_summary(
            store, key, _CachedSpecSummary(summary, files, directories, _fingerprint_files(files, directories))
        )
    return summary


def parse_character_file(path: Path, *, strict: bool) -> Character:
    """Return the character of a character or protocol file. Raises InputError if the file is invalid.

    Unless `strict`, errors that do not concern the reference are ignored, so that they hide no change to it.
    """
    from judgekit.spec.protocol import read_character_or_protocol

    character = read_character_or_protocol(path, errors := ErrorCollector())
    keys = (issue.key.removeprefix("character.") for issue in errors.issues)
    if strict or character is None or any(key.startswith(("references", "layers")) for key in keys):
        errors.raise_if_any()
    assert character
    return character


def _fingerprint_files(files: list[str], directories: dict[str, bool]) -> str:
    listings = [list_images(Path(directory), recursive=is_recursive) for directory, is_recursive in directories.items()]
    return compute_fingerprint(
        [image_digests.format_file_signature(Path(file).stat()) for file in files],
        [list(map(str, listing)) for listing in listings],
    )
