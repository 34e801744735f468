"""The protocol file: the question, the panel of judges and the image generator."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from judgekit.judges.registry import get_provider, load_provider
from judgekit.records.errors import ErrorCollector, InputError, make_input_error
from judgekit.records.judging import DEFAULT_QUESTION, GeneratorConfig, Price, Seat
from judgekit.spec.character import Character, parse_character, read_character
from judgekit.spec.paths import resolve_user_path
from judgekit.spec.validation import (
    ConfigLocation,
    ExistingPath,
    HexColor,
    NonBlankText,
    StrictInt,
    StrictNumber,
    TomlTable,
    read_toml,
)

_DETERMINISTIC_JUDGE_REASON = "it cannot disagree with itself, so it is one judge. Choose another model for the second"


def _normalize_judge_model(model: str) -> str:
    provider_name, _, name = model.partition("/")
    if not name.strip():
        raise ValueError('should be a provider and a model, such as "openai/gpt-6.1-terra" or "local/siglip"')
    provider_name = provider_name.strip().lower()
    try:
        return f"{provider_name}/{load_provider(provider_name).model_named(name.strip())}"
    except InputError as error:
        raise ValueError(str(error)) from None


def _normalize_generator_model(model: str) -> str:
    provider_name, slash, name = model.partition("/")
    if model.lower() != "comfyui" and not (provider_name.lower() == "openai" and name):
        raise ValueError('should be "comfyui" or an OpenAI image model, such as "openai/gpt-image-2.6-flare"')
    return provider_name.lower() + slash + name


def _validate_base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('should be an address such as "http://localhost:8080/v1"')
    if parts.username or parts.password or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query):
        raise ValueError(
            "must hold no password or query other than api-version, because it is stored; name the key with api_key_env"
        )
    return url


def _validate_variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name) or re.search(r"(?=.*[a-z])(?=.*\d)[A-Za-z\d]{24}", name):
        raise ValueError("should be the name of an environment variable, never the key itself")
    return name


BaseUrl = Annotated[NonBlankText, AfterValidator(_validate_base_url)]
EnvironmentVariableName = Annotated[NonBlankText, AfterValidator(_validate_variable_name)]
UsdAmount = Annotated[StrictNumber, Field(ge=0)]
Concurrency = Annotated[StrictInt, Field(ge=1, le=256)]


class _PriceTable(TomlTable):
    input: UsdAmount
    output: UsdAmount
    cached_input: UsdAmount | None = None


class _JudgeTable(TomlTable):
    model: Annotated[NonBlankText, AfterValidator(_normalize_judge_model)]
    name: NonBlankText | None = None
    base_url: BaseUrl | None = None
    api_key_env: EnvironmentVariableName | None = None
    concurrency: Concurrency | None = None
    effort: Annotated[NonBlankText, AfterValidator(str.lower)] | None = None
    max_tokens: Annotated[StrictInt, Field(ge=16, le=20_000)] | None = None
    price: dict[str, Any] | None = None
    folder: ExistingPath | None = None

    @model_validator(mode="after")
    def _validate_provider_keys(self) -> Self:
        provider_name = self.model.partition("/")[0]
        if unsupported_keys := sorted(self.model_fields_set - {"model"} - load_provider(provider_name).settings):
            article = "an" if provider_name[0] in "aeiou" else "a"
            raise ValueError(f"{article} {provider_name} judge takes no {' or '.join(unsupported_keys)}")
        return self


class _GeneratorTable(TomlTable):
    model: Annotated[NonBlankText, AfterValidator(_normalize_generator_model)] = "comfyui"
    base_url: BaseUrl | None = None
    api_key_env: EnvironmentVariableName | None = None
    workflow: ExistingPath | None = None
    quality: Annotated[NonBlankText, AfterValidator(str.lower)] | None = None
    price_per_image: UsdAmount | None = None
    concurrency: Concurrency = GeneratorConfig.concurrency


class CanvasSettings(TomlTable):
    """The `canvas` table: the size in pixels and the background color to which all images are normalized."""

    size: Annotated[StrictInt, Field(ge=128, le=2048)] = 1024
    background: HexColor = (255, 255, 255)


class _ProtocolTable(TomlTable):
    """The top-level keys of a protocol file."""

    character: Any = None
    question: NonBlankText = DEFAULT_QUESTION
    seed: Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)] = 0
    budget_usd: UsdAmount | None = None
    repeats: Annotated[StrictInt, Field(ge=1, le=25)] = 1
    judges: Annotated[list[Any], Field(max_length=50)] = []
    generator: dict[str, Any] | None = None
    canvas: dict[str, Any] = {}


@dataclass(frozen=True)
class ProtocolConfig:
    """A parsed protocol file. `seats` holds the configuration of each judge on the panel."""

    location: ConfigLocation
    question: str
    seed: int
    budget_usd: float | None
    repeats: int
    seats: list[Seat]
    generator: GeneratorConfig | None
    canvas: CanvasSettings

    def to_resolved_dict(self) -> dict[str, object]:
        """Return the protocol as it is stored, without its location."""
        return {key: value for key, value in vars(self).items() if key != "location"}


def read_protocol(
    path: Path, errors: ErrorCollector, character: Path | None = None, judges: Sequence[str] = ()
) -> tuple[ProtocolConfig, Character | None]:
    """Read a protocol file, or the protocol.toml in a directory, as `parse_protocol` does.

    Raises InputError if the file is unreadable, is not TOML, or is a character file.
    """
    path = path / "protocol.toml" if path.is_dir() else path
    data = read_toml(path)
    if {"references", "layers", "elements"} & {key.lower() for key in data} and "judges" not in data:
        raise make_input_error("describes a character. Give the protocol that names it, such as protocol.toml", path)
    return parse_protocol(data, ConfigLocation(path, errors), character, judges)


def parse_protocol(
    data: dict[str, Any],
    location: ConfigLocation,
    character: Path | Character | None = None,
    judges: Sequence[str] = (),
) -> tuple[ProtocolConfig, Character | None]:
    """Return the valid parts of the protocol and its character. Errors are added to `location.errors`.

    `character` and `judges` override the values in `data`.
    """
    protocol_table = location.parse_table(_ProtocolTable, data, allow_partial=True) or _ProtocolTable()
    judge_configs = [
        _parse_judge(table, location.child("judges", index)) for index, table in enumerate(protocol_table.judges)
    ]
    panel_location = ConfigLocation(Path("--judge"), location.errors) if judges else location.child("judges")
    if judges:
        judge_configs = _select_judges(
            judges, [judge_config for judge_config in judge_configs if judge_config], panel_location
        )
    if len(judge_configs) < 2:
        panel_location.add_error(
            "needs two judges or more, since one judge cannot tell its habit from the picture. "
            "A model that reads the question may be listed twice."
        )
    protocol = ProtocolConfig(
        location,
        protocol_table.question,
        protocol_table.seed,
        protocol_table.budget_usd,
        protocol_table.repeats,
        _assign_unique_names([judge_config for judge_config in judge_configs if judge_config], panel_location),
        None
        if protocol_table.generator is None
        else _parse_generator(protocol_table.generator, location.child("generator")),
        location.child("canvas").parse_table(CanvasSettings, protocol_table.canvas) or CanvasSettings(),
    )
    if isinstance(character, Path):
        character = read_character(character, location.errors)
    elif character is None:
        character = parse_character_value(protocol_table.character, location.child("character"))
    if character and (name := _find_character_name(protocol_table.question, character.name)):
        location.child("question").add_error(
            f"holds the character's name ('{name}'), so the judges would no longer be blind. "
            'Say "the character in the reference" instead.'
        )
    return protocol, character


def _find_character_name(question: str, name: str) -> str | None:
    """Return the text in `question` that reveals `name`: all of it in any case, or one capitalized word of it.

    Words of the default question are ignored, because they reveal nothing.
    """
    question, name = (" ".join(unicodedata.normalize("NFKC", text).split()) for text in (question, name))
    common_words = set(re.findall(r"\w+", DEFAULT_QUESTION.casefold())) | {"a", "an", "and", "of"}
    if set(re.findall(r"\w+", name.casefold())) <= common_words:
        return None
    words = [word for word in re.split(r"[\s_-]+", name) if len(word) > 1 and word.casefold() not in common_words]
    for part, flags in [(name, re.IGNORECASE), *((word[0].upper() + word[1:], re.NOFLAG) for word in words)]:
        # Scripts without letter case often have no spaces between words.
        word_character = r"\d" if part.lower() == part.upper() else r"[A-Za-z\u00c0-\u052f\d]"
        if match := re.search(rf"(?<!{word_character}){re.escape(part)}(?!{word_character})", question, flags):
            return match[0]
    return None


def parse_character_value(value: object, location: ConfigLocation) -> Character | None:
    """Return the character that a `character` key names by path or defines inline; None after reporting an error."""
    if isinstance(value, dict):
        return parse_character(value, location)
    try:
        if not isinstance(value, str):
            raise ValueError("should be the path of a character file, or a [character] table")
        return read_character(resolve_user_path(location.file.parent, value), location.errors)
    except ValueError as error:
        location.add_error(str(error))
        return None


def _parse_judge(table: object, location: ConfigLocation) -> Seat | None:
    judge = location.parse_table(_JudgeTable, {"model": table} if isinstance(table, str) else table)
    if judge is None:
        return None
    price = None if judge.price is None else location.child("price").parse_table(_PriceTable, judge.price)
    return Seat(
        **judge.model_dump(exclude={"name", "price", "folder", "concurrency"}),
        concurrency=judge.concurrency or load_provider(judge.model.partition("/")[0]).concurrency,
        name=judge.name or judge.model,
        price=Price(**price.model_dump()) if price else None,
        folder=str(judge.folder) if judge.folder else None,
    )


def _select_judges(choices: Sequence[str], declared: list[Seat], location: ConfigLocation) -> list[Seat | None]:
    """Resolve `--judge` options. A declared judge keeps its settings, so that images go to its configured server."""
    labels = [
        judge_config.name
        for judge_config in _assign_unique_names(declared, ConfigLocation(location.file, ErrorCollector()))
    ]
    selected: list[Seat | None] = []
    selection_counts = Counter[str]()
    for choice in choices:
        normalized_choice = "".join(choice.casefold().split())
        matches = [
            judge_config
            for judge_config, label in zip(declared, labels, strict=True)
            if normalized_choice
            in ("".join(name.casefold().split()) for name in (label, judge_config.name, judge_config.model))
        ]
        selected.append(
            matches[selection_counts[normalized_choice] % len(matches)]
            if matches
            else _parse_judge(choice, location.child(choice))
        )
        selection_counts[normalized_choice] += 1
    return selected


def _assign_unique_names(judge_configs: list[Seat], location: ConfigLocation) -> list[Seat]:
    """Number the judges that share a name, and report duplicates that cannot vote independently."""
    name_counts, occurrence_counts = Counter(judge_config.name for judge_config in judge_configs), Counter[str]()
    renamed = []
    for judge_config in judge_configs:
        occurrence_counts[judge_config.name] += 1
        renamed.append(
            replace(judge_config, name=f"{judge_config.name}#{occurrence_counts[judge_config.name]}")
            if name_counts[judge_config.name] > 1
            else judge_config
        )
    deterministic_judges = [judge_config for judge_config in judge_configs if not get_provider(judge_config).repeatable]
    for index, judge_config in enumerate(deterministic_judges):
        if judge_config.model.casefold() in (earlier.model.casefold() for earlier in deterministic_judges[:index]):
            reason = (
                "one person is not two independent judges"
                if get_provider(judge_config).is_person
                else _DETERMINISTIC_JUDGE_REASON
            )
            location.add_error(f"{judge_config.model} is on the panel twice, but {reason}")
    if len({judge_config.name.removesuffix("#1") for judge_config in renamed}) < len(renamed):
        location.add_error("two judges have the same name")
    return renamed


def _parse_generator(table: dict[str, Any], location: ConfigLocation) -> GeneratorConfig | None:
    generator = location.parse_table(_GeneratorTable, table)
    if generator is None:
        return None
    workflow = str(generator.workflow) if generator.workflow else None
    return GeneratorConfig(**generator.model_dump(exclude={"workflow"}), workflow=workflow)


def read_character_or_protocol(path: Path, errors: ErrorCollector) -> Character | None:
    """Read the character from a character file, or from a protocol that names or contains one."""
    data, location = read_toml(path), ConfigLocation(path, errors)
    character_values = [value for key, value in data.items() if key.lower() == "character"]
    return (
        parse_character_value(character_values[0], location.child("character"))
        if character_values
        else parse_character(data, location)
    )
