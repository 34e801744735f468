"""Verdicts for checked images from the local models' scores, and their order for review."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from judgekit.records.check_results import CheckedImage, Detection

FACE_UNCERTAINTY_MARGIN, SCORE_UNCERTAINTY_MARGIN = 0.05, 0.06  # on each side of a threshold


def apply_thresholds(detection: Detection, thresholds: Mapping[str, float]) -> Detection:
    """Return `detection` with its verdict at the calibrated `thresholds`, by model name.

    A photorealistic character is judged by its face, and never passes without one.
    """
    detection, face = _apply_calibration(detection, thresholds), detection.face
    if face is None:
        return detection
    if face.cosine is None:
        return (
            replace(detection, verdict="boundary", reason="no face found")
            if detection.verdict != "different"
            else detection
        )
    details = f"SFace {face.cosine:z.2f}, the same person from {face.threshold}"
    if abs(face.cosine - face.threshold) < FACE_UNCERTAINTY_MARGIN:
        return replace(detection, verdict="boundary", reason=f"the face is too near the threshold to tell ({details})")
    is_same = face.cosine > face.threshold
    return replace(
        detection, verdict="same" if is_same else "different", reason=f"another face ({details})" * (not is_same)
    )


def _apply_calibration(detection: Detection, thresholds: Mapping[str, float]) -> Detection:
    """Apply `thresholds`, at which the models must agree. A model's reason is cleared if its answer changes."""
    if not thresholds:
        return detection
    metrics = {}
    for model, metric in detection.lenses.items():
        passes = metric.score >= thresholds[model]
        reason = metric.reason if passes == (metric.answer == "same") else ""
        metrics[model] = replace(
            metric, threshold=thresholds[model], answer="same" if passes else "different", reason=reason
        )
    first_answer, *other_answers = (metric.answer for metric in metrics.values())
    if any(answer != first_answer for answer in other_answers):
        return replace(
            detection, lenses=metrics, verdict="boundary", reason="the models disagree at the calibrated thresholds"
        )
    if all(abs(metric.score - metric.threshold) < SCORE_UNCERTAINTY_MARGIN for metric in metrics.values()):
        return replace(
            detection, lenses=metrics, verdict="boundary", reason="too near the calibrated thresholds to tell"
        )
    reason = detection.reason if first_answer == detection.verdict else "under the calibrated thresholds"
    return replace(detection, lenses=metrics, verdict=first_answer, reason=reason)


def get_verdict_group(image: CheckedImage) -> str:
    """Return the verdict of `image`, or "flagged" if it passed with a flag."""
    return "flagged" if image.verdict == "same" and image.flagged else image.verdict


def rank_by_severity(images: Sequence[CheckedImage]) -> list[int]:
    """Return the indices of `images`, most severe first."""
    rank = {"different": 0, "boundary": 1, "flagged": 2, "same": 3}
    keys = [(rank[get_verdict_group(image)], not image.notes, image.score) for image in images]
    return sorted(range(len(images)), key=keys.__getitem__)
