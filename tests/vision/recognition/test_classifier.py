"""Classifier rules on synthetic embeddings: basis vector `direction`, with cosine `similarity` to basis vector 0."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from judgekit.vision.inference.encoders import normalize_vectors
from judgekit.vision.recognition import classifier as classifier_module
from judgekit.vision.recognition.classifier import IdentityClassifier
from judgekit.vision.recognition.embedding import FigureEmbedding
from judgekit.vision.recognition.similarity_features import compute_similarity_features

BASIS_VECTORS = np.eye(80, dtype=np.float32)
similarities = st.floats(0, 1)


def make_embedding(direction, similarity=0.0, *, painted=False):
    vector = normalize_vectors(similarity * BASIS_VECTORS[0] + (1 - similarity**2) ** 0.5 * BASIS_VECTORS[direction])
    global_embeddings, patches = np.stack([vector, vector]), np.round(127 * np.kron(np.eye(2), vector)).astype(np.int8)
    lab = np.float32([[50, 0, 0], [60, 30 * (1 - vector[0]), 0]])
    style = ("estimated", 1, 6.0) if painted else ("alpha", 1, 3.0)
    return FigureEmbedding(*style, global_embeddings, global_embeddings, patches, lab, np.float32([0.5, 0.5]))


def verify_figure(figure, references=None, negative=None):
    return IdentityClassifier(
        {"a": references or [make_embedding(0)]}, [negative or make_embedding(1, 0.3)]
    ).verify_character(figure, "a")


def test_decreasing_similarity_gives_same_then_boundary_then_different():
    predictions = [verify_figure(make_embedding(2, similarity)) for similarity in np.linspace(1, 0, 60)]
    assert list(dict.fromkeys(prediction.verdict for prediction in predictions)) == ["same", "boundary", "different"]


@given(similarities, similarities, st.booleans())
def test_scores_stay_between_0_and_1(figure_similarity, negative_similarity, painted):
    combined = verify_figure(
        make_embedding(2, figure_similarity),
        [make_embedding(0, painted=painted)],
        make_embedding(2, negative_similarity),
    )
    assert all(0 <= prediction.score <= 1 for prediction in (combined, *combined.model_predictions.values()))


@given(st.floats(0.5, 1))
def test_image_of_negative_is_never_same(similarity):
    assert verify_figure(make_embedding(1, similarity), negative=make_embedding(1, similarity)).verdict != "same"


def test_duplicate_references_do_not_change_prediction():
    for similarity in np.linspace(0.5, 1, 20):
        assert verify_figure(make_embedding(2, similarity), [make_embedding(0)] * 3) == verify_figure(
            make_embedding(2, similarity)
        )


def test_painted_references_tolerate_more_variation():
    figure = make_embedding(2, 0.7)
    assert verify_figure(figure, [make_embedding(0, painted=True)]).score > verify_figure(figure).score


def test_identify_returns_nearest_character_and_rejects_unknown_figure():
    classifier = IdentityClassifier(
        {str(index): [make_embedding(index)] for index in range(1, 20)}, [make_embedding(30)]
    )
    assert (
        classifier.identify_figure(make_embedding(17)).character,
        classifier.identify_figure(make_embedding(17)).verdict,
    ) == ("17", "same")
    assert classifier.identify_figure(make_embedding(40, 0.9)).verdict == "different"


def test_comparison_count_is_independent_of_character_count(monkeypatch):
    def count_comparisons(character_count):
        classifier = IdentityClassifier(
            {
                str(index): [make_embedding(3 * index + offset) for offset in range(3)]
                for index in range(1, character_count + 1)
            },
            [make_embedding(70)],
        )
        calls = []
        monkeypatch.setattr(
            classifier_module,
            "compute_similarity_features",
            lambda *pair: calls.append(pair) or compute_similarity_features(*pair),
        )
        classifier.identify_figure(make_embedding(3))
        return len(calls)

    assert count_comparisons(20) == count_comparisons(3) > 0


def test_serialized_embedding_gives_same_prediction():
    figure = make_embedding(2, 0.9)
    restored = FigureEmbedding.from_bytes(figure.to_bytes())
    assert (restored.found, restored.heads) == ("alpha", 1)
    assert verify_figure(restored) == verify_figure(figure)
