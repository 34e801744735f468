"""Pixel-level comparison of two images whose signatures match.

Compression and resizing leave slight noise along every edge. An edit leaves one location, or one color, that differs by
much more than that noise.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import Float32Array
from judgekit.imaging.transforms import Pixels
from judgekit.vision.duplicates.registration import (
    EDGE_CONTRAST_THRESHOLD,
    compute_background_offset,
    compute_channel_max,
    compute_index_transform,
    refine_warp,
)
from judgekit.vision.duplicates.signature import INWARD_SIGNS, AffineMatrix, BoxArray, ImageSignature, transform_box

_MIN_SIDE_PX, _MAX_SIDE_PX = 64, 512  # the range of sizes at which a figure is compared
_MAX_STRETCH_FRACTION = 0.015  # in addition to one downsampled pixel
_MAX_CROP_FRACTION = 0.15  # of a figure, on one side; a larger crop is a different image


@dataclass(frozen=True)
class LoadedImage:
    """An image's signature together with its full-size canvas."""

    signature: ImageSignature
    pixels: Pixels  # the canvas
    source_side_px: int  # the longer side before resizing to the canvas, which enlarged the noise as well

    @property
    def source_pixel_size(self) -> float:
        """Return the size of one source pixel in canvas pixels, at least 1."""
        return max(1.0, self.signature.canvas_side_px / self.source_side_px)

    def crop_and_downsample(self, box: BoxArray, step: float) -> tuple[Float32Array, AffineMatrix]:
        """Return the RGB crop around `box` at `step` canvas pixels per pixel, and its index-to-canvas transform."""
        image_box = self.signature.image_box
        edges = np.clip(box + 4 * step * -INWARD_SIGNS, image_box[[0, 1, 0, 1]], image_box[[2, 3, 2, 3]]).round()
        left, top, right, bottom = (int(edge) for edge in edges)
        size = max(1, round((right - left) / step)), max(1, round((bottom - top) / step))
        crop = cv2.cvtColor(self.pixels[top:bottom, left:right], cv2.COLOR_RGBA2RGB).astype(np.float32)
        reduced = cv2.resize(cv2.GaussianBlur(crop, (0, 0), step / 2), size, interpolation=cv2.INTER_AREA)
        return np.asarray(reduced, np.float32), compute_index_transform(size, edges)


def is_near_duplicate(first: LoadedImage, second: LoadedImage, matrix: AffineMatrix) -> bool:
    """Return whether two images differ only by noise. `matrix` maps the first canvas approximately to the second."""
    scale = float(np.sqrt(abs(np.linalg.det(matrix))))
    second_box = transform_box(second.signature.figure_box, np.linalg.inv(matrix))
    union_box = np.minimum(first.signature.figure_box * INWARD_SIGNS, second_box * INWARD_SIGNS) * INWARD_SIGNS
    extent = max(union_box[2:] - union_box[:2])
    step = float(
        np.clip(
            1.5 * max(first.source_pixel_size, second.source_pixel_size / scale),
            extent / _MAX_SIDE_PX,
            extent / _MIN_SIDE_PX,
        )
    )
    first_rgb, first_to_canvas = first.crop_and_downsample(union_box, step)
    second_rgb, second_to_canvas = second.crop_and_downsample(transform_box(union_box, matrix), step * scale)
    if min(*first_rgb.shape[:2], *second_rgb.shape[:2]) < 16:  # too thin to register
        return np.array_equal(first.pixels, second.pixels)
    warp = np.asarray(np.linalg.solve(second_to_canvas, matrix @ first_to_canvas), np.float64)
    left, top, right, bottom = _inset_box(_compute_common_box(first, second, matrix, first_to_canvas), 5)
    inner_offset = np.array([[1, 0, left], [0, 1, top], [0, 0, 1]], np.float64)
    first_gray = _to_blurred_gray(first_rgb)[top:bottom, left:right]
    refined_warp = refine_warp(first_gray, _to_blurred_gray(second_rgb), warp @ inner_offset)
    if refined_warp is not None:
        warp = refined_warp @ np.linalg.inv(inner_offset)
    matrix = second_to_canvas @ warp @ np.linalg.inv(first_to_canvas)
    # Rounding to integer sizes stretches an image slightly. More than that is a change of proportions.
    stretch = max(abs(matrix[0, 0] - matrix[1, 1]), abs(matrix[0, 1]), abs(matrix[1, 0])) / scale
    if stretch > _MAX_STRETCH_FRACTION + step / min(union_box[2:] - union_box[:2]):
        return False

    window = _compute_common_box(first, second, matrix, first_to_canvas)
    if not (
        _is_only_cropped(first_rgb, window, first.signature)
        and _is_only_cropped(second_rgb, transform_box(window - 0.5, warp) + 0.5, second.signature)
    ):
        return False
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
    warped = cv2.warpAffine(second_rgb, warp[:2], first_rgb.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    left, top, right, bottom = _inset_box(window, 2.5)
    first_rgb, second_rgb = first_rgb[top:bottom, left:right], np.asarray(warped, np.float32)[top:bottom, left:right]
    return bool(first_rgb.size) and not _has_difference(
        first_rgb,
        _remove_background_offset(first_rgb, second_rgb, compute_background_offset(first.signature, second.signature)),
    )


def _compute_common_box(
    first: LoadedImage, second: LoadedImage, matrix: AffineMatrix, first_to_canvas: AffineMatrix
) -> BoxArray:
    """Return the area that both images cover, in the downsampled pixels of `first`."""
    second_box = transform_box(second.signature.image_box, np.linalg.inv(matrix))
    intersection = np.maximum(first.signature.image_box * INWARD_SIGNS, second_box * INWARD_SIGNS) * INWARD_SIGNS
    return transform_box(intersection, np.linalg.inv(first_to_canvas)) + 0.5


def _inset_box(box: BoxArray, inset_px: float) -> list[int]:
    return [max(0, round(edge)) for edge in box + inset_px * INWARD_SIGNS]


def _to_blurred_gray(rgb: Float32Array) -> cv2.typing.MatLike:
    return cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (0, 0), 1.0)


