"""Measured color tolerances, annotated with their provenance, staleness and dissents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from judgekit.analysis.evidence_key import EvidenceKey, normalize_question
from judgekit.analysis.tolerance_selection import (
    ShiftVote,
    apply_dissents,
    get_direction,
    select_current_tolerances,
    select_sweep_dissents,
)
from judgekit.records.errors import InputError
from judgekit.records.ledger_entries import Finding
from judgekit.records.results import RunResult
from judgekit.records.search_results import ColorAxis, Tolerance, find_first_doubt
from judgekit.store import evidence
from judgekit.store.database import Store, load_records
from judgekit.store.digest_cache import get_artwork_digest
from judgekit.store.history import image_digests
from judgekit.store.history.character_history import CharacterHistory
from judgekit.store.history.character_identity import CurrentCharacter
from judgekit.store.history.retractions import is_tolerance_retracted
from judgekit.store.history.shift_votes import iterate_variant_votes, list_sweep_replies
from judgekit.store.history.spec_summary_cache import SpecSummary, parse_character_file
from judgekit.store.history.vote_counts import RunVoteCounts
from judgekit.store.runs import StoredRun


def read_current_tolerances(history: CharacterHistory, current_character: CurrentCharacter) -> list[Tolerance]:
    """Return the current tolerance for each element, axis and direction, reduced to exclude any dissent."""
    tolerances = _read_tolerance_history(history, current_character)
    return apply_dissents(
        _select_measured(tolerances), _read_shift_votes(history, current_character, tolerances), _shift_hex_color
    )


def compare_sweep_with_ledger(
    result: RunResult, history: CharacterHistory, current_character: CurrentCharacter, sweep: StoredRun
) -> RunResult:
    """Return `result` with its tolerances marked as stale or disputed, and a notice where the ledger's differs."""
    if is_sweep_stale(history, current_character, sweep):
        return replace(result, tolerances=[replace(tolerance, stale=True) for tolerance in result.tolerances])
    all_tolerances = _read_tolerance_history(history, current_character)
    votes, selected = _read_shift_votes(history, current_character, all_tolerances), _select_measured(all_tolerances)
    in_ledger = {get_direction(item): item for item in apply_dissents(selected, votes, _shift_hex_color)}
    with_own = {get_direction(item): item for item in (*selected, *result.tolerances)}
    dissents = {
        get_direction(item): item.dissents for item in apply_dissents(list(with_own.values()), votes, _shift_hex_color)
    }
    notices = []
    for tolerance in result.tolerances:
        current = in_ledger.get(get_direction(tolerance))
        if not current or current.stale:
            continue
        subject = f"{tolerance.element}, {tolerance.axis} {'up' if tolerance.limit > 0 else 'down'}"
        if current.run != sweep.id and current.is_confirmed and not tolerance.is_confirmed:
            notices.append(
                f"For {subject}, this sweep is not confirmed, so the ledger keeps {current.run}: {current.summary}."
            )
        elif current.dissents:
            notices.append(f"For {subject}, the ledger's tolerance is {current.summary}.")
    return replace(
        result,
        tolerances=[replace(item, dissents=dissents[get_direction(item)]) for item in result.tolerances],
        notices=[*notices, *result.notices],
    )


def _read_tolerance_history(history: CharacterHistory, current_character: CurrentCharacter) -> list[Tolerance]:
    """Return the unretracted tolerances of the sweeps in the ledger, ordered by when the sweeps were last opened."""
    tolerances = []
    sweeps = (run for run in history.runs if run.kind == "sweep")
    for sweep in sorted(sweeps, key=lambda run: evidence.get_run_opened_at(history.store, run.id)):
        if (counts := history.get_vote_counts(sweep)).is_in_ledger:
            is_stale = is_sweep_stale(history, current_character, sweep)
            tolerances += [
                replace(annotate_tolerance(tolerance, counts), stale=is_stale)
                for tolerance in load_records(Tolerance, sweep.outcome.get("tolerances", []))
                if not is_tolerance_retracted(tolerance, counts, history.retracted_reply_ids)
            ]
    return tolerances


