import csv
import json
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from judgekit.records.ledger_entries import Ledger
from judgekit.records.output_paths import write_output_directory
from judgekit.report.export import build_export_files, escape_csv_cell
from judgekit.report.style_guide import escape_markdown
from tests.report.factories import INJECTION_TEXT, add_injection_text, make_full_run, make_sweep_run

MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])


def export_run(result, directory):
    ledger = Ledger("wren", result.measured, result.stacks, result.tolerances, result.decisions, [], [])
    return {path.name: path for path in write_output_directory(directory, build_export_files(result, ledger))}


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_table_is_exported_as_csv_and_json(tmp_path):
    files = export_run(make_full_run(), tmp_path)
    for name, row_count in {"votes": 20, "trials": 9, "measured": 5, "stacks": 1, "decisions": 2}.items():
        assert (
            len(read_csv_rows(files[f"{name}.csv"])) == len(json.loads(files[f"{name}.json"].read_text())) == row_count
        )
    assert read_csv_rows(files["trials.csv"])[5]["drifted"] == "hair_color"


def test_formulas_are_escaped_only_in_csv_text_cells(tmp_path):
    files = export_run(add_injection_text(make_sweep_run()), tmp_path)
    (tolerance,) = read_csv_rows(files["tolerances.csv"])
    assert (tolerance["element"], tolerance["same_to"]) == (f"'{INJECTION_TEXT}hair_color", "-10")
    assert json.loads(files["tolerances.json"].read_text())[0]["element"] == f"{INJECTION_TEXT}hair_color"
    assert files["decisions.csv"].read_text(encoding="utf-8-sig").startswith("element,decision,why")


@given(st.text("=+-@ \t\r\na1"))
def test_no_text_cell_starts_a_formula(text):
    assert not escape_csv_cell(text).lstrip().startswith(tuple("=+-@"))
    assert escape_csv_cell(text).removeprefix("'") == text


@given(st.text("\\`*_[]()<>|&~#!;:/ \nab"))
def test_escaped_markdown_parses_as_plain_text(text):
    tokens = MARKDOWN.parse(f"| a |\n| --- |\n| {escape_markdown(text)} |")
    inline_tokens = [token for token in tokens if token.type == "inline"][-1].children
    assert {token.type for token in inline_tokens} <= {"text"}
    assert "".join(token.content for token in inline_tokens) == " ".join(text.split())


def test_style_guide_separates_findings_from_decisions(tmp_path):
    guide = export_run(replace(make_full_run(), name=INJECTION_TEXT), tmp_path)["style-guide.md"].read_text(
        encoding="utf-8"
    )
    measured, decided = guide.split("## Decided")
    assert "| hairstyle | Must stay (essential)" in measured
    assert "merchandise" not in measured
    assert "| hardware | Can change, kept anyway | It is on all the merchandise. | wren.toml" in decided
    assert "<img" not in MARKDOWN.render(guide)


def test_style_guide_marks_unreliable_tolerances(tmp_path):
    result = make_sweep_run()
    tolerances = [replace(result.tolerances[0], **{flag: True}) for flag in ("stale", "weak_control", "screen")]
    guide = export_run(replace(result, tolerances=tolerances), tmp_path)["style-guide.md"].read_text(encoding="utf-8")
    stale, weak, likeness = guide.split("hair_color, saturation")[1:]
    assert "stale" in stale and "weak control" in weak and "likeness check only" in likeness
    assert ["not a limit" in row for row in (stale, weak, likeness)] == [True, False, True]
