"""Revert color drift in a region."""

import numpy as np

from judgekit.imaging.arrays import BinaryMask, FloatArray
from judgekit.imaging.color import Lab, compose_lab, fit_chroma_factor, to_complex_chroma, to_lab
from judgekit.imaging.morphology import dilate_mask, erode_mask, feather_mask
from judgekit.imaging.recolor import recolor_region
from judgekit.imaging.transforms import Mask, Pixels, get_size, resize_mask
from judgekit.vision.color.color_clusters import (
    REGION_MARGIN_PX,
    RegionMatch,
    compute_group_means,
    find_nearest_cluster,
)
from judgekit.vision.color.color_metrics import compute_cluster_weights

_BLEND_RADIUS_LAB = 6.0  # how far one cluster's correction extends toward the next


def restore_colors(pixels: Pixels, mask: Mask, match: RegionMatch) -> Pixels:
    """Shift each cluster inside `mask` back to the reference's color, interpolating between them to keep shading."""
    cluster_weights = compute_cluster_weights(match)[0]
    is_used = cluster_weights > 0
    cluster_weights = cluster_weights[is_used]
    target, source = (
        to_lab(compute_group_means(region.cluster_sums[0, is_used])) for region in (match.reference, match.candidate)
    )
    # One hue rotation and chroma scale for all clusters first, which also suits lines and highlights that are far from
    # every cluster.
    factor = fit_chroma_factor(source, target, cluster_weights, regularization=25)
    residuals = target - compose_lab(source[:, 0], to_complex_chroma(source) * factor)

    def correct_colors(lab: Lab) -> Lab:
        influence = (
            cluster_weights / (1 + _compute_squared_distances(lab, source) / _BLEND_RADIUS_LAB**2) ** 3
        ).astype(np.float32)
        residual = influence @ residuals / (influence.sum(axis=1, keepdims=True) + 1e-5)
        return np.asarray(compose_lab(lab[:, 0], to_complex_chroma(lab) * factor) + residual, np.float32)

    return recolor_region(pixels, mask, correct_colors)


def compute_full_resolution_mask(pixels: Pixels, match: RegionMatch) -> Mask:
    """Return the matched region's mask at the size of `pixels`.

    A border pixel is included if it is closer to the region's colors than to the surrounding colors.
    """
    region, image = match.candidate, match.candidate.image
    interior = region.mask & dilate_mask(region.mask & (image.flatness > 0.5), 2 * REGION_MARGIN_PX)
    interior = interior if interior.any() else region.mask
    sums = region.cluster_sums[0]
    region_lab = to_lab(compute_group_means(sums[sums[:, 3] > 0.002 * sums[:, 3].sum()]))
    outside = dilate_mask(interior, 4 * REGION_MARGIN_PX) & ~dilate_mask(region.mask, 1)
    surrounding_rgb = np.unique(image.get_colors(np.flatnonzero(outside)) // 12, axis=0) * 12.0 + 6
    surrounding_lab = to_lab(surrounding_rgb)
    surrounding_lab = surrounding_lab[
        _compute_squared_distances(surrounding_lab, region_lab).min(axis=1) > _BLEND_RADIUS_LAB**2
    ]

    inside = _resize_binary_mask(erode_mask(interior, 1), pixels)
    border = np.flatnonzero(_resize_binary_mask(dilate_mask(interior, 2 * REGION_MARGIN_PX), pixels) & ~inside)
    lab = to_lab(pixels.reshape(-1, 4).take(border, axis=0))
    closest = find_nearest_cluster(lab, np.concatenate([region_lab, surrounding_lab]))
    distances = np.linalg.norm(lab - region_lab[closest.clip(max=len(region_lab) - 1)], axis=1)
    inside.put(border[(closest < len(region_lab)) & (distances < 3 * _BLEND_RADIUS_LAB)], True)
    return feather_mask(pixels, inside)


def _resize_binary_mask(mask: BinaryMask, pixels: Pixels) -> BinaryMask:
    return resize_mask(mask.astype(np.float32), get_size(pixels)) > 0.5


def _compute_squared_distances(lab: Lab, centers: Lab) -> FloatArray:
    return np.asarray((lab * lab).sum(axis=1, keepdims=True) - 2 * lab @ centers.T + (centers * centers).sum(axis=1))