def _select_measured(tolerances: Sequence[Tolerance]) -> list[Tolerance]:
    """Return the current `tolerances`. A sweep that only one judge answered measures none, though it can dissent."""
    return select_current_tolerances([tolerance for tolerance in tolerances if len(tolerance.brackets) >= 2])


def _read_shift_votes(
    history: CharacterHistory, current_character: CurrentCharacter, tolerances: Sequence[Tolerance]
) -> list[ShiftVote]:
    """Return the dissents in the sweeps of `tolerances`, and the votes on color variants. None of them is stale."""
    if not (current := [tolerance for tolerance in tolerances if not tolerance.stale]):
        return []
    evidence_key = EvidenceKey(
        current_character.reference_digest, next(run.question for run in history.runs if run.id == current[0].run)
    )
    entries = history.measured_ledger.get_current_entries(evidence_key, current_character.definitions).values()
    findings = (entry for entry in entries if isinstance(entry, Finding) and not entry.stale)
    return [
        *select_sweep_dissents(list_sweep_replies(history, current), current),
        *iterate_variant_votes(history, findings),
    ]


def _shift_hex_color(color: str, axis: ColorAxis, amount: float) -> str:
    from judgekit.variants.gamut import shift_hex_color  # deferred, because it imports NumPy

    return shift_hex_color(color, axis, amount)


def annotate_tolerance(tolerance: Tolerance, sweep: RunVoteCounts) -> Tolerance:
    """Return `tolerance` with the run id, timestamp and evidence flags of `sweep`."""
    judges = [bracket.judge for bracket in tolerance.brackets]
    return replace(
        tolerance,
        run=sweep.run.id,
        at=sweep.run.valid_since or "",
        screen=len(sweep.question_readers.intersection(judges) if len(judges) >= 2 else sweep.question_readers) < 2,
        weak_control=bool(sweep.weak_control_reason),
        failed_before=sweep.select_previously_failed(judges),
        doubt_from=find_first_doubt(tolerance.brackets),
    )


def is_sweep_stale(history: CharacterHistory, current_character: CurrentCharacter, sweep: StoredRun) -> bool:
    """Return whether the reference, the question or the element's region has changed since `sweep`."""
    if sweep.reference_digest != current_character.reference_digest:
        return True
    same_reference_runs = [
        r
        for r in history.runs
        if r.kind in ("run", "core", "sweep") and r.reference_digest == current_character.reference_digest
    ]
    if any(normalize_question(run.question) != normalize_question(sweep.question) for run in same_reference_runs):
        ledger_runs = [
            run for run in same_reference_runs if run.id == sweep.id or history.get_vote_counts(run).is_in_ledger
        ]
        latest_run = max(ledger_runs, key=lambda run: evidence.get_run_opened_at(history.store, run.id))
        if normalize_question(latest_run.question) != normalize_question(sweep.question):
            return True
    return current_character.spec_summary is not None and not _has_same_region(
        history.store, current_character.spec_summary, sweep
    )


def _has_same_region(store: Store, summary: SpecSummary, sweep: StoredRun) -> bool:
    region = summary.regions.get(sweep.subject)
    if region is None:
        return False
    if "region" in sweep.outcome:
        try:
            digest = get_artwork_digest(store, region.key)
            digest = digest or image_digests.compute_region_digest(
                store, parse_character_file(Path(summary.file), strict=False), sweep.subject
            )
        except InputError:
            return False
        return bool(digest == sweep.outcome["region"])
    # A 0.1.0 sweep has no region digest, and a migration has no art to compute one from. Compare the region's
    # definition and the mask's modification time instead.
    swept_element = sweep.spec["character"]["elements"][sweep.subject]
    return (
        _normalize_region(swept_element) == _normalize_region(region.given)
        and region.painted < datetime.fromisoformat(sweep.started).timestamp()
    )


def _normalize_region(element: Mapping[str, Any]) -> dict[str, object]:
    region = element["region"] or {"layers": element["layers"]}
    return {kind: Path(value).name if kind == "mask" else value for kind, value in region.items() if value}
