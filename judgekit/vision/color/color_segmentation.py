"""Which pixels of one image have this color? Regions selected by a color or a box, and an image's main colors."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import BinaryMask, FloatArray
from judgekit.imaging.color import Lab, quantize_colors, to_complex_chroma, to_lab
from judgekit.imaging.color_names import get_color_name
from judgekit.imaging.foreground import compute_foreground_mask
from judgekit.imaging.morphology import compute_flatness, dilate_mask, erode_mask, feather_mask
from judgekit.imaging.transforms import Mask, Pixels, Rgb, compute_fitted_size, get_size
from judgekit.records.geometry import Box

MAX_MAIN_COLORS = 6
MIN_MAIN_COLOR_FRACTION = 0.04
# Thresholds on `compute_shade_distance`, for which 1 is the limit of an ordinary shade.
_CORE_DISTANCE, _HIGHLIGHT_DISTANCE, _GRADIENT_DISTANCE = 0.6, 1.6, 2.4
_MAX_SAMPLE_COUNT = 40_000
_MAX_SIDE_PX = 2048  # a larger image is downscaled first; no judge receives a higher resolution


@dataclass(frozen=True)
class MainColor:
    """A color that covers much of the figure, with the mask of all its shades."""

    name: str
    rgb: Rgb
    mask: Mask
    area_fraction: float  # of the figure


def select_region_by_color(pixels: Pixels, rgb: Rgb) -> Mask:
    """Return the mask of `rgb` and its shades, excluding the background."""
    reduced = _limit_image_size(pixels)
    return _upscale_mask(feather_mask(reduced, _ColorSelector(reduced).select_color(rgb)), pixels)


def resolve_region_overlaps(pixels: Pixels, regions: Mapping[str, tuple[Mask, Rgb]]) -> dict[str, Mask]:
    """Return the masks by name, with each pixel that two of them share assigned to the closer color."""
    masks = {name: mask for name, (mask, _) in regions.items()}
    for first_name, second_name in combinations(regions, 2):
        (first_mask, first_rgb), (second_mask, second_rgb) = regions[first_name], regions[second_name]
        overlap = (first_mask > 0.5) & (second_mask > 0.5)
        if first_rgb != second_rgb and overlap.any():
            lab = to_lab(pixels[overlap])
            first_distance = compute_shade_distance(lab, to_lab(first_rgb))
            is_closer_to_first = first_distance <= compute_shade_distance(lab, to_lab(second_rgb))
            masks[first_name], masks[second_name] = masks[first_name].copy(), masks[second_name].copy()
            masks[first_name][overlap] *= is_closer_to_first
            masks[second_name][overlap] *= ~is_closer_to_first
    return masks


def select_region_by_box(pixels: Pixels, box: Box) -> Mask:
    """Return the mask of the most common color in `box` and its shades, clipped to `box`."""
    reduced = _limit_image_size(pixels)
    left, top, right, bottom = (max(0, round(edge * len(reduced) / len(pixels))) for edge in box)
    inside = np.zeros(reduced.shape[:2], bool)
    inside[top:bottom, left:right] = True
    selector = _ColorSelector(reduced)
    selector.available_mask &= inside
    rgb = selector.find_most_common_color()
    return _upscale_mask(
        feather_mask(reduced, selector.select_color(rgb) if rgb else selector.available_mask) * inside, pixels
    )


def find_main_colors(pixels: Pixels) -> list[MainColor]:
    """Return up to `MAX_MAIN_COLORS` colors that cover most of the figure, largest first, excluding line art."""
    reduced = _limit_image_size(pixels)
    selector = _ColorSelector(reduced)
    area = np.count_nonzero(selector.available_mask)
    candidates: list[tuple[float, Rgb, BinaryMask]] = []
    for _ in range(MAX_MAIN_COLORS + 2):
        rgb = selector.find_most_common_color()
        if rgb is None:
            break
        region = selector.select_color(rgb)
        selector.available_mask &= ~region
        area_fraction = float(np.count_nonzero(region) / area)
        is_line_art = np.count_nonzero(erode_mask(region, selector.line_width_px)) < 0.1 * np.count_nonzero(region)
        if area_fraction >= MIN_MAIN_COLOR_FRACTION and not is_line_art:
            candidates.append((area_fraction, rgb, region))
    colors, name_counts = [], Counter[str]()
    for area_fraction, rgb, region in sorted(candidates, key=lambda color: -color[0])[:MAX_MAIN_COLORS]:
        name = get_color_name(rgb)
        name_counts[name] += 1
        mask = _upscale_mask(feather_mask(reduced, region), pixels)
        colors.append(
            MainColor(name if name_counts[name] == 1 else f"{name}_{name_counts[name]}", rgb, mask, area_fraction)
        )
    return colors


def compute_shade_distance(lab: Lab, color: Lab) -> FloatArray:
    """Return a distance from each of `lab` to `color` that is under 1 for a shadow or highlight of it.

    Less light scales a*, b* and L* + 16 equally, so a shade keeps their ratio. Artists exaggerate: their shadows are
    more saturated, their highlights paler, and both shift slightly in hue. Grays differ only in lightness, so their
    lightness tolerance is smaller.
    """
    chromaticity = to_complex_chroma(lab) / (lab[..., 0] + 16)
    base_chromaticity = complex(to_complex_chroma(color) / (color[0] + 16))
    saturation, base_saturation, lightness_shift = abs(chromaticity), abs(base_chromaticity), lab[..., 0] - color[0]
    painted_saturation = base_saturation * np.exp(-lightness_shift / 30)
    expected = saturation.clip(
        np.minimum(base_saturation, painted_saturation), np.maximum(base_saturation, painted_saturation)
    )
    hue_term = np.maximum(abs(chromaticity - base_chromaticity) ** 2 - (saturation - base_saturation) ** 2, 0)
    distance: FloatArray = np.sqrt(
        (lightness_shift / (16 + np.where(lightness_shift > 0, 10, 22) * min(1.0, base_saturation / 0.5))) ** 2
        + ((saturation - expected) / (0.06 + 0.17 * (saturation + expected))) ** 2
        + hue_term / (0.05 + (0.28 + 0.008 * abs(lightness_shift)) * np.sqrt(saturation * base_saturation)) ** 2
    )
    return distance


def _limit_image_size(pixels: Pixels) -> Pixels:
    if max(get_size(pixels)) <= _MAX_SIDE_PX:
        return pixels
    # Nearest-neighbor sampling creates no new colors and no full-size copy.
    size = compute_fitted_size(get_size(pixels), _MAX_SIDE_PX)
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)


def _upscale_mask(mask: Mask, pixels: Pixels) -> Mask:
    if get_size(mask) == get_size(pixels):
        return mask
    upscaled = np.zeros(pixels.shape[:2], np.float32)  # pages that are never written use no memory
    levels = np.asarray(cv2.resize(cv2.convertScaleAbs(mask, alpha=255), get_size(pixels)), np.uint8)
    return np.divide(levels, np.float32(255), out=upscaled, where=levels > 0)


class _ColorSelector:
    """Selects regions by color from `available_mask`, which is initially the foreground."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels
        figure = compute_foreground_mask(pixels)
        self.available_mask: BinaryMask = pixels[..., 3] > 0 if figure is None else figure > 0.5
        # An image has far fewer colors than pixels, so distances are computed once per color.
        packed = np.ascontiguousarray(pixels).view(np.uint32)[..., 0][self.available_mask] & 0xFFFFFF
        colors, palette_indexes = np.unique(packed, return_inverse=True)
        self.palette = to_lab(colors.view(np.uint8).reshape(-1, 4))
        self.palette_indexes: NDArray[np.int32] = np.zeros(self.available_mask.shape, np.int32)
        self.palette_indexes[self.available_mask] = palette_indexes
        self.flatness = compute_flatness(pixels)
        self.line_width_px = max(1, round(max(get_size(pixels)) / 200))  # of a bold outline

    def find_most_common_color(self) -> Rgb | None:
        """Return the available color whose shades have the most weight, or None. Lines and edges have little weight."""
        indexes = np.flatnonzero(self.available_mask)
        if not len(indexes):
            return None
        indexes = indexes[:: len(indexes) // _MAX_SAMPLE_COUNT + 1]
        rgb, weights = self.pixels.reshape(-1, 4)[indexes, :3], self.flatness.take(indexes) + 0.02
        _, first_indexes, bin_indexes = np.unique(quantize_colors(rgb), return_index=True, return_inverse=True)
        bin_weights = np.bincount(bin_indexes, weights)
        lab = self.palette[self.palette_indexes.take(indexes[first_indexes])]
        top_bins = np.argsort(-bin_weights)[:24]
        best_bin = max(
            top_bins, key=lambda bin_index: bin_weights @ (1 - compute_shade_distance(lab, lab[bin_index])).clip(0)
        )
        red, green, blue = (int(level) for level in np.median(rgb[bin_indexes == best_bin], axis=0))
        return red, green, blue

    def select_color(self, rgb: Rgb) -> BinaryMask:
        """Return the connected components of shades of `rgb` that contain the color itself, not just a similar one."""
        if not self.available_mask.any():
            return self.available_mask.copy()
        distance = compute_shade_distance(self.palette, to_lab(rgb)).take(self.palette_indexes)
        core, shades, highlight_range, gradient_range = (
            (distance < limit) & self.available_mask
            for limit in (_CORE_DISTANCE, 1, _HIGHLIGHT_DISTANCE, _GRADIENT_DISTANCE)
        )
        # Antialiasing between two other colors can match this one, but in a line too thin to survive erosion.
        antialias_px = int(max(get_size(self.pixels)) > 128 and erode_mask(core, 1).any())
        shades &= dilate_mask(erode_mask(shades, antialias_px), 4 * antialias_px)
        # A component of pure shadow is included if only an outline separates it from the color.
        core_components = _select_components(shades, erode_mask(core, antialias_px), 0.02)
        selected = _select_components(shades, dilate_mask(core_components, 2 * self.line_width_px), 0.02)
        # Airbrushed shading deviates far from the color, but never crosses an edge.
        selected |= (
            dilate_mask(_select_components(gradient_range & (self.flatness > 0.6), selected, 0.3), 1) & gradient_range
        )
        # Highlights deviate too, but are small and enclosed. A face beside brown hair is as close in color, but large.
        highlights = dilate_mask(erode_mask(highlight_range & ~selected, antialias_px), antialias_px)
        border = highlights & ~erode_mask(highlights, 1)
        labels, (contact_lengths, perimeters, areas) = _count_by_component(
            highlights, border & dilate_mask(selected, 1 + antialias_px), border, highlights
        )
        selected |= ((contact_lengths > 0.7 * perimeters) & (areas < 0.06 * np.count_nonzero(selected))).take(labels)
        return selected | (erode_mask(dilate_mask(selected, antialias_px), antialias_px) & gradient_range)


def _select_components(mask: BinaryMask, seed_mask: BinaryMask, min_fraction: float) -> BinaryMask:
    """Return the connected components of `mask` that overlap `seed_mask` by more than `min_fraction`."""
    labels, (seed_areas, areas) = _count_by_component(mask, seed_mask & mask, mask)
    return np.asarray((seed_areas > min_fraction * areas).take(labels))


def _count_by_component(
    mask: BinaryMask, *counted_masks: BinaryMask
) -> tuple[NDArray[np.int32], list[NDArray[np.intp]]]:
    """Label the connected components of `mask`, and count the pixels of each of `counted_masks` in each component."""
    label_count, raw_labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    labels = np.asarray(raw_labels, np.int32)
    return labels, [np.bincount(labels[counted_mask], minlength=label_count) for counted_mask in counted_masks]
