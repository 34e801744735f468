"""The `decide` command: append a decision to the ledger."""

import getpass
from dataclasses import replace
from typing import Literal

from judgekit.analysis.ledgers import select_current_decisions
from judgekit.records.errors import format_suggestion, make_input_error
from judgekit.records.ledger_entries import Decision
from judgekit.store import ledgers, runs
from judgekit.store.database import Store
from judgekit.store.history.character_identity import resolve_current_character
from judgekit.workflows.report_refresh import refresh_reports


def record_decision(
    store: Store,
    character: str,
    element: str,
    decision: Literal["keep", "drop"],
    reason: str,
    author_name: str | None,
    trial: str | None = None,
) -> Decision:
    """Record a decision on `element`, refresh the character's reports and return the ledger entry.

    `trial` optionally names the trial that the decision is about. Raises InputError for an unknown element or trial.
    """
    if decision not in ("keep", "drop"):
        raise make_input_error("a decision is 'keep' or 'drop'")
    author = resolve_author(store, author_name, reason, "a decision")
    current_character = resolve_current_character(store, character, register=True)
    stored_character = current_character.stored_character
    elements = current_character.spec_summary.elements if current_character.spec_summary else stored_character.elements
    if element not in (*elements, *stored_character.elements):
        raise make_input_error(
            f"{stored_character.name} has no element '{element}'.{format_suggestion(element, elements)}"
        )
    new_decision = Decision(element, decision, reason, author)
    new_decision = _attach_trial(store, stored_character.id, new_decision, trial) if trial else new_decision
    with store.transaction():
        # Repeating the command, as after an apparent failure, must not append a second decision.
        duplicates = (
            existing
            for existing in select_current_decisions(ledgers.get_decision_history(store, stored_character.id))
            if replace(existing, at="") == new_decision
        )
        recorded_decision = next(duplicates, None) or ledgers.append_decision(store, stored_character.id, new_decision)
    refresh_reports(store, stored_character.id)
    return recorded_decision


def resolve_author(store: Store, author_name: str | None, reason: str, entry_description: str) -> str:
    """Return the author of a ledger entry: `author_name`, or else the login name.

    Raises InputError if `reason` is blank or the store is read-only.
    """
    if not reason.strip():
        raise make_input_error(f"is empty, but {entry_description} is recorded with its reason", "--why")
    if store.is_read_only:
        raise make_input_error(f"is read-only, so {entry_description} cannot be recorded there", store.directory)
    return (author_name or "").strip() or getpass.getuser()


def resolve_trial_reference(store: Store, character: str, trial_reference: str) -> tuple[runs.StoredRun, str]:
    """Return the run and trial id of `trial_reference`: RUN/0003, or 0003 in the character's latest run."""
    run_id, _, number = trial_reference.strip().rpartition("/")
    run = runs.get_run(store, run_id or character, include_searches=False)
    if run.character != character:
        raise make_input_error(f"{run.id} is a run on another character", "--trial")
    return run, number.zfill(4)


def _attach_trial(store: Store, character: str, decision: Decision, trial_reference: str) -> Decision:
    """Return `decision` linked to the trial that `trial_reference` names."""
    run, number = resolve_trial_reference(store, character, trial_reference)
    element_trials = {
        candidate.id: candidate
        for candidate in runs.get_trials(store, run.id)
        if decision.element in (*candidate.elements, *candidate.locked_colors)
    }
    if (trial := element_trials.get(number)) is None:
        hint = format_suggestion("", element_trials)
        raise make_input_error(f"{run.id} has no picture '{number}' that changes {decision.element}.{hint}", "--trial")
    return replace(decision, run=run.id, trial=trial.id, variant=trial.variant)
