"""Measure the accuracy of `sweep` and `core` on simulated judges: python -m benchmarks.searches"""

import argparse
import math
import random
from statistics import mean

from judgekit.analysis import doubt_search
from judgekit.analysis.subset_search import classify_round, select_next_subset, summarize_subset_search

ELEMENTS = [f"e{number}" for number in range(12)]
# A graded judge, modelled on recorded replies of a multimodal model. All values are points of `percent_yes`.
CEILING_SCORE = 96
MIN_SURE_SCORE = 80
MIN_SAME_SCORE = 50
SCORE_NOISE = 5  # the standard deviation of one reply


def search_onset(get_reply, span=100, min_distance=1):
    """Run a sweep's search to completion, and return its replies. `get_reply(distance)` is (is_same, is_sure)."""
    replies = []
    while (distance := doubt_search.select_next_probe(replies, span, min_distance)) is not None:
        replies.append(doubt_search.ProbeReply(distance, *get_reply(distance)))
    return replies


def search_subsets(get_verdict, elements=ELEMENTS):
    """Run a subset search to completion, and return its history."""
    history = []
    while (subset := select_next_subset(elements, history)) is not None:
        history.append((subset, get_verdict(subset)))
    return history


# A simulated judge is (its true threshold or None, a function from distance to P("same") before any flip).
def sample_sharp_judge(rng, span):
    """Return a judge whose answer is a step function of the distance."""
    threshold = rng.uniform(0, span)
    return threshold, lambda distance: distance <= threshold


def sample_soft_judge(rng, span):
    """Return a judge that goes from 88% "same" to 88% "different" over 12 points."""
    threshold = rng.uniform(0, span)
    return threshold, lambda distance: 1 / (1 + math.exp((distance - threshold) / 3))


def sample_constant_judge(rng, span):
    """Return a judge that always answers "same"."""
    return None, lambda distance: 1


def sample_non_monotonic_judge(rng, span):
    """Return a judge that answers "different" only within one range of distances."""
    threshold = rng.uniform(5, 50)
    recovery_distance = threshold + rng.uniform(25, 45)
    return threshold, lambda distance: not threshold < distance <= recovery_distance


def simulate_threshold_search(rng, sample_judge, flip_rate, span):
    """Return the metrics of one simulated threshold search."""
    threshold, get_same_probability = sample_judge(rng, span)
    replies = search_onset(
        lambda d: ((rng.random() < get_same_probability(d)) != (rng.random() < flip_rate), True), span
    )
    result = doubt_search.compute_bracket("judge", replies, span, 1)
    upper_bound = math.inf if result.different_from is None else result.different_from
    is_correct = upper_bound == math.inf if threshold is None else result.same_to <= threshold < upper_bound
    is_narrow = result.same_to == span if threshold is None else upper_bound - result.same_to <= 5
    return {
        "narrow and right": is_correct and is_narrow,
        "right": is_correct,
        "confirmed": result.confirmed,
        "confirmed and wrong": result.confirmed and not is_correct,
        "confirmed and over 5 off": result.confirmed
        and not result.same_to - 5 <= (span if threshold is None else threshold) <= upper_bound + 5,
        "not monotonic": not result.monotonic,
        "calls": result.calls,
    }


def sample_graded_reply(rng, mean_score):
    """Return (is_same, is_sure) for one reply by a graded judge, which is never sure of "different"."""
    score = rng.gauss(mean_score, SCORE_NOISE)
    return score >= MIN_SAME_SCORE, score >= MIN_SURE_SCORE


def make_score_curve_sampler(min_slope, max_slope):
    """Return a sampler of (onset, mean score by distance). The slope at the onset is in points per percent."""

    def sample_curve(rng, span):
        onset, floor, slope = rng.uniform(5, 0.9 * span), rng.uniform(40, 75), rng.uniform(min_slope, max_slope)
        return onset, lambda distance: min(CEILING_SCORE, max(floor, MIN_SURE_SCORE - slope * (distance - onset)))

    return sample_curve


def sample_flat_curve(rng, span):
    """Return a curve without an onset."""
    return math.inf, lambda distance: CEILING_SCORE


