"""Distinguish a change of shading from color drift in a redrawn region of flat art."""

import cv2
import numpy as np

from judgekit.imaging.arrays import BinaryMask
from judgekit.imaging.color import Lab, from_lab, to_lab
from judgekit.imaging.morphology import dilate_mask
from judgekit.vision.color.color_clusters import MAX_CLUSTERS, REGION_MARGIN_PX, RegionMatch, RegionPalette
from judgekit.vision.color.working_image import WorkingImage

_FILL_TOLERANCE_LAB = 1.0  # how far compression moves a flat fill
_MIN_FILL_FRACTION = 0.04  # of a region, for a fill color to count
_MIN_LIGHTING_SHIFT = 2.0  # in L*, and in levels of the highest RGB channel


def is_shading_change(region: RegionPalette, match: RegionMatch) -> bool:
    """Return whether a redrawn region that measures as another color still has its original fill next to it.

    A new hairstyle has its own highlight, which can cover most of it. Drift would have shifted the fill as well.
    """
    candidate, image = match.candidate, match.candidate.image
    fill_colors = _find_flat_colors(region)
    if not len(fill_colors):
        return False
    lab = to_lab(image.get_colors(candidate.pixel_indexes))
    is_unchanged = _match_fill_colors(lab, fill_colors)
    if candidate.weights @ is_unchanged > 0.9 * candidate.weights.sum():
        return True  # only the proportions of the fill colors changed

    # Desaturation preserves a color's L*, or in a paint program its highest channel. Lighting changes both.
    changed_indexes, changed_weights = candidate.pixel_indexes[~is_unchanged], candidate.weights[~is_unchanged]
    reference_lab = region.cluster_centers[candidate.cluster_indexes[~is_unchanged] % MAX_CLUSTERS]
    lightness_shifts = lab[~is_unchanged, 0] - reference_lab[:, 0]
    max_channels = image.get_colors(changed_indexes).max(axis=1).astype(np.float32)
    max_channel_shifts = max_channels - from_lab(reference_lab).max(axis=1)
    mean_shifts = (np.average(shifts, weights=changed_weights) for shifts in (lightness_shifts, max_channel_shifts))
    if min(abs(shift) for shift in mean_shifts) < _MIN_LIGHTING_SHIFT:
        return False

    # Other objects of this color, such as boots, are either not adjacent or had it in the reference too.
    fill_mask = _select_flat_pixels(image, fill_colors)
    other_objects = _select_flat_pixels(region.image, fill_colors) & ~region.dilated_mask
    labels = np.asarray(cv2.connectedComponents(fill_mask.view(np.uint8))[1])
    neighborhood = dilate_mask(image.build_mask(changed_indexes), 2 * REGION_MARGIN_PX)
    adjacent_fill = np.isin(labels, np.unique(labels[neighborhood & fill_mask]))
    area, reference_area = len(image.foreground_indexes), len(region.image.foreground_indexes)
    remaining_fraction = np.count_nonzero(adjacent_fill) / area - np.count_nonzero(other_objects) / reference_area
    return bool(remaining_fraction * area > _MIN_FILL_FRACTION * len(candidate.pixel_indexes))


def _find_flat_colors(region: RegionPalette) -> Lab:
    """Return the region's flat fill colors. Painted art has none: almost any color occurs in it by chance."""
    lab, weights = region.lab, region.region_pixels.weights
    colors = []
    for cluster in np.flatnonzero(region.cluster_weights > _MIN_FILL_FRACTION):
        in_cluster = region.region_pixels.cluster_indexes == cluster
        color = np.median(lab[in_cluster], axis=0)
        if weights[in_cluster] @ _match_fill_colors(lab[in_cluster], color[None]) > 0.7 * weights[in_cluster].sum():
            colors.append(color)
    return np.array(colors, np.float32)


def _match_fill_colors(lab: Lab, fill_colors: Lab) -> BinaryMask:
    return np.asarray((np.linalg.norm(lab[:, None] - fill_colors, axis=2) < _FILL_TOLERANCE_LAB).any(axis=1))


def _select_flat_pixels(image: WorkingImage, fill_colors: Lab) -> BinaryMask:
    indexes = image.foreground_indexes[_match_fill_colors(image.foreground_lab, fill_colors)]
    return image.build_mask(indexes) & (image.flatness > 0.9)
