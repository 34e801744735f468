"""Behavior that is specific to one art program."""

import pytest
from aseprite import BlendMode, Sprite
from psd_tools import PSDImage

from judgekit.variants.layers.loader import read_layers
from tests.variants.layers.factories import (
    BLUE,
    RED,
    TRANSPARENT,
    add_psd_layer,
    get_first_row,
    make_row_image,
    save_psd,
)


def build_sprite_stack(directory, *layers):
    """Build a 1 x 1 sprite from (color, blend mode, z-index) tuples, bottom first."""
    sprite = Sprite(1, 1)
    for index, (color, mode, z_index) in enumerate(layers):
        layer, pixels = sprite.add_layer(f"layer {index}"), sprite.blank_pixels()
        layer.blend_mode, pixels[0, 0] = mode, color
        sprite.frames[0].set_cel(layer, pixels, z_index=z_index)
    sprite.save(directory / "art.ase")
    return read_layers(directory / "art.ase")


def test_aseprite_blend_weight_is_three_quarters_at_half_alpha(tmp_path):
    stack = build_sprite_stack(
        tmp_path, ((0, 0, 0, 128), BlendMode.NORMAL, 0), ((200, 200, 200, 255), BlendMode.MULTIPLY, 0)
    )
    assert get_first_row(stack.render_image())[0] == pytest.approx((50, 50, 50, 255), abs=1)


def test_z_index_reorders_cel(tmp_path):
    assert get_first_row(
        build_sprite_stack(tmp_path, (RED, BlendMode.NORMAL, 1), (BLUE, BlendMode.NORMAL, 0)).render_image()
    ) == [RED]


def test_unmarked_fourth_channel_of_psd_composite_is_alpha(tmp_path):
    document = PSDImage.new("RGBA", (3, 1))
    add_psd_layer(document, "dot", make_row_image(RED))
    record = PSDImage.open(save_psd(document, tmp_path)).low_level
    record.layer_and_mask_information.layer_info.layer_count = 1  # Photoshop would write -1
    record.image_data.set_data([b"\xff\0\0", b"\0\0\0", b"\0\xff\0", b"\xff\xff\0"], record.header)
    with (tmp_path / "medibang.psd").open("wb") as file:
        record.write(file)
    assert get_first_row(read_layers(tmp_path / "medibang.psd").render_image()) == [RED, (0, 0, 255, 255), TRANSPARENT]
