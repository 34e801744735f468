"""Score thresholds fitted to human labels, and their cross-validated error rates."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from judgekit.records.check_results import ThresholdFit

type ScoreArray = NDArray[np.float64]
type BoolArray = NDArray[np.bool_]

MIN_IMAGES_PER_LABEL = 8  # with fewer, one image moves the error by more than six percentage points
MAX_USABLE_ERROR_RATE = 0.4  # guessing gives 0.5
FOLD_COUNT = 10


def fit_threshold(scores: ScoreArray, is_same: BoolArray) -> float:
    """Return the midpoint between adjacent `scores` with the lowest balanced error; the widest interval on a tie."""
    distinct = np.unique(scores)
    if len(distinct) < 2:
        return float(distinct[0])
    midpoints = (distinct[:-1] + distinct[1:]) / 2
    accepted, rejected = np.sort(scores[is_same]), np.sort(scores[~is_same])
    errors = np.searchsorted(accepted, midpoints) * len(rejected)
    errors += (len(rejected) - np.searchsorted(rejected, midpoints)) * len(accepted)
    return float(midpoints[np.lexsort((-np.diff(distinct), errors))[0]])


def predict_held_out(scores: ScoreArray, is_same: BoolArray) -> BoolArray:
    """Return whether each score passes a threshold fitted without it, using folds stratified by label."""
    folds = np.empty(len(scores), int)
    folds[np.argsort(is_same, kind="stable")] = np.arange(len(scores)) % FOLD_COUNT
    thresholds = np.array([fit_threshold(scores[folds != fold], is_same[folds != fold]) for fold in range(FOLD_COUNT)])
    return np.asarray(scores >= thresholds[folds])


def compute_balanced_error(passes: Sequence[BoolArray], is_same: BoolArray) -> float:
    """Return the mean of the two labels' error rates, from 0 to 1.

    `passes` has one row per model. An image on which two models disagree is a boundary, and counts as half an error.
    """
    error_rates = (np.array(passes) != is_same).mean(axis=0)
    return float(error_rates[is_same].mean() + error_rates[~is_same].mean()) / 2


def fit_model_thresholds(
    scores: Mapping[str, Sequence[float]], labels: Sequence[bool]
) -> tuple[list[ThresholdFit], float, list[int]]:
    """Return each model's fit, the panel's cross-validated error, and the indices of misclassified images."""
    is_same, fits, passes = np.array(labels), [], []
    for model, model_scores in scores.items():
        values = np.array(model_scores)
        passes.append(predict_held_out(values, is_same))
        low, high = float(values[is_same].min()), float(values[~is_same].max())
        fits.append(
            ThresholdFit(
                model,
                fit_threshold(values, is_same),
                sorted(values[is_same].tolist()),
                sorted(values[~is_same].tolist()),
                (low, high) if low <= high else None,
                int(np.count_nonzero((values >= low) & (values <= high))),
                compute_balanced_error(passes[-1:], is_same),
            )
        )
    return (
        fits,
        compute_balanced_error(passes, is_same),
        np.flatnonzero((np.array(passes) != is_same).any(axis=0)).tolist(),
    )
