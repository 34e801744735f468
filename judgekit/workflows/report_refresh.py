"""Write run reports and keep them up to date."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from judgekit.records.errors import InputError
from judgekit.records.identifiers import compute_fingerprint
from judgekit.records.results import RunResult
from judgekit.store import runs
from judgekit.store.database import Store
from judgekit.store.history.run_results import read_run_results

if TYPE_CHECKING:
    from judgekit.report.previews import PreviewCache


def publish_report_if_stale(store: Store, result: RunResult, previews: PreviewCache | None = None) -> RunResult:
    """Write the report unless it exists and matches `result`, and return `result`."""
    if (
        runs.get_run(store, result.run).reported != compute_fingerprint(result)
        or not store.get_report_path(result.run).exists()
    ):
        publish_report(store, result, previews)
    return result


def publish_report(
    store: Store, result: RunResult, previews: PreviewCache | None = None, output: Path | None = None
) -> Path:
    """Write the report to `output`, or else into the store, and return its path."""
    from judgekit.report.page import write_run_report

    default_path = store.get_report_path(result.run)
    write_run_report(result, previews or create_preview_cache(store, [result.run]), output or default_path)
    if output is None:
        runs.update_run(store, result.run, reported=compute_fingerprint(result))
    return output or default_path


def refresh_reports(store: Store, character: str) -> None:
    """Rewrite the stale reports of `character`, reusing their embedded images, which are most of the cost."""
    from judgekit.report.embedded_images import EmbeddedImages
    from judgekit.report.page import write_run_report

    for result in read_run_results(store, character):
        path, fingerprint = store.get_report_path(result.run), compute_fingerprint(result)
        if path.exists() and runs.get_run(store, result.run).reported != fingerprint:
            # A failed write must not fail the command, whose entry is stored; the next refresh retries.
            with suppress(OSError, InputError):
                write_run_report(result, create_preview_cache(store, [result.run]), path, EmbeddedImages(path))
                runs.update_run(store, result.run, reported=fingerprint)


def create_preview_cache(store: Store, run_ids: Iterable[str]) -> PreviewCache:
    """Return a preview cache that falls back from the store to the reports of `run_ids`, then to a placeholder."""
    from judgekit.report.embedded_images import EmbeddedImages, render_placeholder_image
    from judgekit.report.previews import PreviewCache

    reports = [EmbeddedImages(store.get_report_path(run_id)) for run_id in run_ids]

    def read_image(digest: str) -> bytes:
        try:
            return store.read_image(digest)
        except FileNotFoundError:
            return (
                next(filter(None, (report.get_jpeg(digest) for report in reports)), None) or render_placeholder_image()
            )

    return PreviewCache(read_image)
