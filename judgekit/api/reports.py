"""Functions that write pages and files from stored runs. A `run` of None is the latest run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from judgekit.api.experiments import AnyPath
from judgekit.api.history import open_store
from judgekit.records.errors import make_input_error

if TYPE_CHECKING:
    from judgekit.report.ranking import Ranking, ShadedFigure


def write_report(*run: str, output: AnyPath | None = None, runs: AnyPath | None = None) -> Path:
    """Write the report of one run, or of several side by side, and return its path.

    `output` may replace an earlier report, but no other file.
    """
    from judgekit.records.identifiers import compute_fingerprint
    from judgekit.report.comparison import write_comparison
    from judgekit.store.history.run_results import read_run_result
    from judgekit.workflows.report_refresh import create_preview_cache, publish_report

    with open_store(runs) as store:
        results = [read_run_result(store, run_id) for run_id in run or [None]]
        results = list({result.run: result for result in results}.values())
        if len(results) == 1:
            return publish_report(store, results[0], output=Path(output) if output else None)
        run_ids = [result.run for result in results]
        path = Path(
            output or store.directory / "side-by-side" / f"{run_ids[0]}-{compute_fingerprint(run_ids)[:8]}.html"
        )
        write_comparison(results, create_preview_cache(store, run_ids), path)
        return path


def load_report_context(run: str | None = None, *, runs: AnyPath | None = None) -> dict[str, Any]:
    """Return the template variables of the report of `run`, for a page that includes the report's templates."""
    from judgekit.report import page
    from judgekit.report.embedded_images import EmbeddedImages
    from judgekit.store.history.run_results import read_run_result
    from judgekit.workflows.report_refresh import create_preview_cache

    with open_store(runs) as store:
        result = read_run_result(store, run)
        return page.build_report_context(
            result, create_preview_cache(store, [result.run]), EmbeddedImages(Path(result.report))
        )


def load_shaded_figure(ranking: Ranking, *, runs: AnyPath | None = None) -> ShadedFigure | None:
    """Return the figure of a ledger's `ranking`, on the reference of its latest run; None if it has no rows."""
    from judgekit.report.embedded_images import EmbeddedImages
    from judgekit.report.ranking_figure import build_shaded_figure
    from judgekit.store.history.run_results import read_run_result
    from judgekit.workflows.report_refresh import create_preview_cache

    if not ranking.rows:
        return None
    with open_store(runs) as store:
        result = read_run_result(store, max((row.finding.at, row.finding.run) for row in ranking.rows)[1])
        return build_shaded_figure(
            ranking, result, create_preview_cache(store, [result.run]), EmbeddedImages(Path(result.report))
        )


def export(run: str | None = None, *, output: AnyPath | None = None, runs: AnyPath | None = None) -> list[Path]:
    """Write the votes, trials and ledgers as CSV and JSON, a style guide and a model sheet; return their paths.

    `output` is a directory, by default inside the run's.
    """
    from judgekit.workflows.export import export_run

    with open_store(runs) as store:
        return export_run(store, run, Path(output) if output else None)


def model_sheet(character: AnyPath, *, format: Literal["html", "png"] = "html", runs: AnyPath | None = None) -> bytes:
    """Return the model sheet of `character` (a name, an id or a character file) as HTML or PNG bytes."""
    from judgekit.report.model_sheet.page import render_model_sheet_html
    from judgekit.report.model_sheet.png_renderer import render_model_sheet_png
    from judgekit.store.history.character_identity import is_character_file
    from judgekit.workflows.export import load_model_sheet

    if format not in ("html", "png"):
        raise make_input_error(f"must be 'html' or 'png', not {format!r}", key="format")
    with open_store(runs, create=is_character_file(str(character))) as store:
        sheet = load_model_sheet(store, str(character))
    return render_model_sheet_png(sheet) if format == "png" else render_model_sheet_html(sheet)
