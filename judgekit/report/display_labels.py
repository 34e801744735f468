"""Display strings for the records' terms. Templates access this module by its name."""

from collections.abc import Callable, Iterable
from pathlib import PurePosixPath, PureWindowsPath
from typing import Literal

from judgekit.analysis.verdicts import is_unsure_verdict
from judgekit.records.formatting import (
    format_axis_amount,
    format_count,
    format_date,
    format_signed,
    format_usd,
    join_names,
)
from judgekit.records.ledger_entries import Decision, Evidence, Finding, StackFinding
from judgekit.records.results import LIKENESS_ONLY_WARNING, JudgeSummary
from judgekit.records.search_results import Tolerance
from judgekit.records.trials import Trial, Vote
from judgekit.report.finding_terms import CARRIES_IDENTITY, FINDING_TERMS, get_finding_term
from judgekit.report.impact_scale import get_impact_hex

__all__ = ["LIKENESS_ONLY_WARNING"]

# The CSS class of each term. A class sets both a color and an icon, so that meaning never depends on color alone.
TERM_STYLES = {
    **{name: term.style for name, term in FINDING_TERMS.items()},
    "same": "same",
    "different": "different",
    "lookalike": "warn",
    "unrelated": "warn",
    "known-same": "warn",
    "valid": "good",
    "invalid": "bad",
    "keep": "keep",
    "drop": "drop",
}
ROLE_LABELS = {
    "variant": "Variant",
    "stack": "Stack",
    "unrelated": "Control: an unrelated character",
    "known-same": "Control: the reference, reframed",
    "lookalike": "Lookalike: another character",
}
DRIFT_LABELS = {
    "clean": "nothing else moved",
    "drifted": "something else moved",
    "not-checked": "other elements not checked",
}
STACK_MEANINGS = {
    "same": "recognized with all of these changed at once",
    "different": "not recognized with all of these changed at once",
    "boundary": "the judges disagreed",
    "incomplete": "still waiting for a judge",
    "undecided": "too few votes for a verdict",
}
# Labels for the terms that are not displayed as their JSON value.
TERM_LABELS = {**{name: term.label for name, term in FINDING_TERMS.items()}, "known-same": "Reframed"}
TERM_MEANINGS = {**STACK_MEANINGS, **{name: term.meaning for name, term in FINDING_TERMS.items()}}

type ElementGroup = Literal["stay", "change", "kept", "unknown"]


def classify_element(finding: Finding | None, decision: Decision | None = None) -> ElementGroup:
    """Return the group by which an element is sorted and styled. `format_element_label` gives its label.

    Only a panel's current finding puts it in "stay" or "change".
    """
    term = get_finding_term(finding) if finding and not (finding.screen or finding.stale) else None
    if term in ("essential", CARRIES_IDENTITY, "implicated"):
        return "stay"
    if decision and decision.decision == "keep":
        return "kept"
    return "change" if term in ("droppable", "tolerant") else "unknown"


def format_element_label(finding: Finding | None, decision: Decision | None = None) -> str:
    """Return the label of an element's current state: its finding's, unless that is stale or `decision` keeps it."""
    if classify_element(finding, decision) == "kept":
        return "Kept by decision"
    if finding and finding.stale:
        return "Out of date"
    return format_label(get_finding_term(finding) if finding else "untested")


def format_finding_label(finding: Finding) -> str:
    """Return the label of `finding` beside its name in JSON: "Must stay (essential)"."""
    return format_label_with_name(get_finding_term(finding))


def format_label(term: str) -> str:
    """Return the capitalized display label of `term`."""
    return TERM_LABELS.get(term) or term.replace("-", " ").capitalize()


def format_inline_label(term: str) -> str:
    """Return the label of `term` for use inside a sentence."""
    return format_label(term).lower()


def format_label_with_name(term: str) -> str:
    """Return the label of a finding or stack verdict, beside its name in JSON if that differs."""
    json_name = "boundary" if term == CARRIES_IDENTITY else term
    return format_label(term) + f" ({json_name})" * (term in FINDING_TERMS)