def _is_only_cropped(rgb: Float32Array, window: BoxArray, signature: ImageSignature) -> bool:
    """Return whether the figure outside `window` is only a thin cropped strip, and not an entire missing part."""
    figure = np.asarray(
        (abs(rgb - signature.background_color.astype(np.float32)) > 2 * EDGE_CONTRAST_THRESHOLD).any(axis=2)
    )
    height, width = figure.shape
    depths = window * INWARD_SIGNS + [0, 0, width, height]
    for rows, depth in zip((figure.T, figure, figure.T[::-1], figure[::-1]), depths, strict=True):
        edge, pixel_counts = round(depth), rows.sum(axis=1)
        if edge > 2 and (outside_indexes := np.flatnonzero(pixel_counts[: edge - 2])).size:
            if edge - outside_indexes[0] > _MAX_CROP_FRACTION * len(rows) or edge + 1 >= len(rows):
                return False
            is_tip = edge - outside_indexes[0] <= 5
            if not pixel_counts[edge + 1] or (pixel_counts[edge - 2] <= 0.4 * pixel_counts[edge + 1] and not is_tip):
                return False
    return True


def _remove_background_offset(
    first_rgb: Float32Array, second_rgb: Float32Array, background_offset: NDArray[np.float64]
) -> Float32Array:
    """Return `second_rgb` without `background_offset`. A pixel's lightness bounds how much background it can show."""
    if abs(background_offset).max() < 0.5:
        return second_rgb
    offset = background_offset.astype(np.float32)
    transparency = ((second_rgb - first_rgb) @ offset / (offset @ offset)).clip(0, compute_channel_max(first_rgb) / 220)
    return np.asarray(second_rgb - transparency[..., None] * offset, np.float32)


def _has_difference(first: Float32Array, second: Float32Array) -> bool:
    # Luma and chroma, blurred over about 3 source pixels: wider than noise, narrower than a small mark.
    first_blurred, second_blurred = (
        np.asarray(cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb), (0, 0), 1.4), np.float32)
        for rgb in (first, second)
    )
    kernel = np.ones((9, 9), np.uint8)
    contrast = np.minimum(
        *(
            compute_channel_max(cv2.morphologyEx(blurred, cv2.MORPH_GRADIENT, kernel))
            for blurred in (first_blurred, second_blurred)
        )
    )
    differences = second_blurred - first_blurred
    return _has_local_difference(differences, contrast) or _has_color_shift(first_blurred, differences, contrast)


def _estimate_edge_noise(error: NDArray[np.floating], contrast: Float32Array) -> float:
    """Return the 90th percentile of `error` along edges, which excludes the 10% where an edit may be."""
    is_edge = contrast > EDGE_CONTRAST_THRESHOLD
    return float(np.quantile(error[is_edge], 0.9)) if is_edge.any() else 0.0


def _has_local_difference(differences: Float32Array, contrast: Float32Array) -> bool:
    """Return whether one location differs by much more than the edge noise."""
    errors = (abs(differences[..., channel]) / (1 + contrast / 64) for channel in range(3))
    return any(error.max() > 3 + 5 * min(_estimate_edge_noise(error, contrast), 4.0) for error in errors)


def _has_color_shift(colors: Float32Array, differences: Float32Array, contrast: Float32Array) -> bool:
    """Return whether the mean of any one color shifted.

    Noise averages out over a color. JPEG or WebP quantization, up to 2 levels, does not, but it comes with noise, so
    the threshold grows with the noise.
    """
    noise = _estimate_edge_noise(compute_channel_max(abs(differences - cv2.blur(differences, (7, 7)))), contrast)
    is_flat = contrast < 1.5 * EDGE_CONTRAST_THRESHOLD
    bins = ((colors[is_flat] + np.array([0, 136, 136])) // 16).astype(np.intp) @ [400, 20, 1]
    counts = np.bincount(bins)
    is_large = counts > max(60, 0.002 * is_flat.size)
    luma, red, blue = (
        np.bincount(bins, difference)[is_large] / counts[is_large] for difference in differences[is_flat].T
    )
    return bool((np.hypot(np.hypot(red, blue), luma / 2) > min(0.3 + 2.6 * noise, 2.0)).any())
