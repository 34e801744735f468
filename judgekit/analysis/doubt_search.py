"""Bayesian search for the distance at which one judge stops being sure of a character, along one axis direction.

A judge that never answers unsure has one sharp threshold, which `threshold_search` finds. Once a judge has answered
unsure, this module takes over: doubt sets in gradually, so mixed replies near the onset are expected and are no errors.
A reply is a *pass* if it is a sure "same", and a *doubt* otherwise. The *onset* is where both are equally likely.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from judgekit.analysis import threshold_search
from judgekit.analysis.threshold_search import CONFIDENCE_LEVEL, CONFIRMING_VOTE_MARGIN, GRID_STEP
from judgekit.records.search_results import ThresholdBracket

EXTRA_CALLS = 8  # beyond `threshold_search.get_max_calls`, because replies near a gradual onset carry less information
# Widths are in percent, or degrees for hue. Both were fixed on the development seeds of benchmarks/searches.py.
TARGET_WIDTH = 10  # the search stops at a confirmed bracket this narrow
MAX_CONFIRMED_WIDTH = 30

# Logistic scales of the onset, in percent or degrees. With 5 points of noise in `percent_yes`, a judge that loses one
# point per percent has a scale of 3.
_ONSET_SCALES = (0.25, 1.5, 3.0, 6.0)
_PRIOR_BY_ERROR_RATE = {0.02: 0.85, 0.12: 0.15}
_NO_ONSET_PRIOR = 0.20
_RESERVED_CALLS = 12  # for confirming both ends and ruling out guessing; also fixed on the development seeds


class ProbeReply(NamedTuple):
    """One reply at `distance`. `is_same` is None for a refusal."""

    distance: int
    is_same: bool | None
    is_sure: bool = True


def get_max_calls(span: int) -> int:
    """Return the call limit over `span` for a judge that answers unsure."""
    return threshold_search.get_max_calls(span) + EXTRA_CALLS


def select_next_probe(replies: Sequence[ProbeReply], span: int, min_distance: int = 1) -> int | None:
    """Return the distance to probe next, with a fresh vote if it was probed before; None when the search is over."""
    history = _to_pass_history(replies)
    if _is_decisive(replies):
        return threshold_search.select_next_probe(history, span, min_distance)
    remaining_calls = get_max_calls(span) - len(replies)
    if remaining_calls <= 0 or sum(reply.is_same is None for reply in replies) >= threshold_search.MAX_REFUSALS:
        return None
    return _OnsetPosterior(history, span, min_distance).select_probe(remaining_calls)


def compute_bracket(
    judge: str, replies: Sequence[ProbeReply], span: int, sign: int, min_distance: int = 1
) -> ThresholdBracket:
    """Return the judge's bracket around the onset of doubt. `sign` is the direction, 1 or -1."""
    history = _to_pass_history(replies)
    if _is_decisive(replies):
        bracket = threshold_search.compute_bracket(judge, history, span, sign, min_distance)
        return replace(bracket, doubt_from=bracket.different_from)
    posterior = _OnsetPosterior(history, span, min_distance)
    confirmed_ends = posterior.find_confirmed_ends()
    same_to, doubt_from = confirmed_ends or posterior.find_observed_ends()
    different_from = _find_different_from(replies, doubt_from)
    return ThresholdBracket(
        judge=judge,
        same_to=sign * same_to,
        different_from=None if different_from is None else sign * different_from,
        confirmed=confirmed_ends is not None,
        monotonic=threshold_search.is_monotonic(posterior.margins),
        calls=len(replies),
        contradictions=[sign * d for d in sorted(threshold_search.find_contradictions(history, same_to, doubt_from))],
        unsure=[sign * d for d in sorted({r.distance for r in replies if r.is_same and not r.is_sure}) if d > same_to],
        doubt_from=None if doubt_from is None else sign * doubt_from,
    )


def _is_decisive(replies: Sequence[ProbeReply]) -> bool:
    return all(reply.is_sure or reply.is_same is None for reply in replies)


