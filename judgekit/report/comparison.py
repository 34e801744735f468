"""The side-by-side page: the rankings, findings by element and run, and the changes between runs of one character."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from judgekit.records.formatting import join_names
from judgekit.records.ledger_entries import Finding
from judgekit.records.output_paths import write_page
from judgekit.records.results import RunResult
from judgekit.records.trials import ImageRef
from judgekit.report import summary
from judgekit.report.finding_terms import get_finding_term
from judgekit.report.previews import PreviewCache
from judgekit.report.ranking import align_axes, build_ranking, compare_rankings
from judgekit.report.ranking_figure import build_shaded_figure
from judgekit.report.rendering import render_page, to_data_url


@dataclass(frozen=True)
class OutcomeChange:
    """A finding or verdict that differs between two runs. None means that it is absent from that run."""

    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class RunDiff:
    """The differences between two runs of one character."""

    earlier: RunResult
    later: RunResult
    findings: list[OutcomeChange]
    verdicts: list[OutcomeChange]
    changed_variants: list[str]  # variants whose image hash differs between the runs


def write_comparison(results: Sequence[RunResult], previews: PreviewCache, path: Path) -> None:
    """Write the side-by-side page of `results` to `path`."""
    elements = dict.fromkeys(finding.element for result in results for finding in summary.sort_by_rank(result.measured))
    findings_by_run = [{finding.element: finding for finding in result.measured} for result in results]
    trials = {result.run: {trial.id: trial for trial in result.trials} for result in results}
    thumbnail_count = len(results) * (2 * len(elements) + 1)
    rankings = align_axes([build_ranking(result.measured) for result in results])
    has_unique_names = len({result.name for result in results}) == len(results)
    titles = [result.name if has_unique_names else result.run for result in results]

    def get_thumbnail_url(image: ImageRef) -> Markup:
        return to_data_url(previews.get_thumbnail(image.image, thumbnail_count))

    def get_evidence_url(result: RunResult, finding: Finding) -> Markup:
        return get_thumbnail_url(summary.select_representative_trial(finding, trials[result.run]).picture)

    page = render_page(
        "comparison.html.j2",
        results=results,
        summary=summary,
        ranking_columns=[
            (title, ranking, build_shaded_figure(ranking, result, previews), None)
            for title, ranking, result in zip(titles, rankings, results, strict=True)
        ],
        ranking_notes=compare_rankings(rankings[0], rankings[1], (titles[0], titles[1])) if len(results) == 2 else [],
        rows={element: [findings.get(element) for findings in findings_by_run] for element in elements},
        method_differences=find_method_differences(results),
        run_diffs=diff_consecutive_runs(results),
        get_thumbnail_url=get_thumbnail_url,
        get_evidence_url=get_evidence_url,
    )
    write_page(path, page)


def find_method_differences(results: Sequence[RunResult]) -> dict[str, list[str]]:
    """Return each setting that differs between `results`, with its value in each run."""
    settings: dict[str, list[str]] = {
        "Question": [result.question for result in results],
        "Judges counted": [_format_panel(result) for result in results],
        "Kind of run": [result.kind for result in results],
    }
    return {setting: values for setting, values in settings.items() if len(set(values)) > 1}


def _format_panel(result: RunResult) -> str:
    return join_names(sorted(judge.model for judge in result.judges if judge.qualified), len(result.judges)) or "none"


def diff_consecutive_runs(results: Sequence[RunResult]) -> list[RunDiff]:
    """Compare each run with the previous run of the same character and kind."""
    latest_runs: dict[tuple[str, str], RunResult] = {}
    diffs = []
    for later in sorted(results, key=lambda result: (result.started, result.run)):
        if earlier := latest_runs.get((later.character, later.kind)):
            pair = earlier, later
            before, after = (
                {trial.variant: trial for trial in run_result.trials if trial.is_tested} for run_result in pair
            )
            findings = _diff_outcomes(
                *(
                    {finding.element: get_finding_term(finding) for finding in run_result.measured}
                    for run_result in pair
                )
            )
            verdicts = _diff_outcomes(
                *({name: trial.verdict for name, trial in trials.items()} for trials in (before, after))
            )
            changed_variants = [
                name
                for name, trial in sorted(after.items())
                if name in before and before[name].picture.image != trial.picture.image
            ]
            diffs.append(RunDiff(earlier, later, findings, verdicts, changed_variants))
        latest_runs[later.character, later.kind] = later
    return diffs


def _diff_outcomes(before: Mapping[str, str], after: Mapping[str, str]) -> list[OutcomeChange]:
    changes = (OutcomeChange(name, before.get(name), after.get(name)) for name in sorted({*before, *after}))
    return [change for change in changes if change.before != change.after]
