from functools import partial
from pathlib import Path

import pytest

import judgekit
from judgekit.analysis import doubt_search
from judgekit.vision.consistency.deviations import is_binding_tolerance
from tests.support.raters import rate_run
from tests.support.workspace import ELEMENTS_TOML, GPT

sweep_hair_color = partial(judgekit.sweep, element="hair_color")


@pytest.mark.slow
def test_sweep_brackets_threshold_of_each_judge(workspace):
    workspace.set_judge_rule(
        lambda features, call: (
            "same" if features.hair_chroma > (0.68 if call.api == "messages" else 0.88) else "different"
        )
    )
    result = sweep_hair_color("protocol.toml", axes=["saturation"])
    down, up = result.tolerances
    assert [(bracket.same_to, bracket.different_from, bracket.confirmed) for bracket in down.brackets] == [
        (-10, -15, True),
        (-30, -35, True),
    ]
    assert down.summary == "same down to -10%, split from -10% to -35%, different beyond"
    assert up.different_from is None and "nothing broke" in up.summary and up.limit < 100
    readings = [
        reading for trial in result.trials for reading in trial.inspection.readings if reading.element == "hair_color"
    ]
    assert {down.reference_color} == {reading.reference_color for reading in readings} == {"#c0504d"}
    assert {trial.passed_over for trial in result.trials if trial.verdict == "undecided"} == {True}
    assert not any(trial.passed_over for trial in result.trials if trial.verdict != "undecided")
    assert len({down.reference_color, down.same_color, down.different_color}) == 3
    assert [tolerance.summary for tolerance in judgekit.ledger("Toy").tolerances] == [down.summary, up.summary]
    assert down.same_color in Path(result.report).read_text(encoding="utf-8")
    workspace.pop_calls()
    assert sweep_hair_color("protocol.toml", axes=["saturation"]) == result and not workspace.server.calls


@pytest.mark.slow
def test_sweep_resumes_after_budget_stop_without_repeating_calls(workspace):
    workspace.set_judge_rule(lambda features, call: "same" if abs(features.hair_hue) < 42 else "different")
    uninterrupted = sweep_hair_color("protocol.toml", axes=["hue"], runs="calm")
    expected_call_count = len(workspace.pop_calls())
    workspace.write_protocol("budget_usd = 0.4", judge_settings="price = { input = 100, output = 1 }")
    stopped = sweep_hair_color("protocol.toml", axes=["hue"])
    assert (stopped.status, stopped.tolerances) == ("incomplete", [])
    workspace.write_protocol()
    resumed = sweep_hair_color("protocol.toml", axes=["hue"])
    assert (resumed.run, len(workspace.server.calls)) == (stopped.run, expected_call_count)
    assert [tolerance.brackets for tolerance in resumed.tolerances] == [
        tolerance.brackets for tolerance in uninterrupted.tolerances
    ]


@pytest.mark.slow
def test_searches_require_known_element_model_judges_and_passed_controls(workspace):
    assert "Did you mean 'hair_color'" in workspace.get_input_errors(partial(judgekit.sweep, element="haircolor"))
    assert "cannot wait for human/ada" in workspace.get_input_errors(sweep_hair_color, judges=[GPT, "human/ada"])
    workspace.server.decide_response = lambda call: "same"
    for result in (sweep_hair_color("protocol.toml"), judgekit.core("protocol.toml")):
        assert (result.status, result.tolerances, result.core) == ("invalid", [], None)
    assert len(workspace.server.calls) == 8


@pytest.mark.slow
def test_sweep_without_votes_keeps_earlier_tolerance(workspace):
    measured = sweep_hair_color("protocol.toml", axes=["hue"])
    assert "no answer" not in workspace.invoke_cli("show").stdout
    workspace.set_judge_rule(lambda features, call: "refused")
    assert "not measured" in sweep_hair_color("protocol.toml", axes=["hue"], fresh=True).tolerances[0].summary
    assert {tolerance.run for tolerance in judgekit.ledger("Toy").tolerances} == {measured.run}


@pytest.mark.slow
def test_tolerance_is_stale_only_when_its_region_changes(workspace):
    def get_stale_flags(elements):
        workspace.write_character(elements)
        return {tolerance.stale for tolerance in judgekit.ledger("Toy").tolerances + judgekit.show().tolerances}

    workspace.set_judge_rule(lambda features, call: "different")
    result = sweep_hair_color("protocol.toml", axes=["lightness"])
    assert all(tolerance.is_enforceable for tolerance in result.tolerances)
    assert get_stale_flags(ELEMENTS_TOML + '[elements.coat]\nregion = "#1e326e"') == {False}
    assert get_stale_flags(ELEMENTS_TOML.replace('["hair"]', '["hair", "coat"]')) == {True}
    assert get_stale_flags(ELEMENTS_TOML.replace("hair_color", "mane")) == {True}
    assert get_stale_flags(ELEMENTS_TOML) == {False}


