"""The character file: references, elements, variants and stacks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from judgekit.records.errors import ErrorCollector, format_suggestion
from judgekit.records.identifiers import make_ledger_id
from judgekit.records.trials import ChangeKind
from judgekit.spec.paths import resolve_user_path
from judgekit.spec.validation import (
    ConfigLocation,
    ExistingPath,
    HexColor,
    ImagePaths,
    NameList,
    NonBlankText,
    StrictNumber,
    TomlTable,
    read_toml,
)

MAX_VARIANTS = 10_000
STRIPPED_VARIANT_NAME = "removed"


class RegionConfig(TomlTable):
    """An element's region: exactly one of a color, a mask file, layer names and a box in pixels."""

    color: HexColor | None = None
    mask: ExistingPath | None = None
    layers: NameList | None = None
    box: tuple[StrictNumber, StrictNumber, StrictNumber, StrictNumber] | None = None

    @model_validator(mode="after")
    def _validate_single_kind(self) -> Self:
        if sum(bool(kind) for kind in (self.color, self.mask, self.layers, self.box)) != 1:
            raise ValueError("needs exactly one of color, mask, layers and box")
        if self.box and not (0 <= self.box[0] < self.box[2] and 0 <= self.box[1] < self.box[3]):
            raise ValueError("a box is [left, top, right, bottom] in pixels from the top left corner")
        return self


def _expand_region_shorthand(value: object) -> object:
    if isinstance(value, str):
        return {"color" if value.startswith("#") else "mask": value}
    return {"box": value} if isinstance(value, list) else value


RegionOrShorthand = Annotated[RegionConfig, BeforeValidator(_expand_region_shorthand)]


def _validate_signed_fraction(amount: float) -> float:
    if abs(amount) > 1:
        raise ValueError("should be from -1 to 1: write -0.16 for 16% less")
    return amount


SignedFraction = Annotated[StrictNumber, AfterValidator(_validate_signed_fraction)]


class SuppliedImageFields(TomlTable):
    """The keys that variants and stacks share, which describe an image supplied by the user."""

    description: str = ""
    image: ExistingPath | None = None
    regions: dict[str, RegionOrShorthand] = {}
    pose: ExistingPath | None = None
    rebuilds: NonBlankText | None = None
    locks: NameList = []

    @model_validator(mode="after")
    def _validate_rebuild_keys(self) -> Self:
        if (self.rebuilds or self.locks) and not (self.rebuilds and self.locks and self.image):
            raise ValueError("a rebuilt picture needs all of image, rebuilds (the variant) and locks (the color)")
        return self


class Variant(SuppliedImageFields):
    """A table under `elements.NAME.variants`: one change to one element."""

    swap: dict[str, NonBlankText] = {}
    strip: bool = False
    fill: bool = False
    edit: NonBlankText | None = None
    mask: ExistingPath | None = None
    saturation: SignedFraction = 0
    hue: Annotated[StrictNumber, Field(ge=-360, le=360)] = 0
    lightness: SignedFraction = 0
    change: Annotated[ChangeKind | None, BeforeValidator(lambda word: str(word).lower())] = None

    @property
    def has_color_shift(self) -> bool:
        """Return whether the variant shifts saturation, hue or lightness."""
        return bool(self.saturation or self.hue or self.lightness)

    @model_validator(mode="after")
    def _validate_single_kind(self) -> Self:
        if sum(map(bool, (self.image or self.edit, self.swap, self.strip, self.fill, self.has_color_shift))) != 1:
            raise ValueError(
                "needs exactly one of image, edit, swap, strip, fill and a shift (saturation, hue, lightness)"
            )
        return self


class Stack(SuppliedImageFields):
    """A table under `stacks`: a combination `of` variants, or a supplied image that `changes` several elements."""

    of: NameList = []
    changes: NameList = []

    @model_validator(mode="after")
    def _validate_single_kind(self) -> Self:
        if bool(self.of) == bool(self.image) or (self.of and self.changes):
            raise ValueError("needs either `of`, or an `image` with its `changes`")
        if self.image and not (self.changes or self.rebuilds):
            raise ValueError("needs `changes`: the elements that differ in this picture")
        if self.of and len(set(self.of)) < 2:
            raise ValueError("`of` needs two variants or more")
        return self


