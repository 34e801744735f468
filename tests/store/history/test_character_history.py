import json
from pathlib import Path

import pytest

import judgekit
from judgekit.report.rating import Rating
from judgekit.store.database import Store
from judgekit.store.history.control_results import get_control_failures
from judgekit.workflows.rate import RaterSession
from tests.support import synthetic_character
from tests.support.raters import rate_run
from tests.support.workspace import CLAUDE, ELEMENTS_TOML, GPT, get_findings_by_element, get_variant_trial

THIRD_JUDGE = "openai/gpt-6-luna"
BARE_VARIANT_TOML = '[elements.gear]\nlayers = ["belt"]\nvariants.bare = { strip = true }\n'
MILD_VARIANT_TOML = '[elements.gear]\nlayers = ["belt"]\nvariants.mild = { swap = { belt = "thin.png" } }\n'
HAIR_TOML = '[elements.hair_color]\nregion = { layers = ["hair"] }\nvariants.dull = { saturation = -0.3 }\n'
STACK_TOML = '[stacks.plain]\nof = ["gear.bare", "hair_color.dull"]\n'


def reject_missing_belt(features, call):
    return "different" if "belt" in features.missing_elements else "same"


def get_gear_finding():
    return get_findings_by_element(judgekit.ledger("Toy"))["gear"]


@pytest.mark.slow
def test_removed_failing_variant_counts_until_retracted(workspace):
    workspace.set_judge_rule(reject_missing_belt)
    workspace.write_character(BARE_VARIANT_TOML + HAIR_TOML + STACK_TOML)
    workspace.run_protocol()
    thin_belt = synthetic_character.draw_layer(
        "rectangle", (80, 182, 140, 192), synthetic_character.MARKER_COLORS["belt"]
    )
    workspace.save_image("thin.png", thin_belt)
    workspace.write_character(MILD_VARIANT_TOML)
    later = workspace.run_protocol()
    ledger = judgekit.ledger("Toy")
    assert (get_findings_by_element(later)["gear"], get_gear_finding()) == ("droppable", "essential")
    assert [(item.variant, item.run, item.retired) for item in ledger.measured[0].evidence] == [
        ("gear.bare", "toy-0001", True),
        ("gear.mild", "toy-0002", False),
    ]
    assert [(row.stack, row.verdict, row.retired) for row in ledger.stacks] == [("plain", "different", True)]
    assert [d.why for d in later.ledger_differs] == [f"On gear.bare, {CLAUDE} and {GPT} said different in toy-0001."]
    assert judgekit.core("protocol.toml").core.candidates == []

    cli_result = workspace.invoke_cli("retract", "Toy", "gear.bare", "--why", "The export was broken.", "--who", "Ann")
    assert cli_result.exit_code == 0 and "was Must stay (essential), is now Can change (droppable)" in cli_result.stdout
    assert get_gear_finding() == "droppable" and judgekit.show(later.run).ledger_differs == []
    first = judgekit.show("toy-0001")
    assert get_findings_by_element(first)["gear"] == "essential" and all(
        v.retracted for v in get_variant_trial(first, "gear.bare").votes
    )
    assert "The export was broken." in workspace.invoke_cli("ledger", "Toy", "--history").stdout
    (retraction,) = json.loads(workspace.invoke_cli("ledger", "Toy", "--json").stdout)["retractions"]
    assert (retraction["variant"], retraction["who"], retraction["votes"]) == ("gear.bare", "Ann", 2)

    workspace.write_character(BARE_VARIANT_TOML + "variants.dark = { lightness = -0.3 }")
    workspace.set_judge_rule(lambda features, call: "same")
    assert [(v.answer, v.reused) for v in get_variant_trial(workspace.run_protocol(), "gear.bare").votes] == [
        ("same", False)
    ] * 2