def _to_pass_history(replies: Sequence[ProbeReply]) -> threshold_search.ProbeHistory:
    return [(reply.distance, reply.is_same and reply.is_sure) for reply in replies]


def _find_different_from(replies: Sequence[ProbeReply], doubt_from: int | None) -> int | None:
    """Return the distance, from `doubt_from` on, beyond which "different" leads at every probe; None if none does."""
    margins = threshold_search.compute_margins([(reply.distance, reply.is_same) for reply in replies])
    last_same = max((distance for distance in margins if margins[distance] >= 0), default=0)
    return None if doubt_from is None else min((d for d in margins if d > last_same and d >= doubt_from), default=None)


@cache
def _build_hypotheses(span: int) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """Return the onsets (N,), the prior (N, K) over K kinds of judge, and P(pass) by distance (span + 1, N, K)."""
    inside = np.arange(min(GRID_STEP / 4, span / 2), span, GRID_STEP / 2)
    onsets = np.array([*inside, span + GRID_STEP / 2, span + 2 * GRID_STEP, np.inf])
    onset_prior = np.concatenate(
        [np.full(len(inside), (1 - _NO_ONSET_PRIOR)) / len(inside), _NO_ONSET_PRIOR * np.array([0.1, 0.1, 0.8])]
    )
    scales, error_rates, kind_prior = np.array(
        [(scale, *item) for scale in _ONSET_SCALES for item in _PRIOR_BY_ERROR_RATE.items()]
    ).T
    offsets = onsets[None, :, None] - np.arange(span + 1)[:, None, None]
    pass_probabilities = 0.5 + (0.5 - error_rates) * np.tanh(offsets / scales / 2)
    prior = np.outer(onset_prior, kind_prior)
    return onsets, prior / prior.sum(), pass_probabilities


