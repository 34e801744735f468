"""The study file: one character, one panel, and the arms to compare."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from judgekit.judges.local.provider import LOCAL_PANEL
from judgekit.records.errors import ErrorCollector
from judgekit.spec.character import Character
from judgekit.spec.protocol import ProtocolConfig, parse_character_value, parse_protocol, read_character_or_protocol
from judgekit.spec.validation import (
    ConfigLocation,
    ExistingPath,
    ImagePaths,
    NameList,
    NonBlankText,
    TomlTable,
    read_toml,
)

MAX_ARMS, MAX_STUDY_IMAGES = 30, 2_000


class _ArmImageTable(TomlTable):
    image: ExistingPath
    prompt: NonBlankText | None = None


class _ArmTable(TomlTable):
    name: NonBlankText | None = None
    generator: NonBlankText | None = None
    base_model: NonBlankText
    pictures: list[Any] = []
    images: ImagePaths = []
    prompts: NameList = []

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if bool(self.pictures) == bool(self.images) or (self.pictures and self.prompts):
            raise ValueError("needs either `pictures`, each an image with its prompt, or `images` and `prompts`")
        if not (self.name or self.generator):
            raise ValueError("needs a `generator` or a `name`")
        return self


class _StudyTable(TomlTable):
    character: Any = None
    protocol: ExistingPath | None = None
    judges: list[Any] = []
    question: Any = None
    seed: Any = None
    budget_usd: Any = None
    prompts: NameList = []
    arms: Annotated[list[Any], Field(max_length=MAX_ARMS)] = []


@dataclass(frozen=True)
class ArmConfig:
    """One generator configuration in a study. `images` pairs each path with its scene prompt, if it has one."""

    name: str
    generator: str
    base_model: str
    images: list[tuple[Path, str | None]]  # each with its scene prompt
    location: ConfigLocation


def read_study(
    path: Path, errors: ErrorCollector, judges: list[str]
) -> tuple[ProtocolConfig, Character | None, list[ArmConfig]]:
    """Return the valid parts of a study, adding its errors to `errors`. The study's keys override its protocol's."""
    location = ConfigLocation(path, errors)
    study = location.parse_table(_StudyTable, read_toml(path), allow_partial=True) or _StudyTable()
    if not study.arms and not errors.issues:
        location.child("arms").add_error("is missing: give one [[arms]] table for each generator")
    parsed_arms = [
        _parse_arm(table, study.prompts, location.child("arms", index)) for index, table in enumerate(study.arms)
    ]
    arms = [arm for arm in parsed_arms if arm]
    for name, count in Counter(arm.name for arm in arms).items():
        if count > 1:
            location.child("arms").add_error(f"two arms are called '{name}'; give each its own `name`")
    if sum(len(arm.images) for arm in arms) > MAX_STUDY_IMAGES:
        location.child("arms").add_error(f"have more than the limit of {MAX_STUDY_IMAGES:,} pictures")
    if study.protocol and study.judges:
        location.child("judges").add_error("give either a `protocol` or [[judges]], not both")

    character = (
        read_character_or_protocol(study.protocol, errors)
        if study.protocol and study.character is None
        else parse_character_value(study.character, location.child("character"))
    )
    if character is None:
        errors.raise_if_any()
    protocol_data = {"judges": study.judges or list(LOCAL_PANEL)}
    if study.protocol:
        protocol_data, location = (
            {key.lower(): value for key, value in read_toml(study.protocol).items()},
            ConfigLocation(study.protocol, errors),
        )
    protocol_data |= study.model_dump(include={"question", "seed", "budget_usd"}, exclude_none=True)
    return *parse_protocol(protocol_data, location, character, judges), arms


def _parse_arm(table: object, shared_prompts: list[str], location: ConfigLocation) -> ArmConfig | None:
    arm = location.parse_table(_ArmTable, table)
    if arm is None:
        return None
    image_tables = [
        location.child("pictures", index).parse_table(_ArmImageTable, image_table)
        for index, image_table in enumerate(arm.pictures)
    ]
    images = [(image_table.image, image_table.prompt) for image_table in image_tables if image_table]
    if arm.images:
        prompts: list[str | None] = [*(arm.prompts or shared_prompts)] or [None] * len(arm.images)
        if len(prompts) != len(arm.images):
            location.add_error(f"has {len(arm.images)} images for {len(prompts)} prompts; they are paired in order")
        images = list(zip(arm.images, prompts, strict=False))
    name = arm.name or arm.generator or ""
    return ArmConfig(name, arm.generator or name, arm.base_model, images, location)