def test_dissent_persists_after_judge_is_removed_and_can_be_retracted_alone(workspace):
    workspace.write_character(BARE_VARIANT_TOML)
    workspace.write_protocol(judges=(GPT, CLAUDE, THIRD_JUDGE))
    workspace.set_judge_rule(lambda features, call: "different" if "luna" in call.model else "same")
    workspace.run_protocol()
    workspace.write_protocol()
    assert (get_findings_by_element(workspace.run_protocol())["gear"], get_gear_finding()) == ("droppable", "boundary")
    for variant, judge, reason, message in [
        ("gear", None, "x", "Choose from: gear.bare"),
        ("gear.bare", "luna", "x", "gave no vote"),
        ("gear.bare", None, " ", "--why"),
    ]:
        with pytest.raises(judgekit.InputError, match=message):
            judgekit.retract("Toy", variant, judge=judge, why=reason)
    assert judgekit.retract("Toy", "gear.bare", judge=THIRD_JUDGE, why="It was shown a thumbnail.").votes == 1
    assert get_gear_finding() == "droppable"
    with pytest.raises(judgekit.InputError, match="already"):
        judgekit.retract("Toy", "gear.bare", judge=THIRD_JUDGE, why="Again.")


def test_human_dissent_in_older_store_survives_rerun_with_added_variant(output_from_af3ddfe):
    with Path("character.toml").open("a") as spec:
        spec.write('\n[elements.boots]\nlayers = ["boots"]\n')
    result = judgekit.run("protocol.toml")
    ledger = judgekit.ledger("Toy")
    assert (get_findings_by_element(result)["hairstyle"], get_findings_by_element(ledger)["hairstyle"]) == (
        "droppable",
        "boundary",
    )
    assert "human/ann said different in toy-0001" in result.ledger_differs[0].why
    assert not any(entry.stale for entry in [*ledger.measured, *ledger.tolerances])
    assert get_findings_by_element(judgekit.ledger("screened"))["costume"] == "detected"


def test_human_panel_outranks_likeness_check_and_correction_appears_in_history(output_from_af3ddfe):
    result = judgekit.show("screened-0001")
    costume = next(trial.id for trial in result.trials if trial.elements == ["costume"])
    with Store(Path("runs")) as store:
        for name in ("ada", "bo"):
            rater = RaterSession(store, result.run, name)
            for trial in result.trials:
                rater.record_answer(trial.id, Rating("different" if trial.role == "unrelated" else "same"))
            rated = rater.finish_rating()
        assert (get_findings_by_element(rated)["costume"], rated.ledger_differs[0].ledger) == ("boundary", "droppable")
        assert rated.ledger_differs[0].why == "A panel outranks a likeness check."
        rater.record_answer(costume, Rating("different"))
    steps = [(r.after, r.judges[-1]) for r in judgekit.ledger("screened").revisions if r.subject == "costume"]
    assert steps[1:] == [("boundary", "human/ada"), ("droppable", "human/bo"), ("boundary", "human/bo")]


def test_unsure_pass_is_boundary_and_not_a_core_candidate(workspace):
    workspace.write_character(
        BARE_VARIANT_TOML + '[elements.badge]\nlayers = ["badge"]\n[elements.boots]\nlayers = ["boots"]'
    )
    workspace.set_judge_rule(
        lambda features, call: (
            "same_unsure" if "belt" in features.missing_elements or len(features.missing_elements) > 1 else "same"
        )
    )
    result = judgekit.core("protocol.toml")
    assert (result.core.candidates, len(result.core.can_go)) == (["badge", "boots"], 1)
    assert "The limit is badge + boots" in result.core.summary
    assert (get_gear_finding(), result.stacks[0].unsure) == ("boundary", True)


def test_persistently_unreadable_judge_abstains_and_is_not_called_again(workspace):
    workspace.write_character(BARE_VARIANT_TOML)
    workspace.write_protocol(judges=(GPT, CLAUDE, THIRD_JUDGE))
    workspace.server.decide_response = lambda call: (
        "hedged" if "luna" in call.model else synthetic_character.make_judge_callback()(call)
    )
    result = workspace.run_protocol()
    assert (result.status, result.judges[2].abstained, get_gear_finding()) == ("valid", True, "droppable")
    workspace.pop_calls()
    assert workspace.run_protocol().run == result.run and not workspace.server.calls


