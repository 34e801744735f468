"""The retractions that apply to a run's trials and tolerances."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from judgekit.analysis.ledgers import RetractedReplies
from judgekit.records.ledger_entries import Retraction
from judgekit.records.search_results import Tolerance
from judgekit.store.history.vote_counts import RunVoteCounts


def list_run_retractions(counts: RunVoteCounts, retractions: Iterable[RetractedReplies]) -> list[Retraction]:
    """Return each of `retractions` once for each trial of the run that it affects, with that `run` and `trial`."""
    return [
        replace(retracted.retraction, run=counts.run.id, trial=trial_id)
        for retracted in retractions
        for trial_id in sorted(_find_affected_trial_ids(counts, retracted.reply_ids))
    ]


def is_tolerance_retracted(tolerance: Tolerance, sweep: RunVoteCounts, retracted_reply_ids: Collection[int]) -> bool:
    """Return whether any reply behind `tolerance` was retracted. Each step of a search depends on the earlier ones."""
    affected_trial_ids = _find_affected_trial_ids(sweep, retracted_reply_ids)
    return any(trial_id in affected_trial_ids for _, trial_id in tolerance.filmstrip)


def _find_affected_trial_ids(counts: RunVoteCounts, reply_ids: Collection[int]) -> set[str]:
    return {request.trial for request, response in counts.responses.items() if response.reply_id in reply_ids}
