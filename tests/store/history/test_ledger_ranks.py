"""Ranks in run results, the ledger and the exports, through real runs."""

import csv
import json
from pathlib import Path

import judgekit
from tests.support.workspace import ELEMENTS_TOML


def get_ranks(result):
    return {finding.element: finding.rank for finding in result.measured}


def run_scored_protocol(workspace):
    percents = {"belt": 55, "badge": 70}
    workspace.set_judge_rule(lambda features, call: min(map(percents.get, features.missing_elements), default=90))
    return workspace.run_protocol()


def test_ledger_has_the_impacts_and_ranks_of_its_only_run(workspace):
    result, ledger = run_scored_protocol(workspace), judgekit.ledger("character.toml")
    assert get_ranks(result) == get_ranks(ledger) == {"belt": 1, "badge": 2, "hair_color": 3}
    assert [f.impact_interval for f in ledger.measured] == [f.impact_interval for f in result.measured]


def test_retired_element_has_no_rank_and_adds_no_history(workspace):
    run_scored_protocol(workspace)
    workspace.write_character(ELEMENTS_TOML.replace('[elements.belt]\nlayers = ["belt"]\n', ""))
    ledger = judgekit.ledger("character.toml")
    assert get_ranks(ledger) == {"belt": None, "badge": 1, "hair_color": 2}
    assert len(ledger.measured_history) == 3


def test_stale_findings_have_no_rank(workspace):
    first_run_id = run_scored_protocol(workspace).run
    workspace.write_character(ELEMENTS_TOML.replace('[elements.belt]\nlayers = ["belt"]\n', "[elements.belt]\n"))
    workspace.write_protocol('question = "Do both pictures show one individual, yes or no?"')
    workspace.run_protocol()
    assert get_ranks(judgekit.ledger("character.toml")) == {"belt": None, "badge": 1, "hair_color": 2}
    assert set(get_ranks(judgekit.show(first_run_id)).values()) == {None}


def test_exports_carry_the_scores(workspace):
    belt = next(finding for finding in run_scored_protocol(workspace).measured if finding.element == "belt")
    judgekit.export(output="tables")

    def read_row(table, key, value):
        with Path(f"tables/{table}.csv").open(encoding="utf-8-sig", newline="") as file:
            return next(row for row in csv.DictReader(file) if row[key] == value)

    for row in (read_row("measured", "element", "belt"), read_row("trials", "variant", "belt.removed")):
        assert [float(row[name]) for name in ("impact", "impact_low", "impact_high")] == [43.6, *belt.impact_interval]
    assert read_row("measured", "element", "belt")["rank"] == "1"
    assert read_row("trials", "role", "unrelated")["impact_low"] == ""
    assert {read_row(table, "variant", "belt.removed")["percent_yes"] for table in ("votes", "evidence")} == {"55.0"}
    exported = next(row for row in json.loads(Path("tables/measured.json").read_text()) if row["element"] == "belt")
    assert (exported["impact"], exported["impact_interval"], exported["rank"]) == (43.6, [*belt.impact_interval], 1)
