"""Open-set identity classification of figure embeddings. It loads no neural model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from judgekit.imaging.arrays import Embeddings, apply_sigmoid
from judgekit.vision.recognition import logistic_model
from judgekit.vision.recognition.embedding import FigureEmbedding
from judgekit.vision.recognition.logistic_model import PairFeatures
from judgekit.vision.recognition.similarity_features import FEATURE_NAMES, compute_similarity_features
from judgekit.vision.recognition.version import MODEL_NAMES

SAME_SCORE_THRESHOLD = 0.5
# Only the nearest neighbors are compared patch by patch, so the cost barely grows with the number of characters.
_NEAREST_REFERENCE_COUNT = 3
_NEAREST_NEGATIVE_COUNT = 5
_CANDIDATE_CHARACTER_COUNT = 3
_MIN_DUPLICATE_COSINE = 0.99  # for both figure and head; such a reference is redundant
_SCORE_TEMPERATURE = 4  # divides the log-odds, so that extreme scores stay distinct for ranking and calibration

type IdentityVerdict = Literal["same", "different", "boundary"]


@dataclass(frozen=True)
class ModelPrediction:
    """One model's prediction of whether a figure is a character."""

    score: float  # in [0, 1]; "same" from SAME_SCORE_THRESHOLD
    is_confident: bool
    reason: str

    @property
    def answer(self) -> Literal["same", "different"]:
        """Return "same" if `score` is at least SAME_SCORE_THRESHOLD, otherwise "different"."""
        return "same" if self.score >= SAME_SCORE_THRESHOLD else "different"

    @property
    def vote(self) -> Literal["same", "different"]:
        """Return the vote for a run: `answer` if it is confident, otherwise "different".

        A run's image is the reference with one change, so low confidence already means that the change was detected.
        """
        return self.answer if self.is_confident else "different"


@dataclass(frozen=True)
class Prediction:
    """The combined prediction of whether a figure is `character`.

    `verdict` comes from a jointly fitted model, and cannot be derived by counting `model_predictions`.
    """

    character: str
    verdict: IdentityVerdict
    score: float  # from 0 to 1
    reason: str
    model_predictions: dict[str, ModelPrediction]  # by model: "siglip", "dinov2"


class _CharacterGallery:
    """One character's deduplicated references, and the statistics that depend only on them."""

    def __init__(self, references: Sequence[FigureEmbedding]) -> None:
        self.references: list[FigureEmbedding] = []
        for reference in references:
            if all(_compute_cosines(reference, existing).min() < _MIN_DUPLICATE_COSINE for existing in self.references):
                self.references.append(reference)
        self.paintedness = logistic_model.compute_paintedness(self.references)
        self.confidence_threshold = logistic_model.compute_confidence_threshold(len(self.references), self.paintedness)

    @cached_property
    def inter_reference_features(self) -> Embeddings:
        """Return the similarity features of each reference and its nearest other reference, one row each."""
        pairs = [
            (reference, [other for other in self.references if other is not reference]) for reference in self.references
        ]
        return np.array(
            [_compute_nearest_features(reference, others, 1)[0] for reference, others in pairs if others]
        ).reshape(-1, len(FEATURE_NAMES))


class IdentityClassifier:
    """Thread-safe classifier over named characters' references. `negatives` must hold at least one other figure."""

    def __init__(
        self, characters: Mapping[str, Sequence[FigureEmbedding]], negatives: Sequence[FigureEmbedding]
    ) -> None:
        self.references_by_character, self._negatives = characters, negatives
        self._galleries = {name: _CharacterGallery(references) for name, references in characters.items()}

    def verify_character(self, figure: FigureEmbedding, character: str) -> Prediction:
        """Predict whether `figure` is `character`, as opposed to another character or one of the negatives."""
        features = self.compute_pair_features(figure, character)
        model_predictions = {model: self._predict(features, character, model) for model in MODEL_NAMES}
        combined = self._predict(features, character, "both")
        if combined.is_confident and any(
            prediction.is_confident and prediction.answer != combined.answer
            for prediction in model_predictions.values()
        ):
            return Prediction(character, "boundary", combined.score, "the two models disagree", model_predictions)
        return Prediction(
            character,
            combined.answer if combined.is_confident else "boundary",
            combined.score,
            combined.reason,
            model_predictions,
        )

    def predict_with_model(self, figure: FigureEmbedding, character: str, model: str) -> ModelPrediction:
        """Predict with `model` alone. For "dinov2", the embeddings need no SigLIP features."""
        return self._predict(self.compute_pair_features(figure, character), character, model)

    def identify_figure(self, figure: FigureEmbedding) -> Prediction:
        """Return the prediction for the most likely character. The verdict "different" means an unknown figure."""

        def compute_best_similarity(name: str) -> float:
            return max(
                float(_compute_cosines(figure, reference).sum()) for reference in self._galleries[name].references
            )

        candidates = sorted(self._galleries, key=compute_best_similarity, reverse=True)[:_CANDIDATE_CHARACTER_COUNT]
        return max(
            (self.verify_character(figure, name) for name in candidates), key=lambda prediction: prediction.score
        )

    def compute_pair_features(self, figure: FigureEmbedding, character: str) -> PairFeatures:
        """Return the similarity features of `figure` with its nearest references and its nearest negatives."""
        gallery = self._galleries[character]
        other_references = [
            reference for name, other in self._galleries.items() if name != character for reference in other.references
        ]
        reference_features = _compute_nearest_features(figure, gallery.references, _NEAREST_REFERENCE_COUNT)
        return PairFeatures(
            reference_features,
            _compute_nearest_features(figure, [*other_references, *self._negatives], _NEAREST_NEGATIVE_COUNT),
            gallery.inter_reference_features,
        )

    def _predict(self, features: PairFeatures, character: str, weights_name: str) -> ModelPrediction:
        gallery = self._galleries[character]
        style_weights = logistic_model.WEIGHTS[weights_name]
        similarities = [
            logistic_model.compute_similarities(features, weights.feature_weights) for weights in style_weights
        ]
        log_odds, log_odds_against_negative = map(
            float, logistic_model.compute_log_odds(similarities, gallery.paintedness, style_weights)
        )
        is_confident = abs(log_odds) >= gallery.confidence_threshold
        return ModelPrediction(
            float(apply_sigmoid(np.asarray(log_odds / _SCORE_TEMPERATURE))),
            is_confident,
            _format_reason(log_odds, log_odds_against_negative, is_confident),
        )


def _compute_cosines(first: FigureEmbedding, second: FigureEmbedding) -> Embeddings:
    """Return the cosine similarity of the whole figures, and that of the heads."""
    return np.asarray(
        np.vecdot(first.siglip, second.siglip) if first.siglip.size else np.vecdot(first.dinov2, second.dinov2)
    )


def _compute_nearest_features(figure: FigureEmbedding, others: Sequence[FigureEmbedding], count: int) -> Embeddings:
    nearest = sorted(others, key=lambda other: -_compute_cosines(figure, other).sum())[:count]
    return np.stack([compute_similarity_features(figure, other) for other in nearest])


def _format_reason(log_odds: float, log_odds_against_negative: float, is_confident: bool) -> str:
    if log_odds >= 0:
        return (
            "it is like the references"
            if is_confident
            else "it is somewhat like the references, as a lookalike might be"
        )
    if log_odds_against_negative < 0:
        return "it is more like another character" if is_confident else "it is about as like another character"
    return (
        "it is unlike the references"
        if is_confident
        else "it is somewhat unlike the references, as a new view might be"
    )
