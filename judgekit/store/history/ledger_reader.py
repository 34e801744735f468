"""Assembly of a character's measured and decision ledgers."""

from collections.abc import Callable
from dataclasses import replace

from judgekit.analysis.evidence_key import EvidenceKey
from judgekit.analysis.impact import rank_findings
from judgekit.analysis.ledger_diff import LedgerEntry, LedgerSubject, get_entry_subject
from judgekit.analysis.ledgers import has_stale_evidence, replay_ledger, select_current_decisions
from judgekit.analysis.stale_notices import ValidSweep, describe_newly_stale
from judgekit.records.ledger_entries import Finding, Ledger, StackFinding
from judgekit.records.results import RunResult
from judgekit.store import ledgers, runs
from judgekit.store.database import Store
from judgekit.store.history import character_identity
from judgekit.store.history.character_history import CharacterHistory
from judgekit.store.history.character_identity import CurrentCharacter
from judgekit.store.history.tolerances import read_current_tolerances


def read_ledger(store: Store, character: str) -> Ledger:
    """Return the ledgers of `character`, which is a name, an id or a file path."""
    return _build_ledger(store, character_identity.resolve_current_character(store, character))


def read_run_ledger(store: Store, run_id: str | None) -> Ledger:
    """Return the ledgers of the character of `run_id`, or of the latest run if None."""
    return _build_ledger(store, load_run_character(store, runs.get_run(store, run_id)))


def load_run_character(store: Store, run: runs.StoredRun) -> CurrentCharacter:
    """Return the current state of the character of `run`."""
    stored = ledgers.get_stored_character(store, run.character)
    assert stored
    return character_identity.load_current_character(store, stored)


def get_current_ledger_entries(
    history: CharacterHistory, current_character: CurrentCharacter
) -> dict[LedgerSubject, LedgerEntry]:
    """Return the measured ledger's entries for the current reference, with retired ones marked."""
    mark_retired = _make_retired_marker(history, current_character)
    current = history.measured_ledger.get_current_entries(
        history.measured_ledger.get_latest_key(current_character.reference_digest), current_character.definitions
    )
    return {subject: mark_retired(entry) for subject, entry in current.items()}


def mark_stale_evidence(result: RunResult, history: CharacterHistory, current_character: CurrentCharacter) -> RunResult:
    """Return `result` with a notice of what it made stale, and its own redefined entries marked as stale."""
    ledger = history.measured_ledger
    stale_trials = ledger.find_stale_trials(
        ledger.get_latest_key(current_character.reference_digest), current_character.definitions
    )
    sweeps = [
        ValidSweep(run.subject, EvidenceKey(run.reference_digest, run.question), run.valid_since)
        for run in history.runs
        if run.kind == "sweep" and run.valid_since
    ]
    return replace(
        result,
        measured=[replace(entry, stale=has_stale_evidence(entry, stale_trials)) for entry in result.measured],
        stacks=[replace(entry, stale=has_stale_evidence(entry, stale_trials)) for entry in result.stacks],
        notices=[*describe_newly_stale(result.run, history.judged_runs, history.retractions, sweeps), *result.notices],
    )


def _build_ledger(store: Store, current_character: CurrentCharacter) -> Ledger:
    history = CharacterHistory(store, current_character.stored_character.id)
    current, evidence_key = (
        get_current_ledger_entries(history, current_character),
        history.measured_ledger.get_latest_key(current_character.reference_digest),
    )
    past_entries, revisions = replay_ledger(history.judged_runs, history.retractions)
    stale_run_ids = {run.id for run in history.judged_runs if run.evidence_key != evidence_key}
    stale_trials = history.measured_ledger.find_stale_trials(evidence_key, current_character.definitions)
    mark_retired = _make_retired_marker(history, current_character)
    entry_history: list[LedgerEntry] = []
    listed_subjects: set[LedgerSubject] = set()
    for entry in reversed(past_entries):
        is_stale = entry.run in stale_run_ids or has_stale_evidence(entry, stale_trials)
        entry, subject = mark_retired(replace(entry, stale=is_stale)), get_entry_subject(entry)
        if subject not in listed_subjects and entry == current.get(subject):
            listed_subjects.add(subject)
        else:  # the revisions summarize the evidence of past entries, at a fraction of the size
            entry = replace(entry, evidence=[])
        entry_history.append(entry)
    entry_history = [
        *reversed(entry_history),
        *(entry for subject, entry in current.items() if subject not in listed_subjects),
    ]
    decisions = ledgers.get_decision_history(store, current_character.stored_character.id)
    stored_decisions = {(decision.element, decision.why) for decision in decisions}
    keeps = (
        character_identity.get_keep_decisions(current_character.spec_summary) if current_character.spec_summary else []
    )
    decisions += [keep for keep in keeps if (keep.element, keep.why) not in stored_decisions]
    return Ledger(
        current_character.stored_character.id,
        rank_findings([entry for entry in current.values() if isinstance(entry, Finding)]),
        [entry for entry in current.values() if isinstance(entry, StackFinding)],
        read_current_tolerances(history, current_character),
        select_current_decisions(decisions),
        [entry for entry in entry_history if isinstance(entry, Finding)],
        decisions,
        current_character.stored_character.name,
        evidence_key.question if evidence_key else "",
        [entry for entry in entry_history if isinstance(entry, StackFinding)],
        revisions,
        [retracted.retraction for retracted in history.stored_retractions],
    )


def _make_retired_marker(
    history: CharacterHistory, current_character: CurrentCharacter
) -> Callable[[LedgerEntry], LedgerEntry]:
    """Return a function that marks what the character file (or, if missing, the latest run) no longer has."""
    if current_character.spec_summary:
        elements, variants = set(current_character.spec_summary.elements), set(current_character.spec_summary.pictures)
    elif history.judged_runs:
        latest = max(history.judged_runs, key=lambda run: run.opened_at)
        elements, variants = set(latest.elements), {trial.variant for trial in latest.trials}
    else:
        elements = variants = set()

    def is_removed(name: str) -> bool:
        # `core` names a stack by its members.
        return name not in variants and not set(name.split(" + ")) <= variants

    def mark_retired(entry: LedgerEntry) -> LedgerEntry:
        # A supplied rebuild is declared in the file; a color lock is retired with its variant.
        removed_flags = [
            is_removed(item.locks if item.locks and not item.picture.source else item.variant)
            for item in entry.evidence
        ]
        retired = entry.element not in elements if isinstance(entry, Finding) else is_removed(entry.stack)
        if not (retired or any(removed_flags)):
            return entry
        evidence = [
            replace(item, retired=is_retired) for item, is_retired in zip(entry.evidence, removed_flags, strict=True)
        ]
        return replace(entry, retired=retired, evidence=evidence)

    return mark_retired