def _validate_tolerance_fraction(amount: float) -> float:
    if not 0 < amount <= 1:
        raise ValueError("should be over 0 and up to 1: write 0.1 for 10% either way")
    return amount


def _validate_tolerance_degrees(amount: float) -> float:
    if not 1 <= amount <= 180:
        raise ValueError("should be in degrees, from 1 to 180: write 8 for 8 degrees either way")
    return amount


class ToleranceConfig(TomlTable):
    """The user's limits on an element's color shift in either direction: fractions, or degrees for `hue`."""

    saturation: Annotated[StrictNumber, AfterValidator(_validate_tolerance_fraction)] | None = None
    hue: Annotated[StrictNumber, AfterValidator(_validate_tolerance_degrees)] | None = None
    lightness: Annotated[StrictNumber, AfterValidator(_validate_tolerance_fraction)] | None = None

    @model_validator(mode="after")
    def _validate_not_empty(self) -> Self:
        if not (self.saturation or self.hue or self.lightness):
            raise ValueError("needs saturation, hue or lightness, such as { saturation = 0.1, hue = 8 }")
        return self


class Element(TomlTable):
    """A table under `elements`: one part or property of the design."""

    description: str = ""
    layers: NameList = []
    region: RegionOrShorthand | None = None
    keep: NonBlankText | None = None
    tolerance: ToleranceConfig | None = None
    strip: bool | None = None
    mask: ExistingPath | None = None
    variants: dict[str, Any] = {}


def _parse_faces_setting(value: object, info: ValidationInfo) -> object:
    assert isinstance(info.context, Path)
    if not isinstance(value, bool | str):
        raise ValueError("should be true, or the folder of the face models in quotes")
    return resolve_user_path(info.context, value) if isinstance(value, str) else value


class _CharacterTable(TomlTable):
    """The top-level keys of a character file."""

    name: NonBlankText | None = None
    id: NonBlankText | None = None
    description: str = ""
    references: ImagePaths = []
    layers: ExistingPath | None = None
    pose: ExistingPath | None = None
    controls: ImagePaths = []
    lookalikes: ImagePaths = []
    faces: Annotated[bool | Path, BeforeValidator(_parse_faces_setting)] = False
    elements: dict[str, Any] = {}
    stacks: dict[str, Any] = {}


@dataclass(frozen=True)
class Character:
    """A parsed character file, with resolved paths.

    Attributes:
        id: The ledger id, derived from the `id` key or else from the name.
        variants: The valid variants, keyed by (element name, variant name).
        id_given: Whether the file sets `id` explicitly.
        faces: Whether to match by face. A path enables it, and is the directory of the face models.
    """

    location: ConfigLocation
    id: str
    name: str
    description: str
    references: list[Path]
    layers: Path | None
    pose: Path | None
    controls: list[Path]
    lookalikes: list[Path]
    elements: dict[str, Element]
    variants: dict[tuple[str, str], Variant]
    stacks: dict[str, Stack]
    id_given: bool = False
    faces: bool | Path = False

    @property
    def unrelated_paths(self) -> list[Path]:
        """Return the controls, excluding any references and lookalikes that a glob pattern also matched."""
        return [path for path in self.controls if path not in self.lookalikes + self.references]

    def to_resolved_dict(self) -> dict[str, object]:
        """Return the spec as it is stored, with all paths and patterns resolved."""
        resolved = {key: value for key, value in vars(self).items() if key not in ("location", "variants")}
        resolved["elements"] = {
            name: element.model_dump(exclude={"variants"}) for name, element in self.elements.items()
        }
        resolved["variants"] = {
            ".".join(key): variant.model_dump(exclude_defaults=True) for key, variant in self.variants.items()
        }
        resolved["stacks"] = {name: stack.model_dump(exclude_defaults=True) for name, stack in self.stacks.items()}
        return resolved


