"""Functions that create and run experiments."""

from collections.abc import Collection, Coroutine, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from judgekit.records.plans import Plan, ScaffoldResult
from judgekit.records.progress import Progress
from judgekit.records.results import RunResult
from judgekit.records.search_results import ColorAxis
from judgekit.store.location import resolve_store_directory

if TYPE_CHECKING:
    from judgekit.engine.options import RunOptions

AnyPath = str | PathLike[str]


class ProtocolOptions(TypedDict, total=False):
    """The keyword arguments of every function that takes a protocol."""

    character: AnyPath | None  # a character file that replaces the protocol's
    judges: Sequence[str]  # replaces the panel: models, or names of the protocol's judges
    fresh: bool  # request new votes instead of reusing stored ones
    runs: AnyPath | None  # the store's directory; by default the nearest one at or above the working directory
    progress: Progress


def init(folder: AnyPath, *, reference: AnyPath | None = None, variants: AnyPath | None = None) -> ScaffoldResult:
    """Write a runnable protocol and character file into the directory `folder`.

    `reference` is the character's image or layered file, and `variants` a directory of variant images. Without
    `reference`, the bundled example is written.
    """
    from judgekit.workflows.init import init_project

    return init_project(Path(folder), to_optional_path(reference), to_optional_path(variants))


def plan(protocol: AnyPath, *, sheet: bool = False, batch: bool = False, **common: Unpack[ProtocolOptions]) -> Plan:
    """Validate the protocol and its images, list the trials and estimate the cost, without calling a judge.

    `sheet` also draws contact sheets. `batch` estimates at batch prices.
    """
    from judgekit.workflows.plan import plan_run

    return run_with_progress(
        plan_run(Path(protocol), build_options(common, batch), sheet=sheet), common.get("progress")
    )


def make_variants(protocol: AnyPath, *, regenerate: Collection[str] = (), **common: Unpack[ProtocolOptions]) -> Plan:
    """Build every variant, generated ones included, and draw a contact sheet, without calling a judge.

    `regenerate` names generated variants to request again.
    """
    from judgekit.workflows.plan import plan_run

    return run_with_progress(
        plan_run(Path(protocol), build_options(common), sheet=True, generate=True, regenerate=regenerate),
        common.get("progress"),
    )


def run(
    protocol: AnyPath, *, batch: bool = False, regenerate: Collection[str] = (), **common: Unpack[ProtocolOptions]
) -> RunResult:
    """Run or resume the experiment in the file `protocol`, and write its report.

    `batch` uses the providers' batch APIs. `regenerate` names generated variants to request again.
    """
    from judgekit.workflows.run import run_experiment

    return run_with_progress(
        run_experiment(Path(protocol), build_options(common, batch), regenerate), common.get("progress")
    )


def sweep(
    protocol: AnyPath, element: str, *, axes: Sequence[ColorAxis] = (), **common: Unpack[ProtocolOptions]
) -> RunResult:
    """Measure how far the color of `element` can shift along each of `axes` (all three by default)."""
    from judgekit.workflows.sweep import sweep_element_color

    return run_with_progress(
        sweep_element_color(Path(protocol), element, axes, build_options(common)), common.get("progress")
    )


def core(protocol: AnyPath, *, hold_kept: bool = False, **common: Unpack[ProtocolOptions]) -> RunResult:
    """Search for the largest set of elements that passed alone and can also be changed together.

    `hold_kept` leaves the elements that are kept by decision unchanged.
    """
    from judgekit.workflows.core import find_identity_core

    return run_with_progress(
        find_identity_core(Path(protocol), build_options(common), hold_kept=hold_kept), common.get("progress")
    )


def build_options(common: ProtocolOptions, batch: bool = False) -> RunOptions:
    """Convert keyword arguments to RunOptions. Raises TypeError for an unknown keyword."""
    from judgekit.engine.options import RunOptions

    if unknown := common.keys() - ProtocolOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    return RunOptions(
        resolve_store_directory(common.get("runs")),
        to_optional_path(common.get("character")),
        common.get("judges", ()),
        common.get("fresh", False),
        batch,
        common.get("progress") or Progress(),
    )


def run_with_progress[T](coroutine: Coroutine[Any, Any, T], progress: Progress | None = None) -> T:
    """Run `coroutine` to completion, calling `progress.pulse` periodically so that it can cancel the job."""
    from judgekit.engine.concurrency import run_sync, run_with_heartbeat

    return run_sync(run_with_heartbeat(coroutine, progress.pulse) if progress else coroutine)


def to_optional_path(path: AnyPath | None) -> Path | None:
    """Convert `path` to a Path, and keep None."""
    return None if path is None else Path(path)
