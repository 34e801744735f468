"""Tinting of an image's regions by impact, in the colors of `impact_scale`."""

from collections.abc import Iterable

import cv2
import numpy as np

from judgekit.imaging.transforms import Mask, Pixels, get_size
from judgekit.report.impact_scale import get_impact_rgb

_DETAIL_AREA_RATIO = 0.5  # a region with less than this fraction of another's area is drawn over it
# By gray level. Lines stay dark, and fills become nearly white, so that a tint does not depend on the original color.
_PALE_GRAY_LOOKUP = np.interp(np.arange(256), (0, 30, 60, 255), (105, 135, 222, 255)).astype(np.uint8)


def shade_by_impact(pixels: Pixels, regions: Iterable[tuple[Mask, float]]) -> Pixels:
    """Return `pixels` in pale gray with its alpha unchanged, and each (mask, impact) of `regions` tinted.

    The masks have one size, with the aspect ratio of `pixels`. Where regions overlap, the highest impact is shown,
    except that a much smaller region, such as a button on a coat, keeps its own color.
    """
    gray = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGBA2GRAY), _PALE_GRAY_LOOKUP)
    shaded = np.asarray(cv2.cvtColor(gray, cv2.COLOR_GRAY2RGBA), np.uint8)
    if sorted_regions := sorted(regions, key=lambda region: region[1]):
        tint = cv2.resize(_render_tint(sorted_regions), get_size(pixels), interpolation=cv2.INTER_LINEAR)
        shaded = np.asarray(cv2.multiply(shaded, tint, scale=1 / 255), np.uint8)
    shaded[..., 3] = pixels[..., 3]
    return shaded


def _render_tint(sorted_regions: list[tuple[Mask, float]]) -> Pixels:
    """Return a white image with the colors of `sorted_regions`, which are in order of increasing impact."""
    shape = sorted_regions[0][0].shape
    pixel_indexes = [np.flatnonzero(mask > 0.5) for mask, _ in sorted_regions]
    smallest_areas = np.full(shape[0] * shape[1], np.inf, np.float32)
    for indexes in pixel_indexes:
        smallest_areas[indexes] = np.minimum(smallest_areas[indexes], len(indexes))
    tint = np.full((len(smallest_areas), 4), 255, np.uint8)
    for indexes, (_, impact) in zip(pixel_indexes, sorted_regions, strict=True):
        tint[indexes[smallest_areas[indexes] >= _DETAIL_AREA_RATIO * len(indexes)], :3] = get_impact_rgb(impact)
    return np.asarray(cv2.GaussianBlur(tint.reshape(*shape, 4), (3, 3), 0), np.uint8)
