"""Weighted logistic regression with an L2 penalty."""

import numpy as np
from scipy.special import expit

from judgekit.imaging.arrays import FloatArray


def fit_logistic_regression(
    features: FloatArray, targets: FloatArray, sample_weights: FloatArray, *, l2_penalty: float, iteration_count: int
) -> FloatArray:
    """Return one coefficient per column of `features` (samples x features), by Newton's method from zero.

    `targets` are probabilities from 0 to 1, and `sample_weights` are normalized to sum to 1.
    For an intercept, include a constant column.
    """
    sample_weights = sample_weights / sample_weights.sum()
    coefficients = np.zeros(features.shape[1])
    for _ in range(iteration_count):
        predicted = expit(features @ coefficients)
        gradient = features.T @ (sample_weights * (predicted - targets)) + l2_penalty * coefficients
        hessian = features.T * (sample_weights * predicted * (1 - predicted)) @ features
        coefficients -= np.linalg.solve(hessian + l2_penalty * np.eye(len(coefficients)), gradient)
    return coefficients
