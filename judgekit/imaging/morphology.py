"""Operations on masks: dilation, erosion, overlap, distance transform and feathering."""

from collections.abc import Iterable

import cv2
import numpy as np

from judgekit.imaging.arrays import BinaryMask, Float32Array
from judgekit.imaging.transforms import Mask, Pixels

_CROSS_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_FLATNESS_BY_GRADIENT = (1 / (1 + (np.arange(256) / 16) ** 4)).astype(np.float32)


def dilate_mask(mask: BinaryMask, radius_px: int) -> BinaryMask:
    """Return `mask` dilated by a square kernel of `radius_px`."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius_px + 1,) * 2, np.uint8)).view(np.bool_)


def erode_mask(mask: BinaryMask, radius_px: int) -> BinaryMask:
    """Return `mask` eroded by a square kernel of `radius_px`. The image border does not erode it."""
    return ~dilate_mask(~mask, radius_px)


def compute_overlap_fraction(mask: BinaryMask, other: BinaryMask) -> float:
    """Return the fraction of `mask` that lies in `other`, or 0 if `mask` is empty."""
    return float(np.count_nonzero(mask & other) / (np.count_nonzero(mask) or 1))


def compute_edge_distances(mask: BinaryMask) -> Float32Array:
    """Return each pixel's distance to the nearest pixel outside `mask` or outside the image, in pixels."""
    padded = np.pad(mask, 1).astype(np.uint8)
    return np.asarray(cv2.distanceTransform(padded, cv2.DIST_L2, 3), np.float32)[1:-1, 1:-1]


def find_label_anchor(
    mask: BinaryMask, used_anchors: Iterable[tuple[int, int]], min_distance_px: float
) -> tuple[int, int]:
    """Return the (x, y) deepest inside `mask`, at least `min_distance_px` from `used_anchors` if the mask allows."""
    depth = compute_edge_distances(mask)
    rows, columns = np.indices(depth.shape)
    for x, y in used_anchors:
        depth[np.hypot(columns - x, rows - y) < min_distance_px] *= 0.01
    y, x = divmod(int(depth.argmax()), depth.shape[1])
    return x, y


def compute_flatness(pixels: Pixels) -> Mask:
    """Return 1 in flat color, falling to 0 on lines and edges, where a pixel is a blend of its neighbors."""
    red, green, blue, _ = cv2.split(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _CROSS_KERNEL))
    return np.asarray(cv2.LUT(cv2.max(cv2.max(red, green), blue), _FLATNESS_BY_GRADIENT), np.float32)


def feather_mask(pixels: Pixels, inside: BinaryMask) -> Mask:
    """Return `inside` plus the antialiased pixels around it, each weighted by its fraction of the inside color.

    Recoloring through this mask leaves no fringe of the old color.
    """
    mask = inside.astype(np.float32)
    dilated = dilate_mask(inside, 2)
    rows, columns = np.nonzero(dilated & ~inside)
    if not len(rows):
        return mask
    offsets = np.mgrid[-2:3, -2:3].reshape(2, 1, -1)
    height, width = inside.shape
    neighbor_rows = (rows[:, None] + offsets[0]).clip(0, height - 1)
    neighbor_indexes = neighbor_rows * width + (columns[:, None] + offsets[1]).clip(0, width - 1)
    colors = pixels.reshape(-1, 4).take(neighbor_indexes, axis=0).astype(np.float32)
    neighbor_is_inside = inside.take(neighbor_indexes)
    inside_count = neighbor_is_inside.sum(axis=1, keepdims=True, dtype=np.float32)
    inside_color = (neighbor_is_inside[:, None].astype(np.float32) @ colors)[:, 0] / inside_count
    # Any outside neighbor could be the other color of the blend; use the one that fits best.
    pixel_offset = (pixels[rows, columns] - inside_color)[:, :3]
    neighbor_offsets = (colors - inside_color[:, None])[..., :3]
    neighbor_norms_squared = np.einsum("nkc,nkc->nk", neighbor_offsets, neighbor_offsets) + 1
    dot_products = np.einsum("nkc,nc->nk", neighbor_offsets, pixel_offset)
    pixel_norm_squared = np.einsum("nc,nc->n", pixel_offset, pixel_offset)[:, None]
    is_blend = (
        (pixel_norm_squared - dot_products**2 / neighbor_norms_squared < 0.03 * pixel_norm_squared + 36)
        & (dot_products > 0)
        & ~neighbor_is_inside
        & (colors[..., 3] > 0)
    )
    coverage = np.where(is_blend, 1 - dot_products / neighbor_norms_squared, 0).max(axis=1).clip(0, 1)
    # Antialiasing is one pixel wide. A pixel with over 7 similar neighbors is a separate color.
    similar_count = np.count_nonzero(neighbor_norms_squared - 2 * dot_products + pixel_norm_squared < 36, axis=1)
    mask[rows, columns] = coverage * (coverage > 0.15) * (similar_count <= 7) * (pixels[rows, columns, 3] > 0)
    return mask
