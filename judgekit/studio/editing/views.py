"""Data types exchanged between the studio's pages and its editing back end."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from judgekit.records.errors import InputError, ValidationIssue

type Point = tuple[float, float]  # (x, y) as fractions of the image size, from the top left corner
type VariantOperation = Literal["recolor", "remove", "swap", "picture", "describe"]
type ImageListName = Literal["references", "controls", "lookalikes"]


class EditConflictError(InputError):
    """The files changed after the version that an edit was based on. Nothing was written."""


@dataclass(frozen=True)
class Project:
    """A character file and its protocol file."""

    key: str  # URL-safe, and unique within the studio's root directory
    name: str
    character_path: Path
    protocol_path: Path  # may not exist yet


@dataclass(frozen=True)
class UploadedFile:
    """A file uploaded by the browser. `name` is not sanitized."""

    name: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class NewVariant:
    """A requested change to one element. Only the fields that `operation` uses are read."""

    element: str
    operation: VariantOperation
    name: str = ""  # generated from the change if empty
    saturation: float = 0
    hue: float = 0
    lightness: float = 0
    layer: str = ""  # the layer to replace with `other_layer` or `image`
    other_layer: str = ""
    image: UploadedFile | None = None
    instruction: str = ""


@dataclass(frozen=True)
class VariantView:
    """Read model of a variant or a stack."""

    name: str  # "hair.dull", or a stack's name
    label: str  # "dull"
    description: str
    cache_key: str  # changes when the rendered image changes
    is_rendered: bool  # False if it requires an image generator
    is_stackable: bool  # may be a member of a stack


@dataclass(frozen=True)
class PartView:
    """Read model of an element, which the studio calls a part."""

    name: str
    description: str
    layers: list[str]  # ids
    anchor: Point | None  # an interior point; None if the element has no region
    color: str | None  # mean color, such as "#c0504d"
    cache_key: str  # changes when the region changes
    variants: list[VariantView]
    overlapping_parts: list[str]  # other parts whose masks overlap this one
    contained_parts: list[str]  # other parts whose masks lie almost entirely inside this one


@dataclass(frozen=True)
class LayerView:
    """Read model of a layer. `depth` is its nesting level."""

    id: str
    name: str
    depth: int
    visible: bool


@dataclass(frozen=True)
class ImageView:
    """Read model of an image in an image list."""

    name: str
    cache_key: str


@dataclass(frozen=True)
class ProjectView:
    """Read model of the valid portion of a project. Whatever is invalid is reported in `errors`."""

    project: Project
    version: str  # changes with either TOML file, and with any file that the character names
    errors: list[ValidationIssue]
    size: tuple[int, int] | None = None  # (width, height) in pixels; None if the reference cannot be loaded
    cache_key: str = ""  # changes when the reference changes
    horizontal_extent: tuple[float, float] = (0, 1)  # the figure's left and right edges, as fractions of the width
    layers: list[LayerView] = field(default_factory=list)  # top first
    parts: list[PartView] = field(default_factory=list)
    stacks: list[VariantView] = field(default_factory=list)
    image_lists: dict[ImageListName, list[ImageView]] = field(default_factory=dict)
    judges: list[str] = field(default_factory=list)  # each judge's `model`
    budget_usd: float | None = None
    generator: str = ""  # the generator's `model`

    def find_part(self, name: str) -> PartView | None:
        """Return the part called `name`, or None."""
        return next((part for part in self.parts if part.name == name), None)

    @property
    def variants(self) -> list[VariantView]:
        """Return the variants of all parts, excluding stacks."""
        return [variant for part in self.parts for variant in part.variants]