def test_tolerance_in_released_store_is_stale_when_region_changes(output_from_af3ddfe):
    assert {tolerance.stale for tolerance in judgekit.ledger("character.toml").tolerances} == {False}
    spec = Path("character.toml")
    spec.write_text(spec.read_text().replace('region = { layers = ["hair"] }', 'region = { layers = ["coat"] }'))
    assert {tolerance.stale for tolerance in judgekit.ledger("character.toml").tolerances} == {True}


def sweep_saturation(workspace, min_sure_chroma, answer="different", **options):
    workspace.set_judge_rule(lambda features, call: "same" if features.hair_chroma > min_sure_chroma else answer)
    return sweep_hair_color("protocol.toml", axes=["saturation"], **options)


def get_desaturation_tolerance():
    return next(tolerance for tolerance in judgekit.ledger("Toy").tolerances if tolerance.limit < 0)


@pytest.mark.slow
def test_sweep_confirms_onset_of_doubt_and_shows_scores(workspace):
    result = sweep_saturation(workspace, 0.68, "same_unsure")
    tolerance = get_desaturation_tolerance()
    assert -30 <= tolerance.same_to <= -25 and -40 <= tolerance.doubt_from <= -35 and tolerance.different_from is None
    assert tolerance.is_confirmed and is_binding_tolerance(tolerance) and "doubt begins between" in tolerance.summary
    assert Path(result.report).read_text(encoding="utf-8").count('class="score-chart"') == 2
    workspace.pop_calls()
    output = workspace.invoke_cli("sweep", "protocol.toml", "hair_color", "--axis", "saturation").stdout
    far_trial = next(trial for trial in result.trials if trial.variant == "hair_color.saturation-100")
    assert f"{far_trial.votes[0].percent_yes:.0f} at \N{MINUS SIGN}100%" in output and not workspace.server.calls


@pytest.mark.slow
def test_unconfirmed_sweep_keeps_tolerance_but_its_dissent_reduces_it(workspace):
    confirmed = sweep_saturation(workspace, 0.48)
    workspace.set_judge_rule(
        lambda features, call: (
            "refused" if call.api == "messages" else "same" if features.hair_chroma > 0.78 else "different"
        )
    )
    later = sweep_hair_color("protocol.toml", axes=["saturation"], fresh=True)
    tolerance = get_desaturation_tolerance()
    assert (confirmed.tolerances[0].same_to, tolerance.run) == (-50, confirmed.run)
    assert -20 <= tolerance.same_to <= 0 and tolerance.dissents == [
        f"{GPT} said different at saturation \N{MINUS SIGN}25% in {later.run}"
    ]
    assert f"the ledger keeps {confirmed.run}: reduced from \N{MINUS SIGN}50%" in later.notices[0]


@pytest.mark.slow
def test_dissent_of_person_on_color_variant_reduces_tolerance_until_retracted(workspace):
    sweep = sweep_saturation(workspace, 0.48)
    measured = get_desaturation_tolerance()
    run = workspace.run_protocol()
    assert get_desaturation_tolerance() == measured
    rate_run("ann", inverted_variants=["hair_color.dull"])
    reduced = get_desaturation_tolerance()
    assert reduced.dissents == [f"human/ann said different at saturation \N{MINUS SIGN}30% in {run.run}"]
    assert -30 < reduced.same_to <= 0 and reduced.same_color != measured.same_color
    shown = judgekit.show(sweep.run).tolerances[0]
    assert (shown.same_to, shown.dissents) == (-50, reduced.dissents)
    judgekit.retract("Toy", "hair_color.dull", judge="human/ann", why="Her monitor was miscalibrated.")
    assert get_desaturation_tolerance() == measured


@pytest.mark.slow
def test_finished_sweep_is_not_replayed_with_another_search_method(workspace, monkeypatch):
    result = sweep_saturation(workspace, 0.68)
    workspace.pop_calls()
    monkeypatch.setattr(doubt_search, "select_next_probe", lambda replies, *_: None if len(replies) > 3 else 5)
    assert sweep_saturation(workspace, 0.68) == result and not workspace.server.calls
