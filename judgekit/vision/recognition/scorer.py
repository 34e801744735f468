"""Detect, isolate and embed figures, for runs and for every command that needs no API key.

    scorer = Scorer()
    classifier = IdentityClassifier({"wren": [scorer.embed_figure(scorer.isolate_figure(pixels))]}, negatives)
    classifier.verify_character(scorer.embed_figure(scorer.isolate_figure(sprite)), "wren")
    scorer.find_characters(scene, classifier)

Every method is thread-safe and uses one core, so parallelize with one image per thread.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from threading import Lock

import numpy as np

from judgekit.imaging.arrays import Embeddings
from judgekit.imaging.boxes import compute_box_containment, crop_to_box, expand_box, translate_box
from judgekit.imaging.foreground import Figure, isolate_figure
from judgekit.imaging.transforms import Mask, Pixels, compute_fitted_size, get_size, resize_image, resize_mask
from judgekit.records.geometry import Box
from judgekit.records.identifiers import hash_content
from judgekit.vision.inference.detector import ObjectDetector
from judgekit.vision.inference.encoders import ImageEncoder
from judgekit.vision.inference.model_configs import IMAGE_ENCODER_CONFIGS, OWLVIT, EncoderConfig
from judgekit.vision.recognition.classifier import SAME_SCORE_THRESHOLD, IdentityClassifier, Prediction
from judgekit.vision.recognition.embedding import FigureEmbedding
from judgekit.vision.recognition.feature_extraction import add_siglip_features, extract_dinov2_features
from judgekit.vision.recognition.probes import remove_background
from judgekit.vision.recognition.proposals import propose_figures
from judgekit.vision.recognition.version import MODEL_NAMES

_MAX_WORKING_SIDE_PX = 1024  # a larger image of one figure is downscaled first
# About 40 kB each; a run's judges and a comparison's metrics embed the same figures.
_MAX_CACHED_EMBEDDINGS = 2048

_lock = Lock()
_load_encoder, _load_detector = cache(ImageEncoder), cache(ObjectDetector)
_embedding_cache: dict[object, tuple[FigureEmbedding, Box]] = {}


@dataclass(frozen=True, eq=False)
class FigureMatch:
    """A figure located in an image, with its prediction. `box` is in the image's pixels."""

    prediction: Prediction
    box: Box
    figure: Figure  # on a grey background; it may be smaller than `box`
    embedding: FigureEmbedding


@dataclass(frozen=True, eq=False)
class _FigureCandidate:
    box: Box
    figure: Figure
    embedding: FigureEmbedding
    face_box: Box | None = None

    def to_match(self, prediction: Prediction) -> FigureMatch:
        return FigureMatch(prediction, self.box, self.figure, self.embedding)


