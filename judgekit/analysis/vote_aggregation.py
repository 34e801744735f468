"""Aggregation of votes across all valid runs on one reference and question.

Each variant counts with its latest image, and each image with one vote for every qualified judge, which combines
all of that judge's replies on it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from judgekit.analysis.confirmation import RequiredLead, combine_replies, merge_required_leads
from judgekit.analysis.definitions import Definitions
from judgekit.analysis.evidence_key import EvidenceKey
from judgekit.analysis.findings import compute_findings, compute_stack_findings
from judgekit.analysis.impact import attach_impact
from judgekit.analysis.verdicts import compute_verdict, is_unsure_verdict
from judgekit.records.identifiers import normalize_judge_name
from judgekit.records.ledger_entries import PASSING_FINDINGS, Finding, StackFinding
from judgekit.records.trials import Trial, Vote


@dataclass(frozen=True)
class QualifiedVote:
    """A qualified judge's reply on one image."""

    image_identity: str
    vote: Vote
    reply_id: int  # increases with time
    counted_since: str  # timestamp from which the vote counts
    reads_question: bool
    has_failed_before: bool = False
    model: str = ""  # by default the judge's name
    model_index: int = 0  # among the run's judges with this model
    required_lead: RequiredLead = field(default_factory=RequiredLead)  # at the noise that the judge showed in this run
    replaces_earlier: bool = False  # True for people and local models, whose latest answer is their vote

    @property
    def judge_identity(self) -> tuple[str, int]:
        """Return what identifies the judge across runs, whatever its display name."""
        return normalize_judge_name(self.model or self.vote.judge), self.model_index


@dataclass(frozen=True)
class JudgedRun:
    """The trials and qualified votes of a run that counts in the ledger."""

    id: str
    evidence_key: EvidenceKey
    opened_at: str  # when the character file last declared exactly these images
    valid_since: str  # when it became valid
    elements: list[str]
    trials: list[Trial]  # variants and stacks
    qualified_votes: list[QualifiedVote]
    is_likeness_only: bool  # by the protocol's judges; people who join later form their own panel
    has_weak_control: bool = False
    unrendered_elements: Collection[str] = ()
    is_search: bool = False  # a search has images that are not in the character file
    definitions: Definitions = field(default_factory=Definitions)
    unsafe_locks: Collection[str] = ()


class _TrialInRun(NamedTuple):
    trial: Trial
    run: JudgedRun


class VoteAggregator:
    """Aggregates the runs with one evidence key, which can be added in any order."""

    def __init__(self) -> None:
        self._runs: dict[str, JudgedRun] = {}
        self._votes_by_image: dict[str, list[QualifiedVote]] = defaultdict(list)

    @property
    def latest_run(self) -> JudgedRun:
        """Return the most recently opened run."""
        return max(self._runs.values(), key=lambda run: run.opened_at)

    def add_run(self, run: JudgedRun, qualified_votes: Iterable[QualifiedVote]) -> None:
        """Add `run` with `qualified_votes`, which may be a subset of its votes."""
        self._runs[run.id] = run
        for qualified in qualified_votes:
            self._votes_by_image[qualified.image_identity].append(qualified)

    def get_latest_trials(self) -> list[Trial]:
        """Return each variant's latest trial, and the rebuild that belongs to it."""
        return [item.trial for item in self._select_latest_trials().values()]

    def aggregate_findings(self, retracted_reply_ids: Collection[int]) -> tuple[list[Finding], list[StackFinding]]:
        """Return the element findings and stack findings, excluding `retracted_reply_ids`."""
        latest_trials, latest = self._select_latest_trials(), self.latest_run
        declared_variants = {trial.variant for trial in latest.trials}
        trials, panel_trials, readers, previously_failed = [], [], set[str](), {}
        for name, (trial, run) in latest_trials.items():
            combined_votes = self._combine_votes(trial.picture.identity, retracted_reply_ids)
            aggregated = _attach_votes(trial, [qualified.vote for qualified in combined_votes or []])
            # A removed variant that never got a verdict must not block its element's finding.
            is_obsolete = (
                name not in declared_variants and aggregated.verdict == "undecided" and not _has_dissent(aggregated)
            )
            if combined_votes is None or is_obsolete:
                continue
            trial_readers = {qualified.vote.judge for qualified in combined_votes if qualified.reads_question}
            trials.append(aggregated)
            panel_trials += [aggregated] * (len(trial_readers) >= 2 or not run.is_likeness_only)
            readers |= trial_readers
            previously_failed[name] = {
                qualified.vote.judge for qualified in combined_votes if qualified.has_failed_before
            }

        def add_provenance[Entry: (Finding, StackFinding)](entry: Entry) -> Entry:
            runs = [latest_trials[evidence.variant].run for evidence in entry.evidence]
            run = max(runs, key=lambda run: run.opened_at, default=latest)
            return replace(
                entry,
                run=run.id,
                at=run.valid_since,
                trials=sorted(
                    evidence.trial
                    for evidence, source_run in zip(entry.evidence, runs, strict=True)
                    if source_run is run
                ),
                screen=entry.screen if runs else run.is_likeness_only,
                weak_control=any(source_run.has_weak_control for source_run in runs or [run]),
                failed_before=sorted(
                    {judge for evidence in entry.evidence for judge in previously_failed[evidence.variant]}
                ),
                evidence=[
                    replace(evidence, run=source_run.id)
                    for evidence, source_run in zip(entry.evidence, runs, strict=True)
                ],
            )

        elements = list(dict.fromkeys(element for run in (latest, *self._runs.values()) for element in run.elements))
        measured = compute_findings(elements, trials, readers, latest.unrendered_elements)
        stacks = {row.stack: row for row in compute_stack_findings(trials, readers)}
        if 0 < len(panel_trials) < len(trials):
            measured = list(
                map(
                    _prefer_panel_finding,
                    compute_findings(elements, panel_trials, readers, latest.unrendered_elements),
                    measured,
                    strict=True,
                )
            )
            stacks |= {row.stack: row for row in compute_stack_findings(panel_trials, readers)}
        measured = [replace(finding, rank=None) for finding in measured]  # ranked once the current ones are selected
        return [add_provenance(finding) for finding in measured], [add_provenance(row) for row in stacks.values()]

    def _select_latest_trials(self) -> dict[str, _TrialInRun]:
        latest_trials: dict[str, _TrialInRun] = {}
        for run in sorted(self._runs.values(), key=lambda run: run.opened_at):
            trials_by_variant = {trial.variant: trial for trial in run.trials}
            variants_by_image = {trial.picture.identity: trial.variant for trial in run.trials}
            replaced = {
                name
                for name, item in latest_trials.items()
                if _is_replaced(item, run, trials_by_variant, variants_by_image)
            }
            latest_trials = {
                name: item for name, item in latest_trials.items() if not {name, item.trial.locks} & replaced
            }
            for trial in run.trials:
                previous = latest_trials.get(trial.variant)
                if not (
                    previous
                    and run.is_likeness_only
                    and not previous.run.is_likeness_only
                    and _tests_same_change(previous.trial, trial)
                ):
                    latest_trials[trial.variant] = _TrialInRun(trial, run)
        return latest_trials

    def _combine_votes(self, image_identity: str, retracted_reply_ids: Collection[int]) -> list[QualifiedVote] | None:
        """Return each judge's combined vote on an image, or None if no unretracted answer remains."""
        remaining = [
            qualified
            for qualified in self._votes_by_image[image_identity]
            if qualified.reply_id not in retracted_reply_ids
        ]
        if not remaining:
            return None
        votes = sorted(
            (qualified for qualified in remaining if qualified.vote.is_counted_vote),
            key=lambda qualified: (qualified.reply_id, qualified.counted_since),
        )
        if len({qualified.judge_identity for qualified in votes if qualified.reads_question}) >= 2:
            votes = [
                qualified
                for qualified in votes
                if qualified.reads_question or not self._runs[qualified.vote.run].is_likeness_only
            ]
        return sorted(_combine_by_judge(votes), key=lambda qualified: qualified.vote.judge)


