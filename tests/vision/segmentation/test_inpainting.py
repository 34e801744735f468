import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ImageDraw

import judgekit
from judgekit.imaging.color import compute_delta_e, to_lab
from judgekit.imaging.morphology import dilate_mask
from judgekit.variants.layers.loader import read_layers
from judgekit.vision.segmentation.inpainting import apply_fill, get_fill_rejection_reason, plan_fill
from tests.support import synthetic_character
from tests.support.shared import REPOSITORY_ROOT


def draw_pin(box, base_image=None, outline=0):
    """Return the image and a mask of the pin's fill color without its outline, as a click would select it."""
    image = (base_image or synthetic_character.draw_figure(without=["belt", "badge"])).copy()
    ImageDraw.Draw(image).ellipse(box, fill=(255, 0, 255), outline=(0, 0, 0), width=outline)
    pixels = np.array(image)
    return pixels, (pixels == (255, 0, 255, 255)).all(axis=2).astype(np.float32)


@pytest.mark.model
def test_filled_buttons_match_render_without_their_layer(wren, prepared_image):
    stack, buttons = read_layers(REPOSITORY_ROOT / "protocols/wren/layers"), wren.part_masks["buttons"]
    assert judgekit.why_not_removable(prepared_image, buttons.astype(np.float32)) is None
    result = apply_fill(wren.pixels, plan_fill(wren.pixels, buttons.astype(np.float32)))
    errors = compute_delta_e(
        to_lab(result[buttons]), to_lab(stack.render_image([stack.find_layer_id("buttons")])[buttons])
    )
    assert np.quantile(errors, 0.9) < 3
    distant_mask = ~dilate_mask(buttons, 12)
    assert np.array_equal(result[distant_mask], wren.pixels[distant_mask])


@settings(max_examples=15)
@given(st.integers(90, 150), st.integers(135, 195), st.integers(8, 16), st.integers(0, 2))
def test_fill_on_uniform_color_removes_part_and_outline(left, top, size, outline):
    pixels, mask = draw_pin((left, top, left + size, top + size), outline=outline)
    assert np.array_equal(
        apply_fill(pixels, plan_fill(pixels, mask)), synthetic_character.draw_figure(without=["belt", "badge"])
    )


def test_fill_continues_edge_across_hole():
    figure_with_belt = synthetic_character.draw_figure(without=["badge"])
    pixels, mask = draw_pin((110, 172, 124, 186), figure_with_belt)
    assert np.array_equal(apply_fill(pixels, plan_fill(pixels, mask)), figure_with_belt)


def test_fill_removes_enclosed_highlight():
    pixels, mask = draw_pin((110, 150, 130, 170))
    pixels[156:164, 116:124], mask[156:164, 116:124] = 255, 0
    assert np.array_equal(
        apply_fill(pixels, plan_fill(pixels, mask)), synthetic_character.draw_figure(without=["belt", "badge"])
    )


@pytest.mark.parametrize(("part", "reason"), [("hair", "too large"), ("belt", "would smear")])
def test_visible_fill_is_rejected_with_alternatives(wren, part, reason):
    message = get_fill_rejection_reason(wren.pixels, wren.part_masks[part].astype(np.float32))
    assert reason in message and "layers, an image model or your own picture" in message


def test_fill_of_silhouette_part_is_rejected():
    image = synthetic_character.draw_figure(without=["boots"])
    ImageDraw.Draw(image).rectangle((100, 226, 110, 245), fill=(255, 0, 255))
    pixels = np.array(image)
    assert "outline" in get_fill_rejection_reason(pixels, (pixels == (255, 0, 255, 255)).all(axis=2).astype(np.float32))
