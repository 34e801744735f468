"""Estimate which superpixels belong to the character in an image with a painted background."""

import numpy as np

from judgekit.imaging.arrays import FloatArray, apply_sigmoid
from judgekit.vision.segmentation.region_merging import ColorSegments
from judgekit.vision.segmentation.sam_masks import ClickPoints, MaskGrid, MaskPredictor
from judgekit.vision.segmentation.superpixels import Superpixels


def estimate_foreground_probability(
    superpixels: Superpixels, predictor: MaskPredictor, mask_grid: MaskGrid, segments: ColorSegments
) -> FloatArray:
    """Return each superpixel's probability of belonging to the character.

    The character is assumed to cover the center of the image, and little of its top and side borders.
    """
    height, width = superpixels.labels.shape
    border_fractions = compute_border_fractions(superpixels)
    center_offsets = (superpixels.centroids * superpixels.longest_side_px / (width, height) - (0.5, 0.55)) / (
        0.22,
        0.35,
    )
    center_weights = superpixels.area_fractions * np.exp(-(center_offsets**2).sum(axis=1))
    center_weights /= center_weights.sum()

    center_points: ClickPoints = tuple(
        (width // 2, int(height * y_fraction), True) for y_fraction in (0.35, 0.55, 0.75)
    )
    corner_points: ClickPoints = ((width // 32, height // 32, False), (width - 1 - width // 32, height // 32, False))
    mask_logits = [predictor.predict_masks(points)[0] for points in (center_points, center_points + corner_points)]
    candidates = np.concatenate([mask_grid.mask_probabilities, *map(apply_sigmoid, mask_logits)])
    scores = candidates @ (center_weights - border_fractions)
    weights = np.exp((scores - scores.max()) / 0.05)
    initial_probabilities = weights @ candidates / weights.sum()

    # The initial estimate misses extremities such as a hat or a tail, so each segment is also scored by its similarity
    # to the estimated foreground and to the rest of the border.
    features = segments.compute_means(
        np.column_stack([superpixels.color_features / 8, mask_grid.principal_components / 1.5])
    )
    affinities = np.exp(-np.linalg.norm(features[:, None] - features, axis=2))
    foreground_weights, background_weights = (
        np.bincount(segments.labels, values) / (values.sum() + 1e-9)
        for values in (
            initial_probabilities * superpixels.area_fractions,
            border_fractions * (1 - initial_probabilities) ** 2,
        )
    )
    appearance_probabilities = (
        affinities @ foreground_weights / (affinities @ (foreground_weights + background_weights) + 1e-12)
    )
    return np.asarray(np.maximum(initial_probabilities, appearance_probabilities[segments.labels]))


def compute_border_fractions(superpixels: Superpixels) -> FloatArray:
    """Return the fraction of the top border and the upper side borders that each superpixel covers."""
    upper_labels = superpixels.labels[: 2 * len(superpixels.labels) // 3 + 1]
    border_labels = np.r_[upper_labels[0], upper_labels[:, 0], upper_labels[:, -1]]
    return np.bincount(border_labels[border_labels >= 0], minlength=superpixels.count) / len(border_labels)
