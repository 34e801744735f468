"""The content of a model sheet, shared by the HTML and PNG renderers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

from judgekit.imaging.transforms import Mask, Pixels
from judgekit.records.formatting import format_count, format_date, join_names
from judgekit.records.ledger_entries import Decision, Evidence, Finding, Ledger, StackFinding
from judgekit.records.trials import ImageRef
from judgekit.report import display_labels
from judgekit.report.display_labels import ElementGroup
from judgekit.report.model_sheet.chart import ChartRow, ImpactChart, build_impact_chart
from judgekit.report.model_sheet.colors import ElementColor, build_element_colors
from judgekit.report.model_sheet.constraints import (
    compute_element_constraints,
    select_minimal_unsafe_stacks,
    sort_by_importance,
)
from judgekit.report.model_sheet.figure import FigurePoint, ModelSheetFigure
from judgekit.report.model_sheet.prompt import build_character_prompt
from judgekit.report.model_sheet.subject import ModelSheetInput
from judgekit.report.summary import get_supporting_verdict

MAX_ELEMENT_CALLOUTS = 5  # one more callout is reserved for a stack
MAX_CHART_ROWS = 28


@dataclass(frozen=True)
class EvidenceImage:
    """A crop of a judged image, with its caption and style class."""

    pixels: Pixels
    caption: str
    style: str


@dataclass(frozen=True)
class Callout:
    """The annotation of one element, or of a failed or doubted stack."""

    name: str
    group: ElementGroup
    title: str
    finding_text: str
    decision_text: str
    anchor: FigurePoint | None
    evidence_images: list[EvidenceImage]
    description: str = ""
    marker: str = ""  # drawn at `anchor`: the rank, or a letter for an unranked element

    @property
    def heading(self) -> str:
        """Return the name, preceded by the marker if there is one."""
        return f"{self.marker}. {self.name}" if self.marker else self.name


@dataclass(frozen=True)
class ModelSheet:
    """The text and images of a model sheet, without layout."""

    name: str
    description: str
    provenance: str  # who measured, and when
    warning: str
    figure: Pixels
    chart: ImpactChart  # at most MAX_CHART_ROWS rows
    shaded_figure: Pixels | None  # None if no ranked element has a region
    callouts: list[Callout]
    overflow_text: str  # lists the stacks without a callout, and the elements without a row
    colors: list[ElementColor]
    decisions: list[tuple[str, str, str]]  # (decision, reason, attribution)
    prompt: str


def build_model_sheet(
    subject: ModelSheetInput, ledger: Ledger, load_pixels: Callable[[ImageRef], Pixels | None]
) -> ModelSheet:
    """Return the model sheet for `subject` and its `ledger`.

    `load_pixels` returns a judged image without its canvas, or None if the image is missing.
    """
    figure = ModelSheetFigure(subject.reference)
    findings, decisions = (
        {finding.element: finding for finding in ledger.measured},
        {decision.element: decision for decision in ledger.decisions},
    )
    chart = build_impact_chart(subject.elements, ledger.measured)
    rows = {row.element: row for row in chart.rows}
    ordered_elements = sort_by_importance(subject.elements, ledger.measured)
    stacks = select_minimal_unsafe_stacks(ledger.stacks, subject.elements)
    marker_letters = iter(ascii_uppercase)

    def build_callout(row: ChartRow) -> Callout:
        finding, mask = findings.get(row.element), subject.elements[row.element].mask
        evidence = _rank_evidence(finding) if finding and not finding.stale else []
        if mask is None and evidence and (variant_pixels := load_pixels(evidence[0].picture)) is not None:
            mask = figure.find_changed_region(variant_pixels)
        anchor = figure.place_anchor(mask)
        return Callout(
            row.name,
            row.group,
            row.label,
            _format_finding(finding),
            _format_decision(decisions.get(row.element)),
            anchor,
            _build_evidence_images(evidence, figure, mask, load_pixels),
            subject.elements[row.element].description,
            str(row.bar.rank) if row.bar else next(marker_letters) if anchor else "",
        )

    callouts = [build_callout(rows[element]) for element in ordered_elements[:MAX_ELEMENT_CALLOUTS]]
    callouts += [
        _build_stack_callout(stack, _build_evidence_images(stack.evidence[-1:], figure, None, load_pixels))
        for stack in stacks[:1]
    ]
    shaded_regions = [
        (mask, row.bar.impact)
        for row in chart.rows
        if row.bar and (mask := subject.elements[row.element].mask) is not None
    ]
    descriptions = {name: element.description for name, element in subject.elements.items()}
    colors = build_element_colors(subject, ledger)
    constraints = compute_element_constraints(subject.elements, ledger)
    return ModelSheet(
        subject.name,
        subject.description,
        _format_provenance(ledger),
        _format_likeness_warning([finding for name, finding in findings.items() if name in subject.elements]),
        figure.cropped_pixels,
        replace(chart, rows=chart.rows[:MAX_CHART_ROWS]),
        figure.render_shaded(shaded_regions) if shaded_regions else None,
        callouts,
        _format_overflow(stacks[1:], chart.rows[MAX_CHART_ROWS:]),
        colors,
        [
            (
                f"{display_labels.format_label(decision.decision)} {display_labels.humanize_name(decision.element)}",
                decision.why,
                display_labels.format_attribution(decision),
            )
            for decision in ledger.decisions
            if decision.element in subject.elements
        ],
        build_character_prompt(subject.name, subject.description, descriptions, constraints, colors),
    )


def _rank_evidence(finding: Finding) -> list[Evidence]:
    """Return the evidence that has a verdict, starting with the images that produced the impact and `finding`."""
    supporting_verdict, strongest = get_supporting_verdict(finding), finding.strongest_evidence
    judged_evidence = [
        evidence for evidence in finding.evidence if evidence.verdict in ("same", "different", "boundary")
    ]
    return sorted(
        judged_evidence,
        key=lambda evidence: (
            evidence is not strongest,
            evidence.verdict != supporting_verdict,
            not evidence.unsure,
            evidence.change == "color",
        ),
    )


def _format_finding(finding: Finding | None) -> str:
    if finding is None or finding.finding == "untested":
        return "Not tested yet."
    if finding.stale:
        return "Measured before the art, the part or the question changed. Run again."
    if finding.finding == "boundary":
        doubted = [evidence for evidence in _rank_evidence(finding) if display_labels.describe_doubt(evidence)]
        reason = (
            "less recognizable when changed" if finding.carries_identity else display_labels.describe_finding(finding)
        )
        changes = display_labels.format_tested_changes(doubted, 2)
        return "Likeness check only. " * finding.screen + display_labels.format_sentence(
            reason + f" ({changes})" * bool(changes)
        )
    failed_changes = display_labels.format_tested_changes(
        (evidence for evidence in finding.evidence if evidence.verdict == "different"), 2
    )
    tested_changes = display_labels.format_tested_changes(finding.evidence, 2)
    text = {
        "essential": f"Someone else to the judges ({failed_changes})",
        "detected": f"Likeness check only. It noticed the change ({failed_changes})",
        "not-detected": f"Likeness check only. It noticed nothing ({tested_changes})",
        "droppable": f"Still recognized ({tested_changes})",
        "tolerant": f"Still recognized as far as tried ({tested_changes})",
    }.get(finding.finding) or "Likeness check only: " * finding.screen + display_labels.describe_finding(finding)
    return display_labels.format_sentence(text) + " Weak control." * finding.weak_control


def _format_decision(decision: Decision | None) -> str:
    if decision is None:
        return ""
    return "Kept by decision" if decision.decision == "keep" else "Dropped by decision"


def _build_stack_callout(stack: StackFinding, evidence_images: list[EvidenceImage]) -> Callout:
    # `core` names a stack by joining its variants' names, which is not meant for display.
    is_search_step = " + " in stack.stack
    name = f"{len(stack.elements)} parts together" if is_search_step else display_labels.humanize_name(stack.stack)
    element_names = _format_stack_elements(stack)
    is_sure_failure = stack.verdict == "different" and not display_labels.is_unsure(stack)
    outcome = "In doubt" if not is_sure_failure else "Noticed" if stack.screen else "Someone else to the judges"
    text = "Likeness check only. " * stack.screen + f"{outcome} with {element_names} changed at once."
    return Callout(
        name, "unknown" if stack.screen else "stay", _get_stack_title(stack), text, "", None, evidence_images
    )


def _get_stack_title(stack: StackFinding) -> str:
    return "Less alike together" if stack.screen else "Not all at once"


def _format_stack_elements(stack: StackFinding) -> str:
    return join_names(map(display_labels.humanize_name, stack.elements), 5)


def _build_evidence_images(
    evidence_list: Sequence[Evidence],
    figure: ModelSheetFigure,
    mask: Mask | None,
    load_pixels: Callable[[ImageRef], Pixels | None],
) -> list[EvidenceImage]:
    evidence_images = []
    for evidence in evidence_list[:2]:
        if (pixels := load_pixels(evidence.picture)) is None:
            continue
        # Only a variant that judgekit rendered (no `source`) is known to be aligned with the reference.
        detail = figure.crop_detail(pixels, mask, is_aligned=not evidence.picture.source)
        likeness_caption = (
            {"same": "Unnoticed", "different": "Noticed"}.get(evidence.verdict) if evidence.screen else None
        )
        doubt_caption = "Split" if evidence.verdict == "boundary" else "Unsure" * display_labels.is_unsure(evidence)
        caption = doubt_caption or likeness_caption
        style = "faint" if evidence.screen else "split" if caption else evidence.verdict
        evidence_images.append(EvidenceImage(detail, caption or display_labels.format_label(evidence.verdict), style))
    return evidence_images


def _format_provenance(ledger: Ledger) -> str:
    current_findings = [finding for finding in ledger.measured if finding.evidence and not finding.stale]
    judges = sorted(
        {
            vote.judge.removeprefix("human/")
            for finding in current_findings
            for evidence in finding.evidence
            for vote in evidence.votes
            if vote.is_counted_vote
        }
    )
    if not judges:
        return "Nothing has been measured on this reference yet."
    latest_date = max(finding.at for finding in current_findings)
    previously_failed_judges = sorted({judge for finding in current_findings for judge in finding.failed_before})
    text = f"Measured blind by {join_names(judges, 4)}, up to {format_date(latest_date)}."
    text += " Some of it rests on a weak control." * any(finding.weak_control for finding in current_findings)
    return text + f" {join_names(previously_failed_judges, 3)} had failed a control before." * bool(
        previously_failed_judges
    )


def _format_likeness_warning(findings: Sequence[Finding]) -> str:
    measured = [finding for finding in findings if finding.evidence and not finding.stale]
    if not (likeness_count := sum(finding.screen for finding in measured)):
        return ""
    prefix = (
        "Likeness check only"
        if likeness_count == len(measured)
        else f"{format_count(likeness_count, 'part')} had a likeness check only"
    )
    return f"{prefix}: it measures how alike pictures look, not who is recognized."


def _format_overflow(stacks: Sequence[StackFinding], rows: Sequence[ChartRow]) -> str:
    sentences = [f"{_get_stack_title(stack)}: {_format_stack_elements(stack)}." for stack in stacks[:1]]
    omitted_counts = {"combination": len(stacks[1:]), "part": len(rows)}
    if omitted := [format_count(count, f"more {noun}") for noun, count in omitted_counts.items() if count]:
        sentences.append(f"The style guide has {join_names(omitted)}.")
    return " ".join(sentences)
