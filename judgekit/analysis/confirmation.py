"""Confirmation: how a judge's replies on one image combine into a vote, and how many more the vote needs.

A vote is confirmed once one answer leads the other by enough replies for the judge's observed flip rate. Every
`replies` argument holds one judge's "same" and "different" replies on one image, oldest first.
"""

import random
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil, sqrt
from statistics import fmean, stdev
from typing import NamedTuple

from judgekit.records.judging import Answer
from judgekit.records.trials import Vote

# These three were chosen by calculation, and checked on seeds 0 to 999 of the simulation in docs/method.md.
MAX_REPLIES_PER_VOTE = 11  # in one run; enough to confirm over 90% of votes at a flip rate of 20%
_MAX_VOTE_ERROR_ODDS = 0.025  # a wrong firm finding takes two wrong votes: about 3% of runs with 50 elements
_MAX_REPLIES_PER_ROUND = 2  # per vote, because the first estimates of a flip rate are too high

_MIN_DISPUTED_LEAD = 2  # replies; a "different", or a contradicted answer, never rests on one
_SAMPLE_FRACTION = 0.06  # of new images; with four controls, 50 passes then cost 1.14 calls each
_MAX_SAMPLE_SIZE = 6  # images; with two closing controls, one round trip at the default concurrency of 8

_CHANCE_AGREEMENT = 0.5  # the fraction of consecutive replies that agree, for a judge that answers at random
_USABLE_AGREEMENT = 0.65  # the same for a judge that flips 20% of its answers, under this stopping rule
_AGREEMENT_Z_SCORE = 3.0  # standard errors; high because the test is repeated after every round
_MIN_REPEATED_FRACTION = 0.9  # of images; below it, the repeated ones are mostly those selected for a flip


class RequiredLead(NamedTuple):
    """The number of replies by which each answer must lead the other to be confirmed."""

    same: int = 1
    different: int = 1


