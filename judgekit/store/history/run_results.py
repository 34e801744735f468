"""Run results, derived from the votes and compared with the ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from judgekit.analysis import findings
from judgekit.analysis.agreement import compute_agreement, compute_proportion
from judgekit.analysis.core_evidence import attach_combination_costs, merge_declared_stacks, merge_ledger_evidence
from judgekit.analysis.evidence_key import EvidenceKey
from judgekit.analysis.impact import list_unranked_score_warnings
from judgekit.analysis.ledger_diff import (
    LedgerEntry,
    LedgerSubject,
    find_ledger_differences,
    get_entry_outcome,
    get_entry_subject,
)
from judgekit.analysis.ledgers import select_current_decisions
from judgekit.analysis.metric_disagreement import find_metric_disagreements
from judgekit.analysis.verdicts import is_control_failure
from judgekit.records.identifiers import compute_fingerprint
from judgekit.records.judging import VOTE_ANSWERS
from judgekit.records.ledger_entries import PASSING_FINDINGS, Finding, StackFinding
from judgekit.records.results import JudgeSummary, RunResult, RunSummary, sum_costs_usd
from judgekit.records.search_results import CoreResult, Tolerance
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS
from judgekit.store import image_cache, ledgers, raters, runs, votes
from judgekit.store.database import Store, get_utc_timestamp, load_record, load_records
from judgekit.store.history import tolerances
from judgekit.store.history.character_history import CharacterHistory
from judgekit.store.history.character_identity import CurrentCharacter
from judgekit.store.history.ledger_reader import get_current_ledger_entries, load_run_character, mark_stale_evidence
from judgekit.store.history.retractions import list_run_retractions
from judgekit.store.history.vote_counts import RunVoteCounts, count_run_votes
from judgekit.store.votes import UsageTotals


def read_run_result(store: Store, run_id: str | None = None) -> RunResult:
    """Return the result of `run_id`, or of the latest run if None."""
    run = runs.get_run(store, run_id)
    history = CharacterHistory(store, run.character)
    result = _build_run_result(store, history.get_vote_counts(run))
    return (
        _compare_with_ledger(result, history, load_run_character(store, run), run)
        if _has_measurements(result)
        else result
    )


def read_run_results(store: Store, character_id: str) -> list[RunResult]:
    """Return the result of every run of one character, oldest first."""
    history = CharacterHistory(store, character_id)
    if not history.runs:
        return []
    current_character = load_run_character(store, history.runs[0])
    return [
        _compare_with_ledger(_build_run_result(store, history.get_vote_counts(run)), history, current_character, run)
        for run in history.runs
    ]


def read_run_summaries(store: Store) -> list[RunSummary]:
    """Return every run, oldest first. An incomplete run's status is derived again, since votes may have arrived."""

    def refresh_status(summary: RunSummary) -> RunSummary:
        if summary.status != "incomplete":
            return summary
        return replace(summary, status=count_run_votes(store, runs.get_run(store, summary.run), {}, ()).status)

    return [refresh_status(summary) for summary in runs.list_stored_runs(store)]


def finalize_run(store: Store, run_id: str) -> RunResult:
    """Store the run's verdicts and status, log a valid run's findings if they are new, and return its result."""
    with store.transaction():
        run = runs.get_run(store, run_id)
        counts = CharacterHistory(store, run.character).get_vote_counts(run)
        runs.save_verdicts(store, run_id, counts.trials)
        runs.update_run(store, run_id, status=counts.status)
        elements, stacks, run_tolerances = _compute_entries(counts)
        answered = [tolerance for tolerance in run_tolerances if len(tolerance.brackets) >= 2]
        entries_fingerprint = compute_fingerprint(
            [[f.element, f.finding, f.trials, f.drift, f.screen, f.weak_control] for f in elements],
            [[s.stack, s.verdict, s.trials, s.drift] for s in stacks],
            [[t.axis, t.limit, t.summary] for t in answered],
            [judge for judge, qualification in counts.qualifications.items() if qualification == "qualified"],
        )
        if counts.status == "valid" and entries_fingerprint != run.entered:
            ledgers.append_measured_entries(store, [*elements, *stacks, *answered])
            runs.update_run(
                store, run_id, entered=entries_fingerprint, valid_since=run.valid_since or get_utc_timestamp()
            )
    return read_run_result(store, run_id)


