"""Propose figure boxes in a scene: each face with its body, then the other detected figures."""

from dataclasses import dataclass

import cv2
import numpy as np

from judgekit.imaging.arrays import Embeddings
from judgekit.imaging.boxes import compute_box_containment, expand_box, round_box
from judgekit.records.geometry import Box
from judgekit.vision.inference.detector import DetectorOutput

MAX_FIGURES = 12  # per image; the lowest-scoring figures of a crowd are dropped
_MIN_FACE_SCORE = 0.12
_MIN_FIGURE_SCORE = 0.08
_MIN_BODY_SCORE = 0.02  # figure score of a box that contains a detected face
_MIN_SIDE_PX = 24


@dataclass(frozen=True)
class FigureProposal:
    """A candidate figure's box and, if one was detected, its face box, in image pixels."""

    box: Box
    face_box: Box | None


def propose_figures(detections: DetectorOutput, image_size: tuple[int, int]) -> list[FigureProposal]:
    """Return at most MAX_FIGURES proposals, highest score first. `image_size` is (width, height)."""
    scored_proposals = [
        (
            detections.face_scores[face_index],
            FigureProposal(
                _find_body_box(detections.boxes[face_index], detections, image_size),
                round_box(detections.boxes[face_index]),
            ),
        )
        for face_index in _suppress_non_maxima(detections.boxes, detections.face_scores, _MIN_FACE_SCORE, 0.2)
    ]
    for index in _suppress_non_maxima(detections.boxes, detections.figure_scores, _MIN_FIGURE_SCORE, 0.35):
        box = round_box(detections.boxes[index])
        if all(
            min(compute_box_containment(box, accepted.box), compute_box_containment(accepted.box, box)) < 0.5
            for _, accepted in scored_proposals
        ):
            scored_proposals.append((detections.figure_scores[index], FigureProposal(box, None)))
    scored_proposals.sort(key=lambda pair: -pair[0])
    proposals = [
        proposal
        for _, proposal in scored_proposals
        if min(proposal.box[2] - proposal.box[0], proposal.box[3] - proposal.box[1]) >= _MIN_SIDE_PX
    ]
    return proposals[:MAX_FIGURES]


def _suppress_non_maxima(boxes: Embeddings, scores: Embeddings, min_score: float, max_iou: float) -> list[int]:
    rectangles = np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]
    return [int(index) for index in cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), min_score, max_iou)]


def _find_body_box(face_box: Embeddings, detections: DetectorOutput, image_size: tuple[int, int]) -> Box:
    """Return the best-scoring figure box that contains `face_box` and has a plausible size relative to it."""
    boxes, face_size = detections.boxes, face_box[2:] - face_box[:2]
    intersections = (
        (np.minimum(boxes[:, 2:], face_box[2:]) - np.maximum(boxes[:, :2], face_box[:2])).clip(0).prod(axis=1)
    )
    size_ratios = (boxes[:, 2:] - boxes[:, :2]) / np.maximum(face_size, 1)
    is_candidate = (
        (intersections > 0.85 * face_size.prod()) & (size_ratios.prod(axis=1) > 1.3) & (size_ratios.max(axis=1) < 14)
    )
    scores = detections.figure_scores * is_candidate * np.minimum(1, 30 / np.maximum(size_ratios.prod(axis=1), 1))
    if scores.max() < _MIN_BODY_SCORE:
        return expand_box(round_box(face_box), 0.5, image_size)
    return round_box(boxes[scores.argmax()])
