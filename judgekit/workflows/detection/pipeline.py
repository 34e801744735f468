"""Detect, identify and measure the figures in images, in parallel, with results cached in the store by content."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import cv2
import numpy as np

from judgekit.analysis.check_verdicts import apply_thresholds
from judgekit.engine.blinded_image_cache import get_large_image_lock
from judgekit.engine.concurrency import map_in_threads
from judgekit.imaging.boxes import to_pixel_box
from judgekit.imaging.decoding import decode_image_file, read_image_bytes, validate_image_header
from judgekit.imaging.foreground import GREY, Figure
from judgekit.imaging.thumbnails import encode_thumbnail
from judgekit.imaging.transforms import Mask, Pixels, flatten_alpha, get_size
from judgekit.records.check_results import CheckTarget, Detection, FaceMatch, ImageDetections, ModelScore
from judgekit.records.consistency_results import DeviationNote, FigureMeasurement
from judgekit.records.errors import InputError, ValidationIssue, make_input_error
from judgekit.records.geometry import Box
from judgekit.records.identifiers import compute_fingerprint, hash_content
from judgekit.records.progress import Progress, WarningCollector
from judgekit.report.previews import ThumbnailLimit
from judgekit.store import checks
from judgekit.variants.artwork import read_mask
from judgekit.vision.inference.encoders import letterbox_array
from judgekit.vision.recognition.classifier import SAME_SCORE_THRESHOLD
from judgekit.vision.recognition.scorer import FigureMatch
from judgekit.workflows.detection.consistency_checker import ConsistencyChecker
from judgekit.workflows.detection.face_matching import create_face_matcher, is_centered_in
from judgekit.workflows.detection.gallery_builder import GalleryBuilder

DETECTION_CACHE_VERSION = 1  # increment when the content of a stored ImageDetections changes
FIGURE_THUMBNAIL_LIMIT = ThumbnailLimit(224, 9_000)
PREVIEW_SIZE_PX = 640
_MIN_BOX_SIZE_PX = 8  # in both width and height


@dataclass(frozen=True)
class DetectionResult:
    """The detections and measurements for one target."""

    target: CheckTarget
    cache_key: str  # equal for copies of an image
    detections: ImageDetections
    measurements: list[FigureMeasurement | None]  # one for each figure; None if it is a different character


class DetectionPipeline:
    """Detects the character `character_id`, or the whole cast if it is None.

    `thresholds` holds the calibrated threshold of each model. With `with_notes` false, no figure is measured.
    """

    def __init__(
        self, gallery: GalleryBuilder, character_id: str | None, warnings: WarningCollector, *, with_notes: bool = True
    ) -> None:
        self._gallery = gallery
        self._character_id = character_id
        self._warnings = warnings
        self._with_notes = with_notes
        self._store = gallery.store
        self._checkers: dict[str, ConsistencyChecker] = {}
        self._lock = Lock()
        self._face_matcher = (
            create_face_matcher(gallery.characters[character_id], gallery.store, warnings) if character_id else None
        )
        self.thresholds: Mapping[str, float] = {}

    def get_checker(self, character_id: str) -> ConsistencyChecker:
        """Return the consistency checker of `character_id`, creating it on first use."""
        with self._lock:
            if character_id not in self._checkers:
                self._checkers[character_id] = ConsistencyChecker(
                    self._gallery, self._gallery.characters[character_id], self._warnings
                )
            return self._checkers[character_id]

    def build_notes(self, detection: Detection, measurement: FigureMeasurement | None) -> list[DeviationNote]:
        """Return the deviation notes of `detection`, which are empty without a `measurement`."""
        return self.get_checker(detection.character).build_notes(measurement) if measurement else []

    def compute_cache_key(self, target: CheckTarget, data: bytes | None = None) -> str:
        """Return the key of `target`'s detections. `data` is the file's content, if it has been read already."""
        mask_digest = target.mask and hash_content(read_image_bytes(target.mask))
        image_digest = hash_content(data or read_image_bytes(target.path))
        face_key = self._face_matcher and self._face_matcher.cache_key
        return compute_fingerprint(
            DETECTION_CACHE_VERSION,
            self._gallery.cache_key,
            face_key,
            self._character_id,
            image_digest,
            target.box,
            mask_digest,
        )

    async def detect_figures(
        self, targets: Sequence[CheckTarget], progress: Progress
    ) -> tuple[list[DetectionResult], list[ValidationIssue]]:
        """Return the results in the order of `targets`, and an issue for each unreadable image."""
        results = dict(zip(targets, await map_in_threads(self._get_cached_result, targets), strict=True))
        if uncached_targets := [target for target, result in results.items() if result is None]:
            await self._gallery.load_embeddings()
            if self._character_id and self._with_notes:
                self.get_checker(self._character_id).get_regions()  # report invalid regions before the first match
            progress.expect("Looking", len(uncached_targets))

            def process_target(target: CheckTarget) -> DetectionResult | ValidationIssue:
                result = self._process_target(target)
                progress.advance("Looking")
                return result

            results |= zip(uncached_targets, await map_in_threads(process_target, uncached_targets), strict=True)
        issues = [result for result in results.values() if isinstance(result, ValidationIssue)]
        return [result for result in results.values() if isinstance(result, DetectionResult)], issues

    def _get_cached_result(self, target: CheckTarget) -> DetectionResult | ValidationIssue | None:
        """Return the stored result, or None if a detection, measurement or image is missing from the store."""
        try:
            key = self.compute_cache_key(target)
        except InputError as error:
            return _to_validation_issue(error, target)
        if (detections := checks.get_cached_record(self._store, ImageDetections, key)) is None:
            return None
        needs_measurement = [self._needs_measurement(detection) for detection in detections.figures]
        measurements = [
            self.get_checker(detection.character).get_cached_measurement(f"{key} {index}")
            if needs_measurement[index]
            else None
            for index, detection in enumerate(detections.figures)
        ]
        digests = [detections.preview, *(detection.thumbnail for detection in detections.figures)]
        has_all_images = all(self._store.get_image_path(digest).exists() for digest in digests if digest)
        return (
            DetectionResult(target, key, detections, measurements)
            if has_all_images and [*map(bool, measurements)] == needs_measurement
            else None
        )

    def _process_target(self, target: CheckTarget) -> DetectionResult | ValidationIssue:
        try:
            size = validate_image_header(target.path)
        except InputError as error:
            return _to_validation_issue(error, target)
        with get_large_image_lock(size):
            return self._decode_and_detect(target)

    def _decode_and_detect(self, target: CheckTarget) -> DetectionResult | ValidationIssue:
        try:
            data = read_image_bytes(target.path)
            key = self.compute_cache_key(target, data)
            decoded = decode_image_file(data, target.path)
            box, mask = resolve_box_and_mask(target, decoded.pixels)
        except InputError as error:
            return _to_validation_issue(error, target)
        matches = self._find_matches(decoded.pixels, box, mask)
        face = self._face_matcher.find_best_match(decoded.pixels, box) if self._face_matcher else None
        if face and face.box and not is_centered_in(face.box, matches[0].box):
            matches = self._find_matches(decoded.pixels, _expand_face_to_bust(face.box, get_size(decoded.pixels)), None)
        preview = (
            None
            if self._character_id
            else self._store.save_image(encode_thumbnail(flatten_alpha(decoded.pixels, GREY), PREVIEW_SIZE_PX))
        )
        detections = ImageDetections(
            [self._build_detection(match, face) for match in matches],
            get_size(decoded.pixels),
            decoded.is_animated,
            preview,
        )
        checks.save_cached_record(self._store, key, detections)
        measurements = [
            self.get_checker(detection.character).measure_figure(f"{key} {index}", match.figure)
            if self._needs_measurement(detection)
            else None
            for index, (detection, match) in enumerate(zip(detections.figures, matches, strict=True))
        ]
        return DetectionResult(target, key, detections, measurements)

    def _find_matches(self, pixels: Pixels, box: Box | None, mask: Mask | None) -> list[FigureMatch]:
        scorer, classifier = self._gallery.scorer, self._gallery.classifier
        if self._character_id is None:
            return scorer.find_characters(pixels, classifier)
        if box is None:
            return [scorer.locate_character(pixels, classifier, self._character_id)]
        figure = scorer.isolate_figure(pixels, box, mask)
        embedding = scorer.embed_figure(figure)
        return [FigureMatch(classifier.verify_character(embedding, self._character_id), box, figure, embedding)]

    def _build_detection(self, match: FigureMatch, face: FaceMatch | None) -> Detection:
        prediction = self._gallery.downgrade_ambiguous_match(match.prediction, match.embedding)
        model_scores = {
            f"local/{model}": ModelScore(
                round(model_prediction.score, 4),
                SAME_SCORE_THRESHOLD,
                model_prediction.answer,
                model_prediction.reason,
                bool(model_prediction.is_confident),
            )
            for model, model_prediction in prediction.model_predictions.items()
        }
        left, top, right, bottom = map(int, match.box)
        thumbnail = self._store.save_image(encode_figure_thumbnail(match.figure))
        box, score = (left, top, right, bottom), round(prediction.score, 4)
        return Detection(
            prediction.character,
            box,
            prediction.verdict,
            score,
            prediction.reason,
            model_scores,
            match.figure.segmentation_method,
            thumbnail,
            face,
        )

    def _needs_measurement(self, detection: Detection) -> bool:
        return self._with_notes and apply_thresholds(detection, self.thresholds).verdict != "different"


def resolve_box_and_mask(target: CheckTarget, pixels: Pixels) -> tuple[Box | None, Mask | None]:
    """Return the target's box in pixels and its mask. Without a box, the mask's bounding box is used.

    Raises InputError if the box is invalid or the selected area is fully transparent.
    """
    mask = read_mask(target.mask, get_size(pixels)) if target.mask else None
    box = _resolve_pixel_box(target, get_size(pixels))
    if mask is not None and box is None:
        left, top, width, height = cv2.boundingRect((mask > 0.5).view(np.uint8))
        box = left, top, left + width, top + height
    window = np.s_[box[1] : box[3], box[0] : box[2]] if box else np.s_[:, :]
    alpha = pixels[window][..., 3]
    if not (alpha if mask is None else alpha * (mask[window] > 0.5)).any():
        raise make_input_error("is wholly transparent inside its box or mask" if box else "is wholly transparent")
    return box, mask


def encode_figure_thumbnail(figure: Figure | Pixels) -> bytes:
    """Encode `figure` as a square thumbnail on grey, within FIGURE_THUMBNAIL_LIMIT."""
    pixels = figure.pixels if isinstance(figure, Figure) else flatten_alpha(figure, GREY)
    return encode_thumbnail(
        letterbox_array(pixels, FIGURE_THUMBNAIL_LIMIT.size_px, (*GREY, 255)), *FIGURE_THUMBNAIL_LIMIT
    )


def get_reference_thumbnail(gallery: GalleryBuilder, character_id: str) -> bytes:
    """Return the encoded thumbnail of the character's first reference, isolated as it is for the models."""
    store, reference = gallery.store, gallery.characters[character_id].references[0]
    key = compute_fingerprint("portrait", DETECTION_CACHE_VERSION, reference.digest)
    cached_digests = checks.get_cached_record(store, list[str], key)
    if not (cached_digests and store.get_image_path(cached_digests[0]).exists()):
        checks.save_cached_record(
            store, key, cached_digests := [store.save_image(encode_figure_thumbnail(gallery.isolate_figure(reference)))]
        )
    return store.read_image(cached_digests[0])