def sample_random_curve(rng, span):
    """Return a curve that is sure in half of its replies at every distance, with an arbitrary onset."""
    return rng.uniform(0, span), lambda distance: MIN_SURE_SCORE


def simulate_onset_search(rng, sample_curve, slip_rate, span):
    """Return the metrics of one simulated search with a graded judge. A slip is a reply with a random mean score."""
    onset, get_mean_score = sample_curve(rng, span)
    replies = search_onset(
        lambda d: sample_graded_reply(rng, rng.uniform(40, 100) if rng.random() < slip_rate else get_mean_score(d)),
        span,
    )
    result = doubt_search.compute_bracket("judge", replies, span, 1)
    is_correct = result.same_to <= onset <= (result.doubt_from or math.inf)
    return {
        "right": is_correct,
        "tolerance within 15": 0 <= min(onset, span) - result.same_to <= 15,
        "tolerance too wide": result.same_to > onset,
        "confirmed": result.confirmed,
        "confirmed and wrong": result.confirmed and not is_correct,
        "calls": result.calls,
    }


def make_breaking_sets_sampler(*sizes):
    """Return a sampler of rules under which disjoint subsets of `sizes` each break recognition."""

    def sample_rule(rng):
        sampled = iter(rng.sample(ELEMENTS, sum(sizes)))
        breaking_sets = [{next(sampled) for _ in range(size)} for size in sizes]
        return lambda subset: any(breaking_set <= subset for breaking_set in breaking_sets)

    return sample_rule


def sample_any_five_rule(rng):
    """Return the rule that any five elements break recognition."""
    return lambda subset: len(subset) >= 5


def simulate_subset_search(rng, sample_rule, flip_rate):
    """Return the metrics of one simulated subset search."""
    is_breaking = sample_rule(rng)

    def get_verdict(subset):
        votes = {is_breaking(subset) != (rng.random() < flip_rate) for _ in range(2)}
        return "boundary" if len(votes) == 2 else "different" if True in votes else "same"

    history = search_subsets(get_verdict)
    result = summarize_subset_search(ELEMENTS, history)
    breaking, removable = set(result.breaking_elements), set(result.removable_elements)
    is_minimal = is_breaking(breaking) and not any(is_breaking(breaking - {e}) for e in breaking)
    is_correct = is_minimal if is_breaking(set(ELEMENTS)) else not breaking
    return {
        "breaks right": is_correct,
        "right within 20": is_correct and len(history) <= 20,
        "can go right": not is_breaking(removable)
        and all(is_breaking(removable | {e}) for e in set(ELEMENTS) - removable),
        "settled": result.is_conclusive,
        "rounds": len(history),
    }


def make_pair_cost_sampler(pair_count):
    """Return a sampler of rules under which each of `pair_count` pairs costs 25 to 55 points, and the rest nothing."""

    def sample_rule(rng):
        is_doubted, cost = make_breaking_sets_sampler(*[2] * pair_count)(rng), rng.uniform(25, 55)
        return lambda subset: cost * is_doubted(subset)

    return sample_rule


def sample_additive_cost_rule(rng):
    """Return a rule under which each element costs 0 to 8 points, and the costs add up."""
    costs = {element: rng.uniform(0, 8) for element in ELEMENTS}
    return lambda subset: min(sum(costs[element] for element in sorted(subset)), 55)


def simulate_graded_subset_search(rng, sample_rule):
    """Return the metrics of one simulated subset search with two graded judges.

    The passing set's mean score must reach MIN_SURE_SCORE. Minimality and maximality allow SCORE_NOISE points of error.
    """
    get_cost, max_cost = sample_rule(rng), CEILING_SCORE - MIN_SURE_SCORE

    def get_verdict(subset):
        answers, certainties = zip(
            *(sample_graded_reply(rng, CEILING_SCORE - get_cost(subset)) for _ in range(2)), strict=True
        )
        return classify_round("same" if all(answers) else "boundary" if any(answers) else "different", certainties)

    history = search_subsets(get_verdict)
    result = summarize_subset_search(ELEMENTS, history)
    limit, removable = set(result.doubted_elements), set(result.removable_elements)
    is_minimal = get_cost(limit) >= max_cost - SCORE_NOISE and all(
        get_cost(limit - {element}) <= max_cost + SCORE_NOISE for element in limit
    )
    is_maximal = all(get_cost(removable | {e}) >= max_cost - SCORE_NOISE for e in set(ELEMENTS) - removable)
    return {
        "limit right": is_minimal if get_cost(set(ELEMENTS)) > max_cost else not limit,
        "can go is sure": get_cost(removable) <= max_cost,
        "can go right": get_cost(removable) <= max_cost and is_maximal,
        "settled": result.is_conclusive,
        "rounds": len(history),
    }


