"""Which fill color did the artist choose for a known region? One exact RGB value, without shadows and lines."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import BinaryMask
from judgekit.imaging.color import from_lab, quantize_colors, to_complex_chroma, to_hex, to_lab
from judgekit.imaging.foreground import compute_foreground_mask
from judgekit.imaging.morphology import compute_edge_distances
from judgekit.imaging.transforms import Mask, Pixels, Rgb, get_size
from judgekit.vision.color.color_metrics import ColorMeasurement

_MAX_INK_L_STAR = 18  # a darker color is line art
_SAMPLE_SIDE_PX = 256  # larger regions are subsampled to about this size


def find_dominant_color(pixels: Pixels, mask: Mask) -> Rgb:
    """Return the flat fill color of the region. Unlike the mean, it excludes shadows and lines."""
    if get_size(mask) != get_size(pixels):
        pixels = np.asarray(cv2.resize(pixels, get_size(mask), interpolation=cv2.INTER_NEAREST), np.uint8)
    inside = mask >= mask.max() / 2
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    step = max(1, max(width, height) // _SAMPLE_SIDE_PX)
    window = slice(top, top + height, step), slice(left, left + width, step)
    window = window if inside[window].any() else (slice(top, top + height), slice(left, left + width))
    inside, foreground_step = np.ascontiguousarray(inside[window]), max(1, max(mask.shape) // _SAMPLE_SIDE_PX)
    foreground = compute_foreground_mask(np.ascontiguousarray(pixels[::foreground_step, ::foreground_step]))
    if foreground is not None:
        rows, columns = (
            np.arange(side)[axis_slice] // foreground_step for side, axis_slice in zip(mask.shape, window, strict=True)
        )
        on_foreground = inside & (foreground[np.ix_(rows, columns)] > 0.5)
        inside = on_foreground if on_foreground.any() else inside
    return _find_fill_color(pixels[window][inside, :3], inside)


def _find_fill_color(colors: NDArray[np.uint8], inside: BinaryMask) -> Rgb:
    # Outlines run along the edge, so a pixel is weighted by its distance from the edge.
    depth = compute_edge_distances(inside)[inside]
    bins = quantize_colors(colors)
    weights = np.bincount(bins, np.minimum(depth, np.percentile(depth, 75)) ** 2)
    common_bins = np.flatnonzero(weights >= weights.max() / 2)
    bin_colors = np.array([np.median(colors[bins == bin_index], axis=0) for bin_index in common_bins])
    lab, heaviest = to_lab(bin_colors), weights[common_bins].argmax()
    complex_chroma = to_complex_chroma(lab)
    # If a shadow or line art covers slightly more area than the fill, the fill is the lighter color.
    hue_differences = abs(np.angle(complex_chroma * complex_chroma[heaviest].conj(), deg=True))
    is_similar = (hue_differences < 25) & (abs(complex_chroma) >= 0.6 * abs(complex_chroma[heaviest]))
    lightest = np.where(is_similar | (lab[heaviest, 0] < _MAX_INK_L_STAR), lab[:, 0], -1).argmax()
    red, green, blue = (int(level) for level in bin_colors[lightest])
    return red, green, blue


def shift_dominant_colors(dominant_colors: Sequence[Rgb], measurements: Sequence[ColorMeasurement]) -> list[str]:
    """Return each color as #rrggbb, shifted in CIELAB by the change in its region's mean color."""
    colors = [
        [
            color,
            list(bytes.fromhex(measurement.reference_color[1:])),
            list(bytes.fromhex(measurement.candidate_color[1:])),
        ]
        for color, measurement in zip(dominant_colors, measurements, strict=True)
    ]
    start, before, after = to_lab(np.reshape(colors, (-1, 3, 3))).swapaxes(0, 1)
    return [to_hex(rgb) for rgb in from_lab(start + after - before).tolist()]
