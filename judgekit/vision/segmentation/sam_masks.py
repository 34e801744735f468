"""SAM masks for point prompts, averaged over superpixels."""

from functools import lru_cache

import numpy as np
from PIL import Image

from judgekit.imaging.arrays import FloatArray, IndexArray, apply_sigmoid
from judgekit.vision.inference.segmenter import PointLabel, Segmenter
from judgekit.vision.segmentation.superpixels import Superpixels, build_averaging_matrix

type ClickPoints = tuple[tuple[int, int, bool], ...]  # (x, y, is_inside) in working pixels

_MAX_PROMPT_COUNT = 24
_PRINCIPAL_COMPONENT_COUNT = 16


class MaskPredictor:
    """Encodes one image, and caches the masks that `predict_masks` returns for each tuple of points."""

    def __init__(self, segmenter: Segmenter, image: Image.Image, superpixels: Superpixels, margin_px: int) -> None:
        """Encode `image`, which is padded by `margin_px` because the model segments edges best with a margin."""
        self._segmenter, self._size, self._margin_px = segmenter, image.size, margin_px
        self._features = segmenter.encode_image(np.asarray(image.resize((segmenter.input_side_px,) * 2)))
        self._sampling_matrix = superpixels.build_sampling_matrix(
            segmenter.input_side_px // 4, segmenter.input_side_px // 4, margin_px
        )
        # Each click repeats the earlier prompts.
        self.predict_masks = lru_cache(maxsize=256)(self._predict_uncached)

    def _predict_uncached(self, points: ClickPoints) -> tuple[FloatArray, FloatArray]:
        """Return logits of shape (4, superpixel count), and the four masks' scores."""
        (width, height), offset = self._size, self._margin_px + 0.5
        prompt = [((x + offset) / width, (y + offset) / height, PointLabel(is_inside)) for x, y, is_inside in points]
        masks, scores = self._segmenter.predict_masks(self._features, prompt)
        return (self._sampling_matrix @ masks.reshape(len(masks), -1).T).T, scores


class MaskGrid:
    """Masks for prompts spread over the image. Superpixels that often share a mask belong to the same object."""

    def __init__(self, predictor: MaskPredictor, superpixels: Superpixels, segment_labels: IndexArray) -> None:
        predictions = [
            predictor.predict_masks(((*superpixels.find_innermost_point(segment_labels == segment), True),))
            for segment in _select_diverse_segments(superpixels, segment_labels)
        ]
        logits, scores = (np.concatenate([prediction[field][1:] for prediction in predictions]) for field in range(2))
        self.mask_probabilities = apply_sigmoid(logits)
        stability = (logits > 1) @ superpixels.area_fractions / ((logits > -1) @ superpixels.area_fractions + 1e-9)
        self.mask_confidences = scores * stability
        centered = (self.mask_probabilities.T - self.mask_probabilities @ superpixels.area_fractions) * np.sqrt(
            self.mask_confidences
        )
        self.principal_components = (
            centered
            @ np.linalg.eigh(centered.T * superpixels.area_fractions @ centered).eigenvectors[
                :, -_PRINCIPAL_COMPONENT_COUNT:
            ]
        )

    def compute_jaccard_distances(self, memberships: FloatArray) -> FloatArray:
        """Return the confidence-weighted Jaccard distances between the rows of `memberships` (regions, masks)."""
        intersections = np.array([np.minimum(row, memberships) @ self.mask_confidences for row in memberships])
        totals = memberships @ self.mask_confidences
        return np.asarray(1 - intersections / (totals[:, None] + totals - intersections + 0.05))


def _select_diverse_segments(superpixels: Superpixels, segment_labels: IndexArray) -> list[int]:
    """Greedily select large segments that differ from each other in color or position."""
    features = build_averaging_matrix(segment_labels, superpixels.area_fractions) @ np.column_stack(
        [3 * superpixels.centroids, superpixels.color_features / 30]
    )
    sizes, min_distances, selected = (
        np.sqrt(np.bincount(segment_labels, superpixels.area_fractions * ~superpixels.is_line) + 1e-9),
        np.ones(len(features)),
        [],
    )
    for _ in range(min(_MAX_PROMPT_COUNT, len(features))):
        selected.append(int((sizes * min_distances).argmax()))
        min_distances = np.minimum(min_distances, np.linalg.norm(features - features[selected[-1]], axis=1))
    return selected
