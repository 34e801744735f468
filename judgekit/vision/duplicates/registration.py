"""Coarse registration of two signatures, which rules out nearly every pair without loading an image."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import ByteArray
from judgekit.vision.duplicates.signature import (
    GRID_SIDE_CELLS,
    INWARD_SIGNS,
    AffineMatrix,
    BoxArray,
    ImageSignature,
    compute_box_transform,
    transform_box,
)

EDGE_CONTRAST_THRESHOLD = 16  # in levels of 255; a higher local contrast is an edge
_MIN_WHITE_LEVEL = 220
_ROUNDING_LEVELS = 3  # by which a cell may differ between otherwise identical images
_KERNEL_3X3 = np.ones((3, 3), np.uint8)


def register_signatures(
    first: ImageSignature, second: ImageSignature, source_side_px: int, *, search_alignment: bool
) -> AffineMatrix | None:
    """Return the transform from the first canvas to the second, or None if the signatures differ.

    `source_side_px` is the longer side of the smaller source image. Without `search_alignment`, only the figures' boxes
    are aligned, which misses a figure cropped by the image's edge.
    """
    # A generator may paste back a patch in which its edit had no effect. With `search_alignment`, different bits are
    # therefore not enough: the figure's extent must differ too.
    if _is_edited_in_place(first, second) and (not search_alignment or _has_different_extent(first, second)):
        return None
    background_offset = int(abs(compute_background_offset(first, second)).max())
    difference = compute_channel_max(cv2.absdiff(first.color_grid, second.color_grid))
    contrast = _compute_contrast(first.color_grid)
    is_edge = contrast > EDGE_CONTRAST_THRESHOLD
    edge_differences, edge_contrast = difference[is_edge], contrast[is_edge]
    # If most edge cells are bit-identical, the image was neither recompressed nor resized.
    if (
        np.count_nonzero(edge_differences == 0) > 0.8 * len(edge_differences)
        and difference.max() > _ROUNDING_LEVELS + background_offset
    ):
        return None
    matrix: AffineMatrix = compute_box_transform(first.figure_box, second.figure_box)
    # A small image has fewer pixels per cell to average out its noise.
    noise_levels = 8 + background_offset + min(24, 2000 // source_side_px)
    if (
        np.count_nonzero(edge_differences <= 1 + edge_contrast // 16) >= 0.8 * len(edge_differences)
        or not search_alignment
    ):
        return matrix if _is_within_tolerance(first, second, matrix, noise_levels) else None
    if abs(np.subtract(cv2.mean(first.color_grid), cv2.mean(second.color_grid))).max() > 32 + background_offset:
        return None
    first_gray, second_gray = (
        cv2.GaussianBlur(cv2.cvtColor(signature.color_grid, cv2.COLOR_RGB2GRAY), (0, 0), 1.2)
        for signature in (first, second)
    )

    def compute_error(initial_transform: AffineMatrix) -> float:
        warped, covered = _warp_grid(second_gray, _compute_grid_warp(first, second, initial_transform))
        return cv2.mean(cv2.absdiff(first_gray, warped), covered)[0] if covered.mean() > 0.4 else np.inf

    warp = refine_warp(
        first_gray,
        second_gray,
        _compute_grid_warp(first, second, min(_generate_initial_transforms(first, second), key=compute_error)),
    )
    if warp is None:
        return None
    refined_matrix: AffineMatrix = (
        _compute_grid_to_canvas(second) @ warp @ np.linalg.inv(_compute_grid_to_canvas(first))
    )
    return refined_matrix if _is_within_tolerance(first, second, refined_matrix, noise_levels) else None


def compute_background_offset(first: ImageSignature, second: ImageSignature) -> NDArray[np.float64]:
    """Return the second RGB background minus the first, or zeros unless both are nearly white."""
    both_white = min(*first.background_color, *second.background_color) >= _MIN_WHITE_LEVEL
    return second.background_color - first.background_color if both_white else np.zeros(3)


def refine_warp(fixed: cv2.typing.MatLike, moving: cv2.typing.MatLike, warp: AffineMatrix) -> AffineMatrix | None:
    """Return the affine warp near `warp` that best maps indexes of `fixed` to `moving` (grayscale), or None."""
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-4
    initial = warp[:2].astype(np.float32)
    try:
        _, refined = cv2.findTransformECC(fixed, moving, initial, cv2.MOTION_AFFINE, criteria, None, 1)  # type: ignore[call-overload]
    except cv2.error:  # ECC did not converge: the images are uncorrelated
        return None
    return np.vstack([refined, [0, 0, 1]])


def compute_index_transform(size: tuple[int, int], box: BoxArray) -> AffineMatrix:
    """Return the transform from the indexes of an array of `size` to the `box` that it covers, by pixel centers."""
    return compute_box_transform(np.array([0, 0, *size]) - 0.5, box)


def compute_channel_max(channels: cv2.typing.MatLike) -> NDArray[Any]:
    """Return the maximum over the channels of each pixel, in the same dtype."""
    return np.asarray(np.maximum.reduce(cv2.split(channels)))


def _is_edited_in_place(first: ImageSignature, second: ImageSignature) -> bool:
    """Return whether some strips differ while most are bit-identical."""
    common_checksums = {
        first_checksum
        for first_checksum, second_checksum in zip(first.strip_checksums, second.strip_checksums, strict=False)
        if first_checksum == second_checksum
    }
    is_mostly_identical = len(common_checksums) > max(3, len(set(first.strip_checksums)) / 2)
    return (
        is_mostly_identical
        and first.strip_checksums != second.strip_checksums
        and bool((first.image_box == second.image_box).all())
    )


def _has_different_extent(first: ImageSignature, second: ImageSignature) -> bool:
    edge_offsets = (
        (first_box - second_box).reshape(2, 2)
        for first_box, second_box in (
            (first.figure_box, second.figure_box),
            (first.high_contrast_box, second.high_contrast_box),
        )
    )
    return all(abs(offsets[1] - offsets[0]).max() > first.canvas_side_px / 256 for offsets in edge_offsets)


def _generate_initial_transforms(first: ImageSignature, second: ImageSignature) -> Iterator[AffineMatrix]:
    yield compute_box_transform(first.image_box, second.image_box)
    for first_box, second_box in (
        (first.figure_box, second.figure_box),
        (first.high_contrast_box, second.high_contrast_box),
    ):
        yield compute_box_transform(first_box, second_box)
        # A crop changes the box's aspect ratio. The other axis then gives the scale, and one corner is fixed.
        scales = (second_box[2:] - second_box[:2]) / (first_box[2:] - first_box[:2])
        for scale in scales if abs(scales[0] / scales[1] - 1) > 0.03 else ():
            for corner in (slice(0, 2), slice(2, 4)):
                x, y = second_box[corner] - scale * first_box[corner]
                yield np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]])


def _is_within_tolerance(
    first: ImageSignature, second: ImageSignature, matrix: AffineMatrix, noise_levels: int
) -> bool:
    if _extends_into_margin(second, first, matrix) or _extends_into_margin(
        first, second, np.asarray(np.linalg.inv(matrix), np.float64)
    ):
        return False
    first_grid, second_grid = (cv2.GaussianBlur(signature.color_grid, (3, 3), 0) for signature in (first, second))
    warped, covered = _warp_grid(second_grid, _compute_grid_warp(first, second, matrix))
    # The upper bound of the error from compression, resizing and rounding by one cell.
    tolerance = cv2.convertScaleAbs(
        np.maximum(_compute_contrast(first_grid), _compute_contrast(warped)), alpha=0.35, beta=noise_levels
    )
    inner = cv2.erode(covered, _KERNEL_3X3, iterations=2, borderValue=(0,))
    return bool(
        inner.mean() > 0.4 and not inner[compute_channel_max(cv2.absdiff(first_grid, warped)) > tolerance].any()
    )


def _extends_into_margin(signature: ImageSignature, other: ImageSignature, from_other: AffineMatrix) -> bool:
    """Return whether `signature` has high-contrast content where `other` has only margin."""
    figure_box, image_box = (
        transform_box(box, from_other) * INWARD_SIGNS for box in (other.figure_box, other.image_box)
    )
    tolerance = 0.02 * max(signature.figure_box[2:] - signature.figure_box[:2]) + 0.01 * signature.canvas_side_px
    return bool((figure_box - np.maximum(signature.high_contrast_box * INWARD_SIGNS, image_box) > tolerance).any())


def _compute_grid_to_canvas(signature: ImageSignature) -> AffineMatrix:
    return compute_index_transform((GRID_SIDE_CELLS, GRID_SIDE_CELLS), signature.figure_box)


def _compute_grid_warp(first: ImageSignature, second: ImageSignature, matrix: AffineMatrix) -> AffineMatrix:
    return np.asarray(
        np.linalg.solve(_compute_grid_to_canvas(second), matrix @ _compute_grid_to_canvas(first)), np.float64
    )


def _warp_grid(grid: cv2.typing.MatLike, warp: AffineMatrix) -> tuple[cv2.typing.MatLike, cv2.typing.MatLike]:
    """Return `grid` resampled to the other grid's cells, and the mask of the cells that it covers."""
    size, inverse_flag = (GRID_SIDE_CELLS, GRID_SIDE_CELLS), cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(
        grid, warp[:2], size, flags=inverse_flag | cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return warped, cv2.warpAffine(np.ones(size, np.uint8), warp[:2], size, flags=inverse_flag | cv2.INTER_NEAREST)


def _compute_contrast(grid: cv2.typing.MatLike) -> ByteArray:
    return compute_channel_max(cv2.morphologyEx(grid, cv2.MORPH_GRADIENT, _KERNEL_3X3))
