"""Which elements new art must keep and which it may change, as pure functions of the two ledgers."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from judgekit.analysis.impact import rank_findings
from judgekit.records.ledger_entries import Evidence, Finding, Ledger, StackFinding
from judgekit.report.display_labels import classify_element


@dataclass(frozen=True)
class ElementConstraints:
    """A partition of a character's elements. Each list is ordered by importance, highest first.

    Attributes:
        identity: Elements that a panel found to carry identity.
        kept: Other elements with a "keep" decision.
        unchanged: Elements that nothing frees, or that are withheld because of a failed or doubted stack.
        changeable: Elements that are firmly `droppable`.
        dropped: Elements with a "drop" decision.
    """

    identity: list[str]
    kept: list[str]
    unchanged: list[str]
    changeable: list[str]
    dropped: list[str]


def compute_element_constraints(elements: Collection[str], ledger: Ledger) -> ElementConstraints:
    """Partition `elements`, so that `changeable` and `dropped` together contain no failed or doubted stack.

    Where they would, the stack's most important element is withheld; one without a "drop" decision if there is any.
    """
    findings = {finding.element: finding for finding in ledger.measured}
    decisions = {decision.element: decision.decision for decision in ledger.decisions}
    ordered = sort_by_importance(elements, ledger.measured)
    dropped = [element for element in ordered if decisions.get(element) == "drop"]
    changeable = [
        element
        for element in ordered
        if element not in decisions
        and (finding := findings.get(element))
        and finding.finding == "droppable"
        and is_firm_pass(finding)
    ]
    # A stale or likeness-only failure also counts: no later evidence has shown that the combination is safe.
    unsafe_sets = [set(stack.elements) for stack in ledger.stacks if is_failed_or_doubted(stack)]
    freed: set[str] = set()
    for element in (*reversed(dropped), *reversed(changeable)):
        if not any(element in members and members <= freed | {element} for members in unsafe_sets):
            freed.add(element)
    fixed = [element for element in ordered if element not in freed]
    identity = [element for element in fixed if classify_element(findings.get(element)) == "stay"]
    kept = [element for element in fixed if element not in identity and decisions.get(element) == "keep"]
    return ElementConstraints(
        identity,
        kept,
        [element for element in fixed if element not in (*identity, *kept)],
        [element for element in changeable if element in freed],
        [element for element in dropped if element in freed],
    )


def sort_by_importance(elements: Collection[str], measured: Iterable[Finding]) -> list[str]:
    """Return `elements` with those that carry identity first, then by current rank, then in their given order."""
    ranked = rank_findings([finding for finding in measured if finding.element in elements])
    findings = {finding.element: finding for finding in ranked}

    def get_sort_key(element: str) -> tuple[bool, float]:
        finding = findings.get(element)
        return classify_element(finding) != "stay", finding.rank if finding and finding.rank else math.inf

    return sorted(elements, key=get_sort_key)


def is_firm_pass(finding: Finding) -> bool:
    """Return whether a panel passed every variant with sure, confirmed and current votes, under sound controls."""
    if finding.finding not in ("droppable", "tolerant") or finding.stale or finding.screen or finding.weak_control:
        return False
    evidence = _select_effective_evidence(finding.evidence)
    return bool(evidence) and all(
        item.verdict == "same"
        and not (item.unsure or item.screen)
        and all(vote.sure and vote.confirmed for vote in item.votes)
        for item in evidence
    )


def is_failed_or_doubted(stack: StackFinding) -> bool:
    """Return whether any judge rejected `stack` or was unsure of it, even if it has no verdict yet."""
    votes = (vote for item in _select_effective_evidence(stack.evidence) for vote in item.votes)
    return (
        stack.verdict in ("different", "boundary")
        or stack.unsure
        or any(vote.answer == "different" or not vote.sure for vote in votes)
    )


def select_minimal_unsafe_stacks(stacks: Iterable[StackFinding], elements: Collection[str]) -> list[StackFinding]:
    """Return the current failed or doubted stacks of `elements` that no earlier one in the result is a subset of.

    The order is a panel's before a likeness check's, failed before doubted, then smallest first. This reduces the
    steps of a `core` search to its result.
    """
    candidates = [
        stack
        for stack in stacks
        if is_failed_or_doubted(stack) and not stack.stale and all(element in elements for element in stack.elements)
    ]
    minimal: list[StackFinding] = []
    for stack in sorted(candidates, key=lambda item: (item.screen, item.verdict != "different", len(item.elements))):
        if not any(set(earlier.elements) <= set(stack.elements) for earlier in minimal):
            minimal.append(stack)
    return minimal


def _select_effective_evidence(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Return `evidence` without the images that a color-locked rebuild supersedes."""
    superseded_variants = {item.locks for item in evidence}
    return [item for item in evidence if item.variant not in superseded_variants]