def _has_measurements(result: RunResult) -> bool:
    return bool(result.measured or result.stacks or result.tolerances or result.core)


def _compare_with_ledger(
    result: RunResult, history: CharacterHistory, current_character: CurrentCharacter, run: runs.StoredRun
) -> RunResult:
    """Return `result` with its stale entries marked and its differences from the current ledger."""
    result = replace(result, retractions=list_run_retractions(history.get_vote_counts(run), history.retractions))
    if result.tolerances:
        return tolerances.compare_sweep_with_ledger(result, history, current_character, run)
    stale = run.reference_digest != current_character.reference_digest
    if _has_measurements(result) and history.get_vote_counts(run).is_in_ledger:
        stale = EvidenceKey(run.reference_digest, run.question) != history.measured_ledger.get_latest_key(
            current_character.reference_digest
        )
        result = mark_stale_evidence(result, history, current_character)
        ledger = get_current_ledger_entries(history, current_character)
        differences = find_ledger_differences(run.id, [*result.measured, *result.stacks], ledger, is_stale=stale)
        core = (
            _compare_core_with_ledger(result.core, result.stacks, ledger) if result.core and not stale else result.core
        )
        result = replace(result, ledger_differs=differences, core=core)
    if not stale:
        return result
    measured, stacks = (
        [replace(f, stale=True, rank=None) for f in result.measured],
        [replace(s, stale=True) for s in result.stacks],
    )
    return replace(result, measured=measured, stacks=stacks)


def _compare_core_with_ledger(
    core: CoreResult, run_stacks: Sequence[StackFinding], ledger: Mapping[LedgerSubject, LedgerEntry]
) -> CoreResult:
    """Add contradicting evidence from other runs, human raters and retractions to a core search's result."""
    failing_elements = [
        element
        for element in core.can_go
        if get_entry_outcome(ledger.get(LedgerSubject(element, False))) not in PASSING_FINDINGS
    ]
    run_outcomes = {(get_entry_subject(row), row.verdict, row.unsure) for row in run_stacks}
    differing_stacks = [
        row
        for subject, row in ledger.items()
        if isinstance(row, StackFinding) and not row.stale and (subject, row.verdict, row.unsure) not in run_outcomes
    ]
    is_panel_result = not any(row.screen for row in run_stacks)
    return merge_ledger_evidence(
        core, failing_elements, [row for row in differing_stacks if not (row.screen and is_panel_result)]
    )


def _compute_entries(counts: RunVoteCounts) -> tuple[list[Finding], list[StackFinding], list[Tolerance]]:
    """Return the findings, stack findings and tolerances from this run's votes alone."""
    run, trials, readers = counts.run, counts.trials, counts.question_readers
    weak_control = bool(counts.weak_control_reason)
    if counts.status == "invalid":
        return [], [], []

    def add_provenance[Entry: (Finding, StackFinding)](entry: Entry) -> Entry:
        return replace(
            entry,
            run=run.id,
            at=run.valid_since or "",
            weak_control=weak_control,
            failed_before=counts.select_previously_failed(vote.judge for item in entry.evidence for vote in item.votes),
            evidence=[replace(item, run=run.id) for item in entry.evidence],
        )

    elements = findings.compute_findings(run.elements, trials, readers, run.unmade) if run.kind == "run" else []
    stacks = findings.compute_stack_findings(trials, readers) if run.kind in ("run", "core") else []
    return (
        [add_provenance(finding) for finding in elements],
        [add_provenance(row) for row in stacks],
        [
            tolerances.annotate_tolerance(tolerance, counts)
            for tolerance in load_records(Tolerance, run.outcome.get("tolerances", []))
        ],
    )


