"""A character's measured and decided ledgers as a Markdown style guide."""

import re
from collections.abc import Sequence

from judgekit.records.formatting import format_date, join_names
from judgekit.records.ledger_entries import Ledger
from judgekit.records.results import RunResult
from judgekit.report import display_labels
from judgekit.report.model_sheet.chart import build_impact_chart
from judgekit.report.model_sheet.constraints import select_minimal_unsafe_stacks
from judgekit.report.summary import find_decision_conflicts

# An underscore inside a word, which is common in element names, is not markup and is left unescaped.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)


def render_style_guide(result: RunResult, ledger: Ledger) -> str:
    """Return the style guide as Markdown."""
    current_elements = [finding.element for finding in ledger.measured if not finding.retired]
    chart = build_impact_chart(current_elements, ledger.measured)
    ranking_rows = [
        (str(row.bar.rank), row.element, f"{row.bar.impact:.0f}", row.bar.interval_text, row.label)
        if row.bar
        else ("", row.element, "", "", row.label)
        for row in chart.rows
    ]
    row_indexes = {row.element: index for index, row in enumerate(chart.rows)}
    unsafe_stack_items = [
        f"- {escape_markdown(join_names(stack.elements, len(stack.elements)))}"
        + " (likeness check only)" * stack.screen
        for stack in select_minimal_unsafe_stacks(ledger.stacks, current_elements)
    ]
    finding_rows = [
        (
            finding.element,
            result.elements.get(finding.element, ""),
            f"{display_labels.format_finding_label(finding)}: {display_labels.describe_finding(finding)}",
            display_labels.format_tested_changes(finding.evidence, 8),
            "; ".join(
                filter(
                    None,
                    [
                        finding.run,
                        *([display_labels.DRIFT_LABELS[finding.drift]] if finding.changes else []),
                        *display_labels.list_caveats(finding),
                    ],
                )
            ),
        )
        for finding in sorted(ledger.measured, key=lambda finding: row_indexes.get(finding.element, len(row_indexes)))
    ]
    stack_rows = [
        (
            stack.stack,
            ", ".join(stack.elements),
            f"{display_labels.format_verdict(stack)}: {display_labels.describe_finding(stack)}",
            "; ".join([stack.run, display_labels.DRIFT_LABELS[stack.drift], *display_labels.list_caveats(stack)]),
        )
        for stack in ledger.stacks
    ]
    tolerance_rows = [
        (
            f"{tolerance.element}, {tolerance.axis}",
            tolerance.summary,
            f"{tolerance.reference_color} to {tolerance.same_color}",
            "; ".join(
                [
                    tolerance.run,
                    *display_labels.list_caveats(tolerance),
                    *["not a limit for new art"] * (not tolerance.is_enforceable),
                ]
            ),
        )
        for tolerance in ledger.tolerances
    ]
    retraction_rows = [
        (
            retraction.variant,
            retraction.judge or "every judge",
            retraction.why,
            f"{display_labels.strip_directories(retraction.who)}, {format_date(retraction.at)}",
        )
        for retraction in ledger.retractions
    ]
    conflict_titles = {
        conflict.decision.element: conflict.title
        for conflict in find_decision_conflicts(ledger.measured, ledger.decisions)
    }
    decision_rows = [
        (
            decision.element,
            conflict_titles.get(decision.element, display_labels.format_label(decision.decision)),
            decision.why,
            display_labels.format_attribution(decision),
        )
        for decision in ledger.decisions
    ]
    blocks = [
        f"# {escape_markdown(result.name)}: style guide",
        "## Measured",
        "What blind judges recognized. A pass is a floor, not permission to drop.",
        f"### {chart.ranking.title}",
        _format_table(("Rank", "Element", "Impact", "95% interval", "Finding"), ranking_rows),
        *map(escape_markdown, chart.notes),
        *(
            ["### Not all at once", "These combinations failed or were doubted.", "\n".join(unsafe_stack_items)]
            if unsafe_stack_items
            else []
        ),
        "### Evidence",
        _format_table(("Element", "What it is", "Finding", "Tried", "Evidence"), finding_rows)
        or "No element has a finding yet.",
        _format_table(("Stack", "Changed at once", "Verdict", "Evidence"), stack_rows),
        _format_table(("Color", "Tolerance", "Passed from", "Evidence"), tolerance_rows),
        _format_table(("Retracted", "Whose votes", "Why", "Who and when"), retraction_rows),
        "## Decided",
        "What people chose, and why. A decision never alters a finding.",
        _format_table(("Element", "Decision", "Why", "Who and when"), decision_rows) or "No decisions yet.",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown syntax and autolinks escaped."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def _format_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table without its empty columns, or "" if there are no `rows`."""
    nonempty_columns = [(title, "---", *cells) for title, *cells in zip(columns, *rows, strict=True) if any(cells)]
    lines = zip(*nonempty_columns, strict=True)
    return "\n".join(f"| {' | '.join(map(escape_markdown, line))} |" for line in lines)
