"""Similarity features of two figures. Each is a logarithm that increases with similarity, so they combine linearly."""

import numpy as np

from judgekit.imaging.arrays import Embeddings
from judgekit.vision.inference.encoders import normalize_vectors
from judgekit.vision.recognition.embedding import FigureEmbedding

FEATURE_NAMES = ("siglip whole", "siglip head", "dinov2 whole", "head parts", "part colors", "palette", "contrasts")

_COLOR_DISTANCE_SCALE = 12.0  # color distance at which a patch match is weighted by 1/e


def compute_similarity_features(first: FigureEmbedding, second: FigureEmbedding) -> Embeddings:
    """Return the features in the order of FEATURE_NAMES.

    Each patch of one head is matched against all patches of the other, so the features do not depend on pose.
    """

    def average_directions(first_values: Embeddings, second_values: Embeddings) -> float:
        return float(first_values @ first.shares + second_values @ second.shares) / 2

    patch_cosines = compute_patch_cosines(first, second)
    match_scores = patch_cosines * np.exp(
        -(
            (
                _compute_pairwise_distances(first.white_balanced_colors, second.white_balanced_colors)
                / _COLOR_DISTANCE_SCALE
            )
            ** 2
        )
    )
    color_distances = _compute_pairwise_distances(first.patch_colors, second.patch_colors)
    centered_distances = _compute_pairwise_distances(
        *(
            embedding.patch_colors - np.vecdot(embedding.shares, embedding.patch_colors.T)
            for embedding in (first, second)
        )
    )
    cosines = [
        *np.vecdot(first.siglip, second.siglip),
        first.dinov2[0] @ second.dinov2[0],
        average_directions(match_scores.max(axis=1), match_scores.max(axis=0)),
    ]
    rows, columns = map(np.arange, patch_cosines.shape)
    distances = [
        average_directions(
            color_distances[rows, patch_cosines.argmax(axis=1)], color_distances[patch_cosines.argmax(axis=0), columns]
        ),
        average_directions(color_distances.min(axis=1), color_distances.min(axis=0)),
        average_directions(centered_distances.min(axis=1), centered_distances.min(axis=0)),
    ]
    return np.asarray(-np.log(np.r_[1.02 - np.array(cosines), 1 + np.array(distances)]), np.float32)


def compute_patch_cosines(first: FigureEmbedding, second: FigureEmbedding) -> Embeddings:
    """Return the cosine similarities of two heads' patches, with one row per patch of `first`."""
    # A matrix product would start BLAS threads, which then spin for longer than the models take to run.
    return np.asarray(
        np.vecdot(
            normalize_vectors(first.patches.astype(np.float32))[:, None],
            normalize_vectors(second.patches.astype(np.float32)),
        )
    )


def _compute_pairwise_distances(first: Embeddings, second: Embeddings) -> Embeddings:
    squared_distances = sum(
        np.subtract.outer(first_channel, second_channel) ** 2
        for first_channel, second_channel in zip(first.T, second.T, strict=True)
    )
    return np.asarray(np.sqrt(squared_distances), np.float32)