def test_findings_list_judges_that_failed_earlier_controls(workspace):
    workspace.write_character(BARE_VARIANT_TOML)
    workspace.server.decide_response = lambda call: (
        "same" if call.api == "messages" else synthetic_character.make_judge_callback()(call)
    )
    invalid = workspace.run_protocol()
    assert (invalid.status, invalid.screen) == ("invalid", False)
    with Store(Path("runs")) as store:
        assert get_control_failures(store, "toy") == {CLAUDE: ["unrelated"]}
        assert get_control_failures(store, "toy", before_run_id=invalid.run) == {}
    workspace.server.decide_response = lambda call: "different" if is_other_character(call) else "same"
    result = workspace.run_protocol()
    assert [judge.failed_before for judge in result.judges] == [0, 1]
    assert result.measured[0].failed_before == judgekit.ledger("Toy").measured[0].failed_before == [CLAUDE]


def is_other_character(call):
    return not {"badge", "boots"}.isdisjoint(synthetic_character.extract_candidate_features(call).missing_elements)


def test_decision_records_its_trial_and_is_stored_once(workspace):
    workspace.write_character(BARE_VARIANT_TOML + HAIR_TOML)
    result = workspace.run_protocol()
    trial = get_variant_trial(result, "gear.bare").id
    for image in Path("runs/images").iterdir():
        image.unlink()
    for _ in range(2):
        decision = judgekit.decide("Toy", "gear", "keep", why="It is on the mugs.", trial=f"{result.run}/{trial}")
    assert judgekit.ledger("Toy").decision_history == [decision]
    assert (decision.run, decision.trial, decision.variant) == (result.run, trial, "gear.bare")
    with pytest.raises(judgekit.InputError, match="that changes hair_color"):
        judgekit.decide("Toy", "hair_color", "keep", why="Because.", trial=trial)


def test_later_ratings_do_not_restore_retracted_image(workspace):
    workspace.run_protocol()
    judgekit.retract("Toy", "belt.removed", why="The export was broken.")
    judgekit.retract("Toy", "badge.removed", judge=CLAUDE, why="It was shown a thumbnail.")
    assert "badge: Its picture lacks votes" in workspace.invoke_cli("ledger", "Toy").stdout
    for name in ("ann", "bo"):
        rate_run(name, inverted_variants=["belt.removed"])
    assert get_findings_by_element(judgekit.ledger("Toy")) == {
        "belt": "untested",
        "badge": "droppable",
        "hair_color": "tolerant",
    }


@pytest.mark.slow
def test_new_canvas_preserves_dissent_including_on_color_locked_image(workspace):
    workspace.save_image("long.png", synthetic_character.draw_figure(long_hair=True, hair=(176, 92, 86)))
    elements_toml = ELEMENTS_TOML.replace('{ layers = ["hair"] }', '{ color = "#c0504d" }')
    workspace.write_character(elements_toml + '[elements.hairstyle]\nvariants.long = { image = "long.png" }\n')
    workspace.run_protocol()
    rate_run("ann", inverted_variants=["belt.removed", "hairstyle.long (color locked)"])
    before = get_findings_by_element(judgekit.ledger("Toy"))
    assert before["belt"] == before["hairstyle"] == "boundary"
    protocol = Path("protocol.toml")
    protocol.write_text(protocol.read_text().replace("256", "320"))
    later = workspace.run_protocol()
    assert get_findings_by_element(judgekit.ledger("Toy")) == before
    assert later.ledger_differs[0].why == "On belt.removed, human/ann said different in toy-0001."
    assert judgekit.retract("Toy", "belt.removed", why="The export was broken.").votes == 5
    assert get_findings_by_element(judgekit.ledger("Toy"))["belt"] == "untested"
