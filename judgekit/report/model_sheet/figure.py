"""The reference image on a model sheet: its crop, the elements' anchor points and detail crops."""

from collections.abc import Iterable

import cv2
import numpy as np

from judgekit.blinding.normalization import is_pixel_art
from judgekit.imaging.foreground import compute_foreground_mask
from judgekit.imaging.morphology import find_label_anchor
from judgekit.imaging.transforms import (
    Mask,
    Pixels,
    compute_fitted_size,
    flatten_alpha,
    get_size,
    resize_image,
    resize_mask,
)
from judgekit.records.geometry import Box
from judgekit.report.impact_shading import shade_by_impact

type FigurePoint = tuple[float, float]  # in fractions of the cropped figure

_FIGURE_SIZE_PX, _DETAIL_SIZE_PX = 1800, 300
_MIN_ANCHOR_SPACING = 0.05  # as a fraction of the figure's longer side
_ANCHOR_GRID_SIZE_PX = 600
_SHADED_SIZE_PX = 700


class ModelSheetFigure:
    """The reference cropped to its foreground, and the anchors placed on it so far."""

    def __init__(self, reference: Pixels) -> None:
        self._flattened, self._size = flatten_alpha(reference), get_size(reference)
        self._box = _compute_padded_box(compute_foreground_mask(reference), self._size)
        left, top, right, bottom = self._box
        crop = self._flattened[top:bottom, left:right]
        self.cropped_pixels = resize_image(
            crop, compute_fitted_size(get_size(crop), _FIGURE_SIZE_PX), use_nearest_neighbor=is_pixel_art(reference)
        )
        self._anchors: list[tuple[int, int]] = []

    def place_anchor(self, mask: Mask | None) -> FigurePoint | None:
        """Add and return an anchor in the interior of `mask`, or None if `mask` is missing or empty.

        The anchor is kept away from earlier anchors if the region is large enough.
        """
        if mask is None:
            return None
        left, top, right, bottom = self._box
        size = compute_fitted_size((right - left, bottom - top), _ANCHOR_GRID_SIZE_PX)
        region = resize_mask(mask[top:bottom, left:right], size) > 0.5
        if not region.any():
            return None
        x, y = find_label_anchor(region, self._anchors, _MIN_ANCHOR_SPACING * _ANCHOR_GRID_SIZE_PX)
        self._anchors.append((x, y))
        return (x + 0.5) / size[0], (y + 0.5) / size[1]

    def render_shaded(self, regions: Iterable[tuple[Mask, float]]) -> Pixels:
        """Return a reduced copy of the figure with each (mask on the reference, impact) of `regions` tinted."""
        left, top, right, bottom = self._box
        size = compute_fitted_size((right - left, bottom - top), _SHADED_SIZE_PX)
        return shade_by_impact(
            resize_image(self.cropped_pixels, size),
            [(resize_mask(mask[top:bottom, left:right], size), impact) for mask, impact in regions],
        )

    def find_changed_region(self, variant: Pixels) -> Mask | None:
        """Return the mask of the pixels where `variant` differs from the reference.

        This locates an element that has no region. Return None if nothing differs, or if 15% or more of the figure's
        box does.
        """
        size = compute_fitted_size(self._size, 256)
        changed_mask = cv2.absdiff(resize_image(self._flattened, size), resize_image(variant, size)).max(axis=2) > 32
        left, top, right, bottom = self._box
        figure_fraction = (right - left) * (bottom - top) / (self._size[0] * self._size[1])
        if not 0 < changed_mask.mean() < 0.15 * figure_fraction:
            return None
        return resize_mask(changed_mask.astype(np.float32), self._size)

    def crop_detail(self, variant: Pixels, mask: Mask | None, *, is_aligned: bool) -> Pixels:
        """Return a square crop of `variant`: around `mask` or the figure if `is_aligned`, otherwise the whole image."""
        width, height = get_size(variant)
        left, top, right, bottom = 0, 0, width, height
        if is_aligned:
            box, scale = (self._box if mask is None else _compute_padded_box(mask, self._size)), width / self._size[0]
            left, top, right, bottom = (round(edge * scale) for edge in box)
            min_side = 0.4 * scale * max(self._box[2] - self._box[0], self._box[3] - self._box[1])
            side = max(min_side, 1.1 * (right - left), 1.1 * (bottom - top))
        else:
            side = max(width, height)
        scale = _DETAIL_SIZE_PX / side
        scaled = resize_image(variant, (max(1, round(width * scale)), max(1, round(height * scale))))
        shift = [round(_DETAIL_SIZE_PX / 2 - scale * edge_sum / 2) for edge_sum in (left + right, top + bottom)]
        translation = np.array([[1, 0, shift[0]], [0, 1, shift[1]]], np.float32)
        return np.asarray(cv2.warpAffine(scaled, translation, (_DETAIL_SIZE_PX,) * 2, borderValue=(255,) * 4), np.uint8)


def _compute_padded_box(mask: Mask | None, size: tuple[int, int]) -> Box:
    if mask is None or not (mask > 0.5).any():
        return 0, 0, *size
    left, top, width, height = cv2.boundingRect((mask > 0.5).astype(np.uint8))
    margin = max(width, height) // 50
    right, bottom = min(size[0], left + width + margin), min(size[1], top + height + margin)
    return max(0, left - margin), max(0, top - margin), right, bottom
