"""Terminal output of `sweep` and `core`."""

from collections.abc import Mapping

from judgekit.cli.terminal import print_heading, print_message, print_table
from judgekit.records.formatting import format_axis_amount, format_count
from judgekit.records.results import RunResult
from judgekit.records.search_results import CombinationCost, CoreResult
from judgekit.records.trials import Trial
from judgekit.report import display_labels
from judgekit.report.score_curves import build_score_curves, select_key_points

MAX_LISTED_COMBINATIONS = 10


def print_search_results(result: RunResult) -> None:
    """Print a sweep's scores, or a core search's result and the impact of its combinations; nothing for other runs."""
    if result.core:
        print_heading("Identity core")
        print_table([[line] for line in (result.core.summary, *result.core.contradictions)])
        _print_combinations(result.core, {trial.id: trial for trial in result.trials})
    rows = [
        [
            f"{tolerance.axis} {'up' if tolerance.limit > 0 else 'down'}" * (index == 0),
            curve.judge,
            ", ".join(
                f"{point.score:.0f} at {format_axis_amount(point.amount, tolerance.axis)}"
                for point in select_key_points(curve, tolerance)
            ),
        ]
        for tolerance in result.tolerances
        for index, curve in enumerate(build_score_curves(result, tolerance))
    ]
    if rows:
        meaning = "likeness only" if result.screen else "of 100 viewers, how many each judge expects to say yes"
        print_heading(f"Scores ({meaning})")
        print_table(rows)


def _print_combinations(core: CoreResult, trials: Mapping[str, Trial]) -> None:
    def format_row(cost: CombinationCost) -> list[str]:
        low, high = cost.impact_interval
        role = core.get_trial_role(cost.trial)
        return [
            f"{cost.impact:3.0f} ({low:.0f} to {high:.0f})",
            display_labels.format_verdict(trials[cost.trial]).lower(),
            " + ".join(cost.elements) + f" ({role})" * bool(role),
        ]

    if not core.combinations:
        return
    # The results come first, then the smallest combinations, which say the most about each element.
    listed = sorted(core.combinations, key=lambda cost: (cost.trial not in core.result_trial_ids, len(cost.elements)))
    omitted = listed[MAX_LISTED_COMBINATIONS:]
    print_heading("What each combination costs (impact from 0 to 100, with its 95% interval)")
    print_table([format_row(cost) for cost in core.combinations if cost not in omitted])
    if omitted:
        print_message(f"  The report has {format_count(len(omitted), 'more combination')}.")
