"""A store written by commit af3ddfe (0.1.0) opens without loss, and its votes are reused."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import judgekit
from judgekit.store.checks import get_latest_calibration
from judgekit.store.database import Store
from tests.support import synthetic_character


def read_rows():
    """Return every stored value except the keys, which a migration may recompute."""
    with closing(sqlite3.connect("runs/judgekit.db")) as database:
        database.row_factory = sqlite3.Row
        tables = [row[0] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {
            table: [
                {name: row[name] for name in set(row.keys()) - {"key", "fingerprint"}}
                for row in database.execute(f"SELECT * FROM {table} ORDER BY rowid")
            ]
            for table in tables
        }


def extract_votes(trials):
    return [(t["id"], t["variant"], [(v["judge"], v["answer"], v["reason"]) for v in t["votes"]]) for t in trials]


def test_migrating_loses_no_value(output_from_af3ddfe):
    before = read_rows()
    judgekit.list_runs()
    after = read_rows()
    assert len(after["_sqlite_migrations"]) > len(before["_sqlite_migrations"]) == 4
    for table, stored in before.items():
        assert len(after[table]) >= len(stored), table
        assert all(old.items() <= new.items() for old, new in zip(stored, after[table], strict=False)), table
    assert all(before[table] for table in ("replies", "measured_tolerances", "decisions", "looks", "calibrations"))


def test_every_run_shows_its_votes_and_has_a_report(output_from_af3ddfe):
    assert [run.run for run in judgekit.list_runs()] == [run["run"] for run in output_from_af3ddfe["runs"]]
    for run, expected in output_from_af3ddfe["shown"].items():
        actual = judgekit.show(run).to_dict()
        assert extract_votes(actual["trials"]) == extract_votes(expected["trials"])
        assert (actual["cost_usd"], actual["kind"], actual["question"]) == (
            expected["cost_usd"],
            expected["kind"],
            expected["question"],
        )
        assert judgekit.write_report(run).stat().st_size > 10_000
    assert all(vote.sure for trial in judgekit.show("toy-0001").trials for vote in trial.votes)


def test_ledgers_and_calibration_are_preserved(output_from_af3ddfe):
    expected, actual = output_from_af3ddfe["ledgers"]["toy"], judgekit.ledger("toy").to_dict()
    for section, fields in {
        "measured": ("element", "finding"),
        "stacks": ("stack", "verdict"),
        "tolerances": ("element", "same_to", "different_from"),
        "decisions": ("element", "decision", "why", "who", "at"),
    }.items():
        assert expected[section] and [[e[f] for f in fields] for e in actual[section]] == [
            [e[f] for f in fields] for e in expected[section]
        ]
    with Store(Path("runs")) as store:
        calibration, _ = get_latest_calibration(store, "toy", "with-reference", "")
    assert (calibration.id, calibration.same) == (output_from_af3ddfe["calibration"]["calibrations"][0]["id"], 9)


def test_unchanged_finished_run_is_reused_without_calls(output_from_af3ddfe, server):
    result = judgekit.run("protocol.toml")
    assert (result.run, result.status, server.calls) == ("toy-0001", "valid", [])
    assert "human/ann" in [judge.name for judge in result.judges]


def reject_missing_belt(features, call):
    """Answer as the judges did that wrote the store."""
    return "different" if "belt" in features.missing_elements else "same"


def test_changed_run_sends_only_new_variant_confirmation_and_controls(output_from_af3ddfe, server):
    server.decide_response = synthetic_character.make_judge_callback(reject_missing_belt)
    with Path("character.toml").open("a") as spec:
        spec.write('[elements.boots]\nlayers = ["boots"]\n')
    assert [judge.reused_votes for judge in judgekit.run("protocol.toml").judges] == [5, 5]
    assert len(server.calls) == 2 * (2 + 1 + 3 * 2)  # the new variant twice, the failure again, the controls


def test_incomplete_run_resumes(output_from_af3ddfe, server):
    server.decide_response = synthetic_character.make_judge_callback(reject_missing_belt)
    result = judgekit.run("protocol.toml", character="second.toml")
    assert (result.run, result.status) == ("second-0001", "valid")
    assert len(server.calls) == 1 + 2 * (1 + 2)  # the missing vote, the failure again, the closing controls


@pytest.mark.slow
def test_read_only_store_is_readable_and_unmodified(output_from_af3ddfe, monkeypatch):
    access = os.access  # permissions do not restrict root
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))
    before = {path: path.is_file() and path.read_bytes() for path in Path("runs").rglob("*")}
    assert judgekit.show("toy-0001").status == "valid" and judgekit.ledger("character.toml").measured
    assert judgekit.write_report("toy-0001", output="page.html").exists()
    assert judgekit.export("toy-0001", output="tables")
    for write_operation in (
        lambda: judgekit.run("protocol.toml"),
        lambda: judgekit.decide("toy", "belt", "keep", why="Ours"),
    ):
        with pytest.raises(judgekit.InputError, match="read-only"):
            write_operation()
    assert {path: path.is_file() and path.read_bytes() for path in Path("runs").rglob("*")} == before
