"""The input of a model sheet: the character's reference and elements."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from judgekit.imaging.transforms import Mask, Pixels
from judgekit.records.search_results import ColorAxis


@dataclass(frozen=True)
class ModelSheetElement:
    """One element's description, region and permitted color shifts."""

    description: str = ""
    mask: Mask | None = None  # on the reference
    is_monitored: bool = False  # the character file gives its color a region
    # Set by decision, in percent or degrees. Each applies in both directions.
    allowed_shifts: Mapping[ColorAxis, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelSheetInput:
    """The character that a model sheet describes, with its elements by name."""

    name: str
    description: str
    reference: Pixels
    elements: Mapping[str, ModelSheetElement]