def is_unsure(entry: Trial | StackFinding | Evidence) -> bool:
    """Return whether the pass or failure of `entry` rests on unsure or unconfirmed votes."""
    votes = _get_deciding_votes(entry)
    return entry.unsure or (bool(votes) and is_unsure_verdict(entry.verdict, votes))


def describe_doubt(entry: Trial | StackFinding | Evidence) -> str:
    """Return why the verdict of `entry` is in doubt, as a lowercase phrase; empty if it is not."""
    if entry.verdict == "boundary":
        return "the judges disagreed"
    if not is_unsure(entry):
        return ""
    has_passed = entry.verdict == "same"
    if not all(vote.confirmed for vote in _get_deciding_votes(entry)):
        return f"it {'passed' if has_passed else 'failed'}, but a vote is not confirmed"
    return "it passed, but a judge was unsure" if has_passed else "it failed, but no judge was sure"


def _get_deciding_votes(entry: Trial | StackFinding | Evidence) -> list[Vote]:
    if isinstance(entry, StackFinding):
        return entry.evidence[-1].votes if entry.evidence else []  # the last image is the one that counts
    return [vote for vote in entry.votes if vote.is_counted_vote]


def describe_finding(entry: Finding | StackFinding) -> str:
    """Return the meaning of a finding or a stack's verdict, as a lowercase phrase."""
    if isinstance(entry, Finding):
        term = get_finding_term(entry)
        rebuilt_variants = {evidence.locks for evidence in entry.evidence}
        doubts = (
            describe_doubt(evidence)
            for evidence in sorted(entry.evidence, key=lambda evidence: evidence.verdict != "boundary")
            if evidence.drift != "drifted" and evidence.variant not in rebuilt_variants
        )
        return (term == "boundary" and next(filter(None, doubts), "")) or TERM_MEANINGS[term]
    if entry.screen and entry.verdict in ("same", "different"):
        return f"a likeness check noticed {'nothing' if entry.verdict == 'same' else 'it'} with all of these changed"
    return describe_doubt(entry) or STACK_MEANINGS[entry.verdict]


def describe_rebuilds(entry: Finding | StackFinding) -> str:
    """Return a note on the images of `entry` that did not clearly pass as supplied, and have a color-locked rebuild."""
    if isinstance(entry, Finding) and entry.finding == "implicated":  # its meaning already says so
        return ""
    rebuilt_variants = {evidence.locks for evidence in entry.evidence}
    variants = [
        evidence.variant
        for evidence in entry.evidence
        if evidence.variant in rebuilt_variants and (evidence.verdict == "different" or describe_doubt(evidence))
    ]
    note = f"{join_names(variants, 3)} did not clearly pass as supplied; the rebuild with colors locked is what counts"
    return note if variants else ""


def get_next_step(finding: Finding) -> str:
    """Return the recommended action for `finding`."""
    if finding.stale:
        return "Run again to measure it on today's picture."
    if finding.finding == "untested" and any(
        evidence.verdict in ("undecided", "incomplete") for evidence in finding.evidence
    ):
        return "Its picture lacks votes. Add a judge, or have someone rate the run."
    term = "detected" if finding.screen and finding.finding == "implicated" else get_finding_term(finding)
    return FINDING_TERMS[term].next_step


def format_answer(vote: Vote) -> str:
    """Return the label of the vote's answer, marked if the judge was unsure."""
    return format_label(vote.answer) + ("" if vote.sure else ", unsure")


def format_verdict_name(verdict: str) -> str:
    """Return the label of `verdict`. As a verdict, "boundary" always means a split."""
    return "Split" if verdict == "boundary" else format_label(verdict)


def format_verdict(entry: Trial | StackFinding | Evidence) -> str:
    """Return the label of the verdict, marked if a judge was unsure."""
    if isinstance(entry, Trial) and entry.passed_over:
        return "Not needed"
    return format_verdict_name(entry.verdict) + (", unsure" if is_unsure(entry) else "")


def format_vote_details(vote: Vote) -> str:
    """Return the `percent_yes` that the judge stated, a reply count over 1, and "not confirmed", where each applies."""
    details = [
        "" if vote.percent_yes is None or vote.coarse or vote.score is not None else f"{vote.percent_yes:.0f}% yes",
        f"{vote.reply_count} replies" if vote.reply_count > 1 else "",
        "" if vote.confirmed else "not confirmed",
    ]
    return ", ".join(filter(None, details))