def _compute_entropy(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(-probabilities * np.log(probabilities) - (1 - probabilities) * np.log1p(-probabilities))


class _OnsetPosterior:
    """The posterior over the onset's location. A bracket is (near, far), and `far` is None beyond the range."""

    def __init__(self, history: threshold_search.ProbeHistory, span: int, min_distance: int) -> None:
        self.history, self.span = history, span
        self.margins = threshold_search.compute_margins(history)  # passes minus doubts, by distance
        self.available = sorted(threshold_search.list_available_distances(history, span, min_distance))
        onsets, weights, self._pass_probabilities = _build_hypotheses(span)
        for distance, is_pass in history:
            if is_pass is not None:  # doubled, so that the total is the likelihood ratio against guessing
                probabilities = self._pass_probabilities[distance]
                weights = 2 * weights * (probabilities if is_pass else 1 - probabilities)
        self._beats_guessing = weights.sum() >= threshold_search.MIN_ODDS_AGAINST_GUESSING
        self._weights = weights / weights.sum()
        onset_probabilities = self._weights.sum(axis=1)
        self._cumulative: dict[int | None, float] = {None: 1.0} | {
            distance: float(onset_probabilities[onsets < distance].sum())
            for distance in (0, *self.available, *self.margins)
        }
        # No tolerance may include a distance where passes do not lead.
        self._first_doubted = min((d for d, margin in self.margins.items() if margin <= 0), default=span + 1)

    def find_confirmed_ends(self) -> tuple[int, int | None] | None:
        """Return the narrowest credible bracket whose ends both lead by CONFIRMING_VOTE_MARGIN, or None."""
        ends = self._list_credible_brackets(*self._list_supported_ends(CONFIRMING_VOTE_MARGIN))[0]
        return ends if self._beats_guessing and self._get_width(ends) <= MAX_CONFIRMED_WIDTH else None

    def find_observed_ends(self) -> tuple[int, int | None]:
        """Return the narrowest credible bracket between a distance that passed and one that was doubted."""
        near, far = self._list_credible_brackets(*self._list_supported_ends(1))[0]
        confirmed_doubts = [d for d, margin in self.margins.items() if margin <= -CONFIRMING_VOTE_MARGIN]
        return near, min(filter(None, [far, *confirmed_doubts]), default=None)

    def select_probe(self, remaining_calls: int) -> int | None:
        """Return the distance to probe next, or None once the bracket is confirmed and cannot usefully narrow."""
        if not self.available:
            return None
        brackets = self._list_credible_brackets([0, *self.available], [*self.available, None])
        ends = near, far = brackets[0]
        has_inner_probe = any(near < distance < (far or self.span + 1) for distance in self.available)
        is_located = self._get_width(ends) <= TARGET_WIDTH or not has_inner_probe
        if remaining_calls <= _RESERVED_CALLS and not self.find_confirmed_ends():
            # A wider bracket that can still be confirmed is worth more than a narrow one that cannot.
            brackets = [bracket for bracket in brackets if self._get_width(bracket) <= MAX_CONFIRMED_WIDTH]
            ends = min(brackets, key=lambda bracket: len(self._list_required_probes(bracket)), default=ends)
        elif not is_located and remaining_calls > _RESERVED_CALLS:
            return self._select_informative_probe()
        if required := self._list_required_probes(ends):
            return required[0]
        unprobed = threshold_search.find_unprobed_distance(self.history, self.available, self.span)
        if not self._beats_guessing:
            return unprobed or self._select_predictable_probe()
        return unprobed if is_located else self._select_informative_probe()

    def _list_required_probes(self, ends: tuple[int, int | None]) -> list[int]:
        """Return the probes that would confirm `ends` if all agreed. A doubt before the near end must be outvoted."""
        near, far = ends
        counts = {
            distance: 1 - margin
            for distance, margin in sorted(self.margins.items())
            if distance < near and margin > -CONFIRMING_VOTE_MARGIN and distance in self.available
        }
        counts |= {
            end: CONFIRMING_VOTE_MARGIN - sign * self.margins[end] for end, sign in ((near, 1), (far, -1)) if end
        }
        return [distance for distance, count in counts.items() for _ in range(count)]

    def _select_informative_probe(self) -> int:
        """Return the distance whose reply has the highest mutual information with the hypotheses."""
        probabilities = self._pass_probabilities[self.available]
        information = _compute_entropy((probabilities * self._weights).sum(axis=(1, 2))) - (
            _compute_entropy(probabilities) * self._weights
        ).sum(axis=(1, 2))
        return self.available[int(information.round(9).argmax())]  # rounded, so that a replay breaks ties identically

    def _select_predictable_probe(self) -> int:
        """Return the distance whose reply is most certain. Replies near the onset cannot rule out guessing."""
        entropy = _compute_entropy((self._pass_probabilities[self.available] * self._weights).sum(axis=(1, 2)))
        return self.available[int(entropy.round(9).argmin())]

    def _list_supported_ends(self, min_margin: int) -> tuple[list[int], list[int | None]]:
        distances = sorted(self.margins)
        return (
            [0, *(d for d in distances if self.margins[d] >= min_margin and d < self._first_doubted)],
            [*(d for d in distances if self.margins[d] <= -min_margin), None],
        )

    def _list_credible_brackets(
        self, near_ends: Sequence[int], far_ends: Sequence[int | None]
    ) -> list[tuple[int, int | None]]:
        """Return the brackets that hold the onset with probability CONFIDENCE_LEVEL, narrowest first."""
        probabilities = {
            (near, far): probability
            for near in near_ends
            for far in far_ends
            if (probability := self._cumulative[far] - self._cumulative[near]) >= CONFIDENCE_LEVEL
        }
        return sorted(probabilities, key=lambda ends: (self._get_width(ends), -round(probabilities[ends], 9)))

    def _get_width(self, ends: tuple[int, int | None]) -> int:
        """Return the bracket's width. One with no far end exceeds TARGET_WIDTH, unless the whole range passed."""
        near, far = ends
        return 0 if near == self.span else (far or self.span + TARGET_WIDTH) - near
