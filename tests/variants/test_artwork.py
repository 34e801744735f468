from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from judgekit.variants.artwork import read_artwork
from judgekit.variants.recipes import build_recipes
from tests.support import synthetic_character


def render_all_recipes():
    artwork = read_artwork(Path("character.toml"))
    return artwork, {
        recipe.name: artwork.render_recipe(recipe) for recipe in build_recipes(artwork.character, artwork.layers)
    }


def test_strip_and_swap_change_only_their_layer(workspace):
    workspace.save_image("long.png", synthetic_character.draw_layers(long_hair=True)["6_hair"])
    workspace.write_character("""
        elements.belt.layers = ["belt"]
        elements.hair.variants.long.swap.hair = "long.png"
        stacks.both.of = ["belt.removed", "hair.long"]""")
    _, images = render_all_recipes()
    assert np.array_equal(images["belt.removed"], synthetic_character.draw_figure(without=["belt"]))
    assert np.array_equal(images["hair.long"], synthetic_character.draw_figure(long_hair=True))
    assert np.array_equal(images["both"], synthetic_character.draw_figure(without=["belt"], long_hair=True))


def test_color_shift_stays_inside_mask_in_variant_and_stack(workspace):
    workspace.save_image(
        "layers/4_badge.png",
        synthetic_character.draw_layer("rectangle", (140, 135, 164, 159), synthetic_character.HAIR_COLOR),
    )
    workspace.write_character("""
        elements.belt.layers = ["belt"]
        elements.hair_color = { region = "layers/6_hair.png", variants.grey.saturation = -0.8 }
        stacks.both.of = ["belt.removed", "hair_color.grey"]""")
    artwork, images = render_all_recipes()
    outside = artwork.regions["hair_color"] == 0
    assert np.array_equal(images["hair_color.grey"][outside], artwork.reference[outside])
    assert np.array_equal(images["both"][outside], images["belt.removed"][outside])
    assert np.array_equal(images["both"][:80], images["hair_color.grey"][:80])


def test_color_regions_do_not_overlap(workspace):
    figure = Image.alpha_composite(
        synthetic_character.draw_figure(),
        synthetic_character.draw_layer("rectangle", (80, 120, 176, 170), (176, 84, 66)),
    )
    workspace.save_image("front.png", figure)
    workspace.write_flat_character('elements.hair.region = "#c0504d"\nelements.scarf.region = "#b05442"')
    hair, scarf = render_all_recipes()[0].regions.values()
    assert (hair[30, 128], hair[145, 128], scarf[30, 128], scarf[145, 128]) == (1, 0, 0, 1)


def test_fill_in_stack_uses_recolored_surroundings(workspace):
    coat = np.array(synthetic_character.draw_figure())[..., :3] == synthetic_character.COAT_COLOR
    workspace.save_image("coat.png", Image.fromarray(coat.all(axis=2)))
    workspace.write_flat_character("""
        elements.badge = { region = "layers/4_badge.png", variants.removed.fill = true }
        elements.coat = { region = "coat.png", variants.red.hue = 120 }
        stacks.both.of = ["badge.removed", "coat.red"]""")
    _, images = render_all_recipes()
    assert np.array_equal(images["badge.removed"], synthetic_character.draw_figure(without=["badge"]))
    assert np.array_equal(images["both"][147, 152], images["coat.red"][147, 100])


def test_invalid_fill_is_reported_before_judging(workspace):
    workspace.write_character("""
        elements.hair = { region = "layers/6_hair.png", variants.gone.fill = true }
        elements.pin.variants.gone.fill = true
        elements.belt.layers = ["belt"]
        stacks.both.of = ["hair.gone", "belt.removed"]""")
    errors = workspace.get_input_errors()
    assert "elements.hair.variants.gone: This part is too large" in errors
    assert "elements.pin needs a `region`" in errors and "cannot be combined with a change of layers" in errors


@pytest.mark.slow
def test_large_image_has_downscaled_regions_and_renders_at_full_size(workspace):
    size = (2560, 2560)
    workspace.save_image(
        "front.png", synthetic_character.draw_figure().resize(size, Image.Resampling.NEAREST), compress_level=1
    )
    workspace.save_image(
        "hair.png", synthetic_character.draw_layers()["6_hair"].resize(size, Image.Resampling.NEAREST), compress_level=1
    )
    workspace.write_flat_character("""
        elements.hair = { region = "hair.png" }
        elements.badge = { region = [1420, 1370, 1630, 1580], variants.red.hue = 120 }""")
    artwork, images = render_all_recipes()
    assert {mask.shape for mask in artwork.regions.values()} == {(2048, 2048)}
    assert artwork.get_region_mask("hair").shape == size and artwork.get_region_mask("hair")[300, 1280] == 1
    rows, columns = np.nonzero((images["badge.red"] != artwork.reference).any(axis=2))
    assert np.allclose([columns.min(), rows.min(), columns.max(), rows.max()], [1420, 1370, 1630, 1580], atol=3)