def _build_run_result(store: Store, counts: RunVoteCounts) -> RunResult:
    run, trials = counts.run, counts.trials
    measured, stacks, run_tolerances = _compute_entries(counts)
    usage_totals = votes.get_usage_totals(store, run.id)
    judges = [
        _summarize_judge(stored_judge, counts, usage_totals.get(stored_judge.name)) for stored_judge in counts.judges
    ]
    core = None
    if run.outcome.get("core") and counts.status != "invalid":
        declared_stacks = [row for row in stacks if row.stack in run.spec["character"]["stacks"]]
        core = merge_declared_stacks(load_record(CoreResult, run.outcome["core"]), declared_stacks)
        core = attach_combination_costs(core, trials)
        if len(counts.question_readers) < 2:
            core = replace(
                core, summary=f"{core.summary} This is by likeness alone; only a panel can say what can change."
            )
    uses_instruction = any(stored_judge.reads_question and not stored_judge.is_person for stored_judge in counts.judges)
    return RunResult(
        run=run.id,
        kind=run.kind,
        status=counts.status,
        character=run.character,
        name=run.name,
        question=run.question,
        seed=run.seed,
        started=run.started,
        database=store.database_path.as_posix(),
        report=store.get_report_path(run.id).as_posix(),
        reference=run.reference,
        elements=run.elements,
        judges=judges,
        trials=trials,
        measured=measured,
        stacks=stacks,
        decisions=select_current_decisions(ledgers.get_decision_history(store, run.character)),
        agreement=compute_agreement(
            [[vote.answer for vote in t.votes if vote.is_counted_vote] for t in trials if t.is_tested]
        ),
        # A panel whose judges failed the controls is invalid, not likeness-only.
        screen=(sum(j.reads_question for j in judges) if counts.status == "invalid" else len(counts.question_readers))
        < 2,
        weak_control=counts.weak_control_reason,
        instruction=run.spec["instruction"] if uses_instruction else "",
        notices=[
            *run.notices,
            *(list_unranked_score_warnings(trials) if counts.is_in_ledger else []),
            *counts.warnings,
            *raters.list_unblinding_warnings(store, run.id),
        ],
        invalid_attempts=runs.list_prior_invalid_run_ids(store, run),
        lens_notes=find_metric_disagreements(trials),
        estimate_usd=run.estimate_usd,
        cost_usd=sum_costs_usd(
            [*(judge.cost_usd for judge in judges), *image_cache.get_generation_costs(store, run.id)]
        ),
        tolerances=run_tolerances,
        core=core,
    )


def _summarize_judge(judge: runs.StoredJudge, counts: RunVoteCounts, usage: UsageTotals | None) -> JudgeSummary:
    responses = {request: response for request, response in counts.responses.items() if request.judge == judge.name}
    first_answers = {request.trial: response.answer for request, response in responses.items() if request.repeat == 0}
    replies = counts.replies_by_judge[judge.name]
    tested_answers = [
        vote.answer
        for trial in counts.trials
        for vote in trial.votes
        if trial.is_tested and vote.judge == judge.name and vote.answer in VOTE_ANSWERS
    ]
    controls = [
        (t.role, first_answers[t.id])
        for t in counts.trials
        if t.role in EXPECTED_CONTROL_ANSWERS and t.id in first_answers
    ]
    repeat_agreements = [
        repeat.answer == first.answer for first, *repeats in replies.replies_by_trial.values() for repeat in repeats
    ]
    qualification, usage = counts.qualifications[judge.name], usage or UsageTotals(judge.name, 0, 0, 0.0, 0, 0)
    return JudgeSummary(
        name=judge.name,
        model=judge.model,
        qualified=qualification == "qualified",
        controls_passed=sum(answer == EXPECTED_CONTROL_ANSWERS[role] for role, answer in controls)
        - list(replies.closing_statuses.values()).count("failed"),
        waiting=qualification == "waiting",
        reads_question=judge.reads_question,
        said_same=compute_proportion(tested_answers.count("same"), len(tested_answers)),
        steady=compute_proportion(sum(repeat_agreements), len(repeat_agreements)),
        refusals=sum(response.answer == "refused" for response in responses.values()),
        failures=usage.failures,
        answered_as=sorted({response.model for response in responses.values() if response.model}),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=None if usage.unpriced_calls else usage.priced_usd,
        reused_votes=sum(response.is_reused for response in responses.values()),
        stopped=judge.stopped,
        knew_character=judge.knew_character,
        is_person=judge.is_person,
        controls_asked=max(len(controls), len(EXPECTED_CONTROL_ANSWERS)),
        failed_before=counts.count_prior_failures(judge.name),
        abstained=qualification == "failed"
        and not (replies.disqualification or any(is_control_failure(*control) for control in controls)),
        disqualification=replies.disqualification,
    )
