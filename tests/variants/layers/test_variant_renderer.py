"""Validation of rendered variants against the composite stored in the file."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from judgekit.variants.layers.banded_buffer import BandedBuffer
from judgekit.variants.layers.loader import read_layers
from judgekit.variants.layers.variant_renderer import VariantRenderError
from tests.variants.layers.factories import BLUE, GRAY, GREEN, RED, TRANSPARENT, write_ora

SIZE = (60, 20)


def draw_spans(*spans):
    """Draw an image from (left, right, color) spans, bottom first."""
    image = Image.new("RGBA", SIZE)
    for left, right, color in spans:
        image.alpha_composite(Image.new("RGBA", (right - left, SIZE[1]), color), (left, 0))
    return image


BODY, HAT, BOW, SIGN = (0, 60, GRAY), (0, 10, RED), (40, 50, GREEN), (42, 46, BLUE)


def build_ora_stack(directory, stored_composite, above="", below=""):
    xml = f'{above}<layer name="bow" src="bow.png"/><layer name="hat" src="hat.png"/>{below}<layer src="body.png"/>'
    return read_layers(
        write_ora(
            directory,
            xml,
            SIZE,
            bow=draw_spans(BOW),
            hat=draw_spans(HAT),
            body=draw_spans(BODY),
            mergedimage=stored_composite,
        )
    )


def test_unsupported_layer_is_preserved_unless_edit_overlaps_it(tmp_path):
    stack = build_ora_stack(tmp_path, draw_spans(BODY, HAT, BOW, SIGN), above='<text name="sign"/>')
    assert np.array_equal(stack.render_image(), draw_spans(BODY, HAT, BOW, SIGN))
    assert np.array_equal(stack.render_image(["hat"]), draw_spans(BODY, BOW, SIGN))
    assert np.array_equal(
        stack.render_image(swap={"hat": np.asarray(draw_spans((5, 20, BLUE)))}),
        draw_spans(BODY, (5, 20, BLUE), BOW, SIGN),
    )
    for name in ("bow", "sign"):
        with pytest.raises(VariantRenderError, match=f"'{name}' cannot be removed: layer 'sign' is a vector"):
            stack.render_image([name])


def test_unexplained_mismatch_rejects_only_overlapping_variant(tmp_path):
    stack = build_ora_stack(tmp_path, draw_spans(BODY, HAT, BOW, SIGN))
    assert np.array_equal(stack.render_image(["hat"]), draw_spans(BODY, BOW, SIGN))
    with pytest.raises(VariantRenderError, match="'bow' cannot be removed: judgekit does not draw"):
        stack.render_image(["bow"])


def test_uncovering_unsupported_layer_is_rejected(tmp_path):
    with pytest.raises(VariantRenderError, match="layer 'under' is a vector"):
        build_ora_stack(tmp_path, draw_spans(BODY, HAT, BOW), below='<text name="under"/>').render_image(["hat"])


def test_uncovering_misrendered_layer_is_rejected(tmp_path):
    stack = build_ora_stack(tmp_path, draw_spans(BODY, HAT, BOW, (15, 35, BLUE)))
    with pytest.raises(VariantRenderError, match="layer 'unnamed' has effects"):
        stack.render_image(["hat"])


@pytest.mark.parametrize(("background", "expected_background"), [((255, 255, 255, 255), TRANSPARENT), (BLUE, BLUE)])
def test_white_background_becomes_transparent_and_colored_is_preserved(tmp_path, background, expected_background):
    xml = '<layer name="hat" src="hat.png"/><layer src="bow.png"/>'
    path = write_ora(
        tmp_path,
        xml,
        SIZE,
        hat=draw_spans(HAT),
        bow=draw_spans(BOW),
        mergedimage=draw_spans((0, 60, background), HAT, BOW),
    )
    assert np.array_equal(read_layers(path).render_image(["hat"]), draw_spans((0, 60, expected_background), BOW))


@given(st.integers(-300, 700), st.integers(1, 600), st.integers(0, 590), st.integers(1, 300))
def test_banded_buffer_crop_matches_canvas_crop(top, height, start, row_count):
    image = Image.fromarray(np.random.default_rng(height).integers(1, 256, (height, 3, 4), np.uint8))
    canvas, box = Image.new("RGBA", (4, 600)), (0, start, 4, start + row_count)
    canvas.paste(image, (2, top))
    assert BandedBuffer.from_image(image, (2, top), canvas.size).crop(box) == canvas.crop(box)