def _expand_face_to_bust(face_box: Box, image_size: tuple[int, int]) -> Box:
    left, top, right, bottom = face_box
    face_width = right - left
    return (
        max(0, left - face_width),
        max(0, top - face_width // 2),
        min(image_size[0], right + face_width),
        min(image_size[1], bottom + 2 * face_width),
    )


def _to_validation_issue(error: InputError, target: CheckTarget) -> ValidationIssue:
    issue = error.problems[0]
    is_image_issue = issue.file in ("", target.path)
    return ValidationIssue(
        issue.message if is_image_issue else f"its mask {Path(issue.file).name} {issue.message}", target.path
    )


def _resolve_pixel_box(target: CheckTarget, image_size: tuple[int, int]) -> Box | None:
    if target.box is None:
        return None
    left, top, right, bottom = to_pixel_box(target.box, image_size)
    box_description = f"the box {', '.join(f'{edge:g}' for edge in target.box)}"
    if right > image_size[0] or bottom > image_size[1]:
        raise make_input_error(
            f"{box_description} reaches outside the picture, which is {image_size[0]} x {image_size[1]}"
        )
    if min(right - left, bottom - top) < _MIN_BOX_SIZE_PX:
        raise make_input_error(f"{box_description} is under {_MIN_BOX_SIZE_PX} pixels across")
    return left, top, right, bottom
