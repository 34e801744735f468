"""Map similarity features to the log-odds that a figure is a character.

scripts/fit_recognition_weights.py fits WEIGHTS.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.imaging.arrays import Embeddings
from judgekit.vision.recognition.embedding import FigureEmbedding

_MAX_FLAT_ENTROPY, _MIN_PAINTED_ENTROPY = 4.0, 5.5  # color entropy, in nats
_COMPLEX_BACKGROUND_WEIGHT = 0.4  # paintedness that a complex background alone contributes
_INTER_REFERENCE_RANGE = -0.5, 0.3  # clips the references' mutual similarity around its baseline


@dataclass(frozen=True)
class LogisticWeights:
    """Logistic regression coefficients for one art style."""

    feature_weights: tuple[float, ...]  # sum to 1, and combine a pair's features into one similarity
    reference_weight: float  # log-odds per unit of similarity to the references
    negative_weight: float  # per unit of similarity to the nearest negative
    inter_reference_weight: float  # per unit of similarity between references, above the baseline
    inter_reference_baseline: float
    intercept: float


@dataclass(frozen=True)
class PairFeatures:
    """Similarity features, with one row per pair of images and one column per entry of `FEATURE_NAMES`."""

    to_references: Embeddings  # the figure and a reference
    to_negatives: Embeddings  # the figure and a negative
    between_references: Embeddings  # a reference and the nearest other one


# Each pair holds the weights for flat art, whose details repeat exactly, then for paintings and photographs.
WEIGHTS = {
    "both": (
        LogisticWeights((0.101, 0.272, 0.0, 0.327, 0.142, 0.024, 0.135), 8.19, -0.95, -4.63, 0.84, -3.19),
        LogisticWeights((0.374, 0.143, 0.055, 0.327, 0.066, 0.0, 0.035), 13.73, -2.1, -4.44, 0.95, -7.57),
    ),
    "siglip": (
        LogisticWeights((0.123, 0.456, 0.0, 0.0, 0.0, 0.108, 0.313), 8.84, -0.24, -4.33, 0.81, -4.15),
        LogisticWeights((0.495, 0.295, 0.0, 0.0, 0.0, 0.056, 0.155), 11.49, -0.46, -3.16, 1.04, -7.72),
    ),
    "dinov2": (
        LogisticWeights((0.0, 0.0, 0.0, 0.581, 0.24, 0.027, 0.152), 6.75, -2.01, -5.29, 0.1, 1.47),
        LogisticWeights((0.0, 0.0, 0.306, 0.582, 0.112, 0.0, 0.0), 15.05, -5.41, -7.45, 0.4, -1.88),
    ),
}


def compute_paintedness(references: Sequence[FigureEmbedding]) -> float:
    """Return a style estimate from 0 for flat cut-outs to 1 for richly colored figures in scenes."""
    complex_background_fraction = np.mean(
        [reference.found in ("estimated", "not possible") for reference in references]
    )
    color_richness = np.interp(
        np.mean([reference.richness for reference in references]), [_MAX_FLAT_ENTROPY, _MIN_PAINTED_ENTROPY], [0, 1]
    )
    return float(
        _COMPLEX_BACKGROUND_WEIGHT * complex_background_fraction + (1 - _COMPLEX_BACKGROUND_WEIGHT) * color_richness
    )


def compute_similarities(features: PairFeatures, feature_weights: Sequence[float]) -> list[float]:
    """Return four weighted similarities.

    They are the maximum and the mean to the references, the maximum to the negatives, and the mean between references,
    which is NaN for a single reference.
    """
    to_references, to_negatives, between_references = (
        rows @ feature_weights for rows in (features.to_references, features.to_negatives, features.between_references)
    )
    return [
        to_references.max(),
        to_references.mean(),
        to_negatives.max(),
        between_references.mean() if len(between_references) else np.nan,
    ]


def compute_log_odds(
    similarities_by_style: ArrayLike, paintedness: float | NDArray[np.float64], style_weights: Sequence[LogisticWeights]
) -> tuple[Any, Any]:
    """Return the log-odds against any other figure, known or unknown, and against the nearest negative alone.

    `similarities_by_style` holds the output of `compute_similarities` for the flat and the painted style, as scalars
    for one figure or as arrays for many.
    """
    against_unknown = against_negative = 0
    style_fractions = 1 - paintedness, paintedness
    for (best, mean, negative, between_references), weights, fraction in zip(
        np.asarray(similarities_by_style), style_weights, style_fractions, strict=True
    ):
        reference_excess = np.nan_to_num(
            np.clip(between_references - weights.inter_reference_baseline, *_INTER_REFERENCE_RANGE)
        )
        log_odds = (
            weights.reference_weight * (best + mean) / 2
            + weights.negative_weight * negative
            + weights.inter_reference_weight * reference_excess
            + weights.intercept
        )
        against_unknown += fraction * log_odds
        against_negative += fraction * weights.reference_weight * (best - negative)
    return -np.logaddexp(-against_unknown, -against_negative), against_negative


def compute_confidence_threshold(reference_count: int, paintedness: float) -> float:
    """Return the minimum absolute log-odds of a confident answer: higher with few references or a mixed style."""
    return float(np.interp(reference_count, [1, 3], [2.0, 1.1])) * (1 + 2 * paintedness * (1 - paintedness))
