import sqlite3
from pathlib import Path

import pytest

import judgekit
from tests.support import synthetic_character
from tests.support.raters import rate_run
from tests.support.workspace import ELEMENTS_TOML, get_findings_by_element

KEEP_BELT_TOML = ELEMENTS_TOML.replace('layers = ["belt"]', 'layers = ["belt"]\nkeep = "It is on the mugs."')


def test_keep_is_stored_once_and_later_decision_overrides_it(workspace):
    workspace.write_character(KEEP_BELT_TOML)
    before = workspace.run_protocol()
    assert [(d.element, d.decision) for d in before.decisions] == [("belt", "keep")]
    assert before.decisions[0].who.endswith("character.toml")
    judgekit.decide("toy", "belt", "drop", why="The mugs are sold out.", who="Shop")
    after = workspace.run_protocol(fresh=True)
    assert [(d.decision, d.who) for d in after.decisions] == [("drop", "Shop")]
    assert [d.decision for d in judgekit.ledger("TOY").decision_history] == ["keep", "drop"]
    workspace.write_character(KEEP_BELT_TOML.replace("mugs", "shirts"))
    assert workspace.run_protocol().decisions[0].why == "It is on the shirts."


def test_a_decision_alters_no_verdict_or_finding(workspace):
    workspace.set_judge_rule(lambda features, call: "different" if "belt" in features.missing_elements else "same")
    before = workspace.run_protocol()
    judgekit.decide("Toy", "belt", "drop", why="Too fiddly to draw.")
    after = judgekit.show()
    assert (after.trials, after.measured) == (before.trials, before.measured)
    assert get_findings_by_element(judgekit.ledger("Toy"))["belt"] == "essential"
    assert "Too fiddly to draw." in Path(after.report).read_text(encoding="utf-8")


@pytest.mark.slow
def test_latest_valid_run_is_current(workspace):
    def run_and_get_belt_finding(question, answer):
        workspace.write_protocol(f'question = "{question}"')
        workspace.set_judge_rule(lambda features, call: answer)
        workspace.run_protocol()
        return get_findings_by_element(judgekit.ledger("Toy"))["belt"]

    assert run_and_get_belt_finding("First?", "same") == "droppable"
    assert run_and_get_belt_finding("Second?", "different") == "essential"
    assert run_and_get_belt_finding("Third?", "truncated") == "essential"
    assert run_and_get_belt_finding("First?", "different") == "droppable"  # from cached votes


def test_findings_become_stale_only_when_reference_pixels_change(workspace):
    workspace.run_protocol()
    workspace.save_image("layers/6_hair.png", synthetic_character.draw_layers()["6_hair"], compress_level=0)
    assert not any(finding.stale for finding in judgekit.ledger("Toy").measured)
    workspace.save_image("layers/6_hair.png", synthetic_character.draw_layers(long_hair=True)["6_hair"])
    assert all(finding.stale for finding in judgekit.ledger("Toy").measured)


def test_existing_name_from_another_file_causes_warning(workspace):
    workspace.run_protocol()
    Path("other.toml").write_text(Path("character.toml").read_text())
    assert "known from another file" in workspace.run_protocol(character="other.toml").notices[0]
    Path("other.toml").write_text('id = "toy two"\n' + Path("character.toml").read_text())
    second = workspace.run_protocol(character="other.toml")
    assert (second.run, second.notices) == ("toy-two-0001", [])


def test_decision_needs_no_run_and_misspelled_names_get_suggestions(workspace):
    judgekit.decide("character.toml", "belt", "keep", why="Because.")
    with pytest.raises(judgekit.InputError, match="Did you mean 'badge'"):
        judgekit.decide("Toy", "bagde", "keep", why="Because.")
    with pytest.raises(judgekit.InputError, match="Did you mean 'toy'"):
        judgekit.ledger("Toi")
    assert [decision.element for decision in workspace.run_protocol().decisions] == ["belt"]


@pytest.mark.parametrize("table", ["decisions", "measured", "replies"])
def test_database_rejects_deletion_from_append_only_tables(workspace, table):
    workspace.write_character(KEEP_BELT_TOML)
    workspace.run_protocol()
    with pytest.raises(sqlite3.IntegrityError, match="only appended"):
        workspace.query_store(f"DELETE FROM {table}")


def test_reading_a_ledger_through_another_file_changes_nothing(workspace):
    workspace.run_protocol()
    before = judgekit.ledger("Toy")
    Path("other.toml").write_text('name = "Toy"\nreferences = ["stranger.png"]\nelements.hat.keep = "Why not."')
    judgekit.ledger("other.toml")
    assert judgekit.ledger("Toy") == before


def test_renamed_element_is_marked_retired(workspace):
    workspace.run_protocol()
    workspace.write_character(ELEMENTS_TOML.replace("elements.belt", "elements.sash"))
    assert [finding.element for finding in judgekit.ledger("Toy").measured if finding.retired] == ["belt"]


def test_ledger_states_boundary_reason_and_model_sheet_names_each_color(workspace):
    workspace.write_character(ELEMENTS_TOML + "variants.dark = { lightness = -0.1 }")
    workspace.set_judge_rule(lambda features, call: "same_unsure" if "badge" in features.missing_elements else "same")
    workspace.run_protocol()
    rate_run("ann", inverted_variants=["belt.removed"])
    rows = [" ".join(row.split()) for row in workspace.invoke_cli("ledger", "Toy").stdout.splitlines()]
    belt_row, badge_row, *_ = rows[rows.index("Measured") + 1 :]
    assert belt_row.startswith("belt In doubt (boundary) the judges disagreed (")
    assert badge_row.startswith("badge In doubt (boundary) it passed, but a judge was unsure (")
    sheet = judgekit.model_sheet("Toy").decode()
    assert "hair color (red)" in sheet and "lightness -10%; saturation -30%" in sheet
