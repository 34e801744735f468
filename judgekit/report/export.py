"""Export of a run and its character's ledgers as CSV, JSON and Markdown."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import fields

from judgekit.records.ledger_entries import Decision, Finding, Ledger, LedgerRevision, Retraction, StackFinding
from judgekit.records.results import RunResult
from judgekit.records.search_results import Tolerance
from judgekit.records.serialization import to_builtins, to_json
from judgekit.records.trials import Vote
from judgekit.report.style_guide import render_style_guide

type _Table = tuple[Sequence[str], Sequence[Mapping[str, object]]]  # column names and rows

_TRIAL_COLUMNS = (
    *("run", "id", "role", "variant", "elements", "change", "description", "verdict", "unsteady"),
    *("drift", "drifted", "locks", "locked_colors", "image", "unsure", "impact", "impact_interval"),
)
_INTERVAL_COLUMNS = {"impact_interval": ("impact_low", "impact_high")}


def build_export_files(result: RunResult, ledger: Ledger) -> dict[str, bytes]:
    """Return the content of each export file by file name. Optional tables with no rows are omitted."""
    vote_rows = [
        {"trial": trial.id, "role": trial.role, "variant": trial.variant, **to_builtins(vote), "run": result.run}
        for trial in result.trials
        for vote in trial.replies
    ]
    trial_rows = [
        {
            "run": result.run,
            **to_builtins(trial),
            "drifted": trial.inspection.drifted_elements,
            "image": trial.picture.image,
        }
        for trial in result.trials
    ]
    tolerance_columns = [name for name in _list_columns(Tolerance) if name not in ("brackets", "filmstrip")]
    tables: dict[str, _Table] = {
        "votes": (list(dict.fromkeys(["run", "trial", "role", "variant", *_list_columns(Vote)])), vote_rows),
        "trials": (_TRIAL_COLUMNS, trial_rows),
        "measured": (_list_columns(Finding), [to_builtins(finding) for finding in ledger.measured]),
        "decisions": (_list_columns(Decision), [to_builtins(decision) for decision in ledger.decisions]),
    }
    evidence_rows = [
        {
            "subject": subject,
            "variant": evidence.variant,
            "image": evidence.picture.image,
            "verdict": evidence.verdict,
            **to_builtins(vote),
        }
        for subject, evidence_list in (
            *((finding.element, finding.evidence) for finding in ledger.measured),
            *((stack.stack, stack.evidence) for stack in ledger.stacks),
        )
        for evidence in evidence_list
        for vote in evidence.votes
    ]
    optional_tables: dict[str, _Table] = {
        "stacks": (_list_columns(StackFinding), [to_builtins(stack) for stack in ledger.stacks]),
        "tolerances": (tolerance_columns, [to_builtins(tolerance) for tolerance in ledger.tolerances]),
        "evidence": (["subject", "variant", "image", "verdict", *_list_columns(Vote)], evidence_rows),
        "history": (_list_columns(LedgerRevision), [to_builtins(revision) for revision in ledger.revisions]),
        "retractions": (_list_columns(Retraction), [to_builtins(retraction) for retraction in ledger.retractions]),
    }
    tables |= {name: table for name, table in optional_tables.items() if table[1]}

    files = {}
    for name, (columns, rows) in tables.items():
        # Without the byte order mark, Excel misreads every accented letter.
        files[f"{name}.csv"] = _format_csv(columns, rows).encode("utf-8-sig", "replace")
        files[f"{name}.json"] = f"{to_json(rows, indent=2)}\n".encode()
    files["style-guide.md"] = render_style_guide(result, ledger).encode(errors="replace")
    return files


def _list_columns(record_type: type) -> list[str]:
    return [field.name for field in fields(record_type) if field.name != "evidence"]


def _format_csv(columns: Sequence[str], rows: Sequence[Mapping[str, object]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(name for column in columns for name in _INTERVAL_COLUMNS.get(column, [column]))
    writer.writerows((cell for column in columns for cell in _format_cells(column, row[column])) for row in rows)
    return buffer.getvalue()


def _format_cells(column: str, value: object) -> Sequence[object]:
    """Return the CSV cells of one field: two numeric cells for an interval, and one cell for any other field."""
    if column in _INTERVAL_COLUMNS:
        return value if isinstance(value, Sequence) else (None, None)
    return [escape_csv_cell(value)]


def escape_csv_cell(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula. Join lists; leave numbers unchanged."""
    if isinstance(value, list):
        value = ", ".join(value)
    if isinstance(value, str) and (value.lstrip().startswith(tuple("=+-@")) or value.startswith(("\t", "\r", "\n"))):
        return f"'{value}"
    return value
