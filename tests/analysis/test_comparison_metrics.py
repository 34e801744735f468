"""Prompt adherence with its confidence interval, rigidity, and detection of reference copies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.analysis.comparison_metrics import (
    SimilarityScale,
    compute_adherence,
    compute_rigidity,
    is_copying_reference,
)


@pytest.mark.parametrize(("image_count", "critical_value"), [(2, 12.706), (7, 2.447), (21, 2.086), (1001, 1.962)])
def test_interval_uses_students_t_for_the_sample_size(image_count, critical_value):
    angles = np.linspace(0, 1, image_count)
    images = np.column_stack([np.cos(angles), np.sin(angles)])
    lifts = images[:, 0] - images[:, 1]
    margin = critical_value * lifts.std(ddof=1) / image_count**0.5
    result = compute_adherence(images, np.eye(2), [0] * image_count)
    assert (result.lift - result.low, result.high - result.lift) == pytest.approx((margin, margin), rel=1e-3)


@given(st.integers(2, 12), st.integers(0, 99))
def test_rigidity_is_mean_pairwise_cosine(count, seed):
    vectors = np.random.default_rng(seed).normal(size=(count, 5))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    assert compute_rigidity(vectors) == pytest.approx((vectors @ vectors.T)[np.triu_indices(count, 1)].mean())


def test_same_image_for_every_prompt_has_zero_lift():
    prompts = np.eye(3)
    assert compute_adherence(np.array([[0.6, 0.8, 0]] * 3), prompts, [0, 1, 2]).lift == pytest.approx(0)
    assert compute_adherence(prompts, prompts, [0, 1, 2]).lift == 1
    assert compute_adherence(prompts, prompts[:1], [0, 0, 0]) is None


def test_rigid_arm_is_copying_only_with_high_similarity():
    scale = SimilarityScale(np.eye(2), floor=0.2, ceiling=0.72, rigidity_threshold=0.86)
    assert is_copying_reference([False] * 5, 0.97, 0.9, scale)
    assert not is_copying_reference([False] * 5, 0.1, 0.9, scale)
    assert not is_copying_reference([True] + [False] * 4, 0.97, 0.7, scale)