class Scorer:
    """Facade over the recognition models, each of which is loaded on first use, once per process.

    `model_directories` maps a model name to a local directory that replaces its download.
    """

    def __init__(
        self, model_directories: Mapping[str, str | None] | None = None, models: Sequence[str] = MODEL_NAMES
    ) -> None:
        self._model_directories, self._models = (
            {name: directory for name, directory in (model_directories or {}).items() if directory},
            models,
        )

    def isolate_figure(self, pixels: Pixels, box: Box | None = None, mask: Mask | None = None) -> Figure:
        """Return the single subject of the image, or of `box`. A full-image `mask` takes precedence over alpha."""
        return self._isolate_in_box(pixels, box or (0, 0, *get_size(pixels)), mask)[0]

    def embed_figure(self, figure: Figure, face_box: Box | None = None) -> FigureEmbedding:
        """Return the figure's embedding, cached in memory. `face_box`, in the figure's pixels, selects the head."""
        digests = [hash_content(np.ascontiguousarray(array).data) for array in (figure.pixels, figure.mask)]
        key = (
            *digests,
            figure.mask.shape,
            figure.segmentation_method,
            face_box,
            *sorted(self._model_directories.items()),
        )
        embedding, head_box = _embedding_cache.get(key) or extract_dinov2_features(
            self.get_encoder("dinov2"), figure, face_box
        )
        if "siglip" in self._models and not embedding.siglip.size:
            embedding = add_siglip_features(self.get_encoder("siglip"), figure, embedding, head_box)
        with _lock:
            if key not in _embedding_cache or embedding.siglip.size:
                _embedding_cache[key] = embedding, head_box
            if len(_embedding_cache) > _MAX_CACHED_EMBEDDINGS:
                del _embedding_cache[next(iter(_embedding_cache))]
        return embedding if "siglip" in self._models else replace(embedding, siglip=embedding.siglip[:, :0])

    def find_characters(self, pixels: Pixels, classifier: IdentityClassifier) -> list[FigureMatch]:
        """Return the known characters in the image, left to right, with the verdict "same" or "boundary".

        Unknown figures are omitted.
        """
        image_box = (0, 0, *get_size(pixels))
        subject = self._build_candidate(pixels, image_box) if (pixels[..., 3] < 128).any() else None
        is_single_cutout = subject is not None and _is_single_cutout(subject)
        candidates = (
            [subject]
            if subject and is_single_cutout
            else [*self._detect_candidates(pixels)] or [self._build_candidate(pixels, image_box)]
        )
        accepted: list[tuple[Prediction, _FigureCandidate]] = []
        predictions = [(classifier.identify_figure(candidate.embedding), candidate) for candidate in candidates]
        for prediction, candidate in sorted(predictions, key=lambda pair: (pair[0].verdict != "same", -pair[0].score)):
            if _is_probable_match(prediction) and not any(
                _is_duplicate(prediction, candidate, *other) for other in accepted
            ):
                accepted.append((prediction, candidate))
        return sorted((_expand_to_body(*pair, predictions) for pair in accepted), key=lambda match: match.box)

    def locate_character(self, pixels: Pixels, classifier: IdentityClassifier, character: str) -> FigureMatch:
        """Return the figure in the image that is most similar to `character`, whatever its verdict."""
        subject = self._build_candidate(pixels, (0, 0, *get_size(pixels)))
        subject_match = subject.to_match(classifier.verify_character(subject.embedding, character))
        if _is_single_cutout(subject) or (subject_match.prediction.verdict == "same" and not _is_group(subject)):
            return subject_match
        predictions = [
            (classifier.verify_character(candidate.embedding, character), candidate)
            for candidate in self._detect_candidates(pixels)
        ]
        matches = [_expand_to_body(*pair, predictions) for pair in predictions]
        if not (matches and _is_group(subject)):
            matches.append(subject_match)
        return max(matches, key=lambda match: (match.prediction.verdict != "different", match.prediction.score))

    def embed_scene(self, pixels: Pixels) -> Embeddings:
        """Return the SigLIP embedding of the whole image, in the embedding space of `TextEncoder`."""
        return self.get_encoder("siglip").embed_image(pixels)

    def get_encoder(self, model: str) -> ImageEncoder:
        """Return the process-wide encoder for `model`, loading it on first use."""
        with _lock:
            return _load_encoder(model, self._resolve_model_directory(IMAGE_ENCODER_CONFIGS[model]))

    def _resolve_model_directory(self, config: EncoderConfig) -> str | None:
        """Return the model's configured directory, or a sibling of another model's, named after its repository."""
        sibling_directories = (
            Path(other).with_name(Path(config.repository).name) for other in self._model_directories.values()
        )
        return self._model_directories.get(config.name) or next(
            (str(directory) for directory in sibling_directories if directory.is_dir()), None
        )

    def _detect_candidates(self, pixels: Pixels) -> Iterator[_FigureCandidate]:
        with _lock:
            detector = _load_detector(self._resolve_model_directory(OWLVIT))
        for proposal in propose_figures(detector.detect_objects(pixels), get_size(pixels)):
            yield replace(
                self._build_candidate(pixels, expand_box(proposal.box, 0.08, get_size(pixels)), proposal.face_box),
                box=proposal.box,
            )

    def _build_candidate(self, pixels: Pixels, search_box: Box, face_box: Box | None = None) -> _FigureCandidate:
        figure, box = self._isolate_in_box(pixels, search_box, None)
        scale = figure.mask.shape[1] / max(1, box[2] - box[0])
        return _FigureCandidate(
            box,
            figure,
            self.embed_figure(figure, face_box and translate_box(face_box, (-box[0], -box[1]), scale)),
            face_box,
        )

    def _isolate_in_box(self, pixels: Pixels, box: Box, mask: Mask | None) -> tuple[Figure, Box]:
        """Return the figure isolated from `box`, and its own box in the image's pixels."""
        if mask is not None:
            mask = crop_to_box(resize_mask(mask, get_size(pixels)), box)
        pixels = crop_to_box(pixels, box)
        # Do not downscale a masked image, because the mask may select only a small region of it.
        scale = 1 if mask is not None else max(1, max(get_size(pixels)) / _MAX_WORKING_SIDE_PX)
        figure = isolate_figure(
            resize_image(pixels, compute_fitted_size(get_size(pixels), _MAX_WORKING_SIDE_PX)) if scale > 1 else pixels,
            mask,
        )
        figure_box = translate_box((0, 0, *get_size(figure.mask)), figure.origin)
        if figure.segmentation_method == "not possible" and (
            estimated := remove_background(self.get_encoder("dinov2"), figure.pixels)
        ):
            figure, figure_box = (
                estimated,
                translate_box(translate_box((0, 0, *get_size(estimated.mask)), estimated.origin), figure.origin),
            )
        return figure, translate_box(translate_box(figure_box, (0, 0), scale), box[:2])


