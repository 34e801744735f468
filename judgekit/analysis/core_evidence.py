"""Evidence that is added to a stored `core` result when it is read: impacts, the user's stacks and the ledger."""

from collections.abc import Sequence
from dataclasses import replace

from judgekit.analysis.findings import pair_with_rebuilds
from judgekit.records.formatting import join_names
from judgekit.records.ledger_entries import StackFinding
from judgekit.records.search_results import CombinationCost, CoreResult
from judgekit.records.trials import Trial


def attach_combination_costs(core: CoreResult, trials: Sequence[Trial]) -> CoreResult:
    """Return `core` with the impact of every stack in `trials`, and of a result that is a single variant."""
    costs = [
        CombinationCost(trial.elements, trial.id, trial.impact, trial.impact_interval)
        for _, trial in pair_with_rebuilds(trials)
        if (trial.role == "stack" or trial.id in core.result_trial_ids)
        and trial.impact is not None
        and trial.impact_interval
    ]
    return replace(core, combinations=sorted(costs, key=lambda cost: (cost.impact, len(cost.elements))))


def merge_declared_stacks(core: CoreResult, stacks: Sequence[StackFinding]) -> CoreResult:
    """Add failed and doubted `stacks` to `core`. The search tries one variant per element; a stack may use others."""
    failed = [row for row in stacks if row.verdict == "different" and row.evidence[-1].trial != core.breaks_trial]
    sentences, contradictions = [core.summary], list(core.contradictions)
    for row in failed:
        drift_clause = ", though something else had changed in it too" * (row.drift == "drifted")
        sentences.append(f"The stack {row.stack} ({' + '.join(row.elements)}) was judged different{drift_clause}.")
        if set(row.elements) <= set(core.can_go):
            sentences.append("So whether these can change together depends on how they are changed.")
            contradictions.append(f"{' + '.join(core.can_go)} was same, yet the stack {row.stack} was different")
    for row in stacks:
        is_doubted = row.unsure or row.verdict == "boundary"
        if is_doubted and set(row.elements) <= set(core.can_go) and row.evidence[-1].trial != core.can_go_trial:
            sentences.append(f"But a judge doubted the stack {row.stack} ({' + '.join(row.elements)}).")
            contradictions.append(f"{' + '.join(core.can_go)} was same, yet the stack {row.stack} was doubted")
    candidate_stacks = [r for r in failed if set(r.elements) <= set(core.candidates) and r.drift != "drifted"]
    if candidate_stacks and not core.breaks:
        smallest = min(candidate_stacks, key=lambda row: len(row.elements))
        breaking = [element for element in core.candidates if element in smallest.elements]
        core = replace(core, breaks=breaking, breaks_trial=smallest.evidence[-1].trial)
    names = [row.stack for row in stacks if row.verdict == "different"]
    return replace(core, summary=" ".join(sentences), contradictions=contradictions, failed_stacks=names)


def merge_ledger_evidence(
    core: CoreResult, failing_elements: Sequence[str], stacks: Sequence[StackFinding]
) -> CoreResult:
    """Add the ledger's contradictions to `core`.

    `failing_elements` do not pass in the ledger, and `stacks` are those on which it differs from the search.
    """
    conflicts = [
        f"the stack {row.stack} ({' + '.join(row.elements)}) "
        + ("was judged different" if row.verdict == "different" else "did not clearly pass")
        for row in stacks
        if set(row.elements) <= set(core.can_go) and (row.unsure or row.verdict in ("different", "boundary"))
    ]
    if failing_elements:
        conflicts.append(f"there is no clear pass for {join_names(failing_elements)} alone")
    if not conflicts:
        return core
    contradictions = [*core.contradictions, *(f"in the ledger, {conflict}" for conflict in conflicts)]
    summary = f"{core.summary} Do not rely on this: with all runs added up, {'; '.join(conflicts)}."
    return replace(core, summary=summary, contradictions=contradictions)
