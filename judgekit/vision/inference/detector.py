"""OWL-ViT detection of figures and faces, in any drawing style."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from judgekit.imaging.arrays import Embeddings, apply_sigmoid
from judgekit.imaging.foreground import GREY
from judgekit.imaging.transforms import Pixels, compute_fitted_size, flatten_alpha, get_size, resize_image
from judgekit.vision.inference.encoders import build_patch_inputs, load_encoder_session, normalize_vectors
from judgekit.vision.inference.model_configs import OWLVIT

# Text embeddings of FIGURE_LABELS and FACE_LABELS, written by scripts/build_detector_queries.py.
QUERIES_PATH = Path(__file__).with_name("queries.npz")
FIGURE_LABELS = (
    *("person", "girl", "boy", "woman", "man", "cartoon character", "anime character"),
    *("animal", "cat", "dog", "bird", "monster", "robot", "toy", "doll"),
)
FACE_LABELS = ("human face", "animal head")


@dataclass(frozen=True)
class DetectorOutput:
    """Raw detections, one row per image patch. Most rows are background, and several may cover the same object."""

    boxes: Embeddings  # (left, top, right, bottom) in image pixels
    figure_scores: Embeddings  # in [0, 1]; a clearly visible figure may score only 0.1
    face_scores: Embeddings


class ObjectDetector:
    """Thread-safe OWL-ViT detector. The constructor downloads and builds the model on a cache miss."""

    def __init__(self, model_directory: str | None = None) -> None:
        self._session = load_encoder_session(OWLVIT, model_directory)
        with QUERIES_PATH.open("rb") as file:
            queries = np.load(file)
            self._queries = [
                np.array([queries[label] for label in labels], np.float32) for labels in (FIGURE_LABELS, FACE_LABELS)
            ]

    def detect_objects(self, pixels: Pixels) -> DetectorOutput:
        """Return a box, a figure score and a face score for each patch of the RGBA image `pixels`."""
        width, height = compute_fitted_size(get_size(pixels), OWLVIT.input_side_px)
        square = np.full((OWLVIT.input_side_px, OWLVIT.input_side_px, 3), GREY, np.uint8)
        square[:height, :width] = flatten_alpha(resize_image(pixels, (width, height)), GREY)[..., :3]
        patch_offsets = np.arange(OWLVIT.grid_size) * OWLVIT.patch_size_px
        patch_mask = (patch_offsets < height)[:, None] & (patch_offsets < width)
        box_offsets, class_embeddings, shift, gain = (
            output[0] for output in self._session.run(None, build_patch_inputs(OWLVIT, square, patch_mask))
        )

        # The model predicts each box as an offset from its patch's box, in logits of the center and the size.
        rows, columns = np.nonzero(patch_mask)
        prior_boxes = np.c_[columns + 1, rows + 1, np.ones((len(rows), 2))] / OWLVIT.grid_size
        centers, sizes = np.split(
            apply_sigmoid(box_offsets + np.log(prior_boxes + 1e-4) - np.log1p(1e-4 - prior_boxes)), 2, axis=1
        )
        boxes = np.c_[centers - sizes / 2, centers + sizes / 2] * max(get_size(pixels))
        gain = np.where(gain > 0, gain + 1, np.exp(np.minimum(gain, 0)))
        figure_scores, face_scores = (
            apply_sigmoid((np.vecdot(normalize_vectors(class_embeddings)[:, None], queries) + shift) * gain).max(axis=1)
            for queries in self._queries
        )
        return DetectorOutput(boxes.clip(0, get_size(pixels) * 2).astype(np.float32), figure_scores, face_scores)
