import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.imaging.color_names import get_color_name
from judgekit.imaging.recolor import shift_color
from judgekit.imaging.transforms import flatten_alpha
from judgekit.vision.color.color_segmentation import find_main_colors, select_region_by_box, select_region_by_color
from tests.support.planted_drift import scale_image

RED, SHADOW, SKIN, BLUE = (200, 60, 40), (140, 36, 26), (250, 215, 180), (40, 70, 160)


def draw_rectangles(*rectangles):
    pixels = np.full((200, 200, 4), 255, np.uint8)
    for color, (left, top, right, bottom) in rectangles:
        pixels[top:bottom, left:right, :3] = color
    return pixels


FIGURE = draw_rectangles(
    (RED, (60, 20, 140, 60)), (SHADOW, (60, 60, 140, 70)), (SKIN, (70, 70, 130, 110)), (BLUE, (40, 110, 160, 190))
)


def test_color_selects_only_its_shades():
    expected = np.zeros((200, 200), bool)
    expected[20:70, 60:140] = True
    assert np.array_equal(select_region_by_color(FIGURE, (192, 80, 60)) > 0, expected)


def test_background_or_absent_color_selects_nothing():
    assert not select_region_by_color(FIGURE, (255, 255, 255)).any()
    assert not select_region_by_color(FIGURE, (30, 170, 60)).any()
    assert not select_region_by_box(FIGURE, (0, 0, 20, 20)).any()


def test_white_inside_the_outline_is_not_background():
    mask = select_region_by_color(
        draw_rectangles(
            ((0, 0, 0), (50, 50, 150, 150)), ((0,) * 3, (90, 10, 110, 50)), ((255,) * 3, (55, 55, 145, 145))
        ),
        (255,) * 3,
    )
    assert mask[55:145, 55:145].all()
    assert mask.sum() == 90 * 90


def test_box_selects_most_common_color_inside_box():
    mask = select_region_by_box(FIGURE, (0, 0, 100, 85))
    assert mask[20:70, 60:100].all()
    assert mask.sum() == 50 * 40


def test_recoloring_leaves_no_fringe_of_the_old_color():
    antialiased = scale_image(
        draw_rectangles((BLUE, (40, 20, 160, 190)), (BLUE, (10, 90, 190, 110)), (RED, (60, 40, 140, 120))), 2.3
    )
    gray = shift_color(antialiased, select_region_by_color(antialiased, RED), saturation=-1).astype(int)
    assert (gray[..., 0] - gray[..., 1]).max() < 35  # the difference is 140 in RED


@pytest.mark.parametrize("prepare", [np.asarray, flatten_alpha])
def test_hair_selected_by_color_matches_hair_layer(wren, prepare):
    mask, hair = select_region_by_color(prepare(wren.pixels), (224, 78, 32)), wren.masks["hair"]
    assert (mask * hair).sum() / mask.sum() > 0.97
    assert (mask * hair).sum() / hair.sum() > 0.75  # the layer also includes its outlines


def test_main_colors_are_sorted_by_area():
    colors = find_main_colors(FIGURE)
    assert [(color.name, color.rgb) for color in colors] == [("dark_blue", BLUE), ("red", RED), ("peach", SKIN)]
    assert [color.area_fraction for color in colors] == pytest.approx([0.6, 0.25, 0.15])


def test_main_colors_have_unique_names():
    colors = find_main_colors(
        draw_rectangles(((20, 140, 40), (20, 20, 90, 180)), ((120, 160, 130), (110, 60, 180, 140)))
    )
    assert [color.name for color in colors] == ["green", "green_2"]


def test_outlines_are_not_a_main_color(wren):
    names = [color.name for color in find_main_colors(wren.pixels)]
    assert names[:2] == ["orange", "dark_blue"]
    assert not {"black", "dark_purple"} & set(names)


@given(st.tuples(*[st.integers(0, 255)] * 3))
def test_any_color_name_is_snake_case(rgb):
    assert re.fullmatch(r"((dark|light)_)?[a-z]+", get_color_name(rgb))


def test_large_image_gives_full_resolution_masks():
    pixels = np.full((4200, 600, 4), 255, np.uint8)
    pixels[300:1500, 100:500, :3], pixels[1500:4000, 150:450, :3] = (200, 80, 40), (30, 50, 120)
    for region in (select_region_by_color(pixels, (200, 80, 40)), select_region_by_box(pixels, (50, 200, 550, 1600))):
        assert region.shape == (4200, 600) and region[305:1495, 105:495].min() == 1
        assert region.sum() == pytest.approx(1200 * 400, rel=0.01)
