"""Functions that check new images and compare generators."""

from collections.abc import Callable, Sequence
from os import PathLike, fspath
from pathlib import Path

from judgekit.api.experiments import (
    AnyPath,
    build_options,
    run_with_progress,
    to_optional_path,
)
from judgekit.records.check_results import (
    DEFAULT_POPULATION,
    POPULATION_DESCRIPTIONS,
    CalibrationResult,
    CheckResult,
    Population,
)
from judgekit.records.compare_results import StudyResult
from judgekit.records.errors import InputError, format_suggestion, make_input_error
from judgekit.records.identify_results import IdentifyResult
from judgekit.records.progress import Progress


def check(
    character: AnyPath,
    images: AnyPath | Sequence[AnyPath] = (),
    *,
    cast: AnyPath | Sequence[AnyPath] = (),
    box: str | Sequence[str] = (),
    boxes: AnyPath | None = None,
    mask: AnyPath | None = None,
    population: Population = DEFAULT_POPULATION,
    protocol: AnyPath | None = None,
    judges: Sequence[str] = (),
    fresh: bool = False,
    runs: AnyPath | None = None,
    progress: Progress | None = None,
) -> CheckResult:
    """Check whether each image shows `character`, and whether it is on model.

    `images` are files or directories. `cast` supplies the other characters to tell it from. `box` is
    "LEFT,TOP,RIGHT,BOTTOM" or "NAME=LEFT,TOP,RIGHT,BOTTOM", `boxes` is a CSV file of boxes, and `mask` is an image or a
    directory of images. With `protocol`, its judges decide the images that the local models are unsure of.

    An image that cannot be read is listed in the result's `unreadable`; InputError is raised only if none can be read.
    """
    from judgekit.spec.check_inputs import collect_check_targets
    from judgekit.workflows.check import check_images

    _validate_population(population)
    if judges and not protocol:
        raise make_input_error("replaces a protocol's panel, so it needs --protocol", "--judge")
    options = build_options({"runs": runs, "judges": judges, "fresh": fresh, "progress": progress or Progress()})
    targets, path_errors = collect_check_targets(
        _to_string_list(images),
        _to_string_list(box),
        to_optional_path(boxes),
        to_optional_path(mask),
        options.store_directory,
    )
    return run_with_progress(
        check_images(
            fspath(character),
            targets,
            path_errors,
            _to_path_list(cast),
            population,
            to_optional_path(protocol),
            options,
        )
    )


def identify(
    cast: AnyPath | Sequence[AnyPath],
    images: AnyPath | Sequence[AnyPath] = (),
    *,
    expect: AnyPath | None = None,
    runs: AnyPath | None = None,
    progress: Progress | None = None,
) -> IdentifyResult:
    """Find which characters of `cast` are in each image, and where.

    `cast` is a directory with a subdirectory for each character, or their character files. `expect` is a CSV file of
    the characters expected in each image; the result's `passed` is false if one is missing or unexpected.
    """
    from judgekit.workflows.identify import identify_characters

    options = build_options({"runs": runs, "progress": progress or Progress()})
    return run_with_progress(
        identify_characters(_to_path_list(cast), _to_string_list(images), to_optional_path(expect), options)
    )


def calibrate(
    character: AnyPath,
    *,
    labels: AnyPath | None = None,
    rate: AnyPath | Sequence[AnyPath] = (),
    name: str | None = None,
    cast: AnyPath | Sequence[AnyPath] = (),
    population: Population | None = None,
    again: bool = False,
    on_ready: Callable[[str], None] = print,
    port: int = 0,
    runs: AnyPath | None = None,
    progress: Progress | None = None,
) -> CalibrationResult:
    """Fit the thresholds of `check` to the `labels` in a CSV file, or else to people's stored ratings.

    With `rate`, the person `name` first labels those files or directories in a page on `port`, whose URL is passed to
    `on_ready`. `again` includes images that they have labelled before.
    """
    from judgekit.spec.check_inputs import find_images
    from judgekit.workflows.calibrate import calibrate_thresholds
    from judgekit.workflows.labeling import label_in_browser

    _validate_population(population)
    if rate and labels:
        raise make_input_error("give --labels or --rate, not both")
    if bool(rate) != bool(name):
        raise make_input_error("--rate DIR and --as NAME go together")
    if again and not rate:
        raise make_input_error("goes with --rate DIR", "--again")
    options = build_options({"runs": runs, "progress": progress or Progress()})
    image_paths, path_errors = find_images(_to_string_list(rate), options.store_directory)
    if path_errors:
        raise InputError(*path_errors)
    if name:
        label_in_browser(fspath(character), image_paths, population, name, options, on_ready, port, again=again)
    return run_with_progress(
        calibrate_thresholds(fspath(character), to_optional_path(labels), _to_path_list(cast), population, options)
    )


def compare(
    study: AnyPath,
    *,
    judges: Sequence[str] = (),
    fresh: bool = False,
    runs: AnyPath | None = None,
    progress: Progress | None = None,
) -> StudyResult:
    """Compare the arms of the study file `study` on identity, similarity, prompt adherence and rigidity."""
    from judgekit.workflows.compare import compare_generators

    options = build_options({"runs": runs, "judges": judges, "fresh": fresh, "progress": progress or Progress()})
    return run_with_progress(compare_generators(Path(study), options))


def _to_string_list(paths: AnyPath | Sequence[AnyPath]) -> list[str]:
    return [fspath(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]


def _to_path_list(paths: AnyPath | Sequence[AnyPath] | None) -> list[Path]:
    return [Path(path) for path in _to_string_list(paths or ())]


def _validate_population(population: Population | None) -> None:
    if population is not None and population not in POPULATION_DESCRIPTIONS:
        raise make_input_error(
            f"there is no population '{population}'.{format_suggestion(population, POPULATION_DESCRIPTIONS)}"
        )