def _combine_by_judge(replies: Iterable[QualifiedVote]) -> list[QualifiedVote]:
    """Return one vote for each judge in `replies`, which are in chronological order, under a unique name."""
    identities_by_reply: dict[int, tuple[str, int]] = {}
    by_judge: dict[tuple[str, int], dict[int, QualifiedVote]] = defaultdict(dict)
    for reply in replies:  # a reply that several runs reuse counts once, for the judge that gave it
        by_judge[identities_by_reply.setdefault(reply.reply_id, reply.judge_identity)][reply.reply_id] = reply
    votes_by_name: dict[str, QualifiedVote] = {}
    for (model, index), by_id in sorted(by_judge.items(), key=lambda item: -max(item[1])):
        latest = by_id[max(by_id)]
        counted = [latest] if latest.replaces_earlier else list(by_id.values())
        vote = combine_replies([r.vote for r in counted], merge_required_leads([r.required_lead for r in counted]))
        if vote.judge in votes_by_name:  # the name has since been given to another model
            vote = replace(vote, judge=f"{vote.judge} ({model}{f'#{index + 1}' if index else ''})")
        votes_by_name[vote.judge] = replace(latest, vote=vote)
    return list(votes_by_name.values())


def _is_replaced(
    earlier: _TrialInRun, run: JudgedRun, trials_by_variant: dict[str, Trial], variants_by_image: dict[str, str]
) -> bool:
    trial = earlier.trial
    if trial.variant in trials_by_variant:
        return trials_by_variant[trial.variant].picture.identity != trial.picture.identity
    if trial.locks in trials_by_variant:
        # Each run builds the color locks it needs, so a pass on an older lock does not carry over.
        is_outranked = run.is_likeness_only and not earlier.run.is_likeness_only
        return trial.verdict == "same" and not (trial.unsure or trial.picture.source or is_outranked)
    # The same image under another name is a renamed variant, unless a search rendered it coincidentally.
    is_renamed = trial.picture.identity in variants_by_image and not (
        run.is_search or (earlier.run.is_search and trial.role == "stack")
    )
    return is_renamed and set(trial.elements) <= set(run.elements)


def _tests_same_change(first: Trial, second: Trial) -> bool:
    return (first.role, first.elements, first.change) == (second.role, second.elements, second.change)


def _attach_votes(trial: Trial, votes: list[Vote]) -> Trial:
    answers = {vote.judge: vote.answer for vote in votes}
    verdict = compute_verdict(answers, dict.fromkeys(answers, "qualified"))
    return attach_impact(replace(trial, votes=votes, verdict=verdict, unsure=is_unsure_verdict(verdict, votes)))


def _has_dissent(trial: Trial) -> bool:
    return any(vote.answer == "different" or not vote.sure for vote in trial.votes)


def _prefer_panel_finding(panel_finding: Finding, overall_finding: Finding) -> Finding:
    """Return `panel_finding`, unless it would hide the failure of an image that the panel never judged."""
    inconclusive = (*PASSING_FINDINGS, "untested")
    if not panel_finding.evidence or (
        panel_finding.finding in inconclusive and overall_finding.finding not in inconclusive
    ):
        return replace(overall_finding, screen=overall_finding.screen or bool(panel_finding.evidence))
    return panel_finding