def compute_required_lead(reply_lists: Iterable[Sequence[Vote]], *, repeats_failures: bool = True) -> RequiredLead:
    """Return the lead that a judge needs, from its replies on each image.

    Only sure replies count as flips: wavering on an image that the judge calls borderline is not noise.
    `repeats_failures` is False for a judge that was not asked to confirm its "different" answers.
    """
    sure_lists = [_select_sure(replies) for replies in reply_lists]
    flip_count = sum((len(replies) - _compute_lead(replies)) // 2 for replies in sure_lists)
    # One standard error above the observed rate.
    flip_rate = (flip_count + sqrt(flip_count)) / max(1, sum(map(len, sure_lists)))
    flip_odds = flip_rate / (1 - flip_rate) if flip_rate < 0.5 else 1.0
    lead = next(
        (lead for lead in range(1, MAX_REPLIES_PER_VOTE + 1) if flip_odds**lead <= _MAX_VOTE_ERROR_ODDS),
        MAX_REPLIES_PER_VOTE + 1,
    )
    return RequiredLead(lead, max(lead, _MIN_DISPUTED_LEAD) if repeats_failures else lead)


def merge_required_leads(required_leads: Collection[RequiredLead]) -> RequiredLead:
    """Return the lead for replies pooled from several runs: the strictest of `required_leads`."""
    return RequiredLead(max(lead.same for lead in required_leads), max(lead.different for lead in required_leads))


def combine_replies(replies: Sequence[Vote], required_lead: RequiredLead, *, is_pending: bool = False) -> Vote:
    """Return the vote that `replies` add up to. It is sure only if it is confirmed and most replies are sure.

    `is_pending` means that a request on which the vote depends is unanswered, so that it cannot be confirmed yet.
    """
    answer = _get_leading_answer(replies)
    is_confirmed = not is_pending and _compute_lead_deficit(replies, required_lead) <= 0
    is_sure = is_confirmed and not _is_doubtful(replies)
    representative = min((reply for reply in replies if reply.answer == answer), key=lambda r: r.sure != is_sure)
    scored = [reply for reply in replies if not reply.coarse] or replies  # a reported value supersedes coarse ones
    percents = [reply.percent_yes for reply in scored if reply.percent_yes is not None]
    return replace(
        representative,
        judge=replies[-1].judge,
        run=replies[-1].run,
        repeat=0,
        reused=all(reply.reused for reply in replies),
        retracted=all(reply.retracted for reply in replies),
        sure=is_sure,
        percent_yes=_compute_mean(percents),
        impact=_compute_mean(reply.impact for reply in scored),
        coarse=all(reply.coarse for reply in replies),
        reply_count=len(replies),
        reply_deviation=round(stdev(percents), 1) if len(set(percents)) > 1 else 0.0,
        confirmed=is_confirmed,
    )


def count_missing_replies(replies: Sequence[Vote], required_lead: RequiredLead, *, is_disputed: bool) -> int:
    """Return how many more replies to request now. `is_disputed` means that some judge answered "different"."""
    missing_count = _MIN_DISPUTED_LEAD - len(replies) if is_disputed else 0
    if not _is_doubtful(replies):  # a doubtful vote is unsure whatever its lead
        missing_count = max(missing_count, _compute_lead_deficit(replies, required_lead))
    return max(0, min(missing_count, _MAX_REPLIES_PER_ROUND, MAX_REPLIES_PER_VOTE - len(replies)))


def is_agreement_at_chance(reply_lists: Iterable[Sequence[Vote]]) -> bool:
    """Return whether a judge's sure replies agree no better than chance, and significantly less than is usable."""
    sure_lists = [_select_sure(replies) for replies in reply_lists if not _is_doubtful(replies)]
    agreements = [first.answer == second.answer for replies in sure_lists for first, second in pairwise(replies)]
    if not agreements or fmean(len(replies) > 1 for replies in sure_lists) < _MIN_REPEATED_FRACTION:
        return False
    margin = _AGREEMENT_Z_SCORE * sqrt(_CHANCE_AGREEMENT * (1 - _CHANCE_AGREEMENT) / len(agreements))
    return fmean(agreements) < min(_CHANCE_AGREEMENT + margin, _USABLE_AGREEMENT - margin)


def get_sample_size(image_count: int) -> int:
    """Return how many of `image_count` new images are asked twice whatever the first answer."""
    return min(ceil(round(_SAMPLE_FRACTION * image_count, 6)), _MAX_SAMPLE_SIZE)


def select_sample(trial_ids: Collection[str], seed: int) -> list[str]:
    """Return the seeded sample of `trial_ids` that is asked twice."""
    return sorted(random.Random(f"sample {seed}").sample(sorted(trial_ids), get_sample_size(len(trial_ids))))


def _select_sure(replies: Sequence[Vote]) -> list[Vote]:
    return [reply for reply in replies if reply.sure]


def _is_doubtful(replies: Sequence[Vote]) -> bool:
    return 2 * len(_select_sure(replies)) <= len(replies)


def _compute_balance(replies: Sequence[Vote]) -> int:
    return sum(1 if reply.answer == "same" else -1 for reply in replies)


def _compute_lead(replies: Sequence[Vote]) -> int:
    return abs(_compute_balance(replies))


def _get_leading_answer(replies: Sequence[Vote]) -> Answer:
    """Return the majority answer. A tie goes to the sure replies, and then to "different", so no dissent is lost."""
    return "same" if (_compute_balance(replies) or _compute_balance(_select_sure(replies))) > 0 else "different"


def _compute_lead_deficit(replies: Sequence[Vote], required_lead: RequiredLead) -> int:
    lead = _compute_lead(replies)
    required = required_lead.same if _get_leading_answer(replies) == "same" else required_lead.different
    return (max(required, _MIN_DISPUTED_LEAD) if lead < len(replies) else required) - lead


def _compute_mean(values: Iterable[float | None]) -> float | None:
    known_values = [value for value in values if value is not None]
    return fmean(known_values) if known_values else None