def _expand_to_body(
    prediction: Prediction, candidate: _FigureCandidate, predictions: Sequence[tuple[Prediction, _FigureCandidate]]
) -> FigureMatch:
    """Return the match for the whole figure around `candidate`, since a head alone may have the best score."""
    for other_prediction, other in predictions:
        is_same_prediction = (other_prediction.character, other_prediction.verdict) == (
            prediction.character,
            prediction.verdict,
        ) and _is_probable_match(other_prediction)
        if (
            is_same_prediction
            and other.face_box
            and not candidate.face_box
            and compute_box_containment(candidate.box, other.box) > 0.85
        ):
            return other.to_match(other_prediction)
    return candidate.to_match(prediction)


def _is_probable_match(prediction: Prediction) -> bool:
    return prediction.verdict != "different" and prediction.score >= SAME_SCORE_THRESHOLD


def _is_group(subject: _FigureCandidate) -> bool:
    mask = subject.figure.mask
    column_areas = mask.sum(axis=0)
    areas = np.bincount(np.cumsum(column_areas == 0), column_areas)  # of each run of non-empty columns
    component_count = np.count_nonzero(areas > 0.2 * areas.max())
    return bool(subject.embedding.heads > 1 or component_count > 1 or mask.shape[1] > 1.5 * mask.shape[0])


def _is_single_cutout(subject: _FigureCandidate) -> bool:
    """Return whether `subject` is one cut-out figure, in which case the detector is not needed."""
    return subject.figure.segmentation_method in ("alpha", "plain background") and not _is_group(subject)


def _is_duplicate(
    prediction: Prediction, candidate: _FigureCandidate, other_prediction: Prediction, other: _FigureCandidate
) -> bool:
    """Return whether `other`, which ranks higher, is the same figure. A cat held by a person is a separate figure."""
    containments = compute_box_containment(candidate.box, other.box), compute_box_containment(other.box, candidate.box)
    if prediction.character == other_prediction.character:
        return max(containments) > 0.4 or prediction.verdict != "same"
    return min(containments) > 0.6 and not (candidate.face_box and other.face_box)
