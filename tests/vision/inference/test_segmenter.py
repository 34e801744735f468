import numpy as np
import pytest

from judgekit.vision.inference.segmenter import PointLabel
from judgekit.vision.segmentation.prepared_image import load_segmentation_models


@pytest.mark.model
def test_point_and_box_prompts_select_expected_shape():
    segmenter = load_segmentation_models()[0]
    square = np.full((segmenter.input_side_px, segmenter.input_side_px, 3), 230, np.uint8)
    square[40:200, 240:400], square[260:400, 40:200] = (200, 40, 40), (30, 60, 160)
    features = segmenter.encode_image(square)
    red, blue = (square[::4, ::4, 0] == level for level in (200, 30))
    for prompt, expected in (
        ([(0.7, 0.27, PointLabel.INSIDE), (0.25, 0.75, PointLabel.OUTSIDE)], red),
        ([(0.08, 0.57, PointLabel.TOP_LEFT), (0.46, 0.9, PointLabel.BOTTOM_RIGHT)], blue),
    ):
        masks, scores = segmenter.predict_masks(features, prompt)
        assert np.count_nonzero((masks[0] > 0) != expected) < 0.06 * expected.sum() and scores[0] > 0.9
