"""Selection of the current ledger entries, and replay of their history. All histories are oldest first."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from judgekit.analysis.definitions import CurrentDefinitions, Definitions
from judgekit.analysis.evidence_key import EvidenceKey
from judgekit.analysis.ledger_diff import (
    LedgerEntry,
    LedgerSubject,
    build_revision,
    get_entry_outcome,
    get_entry_subject,
)
from judgekit.analysis.vote_aggregation import JudgedRun, QualifiedVote, VoteAggregator
from judgekit.records.ledger_entries import PASSING_FINDINGS, Decision, LedgerRevision, Retraction
from judgekit.records.trials import Trial

_TrialKeys = frozenset[tuple[str, str]]  # (run id, variant) pairs


@dataclass(frozen=True)
class RetractedReplies:
    """A retraction with the ids of the replies that it excludes."""

    retraction: Retraction
    reply_ids: frozenset[int]


class MeasuredLedger:
    """A character's aggregated evidence for every reference and question that it has had.

    A `definitions` argument holds the regions and recipes in the character file; None stands for the latest run's.
    """

    def __init__(self, runs: Iterable[JudgedRun] = (), retracted: Iterable[RetractedReplies] = ()) -> None:
        self._runs: dict[str, JudgedRun] = {}
        self._votes_by_run: dict[str, list[QualifiedVote]] = defaultdict(list)
        self._entries: dict[tuple[EvidenceKey, _TrialKeys], list[LedgerEntry]] = {}
        self._retracted_reply_ids: set[int] = set()
        for run in runs:
            self.add_run(run, run.qualified_votes)
        for retraction in retracted:
            self.retract_replies(retraction.reply_ids)

    def add_run(self, run: JudgedRun, qualified_votes: Iterable[QualifiedVote]) -> None:
        """Add `run` with `qualified_votes`, which may be a subset of its votes."""
        self._runs[run.id] = run
        self._votes_by_run[run.id] += qualified_votes
        self._entries = {key: entries for key, entries in self._entries.items() if key[0] != run.evidence_key}

    def retract_replies(self, reply_ids: Iterable[int]) -> None:
        """Exclude `reply_ids` from all entries."""
        self._retracted_reply_ids.update(reply_ids)
        self._entries.clear()

    def get_latest_key(self, reference_digest: str | None = None) -> EvidenceKey | None:
        """Return the key of the latest run on `reference_digest` (on any reference if None), or None."""
        keys = self._list_keys_latest_first()
        return next((key for key in keys if reference_digest in (None, key.reference_digest)), None)

    def get_current_entries(
        self, evidence_key: EvidenceKey | None, definitions: Definitions | None = None
    ) -> dict[LedgerSubject, LedgerEntry]:
        """Return the best entry per subject. Current evidence outranks stale, then panel likeness-only."""
        stale_trials = self.find_stale_trials(evidence_key, definitions)
        declared_variants = self._merge_definitions(definitions).declared_variants
        candidates: dict[LedgerSubject, list[LedgerEntry]] = defaultdict(list)
        for key in self._list_keys_latest_first():
            entries = self._get_entries(key, frozenset())
            if key == evidence_key:
                pending_subjects = _find_pending_subjects(entries, stale_trials, declared_variants)
                for entry in self._get_entries(key, stale_trials):
                    # A pass on some variants says nothing about another that must be judged again.
                    subject = get_entry_subject(entry)
                    if not (subject in pending_subjects and get_entry_outcome(entry) in PASSING_FINDINGS):
                        candidates[subject].append(entry)
            for entry in entries if key != evidence_key or stale_trials else []:
                candidates[get_entry_subject(entry)].append(replace(entry, stale=True))
        return {subject: min(entries, key=_rank_entry) for subject, entries in candidates.items()}

    def find_stale_trials(self, evidence_key: EvidenceKey | None, definitions: Definitions | None = None) -> _TrialKeys:
        """Return (run id, variant) for each trial on `evidence_key` whose region or recipe has changed since."""
        current = self._merge_definitions(definitions)
        return frozenset(
            (run.id, variant)
            for run in self._runs.values()
            if run.evidence_key == evidence_key
            for variant in current.find_stale_variants(run.trials, run.definitions, run.unsafe_locks)
        )

    def get_trials_by_variant(
        self, evidence_key: EvidenceKey | None, definitions: Definitions | None = None
    ) -> dict[str, list[Trial]]:
        """Return the trials that retracting each variant would exclude: the image that counts, and its rebuild."""
        sources = [(key, _TrialKeys()) for key in self._list_keys_latest_first()]
        if evidence_key:
            stale_trials = self.find_stale_trials(evidence_key, definitions)
            sources = [(evidence_key, stale_trials), (evidence_key, _TrialKeys()), *sources]
        trials_by_variant: dict[str, list[Trial]] = {}
        for source in dict.fromkeys(sources):
            source_trials = defaultdict(list)
            for trial in self._build_aggregator(*source).get_latest_trials():
                for name in filter(None, (trial.variant, trial.locks)):
                    source_trials[name].append(trial)
            trials_by_variant = source_trials | trials_by_variant
        return trials_by_variant

    def _get_entries(self, key: EvidenceKey, excluded_trials: _TrialKeys) -> list[LedgerEntry]:
        if (key, excluded_trials) not in self._entries:
            aggregator = self._build_aggregator(key, excluded_trials)
            elements, stacks = aggregator.aggregate_findings(self._retracted_reply_ids)
            self._entries[key, excluded_trials] = [*elements, *stacks]
        return self._entries[key, excluded_trials]

    def _build_aggregator(self, key: EvidenceKey, excluded_trials: _TrialKeys) -> VoteAggregator:
        """Return the aggregator of the runs on `key`. An excluded trial's votes count if another shows its image."""
        aggregator = VoteAggregator()
        for run in self._runs.values():
            if run.evidence_key == key:
                trials = [trial for trial in run.trials if (run.id, trial.variant) not in excluded_trials]
                aggregator.add_run(replace(run, trials=trials), self._votes_by_run[run.id])
        return aggregator

    def _merge_definitions(self, definitions: Definitions | None) -> CurrentDefinitions:
        versions = [run.definitions for run in sorted(self._runs.values(), key=lambda run: run.opened_at)]
        return CurrentDefinitions([*versions, definitions] if definitions else versions)

    def _list_keys_latest_first(self) -> list[EvidenceKey]:
        runs = sorted(self._runs.values(), key=lambda run: run.opened_at, reverse=True)
        return list(dict.fromkeys(run.evidence_key for run in runs))


