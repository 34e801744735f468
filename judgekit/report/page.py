"""The report of one run, as a self-contained HTML file."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from judgekit.analysis.agreement import compute_proportion
from judgekit.records.output_paths import write_page
from judgekit.records.results import RunResult
from judgekit.report import summary
from judgekit.report.embedded_images import EmbeddedImages
from judgekit.report.previews import PreviewCache
from judgekit.report.ranking import build_ranking
from judgekit.report.ranking_figure import build_shaded_figure
from judgekit.report.rendering import render_page
from judgekit.report.review import DecideCommand, build_review_cases
from judgekit.report.score_curves import build_score_curves

# The assets that a page needs, besides base.css and components.css, to include report/review.html.j2.
VIEWER_STYLES = ("review.css",)
VIEWER_SCRIPTS = ("embedded_images.js", "review.js", "view_modes.js")


def write_run_report(
    result: RunResult, previews: PreviewCache, path: Path, previous_images: EmbeddedImages | None = None
) -> None:
    """Write the HTML report of `result` to `path`, reusing `previous_images` where possible."""
    ranking = build_ranking(result.measured)
    page = render_page(
        "report/page.html.j2",
        ranking=ranking,
        shaded_figure=build_shaded_figure(ranking, result, previews, previous_images),
        **build_report_context(result, previews, previous_images),
    )
    write_page(path, page)


def build_report_context(
    result: RunResult, previews: PreviewCache, previous_images: EmbeddedImages | None = None
) -> dict[str, Any]:
    """Return the template variables of a run's report, except for its ranking.

    Images are taken from `previous_images`, an earlier report of the same run, if it has all that are needed.
    """
    cases = build_review_cases(result)
    trials = {case.trial.id: case.trial for case in cases}
    concern_cases = [case for case in cases if case.concerns]
    core_trials = [trials[trial_id] for trial_id in result.core.result_trial_ids] if result.core else []
    priority_trials = core_trials + [case.trial for case in concern_cases]
    if previous_images and (copies := previous_images.get_copies(result, priority_trials)):
        difference_maps = previous_images.difference_maps
    else:
        from judgekit.report.image_budget import render_difference_maps, select_image_copies

        copies = select_image_copies(result, priority_trials, previews)
        difference_maps = render_difference_maps(result.reference, list(trials.values()), previews)
    metric_notes = defaultdict(list)
    for note in result.lens_notes:
        for trial_id in note.trials:
            metric_notes[trial_id].append(note)
    qualified_count = sum(judge.qualified for judge in result.judges)
    elements = dict.fromkeys(element for trial in result.trials for element in trial.elements)
    return {
        "result": result,
        "summary": summary,
        "build_score_curves": build_score_curves,
        "cases": cases,
        "trials": trials,
        "concern_cases": concern_cases,
        "decisions": {decision.element: decision for decision in result.decisions},
        "ledger_differences": {
            (difference.subject, difference.is_stack): difference for difference in result.ledger_differs
        },
        "color_locks": {case.trial.id: case.color_lock for case in cases if case.color_lock},
        "copies": copies,
        "difference_maps": difference_maps,
        "example_trial": max(trials.values(), key=lambda trial: copies[trial.picture.image].is_exact, default=None),
        "metric_notes": metric_notes,
        "judge_groups": summary.group_judges(result.judges),
        "element_indexes": {element: index for index, element in enumerate(sorted(elements))},
        "unanimous_proportion": compute_proportion(qualified_count, qualified_count) if qualified_count > 1 else None,
        "decide_command": DecideCommand(result),
    }
