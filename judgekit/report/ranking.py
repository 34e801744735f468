"""The ranking of elements by impact, as the terminal, the report and the studio present it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from judgekit.analysis.impact import is_order_open
from judgekit.records.formatting import join_names
from judgekit.records.ledger_entries import Evidence, Finding
from judgekit.records.trials import ImpactInterval

_AXIS_STEP = 25  # points; the axis ends at a multiple of this
_MIN_AXIS_MAX = 50  # points; on a shorter axis, impacts within the noise would look large
_MAX_NAMED_GROUP_SIZE = 3  # a larger group of elements in open order is described by its ranks


@dataclass(frozen=True)
class RankingRow:
    """One ranked element.

    Attributes:
        evidence: The image that the impact comes from.
        overlapping_elements: The elements whose order relative to this one is open.
    """

    finding: Finding
    rank: int
    impact: float
    interval: ImpactInterval
    evidence: Evidence
    overlapping_elements: list[str]

    @property
    def interval_text(self) -> str:
        """Return the interval in whole points: "31 to 45"."""
        return f"{self.interval[0]:.0f} to {self.interval[1]:.0f}"


@dataclass(frozen=True)
class Ranking:
    """The rows in rank order, the findings that have no rank, and the chart's axis length in points."""

    rows: list[RankingRow]
    unranked: list[Finding]
    axis_max: int

    @property
    def is_likeness(self) -> bool:
        """Return whether the rows come from a likeness check. Those are never ranked together with a panel's."""
        if not self.rows:
            return bool(self.unranked) and all(finding.screen for finding in self.unranked)
        return any(row.finding.screen or row.evidence.screen for row in self.rows)

    @property
    def title(self) -> str:
        """Return the heading, which says so if the ranking is of likeness."""
        return "Ranking by likeness" if self.is_likeness else "Ranking by impact on identity"

    @property
    def explanation(self) -> str:
        """Return what the numbers are, and their limits."""
        measure = "likeness, not recognition," if self.is_likeness else "recognition"
        is_coarse = any(vote.coarse for row in self.rows for vote in row.evidence.votes)
        return (
            f"How much {measure} each part's strongest change costs, from 0 (the reference) to 100 (a stranger). "
            "This is the judges' estimate, for the changes that were tried."
        ) + " It is coarse, since a judge gave only yes or no." * is_coarse

    @property
    def open_order_note(self) -> str:
        """Return a sentence that says where the order is open; empty if no intervals overlap."""
        groups = [
            join_names(row.finding.element for row in group)
            if len(group) <= _MAX_NAMED_GROUP_SIZE
            else f"neighbors among ranks {group[0].rank} to {group[-1].rank}"
            for group in _group_overlapping_rows(self.rows)
            if len(group) > 1
        ]
        return f"The order is open where intervals overlap: {'; '.join(groups)}." if groups else ""

    @property
    def axis_ticks(self) -> range:
        """Return the impacts at which the chart has a grid line."""
        return range(0, self.axis_max + 1, 10 if self.axis_max == _MIN_AXIS_MAX else _AXIS_STEP)

    def format_position(self, impact: float) -> str:
        """Return the position of `impact` on the axis, as an SVG percentage."""
        return f"{100 * impact / self.axis_max:.1f}%"


@dataclass(frozen=True)
class ShadedFigure:
    """The reference with its elements tinted by impact.

    Attributes:
        key: A fingerprint of the images and impacts that it was rendered from.
        url: The data URL of the JPEG.
        anchors: For each tinted element, its row's rank and a point inside it, as percentages of width and height.
    """

    key: str
    url: str
    anchors: list[tuple[int, float, float]]


def build_ranking(findings: Iterable[Finding]) -> Ranking:
    """Return the ranking of `findings`."""
    all_findings = list(findings)
    ranked = [finding for finding in all_findings if finding.rank]
    rows = [
        RankingRow(
            finding,
            finding.rank,
            finding.impact,
            finding.impact_interval,
            evidence,
            [other.element for other in ranked if other is not finding and is_order_open(finding, other)],
        )
        for finding in ranked
        if finding.rank
        and finding.impact is not None
        and finding.impact_interval
        and (evidence := finding.strongest_evidence)
    ]
    ranked_elements = {row.finding.element for row in rows}
    highest_bound = max((row.interval[1] for row in rows), default=0)
    return Ranking(
        sorted(rows, key=lambda row: row.rank),
        [finding for finding in all_findings if finding.element not in ranked_elements],
        max(_MIN_AXIS_MAX, _AXIS_STEP * math.ceil(highest_bound / _AXIS_STEP)),
    )


def align_axes(rankings: Sequence[Ranking]) -> list[Ranking]:
    """Return `rankings` with one axis length, so that their bars can be compared."""
    axis_max = max(ranking.axis_max for ranking in rankings)
    return [replace(ranking, axis_max=axis_max) for ranking in rankings]


def compare_rankings(first: Ranking, second: Ranking, names: tuple[str, str]) -> list[str]:
    """Return sentences that name each ranking's first element, and compare the impacts of the elements in both."""
    if not (first.rows and second.rows):
        return []
    if first.is_likeness != second.is_likeness:
        return ["One ranking is of likeness and the other of recognition, so their numbers cannot be compared."]
    second_findings = {row.finding.element: row.finding for row in second.rows}
    labels = [f"More impact in {name}" for name in names] + ["No clear difference"]
    elements_by_outcome: list[list[str]] = [[], [], []]
    for row in first.rows:
        if other := second_findings.get(row.finding.element):
            outcome_index = 2 if is_order_open(row.finding, other) else int(row.impact < (other.impact or 0.0))
            elements_by_outcome[outcome_index].append(other.element)
    leaders = (
        f"{ranking.rows[0].finding.element} in {name}" + " (order open)" * bool(ranking.rows[0].overlapping_elements)
        for ranking, name in zip((first, second), names, strict=True)
    )
    return [f"Ranked first: {'; '.join(leaders)}."] + [
        f"{label}: {join_names(elements)}."
        for label, elements in zip(labels, elements_by_outcome, strict=True)
        if elements
    ]


def _group_overlapping_rows(rows: Sequence[RankingRow]) -> list[list[RankingRow]]:
    """Split `rows` wherever no row above overlaps a row below."""
    indexes = {row.finding.element: index for index, row in enumerate(rows)}
    groups: list[list[RankingRow]] = []
    group_end_index = -1
    for index, row in enumerate(rows):
        if index > group_end_index:
            groups.append([])
        groups[-1].append(row)
        group_end_index = max(group_end_index, index, *(indexes.get(name, -1) for name in row.overlapping_elements))
    return groups