def format_votes(votes: Iterable[Vote]) -> str:
    """Return the counted `votes` as "judge: answer, details" items."""
    return "; ".join(
        f"{vote.judge}: {', '.join(filter(None, (format_answer(vote).lower(), format_vote_details(vote))))}"
        for vote in votes
        if vote.counted
    )


def format_sentence(text: str) -> str:
    """Capitalize `text` and end it with a period. A leading identifier, such as hair_color, is not capitalized."""
    initial = text[:1].upper() if text.partition(" ")[0].isalpha() else text[:1]
    return initial + text[1:] + ("" if text.endswith((".", "!", "?")) else ".")


def humanize_name(name: str) -> str:
    """Replace the underscores in `name` with spaces."""
    return name.replace("_", " ")


def format_percent(fraction: float) -> str:
    """Format `fraction` (0 to 1) as a whole percentage."""
    return f"{fraction:.0%}"


def format_plot_position(value: float, span: float) -> str:
    """Return the position of `value` on an axis from -`span` to +`span`, as a clamped SVG percentage."""
    return f"{50 + 50 * max(-1, min(1, value / span)):.0f}%"


def strip_directories(name: str) -> str:
    """Return only the file name if `name` is an absolute path, which a shared page must not disclose."""
    return PureWindowsPath(name).name if PurePosixPath(name).is_absolute() or PureWindowsPath(name).drive else name


def list_caveats(entry: Finding | StackFinding | Tolerance) -> list[str]:
    """Return the caveats that limit the validity of a measured `entry`."""
    rebuild_note = "" if isinstance(entry, Tolerance) else describe_rebuilds(entry)
    caveats = {
        rebuild_note: bool(rebuild_note),
        "likeness check only": entry.screen and not (isinstance(entry, Finding) and "detected" in entry.finding),
        "weak control": entry.weak_control,
        "disputed": isinstance(entry, Tolerance) and bool(entry.dissents),
        "stale: measured before the reference, question, region or recipe changed": entry.stale,
        "no longer in the character file": not isinstance(entry, Tolerance) and entry.retired,
        f"{join_names(entry.failed_before)} had failed a control before": bool(entry.failed_before),
    }
    return [caveat for caveat, applies in caveats.items() if applies]


def format_tested_changes(trials: Iterable[Trial | Evidence], max_count: int = 3) -> str:
    """List the distinct changes that `trials` tested, in at most `max_count` items."""
    changes = list(dict.fromkeys(describe_change(trial) for trial in trials if not trial.locks))
    if len(changes) > max_count:
        changes[max_count - 1 :] = [f"{len(changes) - max_count + 1} more"]
    return "; ".join(changes)  # "and" would suggest one image with both changes


def describe_change(trial: Trial | Evidence) -> str:
    """Return the description of a color change, which has its amount, or else the variant's name."""
    name = trial.variant.partition(".")[2] or trial.variant
    return (trial.description if trial.change == "color" else "") or humanize_name(name)


def format_attribution(decision: Decision) -> str:
    """Return who made `decision`, when, and on which variant."""
    variant_text = f"looking at {decision.variant}" if decision.variant else ""
    return ", ".join(filter(None, (strip_directories(decision.who), format_date(decision.at), variant_text)))


def get_judge_group(judge: JudgeSummary) -> str:
    """Return the label of the group in which `judge` is listed."""
    if not judge.is_person:
        return "Models" if judge.reads_question else "Likeness checks"
    if judge.knew_character is None:
        return "People who have not said whether they knew the character"
    return "People who knew the character" if judge.knew_character else "People new to the character"


TEMPLATE_FILTERS: dict[str, Callable[..., object]] = {
    function.__name__: function
    for function in (
        format_label,
        get_finding_term,
        get_impact_hex,
        format_sentence,
        format_count,
        join_names,
        format_percent,
        format_signed,
        format_axis_amount,
        format_usd,
        format_date,
        strip_directories,
        list_caveats,
    )
}
