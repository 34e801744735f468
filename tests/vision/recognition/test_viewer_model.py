"""The estimate of `percent_yes`, on synthetic embeddings."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.vision.recognition.version import MODEL_NAMES
from judgekit.vision.recognition.viewer_model import (
    VIEWER_WEIGHTS,
    FigureDistances,
    compute_figure_distances,
    estimate_percent_yes,
)
from tests.vision.recognition.test_classifier import make_embedding

pytestmark = pytest.mark.parametrize("model", MODEL_NAMES)
fractions = st.floats(0, 1)


@given(fractions, fractions, fractions, fractions)
def test_estimate_is_bounded_and_never_rises_with_a_distance(model, color, embedding, added_color, added_embedding):
    nearer = estimate_percent_yes(FigureDistances(color, embedding), VIEWER_WEIGHTS[model])
    farther = estimate_percent_yes(
        FigureDistances(color + added_color, embedding + added_embedding), VIEWER_WEIGHTS[model]
    )
    assert 0 <= farther <= nearer <= 100


def test_patch_order_does_not_affect_the_distances(model):
    reference = make_embedding(0)
    reordered = replace(reference, patches=reference.patches[::-1], lab=reference.lab[::-1])
    assert compute_figure_distances(reordered, reference, model) == pytest.approx((0, 0), abs=1e-6)


def test_color_change_rises_to_the_recolored_fraction_of_the_head(model):
    reference = make_embedding(0)
    figures = [replace(reference, lab=reference.lab + np.float32([[0, 0, 0], [0, shift, 0]])) for shift in (5, 30, 500)]
    color_changes = [compute_figure_distances(figure, reference, model).head_color_change for figure in figures]
    assert all(smaller < larger for smaller, larger in pairwise(color_changes))
    assert color_changes[-1] == pytest.approx(0.5, abs=0.01)


def test_embedding_distance_is_the_cosine_distance(model):
    distances = compute_figure_distances(make_embedding(2, 0.8), make_embedding(0), model)
    assert distances.embedding_distance == pytest.approx(0.2, abs=0.01)
