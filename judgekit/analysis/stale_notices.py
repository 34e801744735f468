"""The notice that tells which findings a run has made stale."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from judgekit.analysis.definitions import CurrentDefinitions
from judgekit.analysis.evidence_key import EvidenceKey
from judgekit.analysis.ledger_diff import LedgerEntry, get_entry_outcome, get_entry_subject
from judgekit.analysis.ledgers import MeasuredLedger, RetractedReplies, has_stale_evidence
from judgekit.analysis.vote_aggregation import JudgedRun
from judgekit.records.formatting import join_names
from judgekit.records.ledger_entries import PASSING_FINDINGS

_PASSING_OUTCOMES = (*PASSING_FINDINGS, "same")


class ValidSweep(NamedTuple):
    """A sweep that has measured the tolerances of `element`."""

    element: str
    evidence_key: EvidenceKey
    valid_since: str


def describe_newly_stale(
    run_id: str, runs: Sequence[JudgedRun], retracted: Sequence[RetractedReplies], sweeps: Iterable[ValidSweep]
) -> list[str]:
    """Return a notice of the evidence that was current until the run `run_id`; an empty list if there is none.

    After a change of reference or question it names every finding and tolerance. After a change of region or recipe
    it names only the findings that did not pass.
    """
    run = next((run for run in runs if run.id == run_id), None)
    earlier_runs = [other for other in runs if run and other.valid_since < run.valid_since]
    if not (run and earlier_runs):
        return []
    earlier_runs.sort(key=lambda other: other.valid_since)
    previous, current = earlier_runs[-1], CurrentDefinitions([run.definitions])
    stale_trials = frozenset(
        (other.id, variant)
        for other in earlier_runs
        for variant in current.find_stale_variants(other.trials, other.definitions)
    )
    if run.evidence_key == previous.evidence_key and not stale_trials:
        return []
    ledger_entries = MeasuredLedger(earlier_runs, retracted).get_current_entries(
        previous.evidence_key, previous.definitions
    )
    entries = [entry for entry in ledger_entries.values() if entry.evidence and not entry.stale]
    advice = ""
    if run.evidence_key.reference_digest != previous.evidence_key.reference_digest:
        cause = f"The reference has changed since {previous.id}"
        advice = " Earlier decisions still apply; if this is another character, give it its own `id`."
    elif run.evidence_key != previous.evidence_key:
        cause = f'The question has changed since {previous.id}, which asked "{previous.evidence_key.question}"'
    else:
        cause = "A region or a recipe has changed"
        entries = [
            entry
            for entry in entries
            if get_entry_outcome(entry) not in _PASSING_OUTCOMES and has_stale_evidence(entry, stale_trials)
        ]
    names = _format_entries(entries) + [
        f"{sweep.element} (tolerances)"
        for sweep in sweeps
        if sweep.valid_since < run.valid_since and sweep.evidence_key == previous.evidence_key != run.evidence_key
    ]
    return [f"{cause}. Earlier evidence on {join_names(dict.fromkeys(names))} is now stale.{advice}"] if names else []


def _format_entries(entries: Iterable[LedgerEntry]) -> list[str]:
    failures_first = sorted(entries, key=lambda entry: get_entry_outcome(entry) in _PASSING_OUTCOMES)
    return [f"{get_entry_subject(entry).name} ({get_entry_outcome(entry)})" for entry in failures_first]
