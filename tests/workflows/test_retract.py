from pathlib import Path

import pytest

import judgekit
from tests.support import synthetic_character
from tests.support.workspace import get_findings_by_element, get_variant_trial

SUPPLIED_TOML = 'elements.gear.variants.v = { image = "variant.png" }'


@pytest.fixture
def two_runs(workspace):
    """Return a run whose image of gear.v passed, and a later one whose replacement failed."""
    workspace.write_flat_character(SUPPLIED_TOML)
    workspace.set_judge_rule(lambda features, call: "different" if "belt" in features.missing_elements else "same")
    results = []
    for element in ("badge", "belt"):
        workspace.save_image("variant.png", synthetic_character.draw_figure(without=[element]))
        results.append(workspace.run_protocol())
    return results


def format_trial_reference(result):
    return f"{result.run}/{get_variant_trial(result, 'gear.v').id}"


def test_retracting_an_older_image_keeps_the_votes_on_the_newest(workspace, two_runs):
    older, newer = two_runs
    cli_result = workspace.invoke_cli("retract", "Toy", "--trial", format_trial_reference(older), "--why", "<i>Blurred")
    assert cli_result.exit_code == 0 and "No finding has changed." in cli_result.stdout
    assert get_findings_by_element(judgekit.ledger("Toy")) == {"gear": "essential"}
    assert [(row.why, f"{row.run}/{row.trial}") for row in judgekit.show(older.run).retractions] == [
        ("<i>Blurred", format_trial_reference(older))
    ]
    assert judgekit.show(newer.run).retractions == []
    assert "&lt;i&gt;Blurred" in Path(older.report).read_text(encoding="utf-8")


def test_retracting_by_variant_does_not_mark_its_replaced_image(two_runs):
    judgekit.retract("Toy", "gear.v", why="Blurred.")
    assert [len(judgekit.show(result.run).retractions) for result in two_runs] == [0, 1]
    assert get_findings_by_element(judgekit.ledger("Toy")) == {"gear": "untested"}


def test_invalid_target_is_rejected_and_nothing_is_stored(workspace):
    result = workspace.run_protocol()
    control_id = next(trial.id for trial in result.trials if trial.role == "unrelated")
    for target, message in [
        ({}, "Give either"),
        ({"variant": "belt.removed", "tolerance": "hair_color"}, "Give either"),
        ({"trial": control_id}, "has no variant or stack numbered"),
        ({"trial": "toy-0009/0001"}, "has no run"),
        ({"variant": "badge.removed", "trial": get_variant_trial(result, "belt.removed").id}, "not badge.removed"),
        ({"tolerance": "hair_color"}, "has no tolerance"),
    ]:
        with pytest.raises(judgekit.InputError, match=message):
            judgekit.retract("Toy", why="Because.", **target)
    assert judgekit.ledger("Toy").retractions == []


@pytest.mark.slow
def test_retracted_tolerance_leaves_the_ledger_until_it_is_swept_again(workspace):
    def list_axes():
        return sorted({tolerance.axis for tolerance in judgekit.ledger("Toy").tolerances})

    sweep = judgekit.sweep("protocol.toml", "hair_color", axes=["lightness", "saturation"])
    judgekit.retract("Toy", tolerance="hair_color.lightness", why="The monitor clipped.")
    assert list_axes() == ["saturation"]
    assert "The monitor clipped." in Path(sweep.report).read_text(encoding="utf-8")
    judgekit.retract("Toy", tolerance="hair_color", why="The mask leaked.")
    assert list_axes() == []
    judgekit.sweep("protocol.toml", "hair_color", axes=["lightness"], fresh=True)
    assert list_axes() == ["lightness"]
