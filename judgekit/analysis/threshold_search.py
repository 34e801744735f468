"""Bayesian search for the distance at which one judge stops recognizing a character, along one axis direction.

Judges make errors, so an answer excludes nothing: it only reweights the possible thresholds. Everything here is a
function of the answers so far, so an interrupted search can be replayed from stored votes.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from math import ceil, inf, log2

from judgekit.records.search_results import ColorAxis, ThresholdBracket, find_first_doubt

ProbeHistory = Sequence[tuple[int, bool | None]]  # (distance, whether the answer was "same"); None is a refusal

GRID_STEP = 5  # all judges are probed on one grid, so they share images
CONFIDENCE_LEVEL = 0.95
CONFIRMING_VOTE_MARGIN = 2  # an answer at one distance is confirmed when it leads the other by this many votes
# The minimum likelihood ratio of a confirmed bracket's answers against random guessing. A guessing judge is therefore
# confirmed less than once in this many searches, regardless of the probes chosen and the stopping rule.
MIN_ODDS_AGAINST_GUESSING = 50
MAX_REFUSALS = 4
MAX_UNPROBED_FRACTION = 0.25  # of the range; enforced while calls remain
_MAX_BISECTION_PROBABILITY = 0.7  # above this, the best interval's ends are probed instead of bisecting

# Prior probabilities.
_NO_THRESHOLD_PRIOR = 0.20
_NON_MONOTONIC_PRIOR = 0.04  # recognition breaks, and recovers at a larger distance
_GUESSING_ERROR_RATE = 0.5
_PRIOR_BY_ERROR_RATE = {0.05: 0.90, 0.20: 0.07, _GUESSING_ERROR_RATE: 0.03}  # reliable, noisy and guessing judges


def get_max_calls(span: int) -> int:
    """Return the call limit per judge: 16 for a `span` up to 100, and four more for each doubling."""
    return 16 + 4 * max(0, ceil(log2(span / 100)))


def select_next_probe(history: ProbeHistory, span: int, min_distance: int = 1) -> int | None:
    """Return the distance to probe next, with a fresh vote if it was probed before; None when the search is over."""
    posterior = _ThresholdPosterior(history, span, min_distance)
    refusal_count = sum(is_same is None for _, is_same in history)
    if len(history) >= get_max_calls(span) or refusal_count >= MAX_REFUSALS or not posterior.available:
        return None
    if not history:
        return span  # the far end shows immediately whether recognition breaks at all
    return (
        posterior.select_bisection_probe()
        or posterior.select_confirmation_probe()
        or posterior.select_refutation_probe()
        or posterior.select_monotonicity_probe()
        or posterior.select_guessing_probe()
    )


def compute_bracket(judge: str, history: ProbeHistory, span: int, sign: int, min_distance: int = 1) -> ThresholdBracket:
    """Return the judge's bracket, whose ends are the reference or distances that it answered, however far apart.

    `sign` is the direction, 1 or -1.
    """
    posterior = _ThresholdPosterior(history, span, min_distance)
    margins = posterior.margins
    first, last = posterior.find_credible_intervals()
    same_to = max((d for d in posterior.distances[: first + 1] if margins[d] > 0), default=0)
    different_from = min((d for d in posterior.distances[last + 1 :] if margins[d] < 0), default=None)
    contradicting = find_contradictions(history, same_to, different_from)
    inconsistent = {d for d, is_same in history if is_same and (d, False) in history}
    return ThresholdBracket(
        judge=judge,
        same_to=sign * same_to,
        different_from=None if different_from is None else sign * different_from,
        confirmed=first == last and posterior.beats_guessing and not posterior.list_unconfirmed_ends(first),
        monotonic=is_monotonic(margins),
        calls=len(history),
        contradictions=[sign * d for d in sorted(contradicting | inconsistent)],
    )


def compute_panel_threshold(
    brackets: Sequence[ThresholdBracket], axis: ColorAxis, limit: float
) -> tuple[float, float | None, str]:
    """Return the distance up to which all judges said "same", that from which all said "different", and a summary."""
    same_to = min((b.same_to for b in brackets), key=abs, default=0)
    break_distances = [b.different_from for b in brackets if b.different_from is not None]
    different_from = (
        max(break_distances, key=abs) if break_distances and len(break_distances) == len(brackets) else None
    )
    # Judges are split only where one said same and another different. Otherwise the gap is just unexplored.
    is_split = any(abs(b.same_to) >= abs(break_distance) for b in brackets for break_distance in break_distances)

    def format_amount(value: float) -> str:
        return (f"{value:+g}" if value else "0") + ("°" if axis == "hue" else "%")

    direction = "down" if limit < 0 else "up"
    parts = [f"same {direction} to {format_amount(same_to)}"] if same_to else []
    start, end = format_amount(same_to), format_amount(limit if different_from is None else different_from)
    doubt_from = find_first_doubt(brackets)
    is_graded = any(b.unsure or b.doubt_from not in (None, b.different_from) for b in brackets)
    if same_to == limit:
        parts = [f"nothing broke within the range: {parts[0]}"]
    elif is_graded and doubt_from is not None:
        parts.append(f"doubt begins between {start} and {format_amount(doubt_from)}")
    elif is_split:
        parts.append(f"split from {start} to {end}")
    else:
        parts.append(
            f"not settled from {start} to {end}" if different_from is None else f"edge between {start} and {end}"
        )
    non_monotonic = [b.judge for b in brackets if not b.monotonic]
    if different_from is not None:
        parts.append(
            f"different at {end}" if non_monotonic or is_graded or different_from == limit else "different beyond"
        )
    notes = [", ".join(parts)]
    if non_monotonic:
        notes.append(f"not monotonic: {', '.join(non_monotonic)} said same again past a break")
    if doubt_from is None and (unsure_judges := [b.judge for b in brackets if b.unsure]):
        notes.append(f"{', '.join(unsure_judges)} said same further out, but was unsure")
    if unconfirmed := [b.judge for b in brackets if not b.confirmed]:
        notes.append(f"not confirmed for {', '.join(unconfirmed)}")
    return same_to, different_from, "; ".join(notes)


def compute_margins(history: ProbeHistory) -> Counter[int]:
    """Return the number of True answers minus the number of False answers, by distance."""
    margins = Counter[int]()
    for distance, is_same in history:
        if is_same is not None:
            margins[distance] += 1 if is_same else -1
    return margins


def list_available_distances(history: ProbeHistory, span: int, min_distance: int) -> set[int]:
    """Return the grid distances from `min_distance` to `span` that were not refused. A refusal is final."""
    grid = (max(min_distance, GRID_STEP), *range(GRID_STEP, span, GRID_STEP), span)
    return {d for d in grid if min_distance <= d <= span} - {d for d, is_same in history if is_same is None}


def find_unprobed_distance(history: ProbeHistory, available: Collection[int], span: int) -> int | None:
    """Return the middle of the first unprobed range longer than MAX_UNPROBED_FRACTION of `span`, or None."""
    for near, far in pairwise(sorted({0, *(distance for distance, _ in history)})):
        between = sorted(distance for distance in available if near < distance < far)
        if between and far - near > MAX_UNPROBED_FRACTION * span:
            return between[len(between) // 2]
    return None


def find_contradictions(history: ProbeHistory, near: int, far: int | None) -> set[int]:
    """Return the distances with a False answer up to `near`, or a True answer from `far` on."""
    return {
        distance
        for distance, is_same in history
        if is_same is not None and (far is not None and distance >= far if is_same else distance <= near)
    }


def is_monotonic(margins: Counter[int]) -> bool:
    """Return whether no confirmed positive margin lies beyond a confirmed negative one."""
    first_break = min((d for d in margins if margins[d] <= -CONFIRMING_VOTE_MARGIN), default=inf)
    return not any(d > first_break and margins[d] >= CONFIRMING_VOTE_MARGIN for d in margins)


class _ThresholdPosterior:
    """The posterior over the threshold's location.

    Interval `i` lies between `distances[i]` and the next distance. The last interval, beyond the range, means that
    recognition never breaks.
    """

    def __init__(self, history: ProbeHistory, span: int, min_distance: int) -> None:
        self.history, self.span = history, span
        self.margins = compute_margins(history)
        self.available = list_available_distances(history, span, min_distance)
        self.distances = sorted({0, *self.available, *self.margins})
        self.break_probabilities, self.different_probabilities, odds = self._compute_posterior()
        self.beats_guessing = odds >= MIN_ODDS_AGAINST_GUESSING
        self.best_interval = max(range(len(self.distances)), key=self.break_probabilities.__getitem__)

    def _compute_posterior(self) -> tuple[list[float], list[float], float]:
        """Return P(first break) per interval, P(truly different) per distance, and the odds against guessing."""
        last = len(self.distances) - 1
        votes = [is_same for _, is_same in self.history if is_same is not None]
        likelihood = [
            sum(
                prior * rate**error_count * (1 - rate) ** (len(votes) - error_count)
                for rate, prior in _PRIOR_BY_ERROR_RATE.items()
            )
            for error_count in range(len(votes) + 1)
        ]
        errors_if_all_same = votes.count(False)
        cumulative_margins = list(accumulate(self.margins[distance] for distance in self.distances))
        break_weights, weight_deltas = [0.0] * (last + 1), [0.0] * (last + 2)
        break_weights[last] = _NO_THRESHOLD_PRIOR * likelihood[errors_if_all_same]
        for interval in range(last):
            width = (self.distances[interval + 1] - self.distances[interval]) / self.span
            for end in range(interval + 1, last + 1):  # "different" from distances[interval + 1] through distances[end]
                prior = (
                    1 - _NO_THRESHOLD_PRIOR - _NON_MONOTONIC_PRIOR
                    if end == last
                    else _NON_MONOTONIC_PRIOR / (last - interval - 1)
                )
                weight = (
                    width
                    * prior
                    * likelihood[errors_if_all_same + cumulative_margins[end] - cumulative_margins[interval]]
                )
                break_weights[interval] += weight
                weight_deltas[interval + 1] += weight
                weight_deltas[end + 1] -= weight
        total = sum(break_weights)
        odds = (total / _GUESSING_ERROR_RATE ** len(votes) - _PRIOR_BY_ERROR_RATE[_GUESSING_ERROR_RATE]) / (
            1 - _PRIOR_BY_ERROR_RATE[_GUESSING_ERROR_RATE]
        )
        return [w / total for w in break_weights], [w / total for w in accumulate(weight_deltas[:-1])], odds

    def find_credible_intervals(self) -> tuple[int, int]:
        """Return the shortest range of intervals around the best one whose probability reaches CONFIDENCE_LEVEL."""
        cumulative = [0.0, *accumulate(self.break_probabilities)]
        ranges = [
            (first, last)
            for first in range(self.best_interval + 1)
            for last in range(self.best_interval, len(self.distances))
        ]
        probabilities = {bounds: cumulative[bounds[1] + 1] - cumulative[bounds[0]] for bounds in ranges}
        return min(
            (bounds for bounds in ranges if probabilities[bounds] >= CONFIDENCE_LEVEL),
            key=lambda bounds: (bounds[1] - bounds[0], -probabilities[bounds]),
        )

    def list_unconfirmed_ends(self, interval: int) -> list[int]:
        """Return the ends of `interval` that need more votes, least supported first. The reference needs none."""
        support = {
            distance: sign * self.margins[distance]
            for distance, sign in zip(self.distances[interval:], (1, -1), strict=False)
            if distance
        }
        return sorted(
            (distance for distance in support if support[distance] < CONFIRMING_VOTE_MARGIN), key=support.__getitem__
        )

    def select_bisection_probe(self) -> int | None:
        """Until one interval dominates, return where "different here" and "not yet broken" are most balanced."""
        if self.break_probabilities[self.best_interval] > _MAX_BISECTION_PROBABILITY:
            return None
        probabilities = zip(
            self.distances[1:], self.different_probabilities[1:], accumulate(self.break_probabilities), strict=False
        )
        balance = {
            distance: min(different, 1 - broken)
            for distance, different, broken in probabilities
            if distance in self.available
        }
        return max(balance, key=balance.__getitem__)

    def select_confirmation_probe(self) -> int | None:
        """Return an unconfirmed end of the best interval, or None."""
        return next(
            (distance for distance in self.list_unconfirmed_ends(self.best_interval) if distance in self.available),
            None,
        )

    def select_refutation_probe(self) -> int | None:
        """Return the distance most likely to refute the best interval, or None once that is credible."""
        if self.break_probabilities[self.best_interval] >= CONFIDENCE_LEVEL:
            return None
        refutation_probabilities = {
            distance: self.different_probabilities[index]
            if index <= self.best_interval
            else 1 - self.different_probabilities[index]
            for index, distance in enumerate(self.distances[: self.best_interval + 2])
            if distance in self.available
        }
        return max(refutation_probabilities, key=refutation_probabilities.__getitem__, default=None)

    def select_monotonicity_probe(self) -> int | None:
        """Return a distance with a single outlying answer, or the middle of a long unprobed range, or None."""
        for distance in sorted(self.available):
            opposing_margin = (
                -self.margins[distance] if distance <= self.distances[self.best_interval] else self.margins[distance]
            )
            if 0 < opposing_margin < CONFIRMING_VOTE_MARGIN:
                return distance
        return find_unprobed_distance(self.history, self.available, self.span)

    def select_guessing_probe(self) -> int | None:
        """Return the less probed end of the best interval, or None once guessing is ruled out."""
        probe_counts = Counter(distance for distance, _ in self.history)
        ends = [
            distance
            for distance in self.distances[self.best_interval : self.best_interval + 2]
            if distance in self.available
        ]
        return None if self.beats_guessing else min(ends, key=probe_counts.__getitem__, default=None)
