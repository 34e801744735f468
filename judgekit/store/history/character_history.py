"""A character's stored runs and retractions, converted to the inputs of the ledger analysis."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from judgekit.analysis.evidence_key import EvidenceKey
from judgekit.analysis.ledgers import MeasuredLedger, RetractedReplies
from judgekit.analysis.vote_aggregation import JudgedRun, QualifiedVote
from judgekit.records.identifiers import normalize_judge_name
from judgekit.records.ledger_entries import PASSING_FINDINGS, Finding, FindingName
from judgekit.records.trials import Trial, Vote
from judgekit.store import evidence, raters
from judgekit.store.database import Store
from judgekit.store.history.control_results import get_prior_failures_by_run
from judgekit.store.history.vote_counts import RunVoteCounts, count_run_votes
from judgekit.store.runs import StoredRun, get_run
from judgekit.store.votes import JudgeRequest


class CharacterHistory:
    """Reads one character's runs on demand, and caches their vote counts."""

    def __init__(self, store: Store, character_id: str) -> None:
        self.store, self.character_id = store, character_id
        self.stored_retractions = [RetractedReplies(*row) for row in evidence.get_retractions(store, character_id)]
        withdrawals = [RetractedReplies(*row) for row in raters.get_withdrawals(store, character_id)]
        self.retractions = [*self.stored_retractions, *withdrawals]
        self.retracted_reply_ids = {reply_id for retracted in self.retractions for reply_id in retracted.reply_ids}
        self._failures_by_run = get_prior_failures_by_run(store, character_id)
        self._vote_counts: dict[str, RunVoteCounts] = {}

    @cached_property
    def runs(self) -> list[StoredRun]:
        """Return the character's runs, oldest first."""
        return [get_run(self.store, run_id) for run_id in self._failures_by_run if run_id]

    @cached_property
    def judged_runs(self) -> list[JudgedRun]:
        """Return the runs that findings come from. Sweeps test deliberate extremes, and give tolerances instead."""
        run_counts = (
            self._get_ledger_counts(run) for run in self.runs if run.kind in ("run", "core") and run.status != "invalid"
        )
        return [self._build_judged_run(counts) for counts in run_counts if counts.is_in_ledger]

    @cached_property
    def measured_ledger(self) -> MeasuredLedger:
        """Return the ledger that aggregates `judged_runs`, with retractions applied."""
        return MeasuredLedger(self.judged_runs, self.retractions)

    def get_vote_counts(self, run: StoredRun) -> RunVoteCounts:
        """Return the counted votes of `run`, with each image's origin set to its canonical digest."""
        if run.id not in self._vote_counts:
            counts = count_run_votes(self.store, run, self._failures_by_run[run.id], self.retracted_reply_ids)
            self._vote_counts[run.id] = replace(
                counts, trials=[self._with_canonical_origin(trial) for trial in counts.trials]
            )
        return self._vote_counts[run.id]

    def _get_ledger_counts(self, run: StoredRun) -> RunVoteCounts:
        """Return the counts with undone answers restored: the history holds each vote, and then its withdrawal."""
        if not (undone := evidence.get_undone_votes(self.store, run.id)):
            return self.get_vote_counts(run)
        counts = count_run_votes(self.store, run, self._failures_by_run[run.id], self.retracted_reply_ids, undone)
        return replace(counts, trials=[self._with_canonical_origin(trial) for trial in counts.trials])

    @cached_property
    def canonical_images(self) -> dict[str, str]:
        """Return the canonical digest of each image, so that a new canvas or JPEG quality loses no votes."""
        return _map_canonical_images(evidence.get_trial_images(self.store, self.character_id))

    def _with_canonical_origin(self, trial: Trial) -> Trial:
        image = trial.picture
        return replace(trial, picture=replace(image, origin=self.canonical_images.get(image.image, image.image)))

    def get_failing_elements(self, unfinished_counts: RunVoteCounts) -> dict[str, FindingName]:
        """Return the elements, with their findings, that will not pass once the unfinished run is in the ledger."""
        added_run = self._build_judged_run(unfinished_counts)
        entries = MeasuredLedger(
            [*(r for r in self.judged_runs if r.id != added_run.id), added_run], self.retractions
        ).get_current_entries(added_run.evidence_key)
        findings = (entry for entry in entries.values() if isinstance(entry, Finding) and not entry.stale)
        return {entry.element: entry.finding for entry in findings if entry.finding not in PASSING_FINDINGS}

    def _build_judged_run(self, counts: RunVoteCounts) -> JudgedRun:
        run = counts.run
        opened_at = evidence.get_run_opened_at(self.store, run.id)
        valid_since = run.valid_since or max(
            [opened_at, *(response.timestamp for response in counts.responses.values())]
        )
        return JudgedRun(
            run.id,
            EvidenceKey(run.reference_digest, run.question),
            opened_at,
            valid_since,
            list(run.elements),
            [trial for trial in counts.trials if trial.is_tested],
            list(self._iterate_qualified_votes(counts, valid_since)),
            is_likeness_only=len(counts.question_readers & counts.protocol_judge_names) < 2,
            has_weak_control=bool(counts.weak_control_reason),
            unrendered_elements=run.unmade,
            is_search=run.kind == "core",
            definitions=run.definitions,
            unsafe_locks=run.unsafe_locks,
        )

    def _iterate_qualified_votes(self, counts: RunVoteCounts, valid_since: str) -> Iterator[QualifiedVote]:
        has_people = any(judge.is_person for judge in counts.judges)
        corrected = evidence.get_corrected_votes(self.store, counts.run.id) if has_people else {}
        finished_at = dict.fromkeys(counts.qualifications, valid_since)
        for request, latest in counts.responses.items():
            finished_at[request.judge] = max(finished_at[request.judge], corrected.get(request, [latest])[0].timestamp)
        readers, run_id = counts.question_readers, counts.run.id
        models = [normalize_judge_name(judge.model) for judge in counts.judges]
        for index, judge in enumerate(counts.judges):
            judge_replies = counts.replies_by_judge[judge.name]
            has_failed_before = bool(counts.count_prior_failures(judge.name))
            for trial, reply in _iterate_counted_replies(counts, judge.name):
                request = JudgeRequest(trial.id, judge.name, reply.repeat)
                for response in [*corrected.get(request, []), counts.responses[request]]:
                    assert response.answer and response.reply_id
                    yield QualifiedVote(
                        trial.picture.identity,
                        replace(
                            reply,
                            answer=response.answer,
                            reason=response.reason,
                            sure=response.is_confident,
                            retracted=False,
                            run=run_id,
                        ),
                        response.reply_id,
                        max(finished_at[judge.name], response.timestamp),
                        judge.name in readers,
                        has_failed_before,
                        model=judge.model,
                        model_index=models[:index].count(models[index]),
                        required_lead=judge_replies.required_lead,
                        replaces_earlier=judge.is_person
                        or not (judge.reads_question or judge_replies.closing_statuses),
                    )