THRESHOLD_CASES = {
    "Sharp edge, 5% flips": (sample_sharp_judge, 0.05, 100),
    "Hue (range of 180), 5% flips": (sample_sharp_judge, 0.05, 180),
    "No flips": (sample_sharp_judge, 0, 100),
    "10% flips": (sample_sharp_judge, 0.10, 100),
    "Soft edge, 5% flips": (sample_soft_judge, 0.05, 100),
    "No edge, 5% flips": (sample_constant_judge, 0.05, 100),
    "Same again further out, 5% flips": (sample_non_monotonic_judge, 0.05, 100),
    "Answers at random": (sample_sharp_judge, 0.5, 100),
}
ONSET_CASES = {
    "Abrupt onset": (make_score_curve_sampler(4, 20), 0, 100),
    "Gradual onset": (make_score_curve_sampler(1, 4), 0, 100),
    "Very gradual onset": (make_score_curve_sampler(0.4, 1), 0, 100),
    "Gradual onset, 5% slips": (make_score_curve_sampler(1, 4), 0.05, 100),
    "Hue (range of 180)": (make_score_curve_sampler(0.5, 2), 0, 180),
    "No onset, 5% slips": (sample_flat_curve, 0.05, 100),
    "Unsure at random": (sample_random_curve, 0, 100),
}
GRADED_CORE_CASES = {
    "One doubted pair": (make_pair_cost_sampler(1),),
    "Three doubted pairs": (make_pair_cost_sampler(3),),
    "Nothing doubted": (make_pair_cost_sampler(0),),
    "Costs add up": (sample_additive_cost_rule,),
}
CORE_CASES = {
    "One pair, 5% flips": (make_breaking_sets_sampler(2), 0.05),
    "One pair, 10% flips": (make_breaking_sets_sampler(2), 0.10),
    "Nothing harmful, 5% flips": (make_breaking_sets_sampler(), 0.05),
    "One triple, 5% flips": (make_breaking_sets_sampler(3), 0.05),
    "Three pairs, 5% flips": (make_breaking_sets_sampler(2, 2, 2), 0.05),
    "Any five together, 5% flips": (sample_any_five_rule, 0.05),
}
TABLES = {
    "threshold": (simulate_threshold_search, THRESHOLD_CASES),
    "onset": (simulate_onset_search, ONSET_CASES),
    "core": (simulate_subset_search, CORE_CASES),
    "graded-core": (simulate_graded_subset_search, GRADED_CORE_CASES),
}


def run_simulations(simulate, case, trial_count, seed):
    """Return each metric's values over `trial_count` simulations of `case`."""
    rng = random.Random(seed)
    results = [simulate(rng, *case) for _ in range(trial_count)]
    return {key: [result[key] for result in results] for key in results[0]}


def main():
    """Print a Markdown table for each kind of search."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--table", action="append", choices=TABLES, help="default: all")
    options = parser.parse_args()
    for simulate, cases in (TABLES[name] for name in options.table or TABLES):
        for index, (name, case) in enumerate(cases.items()):
            metrics = run_simulations(simulate, case, options.trials, f"{options.seed} {name}")
            if not index:
                print(f"\n| Case | {' | '.join(metrics)} (mean, most) |\n{'|---' * (len(metrics) + 1)}|")
            *rates, counts = metrics.values()
            cells = [name, *(f"{mean(values):.1%}" for values in rates), f"{mean(counts):.1f}, {max(counts)}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