def read_character(path: Path, errors: ErrorCollector) -> Character | None:
    """Read a character file as `parse_character` does, adding its errors to `errors`."""
    with errors.capture_errors():
        return parse_character(read_toml(path), ConfigLocation(path, errors))
    return None


def parse_character(data: dict[str, Any], location: ConfigLocation) -> Character | None:
    """Return the valid parts of the character in `data`, or None. Errors are added to `location.errors`."""
    character_table = location.parse_table(_CharacterTable, data, allow_partial=True)
    if character_table is None:
        return None
    present_keys = {key.lower() for key, value in data.items() if value != []}
    if "name" not in present_keys:
        location.child("name").add_error("is missing")
    if not present_keys & {"references", "layers"}:
        location.child("references").add_error("is missing: give a reference picture, or `layers`")

    elements: dict[str, Element] = {}
    variants: dict[tuple[str, str], Variant] = {}
    # Includes invalid variants, so that a reference to one is not reported as a second error.
    declared_variants: list[str] = []
    for name, table in character_table.elements.items():
        if "." in name or not name.strip():
            location.child("elements", name).add_error("an element needs a name without a dot")
        element = elements[name] = (
            location.child("elements", name).parse_table(Element, table, allow_partial=True) or Element()
        )
        tables = dict(element.variants)
        if element.strip or (element.strip is None and element.layers and not tables):
            tables.setdefault(STRIPPED_VARIANT_NAME, {"strip": True})
        declared_variants += [f"{name}.{label}" for label in tables]
        if len(declared_variants) + len(character_table.stacks) > MAX_VARIANTS:
            location.child("elements").add_error(f"has more than the limit of {MAX_VARIANTS:,} variants")
            return None
        for label, variant_table in tables.items():
            if variant := location.child("elements", name, "variants", label).parse_table(Variant, variant_table):
                variants[name, label] = variant
    stacks = {
        name: stack
        for name, table in character_table.stacks.items()
        if (stack := location.child("stacks", name).parse_table(Stack, table))
    }

    character = Character(
        location,
        make_ledger_id(character_table.id or character_table.name or ""),
        character_table.name or "",
        character_table.description,
        character_table.references,
        character_table.layers,
        character_table.pose,
        character_table.controls,
        character_table.lookalikes,
        elements,
        variants,
        stacks,
        bool(character_table.id),
        character_table.faces,
    )
    _validate_references(character, set(declared_variants), set(character_table.stacks))
    return character


def _validate_references(character: Character, variants: set[str], stacks: set[str]) -> None:
    """Report each element, variant or stack name that is used but not defined."""

    def require_known_names(location: ConfigLocation, names: list[str], known_names: set[str], kind: str) -> None:
        for name in names:
            if name not in known_names:
                location.add_error(f"there is no {kind} '{name}'.{format_suggestion(name, sorted(known_names))}")

    elements, variants_and_stacks = set(character.elements), variants | stacks
    tables: list[tuple[ConfigLocation, SuppliedImageFields]] = [
        (character.location.child("elements", element, "variants", name), variant)
        for (element, name), variant in character.variants.items()
    ]
    for name, stack in character.stacks.items():
        location = character.location.child("stacks", name)
        tables.append((location, stack))
        require_known_names(location.child("of"), stack.of, variants, "variant")
        require_known_names(location.child("changes"), stack.changes, elements, "element")
        if name in variants:
            location.add_error("has the name of a variant")
    for location, fields in tables:
        require_known_names(location.child("regions"), list(fields.regions), elements, "element")
        require_known_names(location.child("locks"), fields.locks, elements, "element")
        require_known_names(
            location.child("rebuilds"),
            [fields.rebuilds] if fields.rebuilds else [],
            variants_and_stacks,
            "variant or stack",
        )
        if fields.pose and not character.pose:
            location.child("pose").add_error("needs the reference's pose too: add `pose` at the top of the character")
