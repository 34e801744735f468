import numpy as np
import pytest

from judgekit.vision.color.difference_map import render_difference_map
from tests.support.planted_drift import apply_blinding, desaturate_region, recompress_image, rotate_region_hue


def find_highlighted_pixels(difference_map):
    return np.ptp(difference_map[..., :3], axis=2) > 60


@pytest.mark.slow
def test_only_changes_are_highlighted_and_larger_changes_are_darker(wren):
    hair = wren.masks["hair"]
    slight, large = (
        render_difference_map(wren.pixels, change(wren.pixels, hair))
        for change in (desaturate_region, rotate_region_hue)
    )
    for difference_map in (slight, large):
        assert find_highlighted_pixels(difference_map)[hair > 0.9].mean() > 0.7
        assert find_highlighted_pixels(difference_map)[hair == 0].mean() < 0.005
    assert large[hair > 0.9, :3].mean() < slight[hair > 0.9, :3].mean() - 50


def test_recompression_is_not_highlighted(wren):
    difference_map = render_difference_map(apply_blinding(wren.pixels), apply_blinding(recompress_image(wren.pixels)))
    assert find_highlighted_pixels(difference_map).mean() < 0.002
