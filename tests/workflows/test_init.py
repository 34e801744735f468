import os
import sys
import tomllib
from pathlib import Path

import pytest
from PIL import Image

import judgekit
from judgekit.records.errors import make_input_error
from tests.support import synthetic_character
from tests.support.shared import REPOSITORY_ROOT
from tests.support.workspace import CLAUDE, GPT


def read_written_toml(stem="character"):
    return tomllib.loads(Path(f"new/{stem}.toml").read_text(encoding="utf-8"))


def get_planned_variants():
    return {trial.variant for trial in judgekit.plan("new/protocol.toml").trials if trial.role == "variant"}


def init_with_variants(workspace, *names):
    for index, name in enumerate(names):
        workspace.save_image(f"my art/{name}", synthetic_character.draw_figure(marker_index=index), format="PNG")
    return judgekit.init("new", reference="front.png", variants="my art")


@pytest.mark.parametrize(
    ("unset_providers", "expected_judges"),
    [((), [GPT, CLAUDE]), (("OPENAI",), [CLAUDE] * 2), (("OPENAI", "ANTHROPIC"), ["local/siglip", "local/dinov2"])],
)
def test_default_judges_follow_available_api_keys(workspace, monkeypatch, unset_providers, expected_judges):
    for provider in unset_providers:
        monkeypatch.delenv(f"{provider}_API_KEY")
    result = judgekit.init("new")
    assert [judge["model"] for judge in read_written_toml("protocol")["judges"]] == result.judges == expected_judges
    assert result.screen == (len(unset_providers) == 2)


@pytest.mark.model
def test_flat_reference_is_segmented_into_elements(workspace, shared_data):
    judgekit.init("new", reference=shared_data / "characters/kenney/toon_female_adventurer/idle.png")
    assert read_written_toml()["elements"]["hair"]["region"] == {"mask": "parts/hair.png"}
    assert {"hair.duller", "hair.other_hue", "boots.other_hue", "headband.removed"} <= get_planned_variants()


@pytest.mark.slow
def test_layers_become_elements(workspace):
    judgekit.init("new", reference="layers")
    assert read_written_toml()["layers"] == "../layers" and not Path("new/parts").exists()
    variants = get_planned_variants()
    assert {"belt.removed", "badge.removed", "hair.other_hue", "coat.duller"} <= variants
    assert not {"hair.removed", "body.removed", "coat.removed"} & variants


def test_front_and_back_layers_are_merged_and_background_is_skipped(workspace):
    for name in ("10_hair_back", "20_body", "80_hair"):
        workspace.save_image(
            f"doll/{name}.png", Image.open(REPOSITORY_ROOT / f"protocols/wren/layers/{name}.png").reduce(4)
        )
    workspace.save_image("doll/00_paper.png", Image.new("RGBA", (256, 256), (200, 230, 250)))
    judgekit.init("new", reference="doll")
    assert {name: set(element["layers"]) for name, element in read_written_toml()["elements"].items()} == {
        "hair": {"hair", "hair_back"},
        "body": {"body"},
    }


@pytest.mark.slow
def test_missing_models_fall_back_to_main_colors_with_notice(workspace, monkeypatch):
    def fail_download():
        raise make_input_error("could not be downloaded")

    monkeypatch.setattr("judgekit.vision.segmentation.prepared_image.load_segmentation_models", fail_download)
    assert "could not be downloaded" in judgekit.init("new", reference="front.png").notices[0]
    assert "dark_blue_color.duller" in get_planned_variants()


@pytest.mark.slow
def test_variant_directory_becomes_elements(workspace):
    workspace.save_image("my art/copy of the reference.png", synthetic_character.draw_figure())
    workspace.save_image("my art/@eaDir/hair-long.png/thumb.png", synthetic_character.draw_unrelated_character())
    workspace.save_image("my art/.thumbnails/1.png", synthetic_character.draw_figure(marker_index=9))
    init_with_variants(
        workspace, "Hair short.PNG", "hair-long.png", "no_belt.png", 'coats/rain "2".png', "帽子.png", "cape.red.png"
    )
    assert get_planned_variants() == {
        "hair.short",
        "hair.long",
        "belt.removed",
        "coats.rain_2",
        "帽子.changed",
        "cape.red",
    }
    assert '# region = { color = "#' in Path("new/character.toml").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("file", "variant", "change"),
    [
        ("hair_color_dull", "hair_color.dull", "color"),
        ("HairColourDull", "hair_color.dull", "color"),
        ("front_hair-color", "hair_color.changed", "color"),
        ("recolor_hair", "hair_color.recolor", "color"),
        ("hair/color/dull", "hair_color.dull", "color"),
        ("hair.color_dull", "hair_color.dull", "color"),
        ("hair_dull", "hair.dull", "color"),
        ("dark_green_hair", "hair.dark_green", "color"),
        ("hair/hair_blue_2", "hair.hair_blue_2", "color"),
        ("hair_ribbon_removed", "hair_ribbon.removed", "removed"),
        ("hair_long_red", "hair.long_red", None),
    ],
)
def test_recolor_file_name_is_not_parsed_as_replacement(workspace, file, variant, change):
    init_with_variants(workspace, "hair_short.png", "hair_bun.png", f"{file}.png")
    element, name = variant.split(".")
    table = read_written_toml()["elements"][element]["variants"][name]
    assert table["image"].endswith(f"{file}.png")
    assert table.get("change", "color" if element.endswith("_color") else None) == change


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not allow such a name")
def test_latin_1_file_name_is_reported_and_nothing_is_written(workspace):
    with pytest.raises(judgekit.InputError, match=r"caf\\xe9\.png: has a name in an old encoding"):
        init_with_variants(workspace, os.fsdecode(b"caf\xe9.png"))
    assert not Path("new").exists()


def test_existing_files_are_not_overwritten(workspace):
    workspace.save_image("new/layers/80_hair.png", synthetic_character.draw_unrelated_character())
    with pytest.raises(judgekit.InputError, match="overwrites nothing"):
        judgekit.init("new")
    assert not Path("new/protocol.toml").exists()
