import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.analysis import calibration

SCORES = st.lists(st.integers(-50, 150).map(lambda percent: percent / 100), min_size=2, max_size=15)


@given(SCORES, SCORES)
def test_fitted_threshold_minimizes_balanced_error(same, different):
    scores, labels = np.array(same + different), np.arange(len(same + different)) < len(same)

    def compute_error(threshold):
        return calibration.compute_balanced_error([scores >= threshold], labels)

    fitted_error = compute_error(calibration.fit_threshold(scores, labels))
    assert all(fitted_error <= compute_error(threshold) + 1e-12 for threshold in np.unique(scores)[1:])


def test_cross_validated_error_on_noise_is_one_half():
    rng, labels = np.random.default_rng(0), [True, False] * 10
    errors = [calibration.fit_model_thresholds({"a": rng.random(20)}, labels)[1] for _ in range(100)]
    assert np.mean(errors) == pytest.approx(0.5, abs=0.04)


def test_overlap_and_boundary_cases_are_counted():
    labels = [True] * 10 + [False] * 10
    separable_scores = [0.8 + index / 100 for index in range(10)] + [index / 100 for index in range(10)]
    (first, second), error, misclassified_indices = calibration.fit_model_thresholds(
        {"a": separable_scores, "b": [0.065, *separable_scores[1:]]}, labels
    )
    assert (first.overlap, first.threshold, first.error) == (None, pytest.approx(0.445), 0)
    assert (second.overlap, second.in_overlap) == ((0.065, 0.09), 4)
    assert (error, misclassified_indices) == (pytest.approx(0.025), [0])
