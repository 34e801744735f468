"""Estimate `percent_yes`, the percentage of viewers who would recognize a figure, from its distance to a reference.

    percent_yes = 100 * exp(-color_weight * head_color_change - embedding_weight * embedding_distance ** 2)

It does not use the classifier's score, which also depends on the negatives and on the estimated art style.
scripts/fit_viewer_weights.py fits VIEWER_WEIGHTS.
"""

from math import exp
from typing import NamedTuple

import numpy as np

from judgekit.imaging.arrays import Embeddings
from judgekit.vision.recognition.embedding import FigureEmbedding
from judgekit.vision.recognition.similarity_features import compute_patch_cosines

# The `patch_colors` distance at which a patch counts as 63% recolored. Chosen from 12, 20 and 30 on the fitted set.
_COLOR_CHANGE_SCALE = 20.0


class FigureDistances(NamedTuple):
    """How much a figure differs from a reference, by one model. Both values are 0 for an identical figure."""

    head_color_change: float  # the recolored fraction of the head, from 0 to 1
    embedding_distance: float  # cosine distance: of the whole figure for SigLIP, and of the head's patches for DINOv2


class ViewerWeights(NamedTuple):
    """One model's coefficients. Neither is negative, so the estimate never rises with a distance."""

    color_weight: float
    embedding_weight: float


# By model. Fitted to a model-labelled panel's replies on five characters; see docs/local-judges.md.
VIEWER_WEIGHTS = {
    "siglip": ViewerWeights(color_weight=0.62, embedding_weight=25.31),
    "dinov2": ViewerWeights(color_weight=0.91, embedding_weight=8.0),
}


def compute_figure_distances(figure: FigureEmbedding, reference: FigureEmbedding, model: str) -> FigureDistances:
    """Return the distances by `model`. Each head patch is compared with its best match, so no alignment is needed."""
    cosines = compute_patch_cosines(figure, reference)
    head_distances = _match_head_patches(figure, reference, cosines), _match_head_patches(reference, figure, cosines.T)
    color_change, embedding_distance = np.mean(head_distances, axis=0)
    if model == "siglip":
        embedding_distance = 1 - figure.get_global_embedding(model) @ reference.get_global_embedding(model)
    return FigureDistances(float(color_change), float(embedding_distance))


def estimate_percent_yes(distances: FigureDistances, weights: ViewerWeights) -> float:
    """Return an estimate from 0 to 100. The embedding distance is squared, because small values are mostly noise."""
    return 100 * exp(
        -weights.color_weight * distances.head_color_change - weights.embedding_weight * distances.embedding_distance**2
    )


def _match_head_patches(source: FigureEmbedding, target: FigureEmbedding, cosines: Embeddings) -> FigureDistances:
    """Return the weighted mean distances from each patch of `source`, a row of `cosines`, to its best match."""
    color_distances = np.linalg.norm(source.patch_colors - target.patch_colors[cosines.argmax(axis=1)], axis=1)
    color_changes = 1 - np.exp(-((color_distances / _COLOR_CHANGE_SCALE) ** 2))
    return FigureDistances(float(color_changes @ source.shares), float((1 - cosines.max(axis=1)) @ source.shares))
