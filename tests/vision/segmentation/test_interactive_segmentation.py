import numpy as np
import pytest

import judgekit
from judgekit import Click
from scripts.simulated_clicks import choose_next_click
from tests.vision.segmentation.ground_truth import compute_mask_iou

pytestmark = pytest.mark.model


def simulate_clicks(image, true_mask, click_count, initial_mask=None):
    clicks, mask = [], np.zeros(true_mask.shape) if initial_mask is None else initial_mask
    for _ in range(click_count):
        clicks.append(choose_next_click(true_mask, mask > 0.5))
        mask = judgekit.refine_part(image, clicks, initial_mask)
    return clicks, mask


def test_few_clicks_select_part(wren, prepared_image):
    assert (
        compute_mask_iou(simulate_clicks(prepared_image, wren.part_masks["hair"], 1)[1] > 0.5, wren.part_masks["hair"])
        > 0.95
    )
    assert (
        compute_mask_iou(
            simulate_clicks(prepared_image, wren.part_masks["satchel"], 3)[1] > 0.5, wren.part_masks["satchel"]
        )
        > 0.8
    )


def test_clicks_are_monotonic_and_replay_exactly(wren, prepared_image):
    clicks, mask = simulate_clicks(prepared_image, wren.part_masks["outfit"], 4)
    steps = [judgekit.refine_part(prepared_image, clicks[:click_count]) for click_count in range(5)]
    assert not steps[0].any() and np.array_equal(steps[-1], mask)
    for (x, y, is_positive), before, after in zip(clicks, steps, steps[1:], strict=False):
        assert (after[y, x] > 0.5) == is_positive
        smaller, larger = (before, after) if is_positive else (after, before)
        assert np.all(larger[smaller == 1] == 1)


def test_negative_click_removes_only_clicked_part(prepared_image, proposed_parts):
    hair, boots = proposed_parts["hair"].mask, proposed_parts["boots"].mask
    initial_mask = np.maximum(hair, boots)
    assert np.array_equal(judgekit.refine_part(prepared_image, [], initial_mask), initial_mask)
    x, y, _ = choose_next_click(boots > 0.5, np.zeros(boots.shape, bool))
    mask = judgekit.refine_part(prepared_image, [Click(x, y, add=False)], initial_mask)
    assert np.array_equal(mask[hair > 0], hair[hair > 0]) and mask[boots > 0].sum() < 0.6 * boots.sum()


def test_background_click_selects_nothing_and_invalid_input_reports_error(prepared_image):
    assert not judgekit.refine_part(prepared_image, [Click(3, 3)]).any()
    for click in (Click(-1, 3), Click(3, 1024), Click(float("nan"), 3)):
        with pytest.raises(judgekit.InputError, match="outside the picture"):
            judgekit.refine_part(prepared_image, [click])
    with pytest.raises(judgekit.InputError, match="is 8 x 4, but its picture is 1024 x 1024"):
        judgekit.refine_part(prepared_image, [], np.ones((4, 8), np.float32))
