from pathlib import Path

import pytest

import judgekit
from judgekit.analysis import subset_search
from tests.support import synthetic_character
from tests.support.raters import rate_run
from tests.support.workspace import ELEMENTS_TOML, get_variant_trial

ELEMENTS_WITH_BOOTS_TOML = ELEMENTS_TOML + '[elements.boots]\nlayers = ["boots"]\n'


@pytest.mark.slow
def test_core_finds_breaking_pair_and_reuses_cached_votes(workspace):
    workspace.write_character(ELEMENTS_WITH_BOOTS_TOML)
    workspace.set_judge_rule(
        lambda features, call: "different" if {"belt", "badge"} <= features.missing_elements else "same"
    )
    workspace.run_protocol()
    result = judgekit.core("protocol.toml")
    assert (result.status, sorted(result.core.breaks), len(result.core.can_go)) == ("valid", ["badge", "belt"], 3)
    trials_by_id = {trial.id: trial for trial in result.trials}
    assert (trials_by_id[result.core.can_go_trial].elements, trials_by_id[result.core.can_go_trial].verdict) == (
        result.core.can_go,
        "same",
    )
    assert trials_by_id[result.core.breaks_trial].verdict == "different"
    assert result.judges[0].reused_votes == 4 + 1  # with the sampled second reply


@pytest.mark.slow
def test_core_excludes_failed_elements_and_can_hold_kept_elements(workspace):
    workspace.write_character(ELEMENTS_WITH_BOOTS_TOML + 'keep = "Her trademark."')
    workspace.set_judge_rule(lambda features, call: "different" if "belt" in features.missing_elements else "same")
    assert judgekit.core("protocol.toml").core.can_go == ["badge", "hair_color", "boots"]
    held_result = judgekit.core("protocol.toml", hold_kept=True).core
    assert (held_result.can_go, held_result.held) == (["badge", "hair_color"], ["boots"])


@pytest.mark.slow
def test_core_requests_image_that_it_cannot_build(workspace):
    workspace.write_numbered_variants(2)
    first_result = judgekit.core("protocol.toml").core
    assert (first_result.make_next, first_result.can_go) == (
        ["e0.v", "e1.v"],
        [],
    ) and 'changes = ["e0", "e1"]' in first_result.summary
    workspace.save_image("both.png", synthetic_character.draw_figure(marker_index=20))
    with Path("character.toml").open("a") as spec:
        spec.write('[stacks.both]\nimage = "both.png"\nchanges = ["e0", "e1"]')
    second_result = judgekit.core("protocol.toml").core
    assert (second_result.make_next, second_result.can_go) == ([], ["e0", "e1"])


def test_core_reports_failed_user_stack(workspace):
    elements_toml = (
        ELEMENTS_TOML
        + 'variants.gray = { saturation = -0.9 }\n[stacks.day_off]\nof = ["belt.removed", "hair_color.gray"]'
    )
    workspace.write_character(elements_toml)
    workspace.set_judge_rule(
        lambda features, call: "different" if features.missing_elements and features.hair_chroma < 0.4 else "same"
    )
    result = judgekit.core("protocol.toml")
    core = result.core
    assert (len(core.can_go), core.breaks, core.failed_stacks) == (3, ["belt", "hair_color"], ["day_off"])
    assert core.breaks_trial == get_variant_trial(result, "day_off").id
    assert "day_off (belt + hair_color) was judged different. So whether these can change together" in core.summary


@pytest.mark.slow
def test_core_ignores_retracted_votes(workspace):
    first = judgekit.core("protocol.toml")
    assert first.core.summary.endswith("For hair_color, only this much was tried: saturation -30%.")
    judgekit.retract("Toy", "belt.removed", why="The export was broken.")
    assert "there is no clear pass for belt alone" in Path(first.report).read_text(encoding="utf-8")
    second_result = judgekit.core("protocol.toml").core
    assert second_result.can_go == ["badge", "hair_color"] and "belt (not tested)" in second_result.summary
    judgekit.retract("Toy", "badge.removed + hair_color.dull", why="So was this.")
    assert len(judgekit.core("protocol.toml").core.can_go) == 1


@pytest.mark.slow
def test_core_reports_contradiction_from_removed_stack(workspace):
    workspace.write_character(ELEMENTS_TOML + '[stacks.bare]\nof = ["belt.removed", "badge.removed"]\n')
    workspace.run_protocol()
    rate_run("ann", inverted_variants=["bare"])
    workspace.write_character()
    core = judgekit.core("protocol.toml").core
    assert core.contradictions == ["in the ledger, the stack bare (belt + badge) did not clearly pass"]
    assert "Do not rely on this" in core.summary


@pytest.mark.slow
def test_core_reports_doubted_limit_and_cost_of_each_combination(workspace, monkeypatch):
    workspace.set_judge_rule(
        lambda features, call: "same_unsure" if {"belt", "badge"} <= features.missing_elements else "same"
    )
    result = judgekit.core("protocol.toml")
    core = result.core
    assert (core.doubted, core.breaks, len(core.can_go)) == (["belt", "badge"], [], 2)
    costs = {cost.trial: cost for cost in core.combinations}
    assert len(costs) == len(result.stacks) and costs[core.can_go_trial].impact == 0
    low, high = costs[core.doubted_trial].impact_interval
    assert 10 < low < costs[core.doubted_trial].impact < high
    assert "What each combination costs" in Path(result.report).read_text(encoding="utf-8")
    workspace.pop_calls()
    monkeypatch.setattr(subset_search, "select_next_subset", lambda *_: pytest.fail("the search was replayed"))
    output = workspace.invoke_cli("core", "protocol.toml").stdout
    assert "The limit is belt + badge" in output and not workspace.server.calls
    assert any(
        f"({low:.0f} to {high:.0f})" in line and "belt + badge (the limit)" in line for line in output.split("\n")
    )
