"""detected.npz is the output of transformers_detector.py for FIGURE_LABELS and FACE_LABELS."""

from pathlib import Path

import numpy as np
import pytest

from judgekit.imaging.decoding import read_image
from judgekit.vision.inference.detector import ObjectDetector
from tests.support.flat_art import PROTOCOLS_DIRECTORY


@pytest.mark.model
def test_boxes_and_scores_match_transformers():
    expected = np.load(Path(__file__).with_name("detected.npz"))
    robot = read_image(PROTOCOLS_DIRECTORY / "pool/robot.png")
    detections = ObjectDetector().detect_objects(robot)
    centers, sizes = np.split(expected["middles_and_sizes"], 2, axis=1)
    expected_boxes = np.c_[centers - sizes / 2, centers + sizes / 2].clip(0, 1)
    assert detections.boxes[expected["patches"]] / len(robot) == pytest.approx(expected_boxes, abs=0.03)
    # Several patches detect the same object, and int8 quantization shifts some of the score between them.
    scores = np.maximum(detections.figure_scores, detections.face_scores)
    assert scores.argmax() == expected["patches"][0]
    assert scores[expected["patches"]] == pytest.approx(expected["scores"], abs=0.12)
