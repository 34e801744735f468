"""Name a part by its label if that is reliable, otherwise by its color and position, which cannot be wrong."""

from collections.abc import Collection
from itertools import count

from judgekit.imaging.arrays import FloatArray
from judgekit.imaging.color_names import get_color_name
from judgekit.imaging.transforms import Rgb
from judgekit.vision.segmentation.zero_shot_labels import FAMILY_BY_LABEL_INDEX, LABEL_FAMILIES, LABELS, sum_by_family

_MIN_LABEL_PROBABILITY = 0.65
_MIN_FAMILY_PROBABILITY = 0.8
# The model's patches are coarse, so it labels a small part as its surroundings, and a large part as its trim.
_SMALL_AREA_FRACTION = 0.025  # of the figure
_SMALL_PART_FAMILIES = {"eyes", "mouth", "beard", "headband", "neckwear", "belt", "trim", "gloves", "shoes"}
_MAX_AREA_FRACTION_BY_FAMILY = {"eyes": 0.08, "mouth": 0.05, "headband": 0.08, "belt": 0.12, "trim": 0.05}
_UNRELIABLE_LABELS = {"glasses", "jewelry", "armor"}  # predicted for large eyes, buttons and whole robots


def select_label(probabilities: FloatArray, area_fraction: float) -> str | None:
    """Return the most probable label or its family, or None if it is uncertain or implausible for `area_fraction`."""
    best_index = int(probabilities.argmax())
    family = FAMILY_BY_LABEL_INDEX[best_index]
    if (
        area_fraction < _SMALL_AREA_FRACTION and family not in _SMALL_PART_FAMILIES
    ) or area_fraction > _MAX_AREA_FRACTION_BY_FAMILY.get(family, 1):
        return None
    if probabilities[best_index] >= _MIN_LABEL_PROBABILITY:
        return None if LABELS[best_index] in _UNRELIABLE_LABELS else LABELS[best_index] or None
    if (
        family in ("clothes", "shoes")
        and sum_by_family(probabilities)[list(LABEL_FAMILIES).index(family)] >= _MIN_FAMILY_PROBABILITY
    ):
        return family
    return None


def generate_part_name(label: str | None, rgb: Rgb, center: FloatArray, existing_names: Collection[str]) -> str:
    """Return a name that is not in `existing_names`. `center` is (x, y) as fractions of the figure's size."""
    if label and label != "clothes" and label not in existing_names:
        return label
    x, y = center
    position = "at_top" if y < 0.33 else "at_bottom" if y > 0.7 else "in_middle"
    if abs(x - 0.5) > max(0.22, abs(y - 0.5)):
        position = "at_left" if x < 0.5 else "at_right"
    name = f"{get_color_name(rgb)}_{label if label == 'clothes' else position}"
    candidates = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(candidate for candidate in candidates if candidate not in existing_names)