def _iterate_counted_replies(counts: RunVoteCounts, judge_name: str) -> Iterator[tuple[Trial, Vote]]:
    """Yield a qualified judge's replies on variants and stacks, but none that follows an abstention."""
    voted_trial_ids = counts.replies_by_judge[judge_name].replies_by_trial
    for trial in counts.trials:
        for reply in trial.replies if trial.is_tested else []:
            if reply.judge == judge_name and reply.counted and (trial.id in voted_trial_ids or not reply.repeat):
                yield trial, reply


def _map_canonical_images(rows: Iterable[evidence.TrialImageRow]) -> dict[str, str]:
    """Map each image digest to the first one with the same source. `rows` must list a run's color locks last."""
    canonical_digests: dict[str, str] = {}
    by_source: dict[Hashable, str] = {}
    by_variant: dict[tuple[str, str | None], str] = {}
    for row in rows:
        # A color lock is derived from the blinded image, so it is identified by the variant that it rebuilds.
        is_lock = bool(row.origin and row.locks and not row.source)
        source = (by_variant.get((row.run, row.locks)), *row.locked_colors) if is_lock else row.origin or row.image
        canonical = canonical_digests.setdefault(row.image, by_source.get(source, row.image))
        by_source.setdefault(source, canonical)
        by_variant[row.run, row.variant] = canonical
    return canonical_digests
