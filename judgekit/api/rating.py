"""Functions through which people judge. A `run` of None is the latest run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from judgekit.api.experiments import AnyPath
from judgekit.api.history import open_store
from judgekit.records.progress import Progress
from judgekit.records.results import RunResult

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from judgekit.report.rating_app import ReturnUrl
    from judgekit.workflows.rater_blinding import PendingRater


def rate(
    run: str | None = None,
    *,
    name: str,
    on_ready: Callable[[str], None] = print,
    port: int = 0,
    runs: AnyPath | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """Serve the pairs of `run` on loopback until the person `name` has finished. `on_ready` receives the page's URL."""
    from judgekit.workflows.rate import rate_in_browser

    with open_store(runs) as store:
        return rate_in_browser(store, run, name, on_ready, port, progress or Progress())


def rename_rater(old: str, new: str, run: str | None = None, *, runs: AnyPath | None = None) -> RunResult:
    """Move the answers that were given in `run` under the name `old` to the name `new`."""
    from judgekit.workflows.rate import move_rater_answers

    with open_store(runs) as store:
        return move_rater_answers(store, run, old, new)


def create_run_rating_app(*, return_url: ReturnUrl, runs: AnyPath | None = None) -> Starlette:
    """Return the rating app, to mount at a path with `{run}` and `{name}`. Finishing leads to `return_url`."""
    from judgekit.report.rating_app import create_rating_app
    from judgekit.workflows.rate import RaterSession

    @contextmanager
    def open_session(path_parameters: Mapping[str, str]) -> Iterator[RaterSession]:
        with open_store(runs) as store:
            yield RaterSession(store, path_parameters["run"], path_parameters["name"])

    return create_rating_app(open_session, return_url, RaterSession.publish_results)


def list_pending_raters(run: str, *, runs: AnyPath | None = None) -> list[PendingRater]:
    """Return the people who have trials left in the run with the id `run`, and so should not see its results."""
    from judgekit.workflows.rater_blinding import find_pending_raters

    with open_store(runs) as store:
        return find_pending_raters(store, run)


def record_results_shown(run: str, *, runs: AnyPath | None = None) -> None:
    """Record that the results of the run with the id `run` were shown on a screen that its raters use."""
    from judgekit.workflows.rater_blinding import record_disclosure

    with open_store(runs) as store:
        record_disclosure(store, run)


def export_rating(page: AnyPath, run: str | None = None, *, name: str, runs: AnyPath | None = None) -> None:
    """Write the pairs of `run` to the offline HTML file `page`, for the person `name` to rate."""
    from judgekit.workflows.rate import export_rating_page

    with open_store(runs) as store:
        export_rating_page(store, run, name, Path(page))


def import_rating(
    answers: AnyPath,
    run: str | None = None,
    *,
    name: str | None = None,
    runs: AnyPath | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """Import the `answers` file that an exported page saved. `run` and `name`, if given, must match the file's."""
    from judgekit.workflows.rate import import_answers

    with open_store(runs) as store:
        return import_answers(store, Path(answers), run, name, progress or Progress())
