"""A store written by commit 262af41 (0.2.0) opens without loss, and none of its work is repeated.

released/262af41.zip holds a project with the toy character, and its store:

- toy-0001: a run by an openai and an anthropic judge with a supplied variant, color shifts, a stack, a color lock and a
  generated variant. One person has rated it, and a second person's answers file is not imported yet.
- A decision, a retraction, a sweep, a core search, a comparison, a check, an identification and a calibration.
- Two invalid runs by the local judges, on a second character.

printed.json and released_export/ hold that commit's output, and write_store.py is the script that wrote the archive's
files. Absolute paths in the database start with /art/toy.
"""

import codecs
import csv
import json
from pathlib import Path

import onnxruntime
import pytest

import judgekit
from tests.support import synthetic_character
from tests.support.released_stores import drop_added_keys, invoke_json, read_tables

RUN_IDS = ["toy-0001", "toy-0002", "toy-0003", "toy-0004", "screened-0001", "screened-0002"]
CACHE_TABLES = ("replies", "generated", "blinded_files", "descriptions", "worked_out")
# `percent_yes` adds 40 input and 7 output tokens. The judges' own factors are 1.064 and 1.062.
ESTIMATE_FACTOR = 1.063


def list_images():
    return sorted(Path("runs/images").iterdir())


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def scale_estimates(value):
    """Return the JSON `value` with each `estimate_usd` multiplied by ESTIMATE_FACTOR."""
    if isinstance(value, dict):
        return {
            key: pytest.approx(child * ESTIMATE_FACTOR, rel=3e-3) if key == "estimate_usd" else scale_estimates(child)
            for key, child in value.items()
        }
    return list(map(scale_estimates, value)) if isinstance(value, list) else value


def assert_released_output(released_output, command_line):
    expected = released_output[command_line]
    if command_line == "plan protocol.toml":  # the others print a stored estimate
        expected = scale_estimates(expected)
    assert drop_added_keys(invoke_json(command_line), expected) == expected


@pytest.mark.parametrize(
    ("actual", "is_compatible"),
    [
        ({"rows": [{"key": 1, "added": 2}], "added": 3}, True),
        ({"rows": [{"key": 2}]}, False),
        ({"rows": [{"renamed": 1}]}, False),
        ({"rows": [{"key": 1}, {"key": 1}]}, False),
        ({"rows": []}, False),
        ({"rows": None}, False),
    ],
)
def test_comparison_allows_only_added_keys(actual, is_compatible):
    released = {"rows": [{"key": 1}]}
    assert (drop_added_keys(actual, released) == released) == is_compatible


def test_opening_preserves_every_row(output_from_262af41):
    stored_tables = read_tables()
    judgekit.list_runs()
    opened_tables = read_tables()
    empty_tables = {name for name, rows in stored_tables.items() if not rows}
    assert empty_tables == {"batch_journal", "looks", "color_readings", "labels"}
    del stored_tables["_sqlite_migrations"]
    for name, stored_rows in stored_tables.items():
        for stored_row, opened_row in zip(stored_rows, opened_tables[name], strict=True):
            assert stored_row.items() <= opened_row.items(), name


@pytest.mark.parametrize(
    "command_line",
    [
        *(f"show {run_id}" for run_id in RUN_IDS),
        "show toy-0099",
        "runs",
        "ledger toy",
        "ledger screened",
        "plan protocol.toml",
        "report toy-0001",
    ],
)
def test_reading_prints_the_released_document(output_from_262af41, command_line):
    assert_released_output(output_from_262af41, command_line)


def test_export_writes_the_released_tables(output_from_262af41):
    command_line = "export toy-0001 -o exported"
    assert_released_output(output_from_262af41, command_line)
    expected_paths = [path for path in Path("released_export").iterdir() if path.suffix in (".csv", ".json")]
    assert len(expected_paths) == 18
    for path in expected_paths:
        actual_path = Path("exported", path.name)
        if path.suffix == ".json":
            expected = json.loads(path.read_bytes())
            assert drop_added_keys(json.loads(actual_path.read_bytes()), expected) == expected, path.name
        else:  # added columns follow the released ones, which keep their indices
            expected = read_csv_rows(path)
            assert [row[: len(expected[0])] for row in read_csv_rows(actual_path)] == expected, path.name
            assert actual_path.read_bytes().startswith(codecs.BOM_UTF8), path.name


@pytest.mark.parametrize(
    "command_line",
    [
        "run protocol.toml",
        "sweep protocol.toml hair_color --axis saturation",
        "core protocol.toml",
        "check character.toml new/same0.png new/dull.png new/other0.png",
        "identify character.toml new/same1.png new/other1.png",
    ],
)
def test_an_unchanged_experiment_repeats_no_work(output_from_262af41, server, monkeypatch, command_line):
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_, **__: pytest.fail("a model was loaded"))
    stored_tables, stored_images = read_tables(*CACHE_TABLES), list_images()
    assert_released_output(output_from_262af41, command_line)
    assert server.calls == []
    assert drop_added_keys(read_tables(*CACHE_TABLES), stored_tables) == stored_tables
    assert list_images() == stored_images


def test_calibrating_again_gives_the_released_fit_from_stored_scores(output_from_262af41, monkeypatch):
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_, **__: pytest.fail("a model was loaded"))
    command_line = "calibrate character.toml --labels labels.csv"
    (expected,) = output_from_262af41[command_line]["document"]["calibrations"]
    (actual,) = invoke_json(command_line)["document"]["calibrations"]
    assert drop_added_keys(actual, expected) == expected | {"id": "toy-calibration-2", "at": actual["at"]}


def test_a_changed_experiment_reuses_the_released_votes(output_from_262af41, server):
    protocol_path = Path("protocol.toml")
    protocol_path.write_text("seed = 5\n" + protocol_path.read_text())
    server.decide_response = lambda call: (  # only the controls and the released failures are asked
        "same" if synthetic_character.extract_candidate_features(call).is_reframed else "different"
    )
    result = judgekit.run(protocol_path)
    assert [judge.reused_votes for judge in result.judges] == [8, 8]
    assert sorted(call.api for call in server.calls) == ["messages"] * (2 + 3 + 2) + ["responses"] * (2 + 3 + 2)


def test_an_answers_file_for_a_released_rating_page_is_imported(output_from_262af41):
    result = judgekit.import_rating("answers_bo.json")
    person = result.judges[-1]
    assert (person.name, person.qualified, person.knew_character) == ("human/bo", True, False)
    votes = {trial.variant: trial.votes[-1] for trial in result.trials}
    assert [variant for variant, vote in votes.items() if not vote.sure] == ["plain"]
    assert votes["belt.removed"].answer == "different"
