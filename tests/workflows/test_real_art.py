"""End-to-end runs with the local judges, on the examples and on third-party art."""

import shutil
from dataclasses import replace
from unittest.mock import patch

import pytest

import judgekit
from judgekit.judges.local.judge import LocalJudge
from tests.support.shared import REPOSITORY_ROOT
from tests.support.workspace import get_findings_by_element, get_verdicts_by_variant

pytestmark = pytest.mark.model

LOCAL_JUDGES_TOML = '[[judges]]\nmodel = "local/siglip"\n[[judges]]\nmodel = "local/dinov2"\n'


def run_local_judges(directory, character_toml):
    (directory / "protocol.toml").write_text(f"{LOCAL_JUDGES_TOML}[character]\n{character_toml}", encoding="utf-8")
    return judgekit.run(directory / "protocol.toml", runs=directory / "runs")


@pytest.mark.parametrize("name", ["wren", "orin"])
def test_demo_detects_hair_color_and_not_hardware(tmp_path, name):
    examples = REPOSITORY_ROOT / "protocols"
    result = judgekit.run(examples / "demo.toml", character=examples / name / "character.toml", runs=tmp_path)
    assert (result.status, result.screen, result.cost_usd) == ("valid", True, 0)
    assert get_findings_by_element(result)["hardware"] == "not-detected"
    assert get_findings_by_element(result)["hair_color"] in ("detected", "boundary")
    assert {trial.drift for trial in result.trials if trial.role in ("variant", "stack")} == {"clean"}
    ranks = {finding.element: finding.rank for finding in result.measured}
    assert [ranks[element] for element in ("hair_color", "hairstyle", "costume", "hardware")] == [1, 2, 3, 4]


def test_stored_scores_without_percent_yes_are_not_ranked_until_a_new_run(tmp_path):
    example_directory = REPOSITORY_ROOT / "protocols/wren"
    character_toml = f"""name = "Wren"
        layers = '{example_directory}/layers'
        elements.costume.variants.raincoat.swap.costume = '{example_directory}/alt/raincoat.png'
        """
    ask, replies = LocalJudge.ask, []

    async def ask_without_percent_yes(*arguments):
        replies.append(reply := replace(await ask(*arguments), percent_yes=None))
        return reply

    with patch.object(LocalJudge, "ask", ask_without_percent_yes):
        first = run_local_judges(tmp_path, character_toml)
        replies.clear()
        unchanged = run_local_judges(tmp_path, character_toml)
    assert replies == []
    assert (unchanged.run, [finding.rank for finding in unchanged.measured]) == (first.run, [None])
    assert any("--fresh" in notice for notice in unchanged.notices)

    extended = run_local_judges(tmp_path, f'{character_toml}elements.satchel.layers = ["satchel"]')
    assert {finding.element: finding.rank for finding in extended.measured} == {"costume": 1, "satchel": 2}
    assert not any("--fresh" in notice for notice in extended.notices)


def test_layered_pixel_art_detects_hair_color_and_not_belt(tmp_path, shared_data):
    parts_directory = shared_data / "layered/lpc/front"
    layer_names = ["light", "eyes_blue", "pants_teal_pants_female", "shoes_brown_shoes_female", "tunics_white_tunic"]
    (tmp_path / "layers").mkdir()
    for directory, name in zip(
        sorted(parts_directory.iterdir()), [*layer_names, "leather_leather_female", "long_redhead"], strict=False
    ):
        shutil.copy(directory / f"{name}.png", tmp_path / "layers" / f"{directory.name}.png")
    result = run_local_judges(
        tmp_path,
        f"""name = "Doll"
        layers = "layers"
        elements.belt.layers = ["belt"]
        elements.hairstyle.variants.pixie.swap.hair = '{parts_directory}/6_hair/pixie_redhead.png'
        elements.hair_color = {{ region.layers = ["hair"], variants.turned.hue = 120 }}""",
    )
    assert result.status == "valid"
    assert (
        get_verdicts_by_variant(result)["belt.removed"]
        == "same"
        != get_verdicts_by_variant(result)["hair_color.turned"]
    )


def test_sprite_expression_change_is_not_detected(tmp_path, shared_data):
    cast_directory = shared_data / "characters/renpy"
    result = run_local_judges(
        tmp_path,
        f"""name = "Sylvie"
        references = ['{cast_directory}/sylvie/sylvie_blue_normal.png']
        controls = ['{cast_directory}/eileen/eileen_happy.png', '{cast_directory}/lucy/lucy_happy.png']
        elements.expression.variants.smile.image = '{cast_directory}/sylvie/sylvie_blue_smile.png'
        elements.costume.variants.green.image = '{cast_directory}/sylvie/sylvie_green_normal.png'""",
    )
    assert (result.status, result.weak_control, get_findings_by_element(result)["expression"]) == (
        "valid",
        None,
        "not-detected",
    )
