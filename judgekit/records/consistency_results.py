"""Records of on-model checks: the measurements of a figure, and the notes derived from them for the artist."""

from dataclasses import dataclass, field
from typing import Literal

from judgekit.records.drift_results import DriftMeasurement
from judgekit.records.search_results import ColorAxis

WHOLE_FIGURE, OUTFIT = "whole figure", "outfit"


@dataclass(frozen=True)
class DeviationNote:
    """One way in which a part of a figure differs from the reference.

    Attributes:
        text: The text that follows the part's name: "18% duller than the reference".
        flagged: Whether it exceeds a tolerance that a panel measured or the user set.
        picture: A small JPEG of the part, in the store.
        reference: The same part of the reference.
    """

    part: str
    text: str
    flagged: bool = False
    picture: str | None = None
    reference: str | None = None


@dataclass(frozen=True)
class AxisShift:
    """A color's shift along one axis, in signed percent of the reference's value (degrees for hue).

    Attributes:
        noise: The shift that re-encoding the image could cause in this color.
        light: The shift that uncompensated lighting could cause; 0 under the reference's lighting.
        in_places: Whether only a third of the part shifted by `amount`, and the remainder by less.
    """

    amount: float
    noise: float
    light: float = 0
    in_places: bool = False


@dataclass(frozen=True)
class PartMeasurement:
    """The measurement of one part of a figure, compensated for lighting.

    Notes are derived from it and the current tolerances.

    Attributes:
        state: "replaced" means that a clearly different color is in the part's position.
        declared: Whether the part is one of the user's elements, as opposed to one segmented automatically.
        instead: For a replaced part, a description: "green, where the reference is red".
        picture: The content hash of the part's image in the store.
        reference: The content hash of the same part of the reference.
    """

    color: DriftMeasurement
    state: Literal["found", "replaced", "not found", "lost"]
    shifts: dict[ColorAxis, AxisShift] = field(default_factory=dict)
    declared: bool = True
    instead: str = ""
    picture: str | None = None
    reference: str | None = None

    @property
    def part(self) -> str:
        """Return the name of the part."""
        return self.color.element


@dataclass(frozen=True)
class FigureMeasurement:
    """The measurements of one figure.

    Attributes:
        overall: Notes on lighting and outfit, which do not depend on tolerances. Their images are content hashes.
    """

    parts: list[PartMeasurement]
    overall: list[DeviationNote]


@dataclass(frozen=True)
class ToleranceLimit:
    """The permitted shift of a part's color in one direction.

    Attributes:
        amount: Signed, in the units of `AxisShift`.
        source: Text that states the limit's origin: "your tolerance of".
        amount_text: The formatted amount: "10%".
    """

    part: str
    axis: ColorAxis
    amount: float
    source: str
    amount_text: str