def has_stale_evidence(entry: LedgerEntry, stale_trials: _TrialKeys) -> bool:
    """Return whether any evidence of `entry` is among `stale_trials`, which are (run id, variant) pairs."""
    return any((item.run, item.variant) in stale_trials for item in entry.evidence)


def _find_pending_subjects(
    entries: Iterable[LedgerEntry], stale_trials: _TrialKeys, declared_variants: Collection[str]
) -> set[LedgerSubject]:
    """Return the subjects with a variant that is still declared, and whose latest trial is stale."""
    return {
        get_entry_subject(entry)
        for entry in entries
        for item in entry.evidence
        if (item.run, item.variant) in stale_trials and item.variant in declared_variants
    }


def _rank_entry(entry: LedgerEntry) -> tuple[bool, bool, bool]:
    has_votes = any(item.votes for item in entry.evidence)
    return not has_votes, entry.stale, entry.screen and has_votes


def replay_ledger(
    runs: Sequence[JudgedRun], retracted: Sequence[RetractedReplies]
) -> tuple[list[LedgerEntry], list[LedgerRevision]]:
    """Return every entry that the measured ledger has held, and every change of a finding or stack verdict."""
    keys_by_run = {run.id: run.evidence_key for run in runs}
    past_entries: list[LedgerEntry] = []
    revisions: list[LedgerRevision] = []
    before: dict[LedgerSubject, LedgerEntry] = {}
    for timestamp, cause, ledger in _iterate_states(runs, retracted):
        evidence_key = ledger.get_latest_key()
        after, stale_trials = ledger.get_current_entries(evidence_key), ledger.find_stale_trials(evidence_key)
        for subject in {**before, **after}:
            old, new = before.get(subject), after.get(subject)
            if new and not (old and replace(old, stale=new.stale) == new):
                past_entries.append(new)
            is_rebased = bool(old and new and old.evidence and keys_by_run[old.run] != keys_by_run[new.run])
            is_initial_placeholder = old is None and new is not None and not new.evidence
            if not is_initial_placeholder and (is_rebased or get_entry_outcome(old) != get_entry_outcome(new)):
                is_redefined = bool(old and not old.stale and has_stale_evidence(old, stale_trials))
                revisions.append(
                    build_revision(
                        subject, old, new, cause, timestamp, is_rebased=is_rebased, is_redefined=is_redefined
                    )
                )
        before = after
    return past_entries, revisions


def _iterate_states(
    runs: Sequence[JudgedRun], retracted: Sequence[RetractedReplies]
) -> Iterator[tuple[str, str | Retraction, MeasuredLedger]]:
    """Yield (timestamp, cause, ledger) after each run, late rater, corrected answer and retraction."""
    steps: list[tuple[str, JudgedRun | RetractedReplies, list[QualifiedVote]]] = [
        (r.retraction.at, r, []) for r in retracted
    ]
    for run in runs:
        by_time: dict[str, list[QualifiedVote]] = defaultdict(list, {run.valid_since: []})
        for qualified_vote in run.qualified_votes:
            by_time[qualified_vote.counted_since].append(qualified_vote)
        steps += [(timestamp, run, qualified_votes) for timestamp, qualified_votes in by_time.items()]
    ledger = MeasuredLedger()
    for timestamp, step, qualified_votes in sorted(steps, key=lambda step: step[0]):
        if isinstance(step, RetractedReplies):
            ledger.retract_replies(step.reply_ids)
            yield timestamp, step.retraction, ledger
        else:
            ledger.add_run(step, qualified_votes)
            yield timestamp, step.id, ledger


def select_current_decisions(history: Iterable[Decision]) -> list[Decision]:
    """Return the latest decision on each element."""
    return list({decision.element: decision for decision in history}.values())
