"""Records of drift: unintended changes of color or proportion between an image and the reference."""

from dataclasses import dataclass, field
from typing import Literal

DriftStatus = Literal["clean", "drifted", "not-checked"]


@dataclass(frozen=True)
class ColorMetrics:
    """The differences between a region's color and the reference's.

    Attributes:
        rgb_distance: The distance between the mean colors, in RGB levels.
        spread_change: The change in the highest minus the lowest channel, as a signed fraction: -0.16 is 16% less.
        chroma_change: A signed fraction.
        hue_shift: In degrees.
        lightness_shift: In CIELAB L*.
        delta_e: The CIEDE2000 color difference.
    """

    rgb_distance: float
    spread_change: float
    chroma_change: float
    hue_shift: float
    lightness_shift: float
    delta_e: float


@dataclass(frozen=True)
class DriftMeasurement:
    """The color drift of one region.

    Attributes:
        element: The element's name or, for a hint, a color's name.
        reference_color: The region's color in the reference, as "#rrggbb".
        color: The region's color in this image; None if the region was not found.
        lenses: The color metrics; None if the region was not found.
        shrunk: The metrics on the eroded region.
        grown: The metrics on the dilated region.
        summary: A description for the user: "16% duller".
        intended: Whether the variant changes this element intentionally.
        hint: Whether this is a dominant color that no element declares. A hint affects no finding.
    """

    element: str
    drift: DriftStatus
    reference_color: str
    color: str | None = None
    lenses: ColorMetrics | None = None
    shrunk: ColorMetrics | None = None
    grown: ColorMetrics | None = None
    summary: str = ""
    intended: bool = False
    hint: bool = False


@dataclass(frozen=True)
class LimbRatio:
    """The relative length of one limb in the reference and in the image.

    Attributes:
        reference_ratio: None if a joint is missing in the reference.
        ratio: None if a joint is missing in the image.
        moved: Whether the two ratios differ significantly.
    """

    name: str
    reference_ratio: float | None
    ratio: float | None
    moved: bool


@dataclass(frozen=True)
class Proportions:
    """The comparison of two poses. Bones are listed from the head down, as (x1, y1, x2, y2) in image fractions."""

    reference_bones: list[tuple[float, float, float, float]]
    bones: list[tuple[float, float, float, float]]
    limbs: list[LimbRatio]


@dataclass(frozen=True)
class DriftInspection:
    """All drift measurements of one image.

    Attributes:
        aligned: Whether the image is aligned with the reference.
        readings: One measurement for each region.
        proportions: The pose comparison, if both poses are available.
    """

    drift: DriftStatus = "not-checked"
    aligned: bool = False
    readings: list[DriftMeasurement] = field(default_factory=list)
    proportions: Proportions | None = None

    @property
    def drifted_elements(self) -> list[str]:
        """Return the declared elements whose color changed unintentionally."""
        return [
            measurement.element
            for measurement in self.readings
            if measurement.drift == "drifted" and not (measurement.hint or measurement.intended)
        ]


@dataclass(frozen=True)
class MetricDisagreement:
    """A warning that a color metric ranks two trials differently from another metric or from the judges.

    Attributes:
        lens: The metric, as a field name of `ColorMetrics`.
        other_lens: The metric that gives the opposite order, if any.
        trials: The two trials. `lens` ranks the first as closer to the reference.
        held: Whether the order is the same on the eroded and the dilated region.
        text: The explanation for the user.
    """

    element: str
    kind: Literal["lenses-disagree", "failed-ranked-above-passed"]
    lens: str
    other_lens: str | None
    trials: tuple[str, str]
    held: bool
    text: str
