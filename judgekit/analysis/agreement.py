"""Inter-rater agreement statistics, and confidence intervals for proportions."""

from collections import Counter
from collections.abc import Hashable, Sequence
from math import sqrt

from judgekit.records.results import Agreement, Proportion

_Z_SCORE_95 = 1.959963984540054  # two-sided


def compute_proportion(count: int, total: int) -> Proportion:
    """Return `count` out of `total` with its 95% Wilson interval, which is 0 to 1 if `total` is 0."""
    if not total:
        return Proportion(0, 0, 0.0, 1.0)
    center = (count + _Z_SCORE_95**2 / 2) / (total + _Z_SCORE_95**2)
    half_width = _Z_SCORE_95 * sqrt(count * (total - count) / total + _Z_SCORE_95**2 / 4) / (total + _Z_SCORE_95**2)
    return Proportion(
        count, total, center - half_width if count else 0.0, center + half_width if count < total else 1.0
    )


def compute_agreement(units: Sequence[Sequence[Hashable]], category_count: int = 2) -> Agreement:
    """Return the unanimous proportion, raw agreement, Krippendorff's alpha and Gwet's AC1.

    Each of `units` holds the votes on one image, and `category_count` is the number of possible answers.
    """
    unit_counts = [Counter(unit) for unit in units if unit]
    paired = [counts for counts in unit_counts if counts.total() > 1]
    unanimous = compute_proportion(sum(len(counts) == 1 for counts in paired), len(paired))
    if not paired:
        return Agreement(unanimous, None, None, None)
    raw_agreement = sum(map(_compute_pair_agreement, paired)) / len(paired)
    return Agreement(
        unanimous, raw_agreement, _compute_alpha(paired), _compute_ac1(raw_agreement, unit_counts, category_count)
    )


def _compute_pair_agreement(counts: Counter[Hashable]) -> float:
    return sum(n * (n - 1) for n in counts.values()) / (counts.total() * (counts.total() - 1))


def _compute_alpha(paired: list[Counter[Hashable]]) -> float | None:
    """Return Krippendorff's nominal alpha, or None if all votes are equal, where it is 0 / 0 rather than 1."""
    pooled = sum(paired, Counter[Hashable]())
    if len(pooled) < 2:
        return None
    observed = sum(counts.total() * (1 - _compute_pair_agreement(counts)) for counts in paired) / pooled.total()
    return 1 - observed / (1 - _compute_pair_agreement(pooled))


def _compute_ac1(raw_agreement: float, unit_counts: list[Counter[Hashable]], category_count: int) -> float | None:
    """Return Gwet's AC1. A unit with one vote has no pair, but counts toward the prevalence of its answer."""
    answers = dict.fromkeys(answer for counts in unit_counts for answer in counts)
    category_count = max(category_count, len(answers))
    if category_count < 2:
        return None
    rates = [sum(counts[answer] / counts.total() for counts in unit_counts) / len(unit_counts) for answer in answers]
    chance_agreement = sum(rate * (1 - rate) for rate in rates) / (category_count - 1)
    return (raw_agreement - chance_agreement) / (1 - chance_agreement)
