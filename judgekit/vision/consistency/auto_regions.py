"""Divide the undeclared area of a reference into parts that can be matched in another image."""

from collections.abc import Mapping

import numpy as np

from judgekit.imaging.arrays import BinaryMask
from judgekit.imaging.transforms import Mask
from judgekit.vision.color.color_segmentation import find_main_colors
from judgekit.vision.color.working_image import WorkingImage

LARGE_PART_FRACTION = 0.1  # of the figure's area
_MIN_PART_FRACTION = 0.01
_MIN_PART_AREA_PX = 30
_EXPRESSION_KEYWORDS = ("eye", "mouth")  # these parts are expected to change


def segment_undeclared_parts(
    image: WorkingImage, proposed_parts: Mapping[str, Mask], declared_regions: Mapping[str, BinaryMask]
) -> dict[str, BinaryMask]:
    """Return masks by name: the large proposed parts, the main colors of the rest, then the remaining small parts.

    In another pose a part is matched by its colors, so boots and a belt of the same brown must be one part.
    """
    proposed_masks = {name: image.to_binary_mask(mask) for name, mask in proposed_parts.items() if mask.any()}
    large_masks = {
        name: part_mask
        for name, part_mask in proposed_masks.items()
        if np.count_nonzero(part_mask) > LARGE_PART_FRACTION * len(image.foreground_indexes)
    }
    colors = find_main_colors(np.dstack([image.pixels[..., :3], image.foreground_mask * np.uint8(255)]))
    parts, unassigned = (
        dict[str, BinaryMask](),
        ~np.logical_or.reduce([~image.foreground_mask, *declared_regions.values()]),
    )

    def add_part(part_mask: BinaryMask, *names: str) -> None:
        name = next((name for name in names if name not in parts and name not in declared_regions), None)
        if name and np.count_nonzero(part_mask & unassigned) > max(np.count_nonzero(part_mask) / 2, _MIN_PART_AREA_PX):
            parts[name] = part_mask & unassigned
            unassigned[part_mask] = False

    for name, part_mask in large_masks.items():
        add_part(part_mask, name)
    for color in colors:
        part_mask = image.to_binary_mask(color.mask)
        unassigned_area = np.count_nonzero(part_mask & unassigned)
        add_part(
            part_mask,
            *(
                proposed_name
                for proposed_name, proposed_mask in proposed_masks.items()
                if 2 * np.count_nonzero(proposed_mask & part_mask & unassigned) > unassigned_area
            ),
            color.name,
        )
    for name, part_mask in proposed_masks.items():
        if np.count_nonzero(part_mask) > _MIN_PART_FRACTION * len(image.foreground_indexes) and not any(
            keyword in name for keyword in _EXPRESSION_KEYWORDS
        ):
            add_part(part_mask, name)
    return parts
