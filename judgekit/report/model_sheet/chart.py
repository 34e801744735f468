"""The impact chart that leads the model sheet and the style guide: the report's ranking, with a row per element."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from judgekit.analysis.impact import rank_findings
from judgekit.records.ledger_entries import Finding
from judgekit.report import display_labels
from judgekit.report.display_labels import ElementGroup
from judgekit.report.model_sheet.constraints import is_firm_pass
from judgekit.report.ranking import Ranking, RankingRow, build_ranking

_NOT_FIRM_MARKER = "*"


@dataclass(frozen=True)
class ChartRow:
    """One element's label, and its `bar` if it is ranked. The label is the measurement, never a decision."""

    element: str
    name: str
    label: str
    group: ElementGroup
    bar: RankingRow | None


@dataclass(frozen=True)
class ImpactChart:
    """The ranked elements followed by the others, with the notes that qualify them."""

    ranking: Ranking
    rows: list[ChartRow]
    notes: list[str]


def build_impact_chart(elements: Collection[str], measured: Iterable[Finding]) -> ImpactChart:
    """Return the chart of `elements`. Findings on other elements are ignored, and leave no gap in the ranks."""
    findings = {finding.element: finding for finding in measured if finding.element in elements}
    ranking = build_ranking(rank_findings(list(findings.values())))
    bars = {bar.finding.element: bar for bar in ranking.rows}
    rows = [_build_row(element, findings.get(element), bars.get(element)) for element in elements]
    rows.sort(key=lambda row: (row.bar is None, row.bar.rank if row.bar else 0, row.group != "stay"))
    notes = [
        ranking.explanation if bars else "No part has a current impact yet. Run the judges to rank the parts.",
        display_labels.humanize_name(ranking.open_order_note),
    ]
    if any(row.label.endswith(_NOT_FIRM_MARKER) for row in rows):
        notes.append(f"{_NOT_FIRM_MARKER} Not firm: weak control or unconfirmed vote.")
    return ImpactChart(ranking, rows, list(filter(None, notes)))


def _build_row(element: str, finding: Finding | None, bar: RankingRow | None) -> ChartRow:
    label, group = display_labels.format_element_label(finding), display_labels.classify_element(finding)
    if finding and group == "change" and not is_firm_pass(finding):
        label, group = label + _NOT_FIRM_MARKER, "unknown"
    return ChartRow(element, display_labels.humanize_name(element), label, group, bar)
