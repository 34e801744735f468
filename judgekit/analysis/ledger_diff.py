"""Explanations of why two entries of the measured ledger differ, in terms of votes and images."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from judgekit.records.formatting import format_count, join_names
from judgekit.records.identifiers import normalize_judge_name
from judgekit.records.ledger_entries import (
    Evidence,
    Finding,
    LedgerDifference,
    LedgerRevision,
    Retraction,
    StackFinding,
)
from judgekit.records.trials import Vote

type LedgerEntry = Finding | StackFinding
type _EvidenceVotes = list[tuple[Evidence, Vote]]

MAX_EXPLAINED_IMAGES = 4
_REDEFINED_SENTENCE = "Its region or recipe has changed."


class LedgerSubject(NamedTuple):
    """The element or stack that a ledger entry is about."""

    name: str
    is_stack: bool


def get_entry_subject(entry: LedgerEntry) -> LedgerSubject:
    """Return the element or stack that `entry` is about."""
    return LedgerSubject(entry.element, False) if isinstance(entry, Finding) else LedgerSubject(entry.stack, True)


def get_entry_outcome(entry: LedgerEntry | None) -> str:
    """Return an element's finding or a stack's verdict; "untested" if `entry` is None."""
    if entry is None:
        return "untested"
    return entry.finding if isinstance(entry, Finding) else entry.verdict


def build_revision(
    subject: LedgerSubject,
    old: LedgerEntry | None,
    new: LedgerEntry | None,
    cause: str | Retraction,
    timestamp: str,
    *,
    is_rebased: bool,
    is_redefined: bool = False,
) -> LedgerRevision:
    """Return the revision that explains the change from `old` to `new`.

    `cause` is a run id or a retraction. `is_rebased` means that the entries have different references or questions,
    and `is_redefined` that a region or a recipe behind `old` has changed.
    """
    before, after = (entry.evidence if entry else [] for entry in (old, new))
    added_votes, removed_votes = _subtract_votes(after, [] if is_rebased else before), _subtract_votes(before, after)
    if isinstance(cause, Retraction):
        target = f"The vote of {cause.judge} on {cause.variant}" if cause.judge else cause.variant
        sentences = [f"{target} was retracted by {cause.who}: {cause.why}"]
        changed_votes, run_id = (
            [(item, vote) for item, vote in removed_votes if cause.variant in (item.variant, item.locks)],
            "",
        )
    else:
        sentences = (
            ["The reference or the question changed."] if is_rebased else _describe_replaced_images(before, after)
        )
        if is_redefined and not sentences:
            sentences = [_REDEFINED_SENTENCE]
        sentences = [*sentences, *_describe_votes(added_votes, cause)] or [_explain_without_new_votes(old, new)]
        changed_votes, run_id = added_votes or removed_votes, cause
    judges = sorted({vote.judge for _, vote in changed_votes})
    return LedgerRevision(
        *subject,
        get_entry_outcome(old) if old else None,
        get_entry_outcome(new),
        " ".join(sentences),
        judges,
        run_id,
        timestamp,
    )


def find_ledger_differences(
    run_id: str, run_entries: Iterable[LedgerEntry], ledger: Mapping[LedgerSubject, LedgerEntry], *, is_stale: bool
) -> list[LedgerDifference]:
    """Return an explanation for each of `run_entries` whose outcome differs from the ledger's.

    `is_stale` means that the run's reference or question is not the current one. Otherwise an entry is stale
    because of its region or recipe.
    """
    differences = []
    for run_entry in run_entries:
        ledger_entry = ledger.get(subject := get_entry_subject(run_entry))
        if get_entry_outcome(ledger_entry) == get_entry_outcome(run_entry):
            continue
        evidence = ledger_entry.evidence if ledger_entry else []
        if is_stale and not (ledger_entry and ledger_entry.stale):
            sentences = [
                "The reference or the question has changed since this run.",
                *_describe_votes(_list_votes(evidence), run_id),
            ]
        elif run_entry.stale and not is_stale:
            replaced = _describe_replaced_images(run_entry.evidence, evidence)
            sentences = [*(replaced or [_REDEFINED_SENTENCE]), *_describe_votes(_list_votes(evidence), run_id)]
        elif ledger_entry and ledger_entry.stale and not is_stale:
            sentences = [f"The ledger has only the evidence of {ledger_entry.run}, which is stale."]
        else:
            sentences = _explain_difference(run_id, run_entry, ledger_entry)
        differences.append(
            LedgerDifference(
                *subject,
                get_entry_outcome(run_entry),
                get_entry_outcome(ledger_entry),
                " ".join(sentences),
                evidence,
                isinstance(ledger_entry, Finding) and ledger_entry.carries_identity,
            )
        )
    return differences


def _explain_difference(run_id: str, run_entry: LedgerEntry, ledger_entry: LedgerEntry | None) -> list[str]:
    evidence = ledger_entry.evidence if ledger_entry else []
    retracted = [(item, vote) for item, vote in _list_votes(run_entry.evidence) if vote.retracted]
    retracted_variants = join_names(dict.fromkeys(item.variant for item, _ in retracted))
    is_outranked = (
        ledger_entry and evidence and not ledger_entry.screen and _subtract_votes(run_entry.evidence, evidence)
    )
    sentences = (
        [f"Votes on {retracted_variants} were retracted."]
        if retracted
        else _describe_replaced_images(run_entry.evidence, evidence)
    )
    sentences += _describe_votes(_subtract_votes(evidence, run_entry.evidence), run_id)
    if is_outranked and (run_entry.screen or not sentences):
        sentences.append("A panel outranks a likeness check.")
    return sentences or [_explain_without_new_votes(run_entry, ledger_entry)]


def _list_votes(evidence: Sequence[Evidence]) -> _EvidenceVotes:
    return [(item, vote) for item in evidence for vote in item.votes]


def _subtract_votes(first: Sequence[Evidence], second: Sequence[Evidence]) -> _EvidenceVotes:
    """Return the votes in `first` that are not in `second`."""

    def get_vote_key(item: Evidence, vote: Vote) -> object:
        return item.picture.identity, normalize_judge_name(vote.judge), vote.answer, vote.sure

    excluded_keys = {get_vote_key(*pair) for pair in _list_votes(second)}
    return [pair for pair in _list_votes(first) if get_vote_key(*pair) not in excluded_keys]


def _describe_replaced_images(before: Sequence[Evidence], after: Sequence[Evidence]) -> list[str]:
    previous_identities = {item.variant: item.picture.identity for item in before}
    changed = [
        item.variant
        for item in after
        if not item.locks and previous_identities.get(item.variant) not in (None, item.picture.identity)
    ]
    return [f"The picture of {join_names(changed)} was replaced."] if changed else []


def _describe_votes(votes: _EvidenceVotes, run_id: str) -> list[str]:
    """Describe `votes` per variant. Images that did not clearly pass come first, since they decide a finding."""
    answers: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for item, vote in sorted(votes, key=lambda pair: pair[0].verdict == "same" and not pair[0].unsure):
        run_suffix = "" if vote.run in ("", run_id) else f" in {vote.run}"
        answers[item.variant][f"{vote.answer}{'' if vote.sure else ' (unsure)'}{run_suffix}"].append(vote.judge)
    sentences = [
        f"On {variant}, {'; '.join(f'{join_names(judges)} said {answer}' for answer, judges in by_answer.items())}."
        for variant, by_answer in answers.items()
    ]
    omitted_count = len(sentences) - MAX_EXPLAINED_IMAGES
    return sentences[:MAX_EXPLAINED_IMAGES] + [f"There are votes on {format_count(omitted_count, 'more picture')}."] * (
        omitted_count > 0
    )


def _explain_without_new_votes(old: LedgerEntry | None, new: LedgerEntry | None) -> str:
    before, after = ({item.variant: item.drift for item in entry.evidence} if entry else {} for entry in (old, new))
    if removed_variants := [variant for variant in before if variant not in after]:
        if get_entry_outcome(old) == "implicated":
            return f"The evidence on {join_names(removed_variants)} no longer points to this color."
        return f"The votes on {join_names(removed_variants)} no longer count here."
    if remeasured_variants := [variant for variant, drift in after.items() if before.get(variant, drift) != drift]:
        return f"What else had changed in {join_names(remeasured_variants)} was measured anew."
    return "No vote differs; a variant is described differently, or lacks a picture or a verdict."
