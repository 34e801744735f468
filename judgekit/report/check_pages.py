"""The pages of `check`, `calibrate` and `compare`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np
from markupsafe import Markup

from judgekit.analysis.check_verdicts import get_verdict_group, rank_by_severity
from judgekit.records.check_results import (
    NOT_ISOLATED,
    POPULATION_DESCRIPTIONS,
    CalibrationResult,
    CheckedImage,
    CheckResult,
    ThresholdFit,
)
from judgekit.records.compare_results import ArmDisagreement, ArmResult, StudyResult
from judgekit.records.consistency_results import DeviationNote
from judgekit.records.formatting import format_count, join_names
from judgekit.records.output_paths import write_page
from judgekit.report.rendering import render_page, to_data_url

MAX_THUMBNAILS = 300  # at 9 kB each, the page stays small enough to send
MAX_ARM_THUMBNAILS = 24
MAX_ILLUSTRATED_NOTES = 300


def shorten_private_paths(paths: Sequence[str]) -> dict[str, str]:
    """Return the display path for each of `paths`.

    Pages are shared, so an absolute or parent-relative path keeps only the trailing directories that are needed to
    distinguish the files.
    """
    parsed_paths = {path: PureWindowsPath(path) for path in paths}
    private_parts = {
        path: parsed_path.parts[1:]
        for path, parsed_path in parsed_paths.items()
        if parsed_path.anchor or parsed_path.parts[:1] == ("..",)
    }
    part_count = 1 + (len({parts[:-1] for parts in private_parts.values()}) > 1)
    while len({parts[-part_count:] for parts in private_parts.values()}) < len(set(private_parts.values())):
        part_count += 1
    return {path: "/".join(private_parts[path][-part_count:]) if path in private_parts else path for path in paths}


def format_image_name(image: CheckedImage, display_paths: Mapping[str, str] = {}) -> str:
    """Return the image's display path, followed by its box if the user specified one."""
    return display_paths.get(image.path, image.path) + f" {list(image.box)}" * image.box_given


def create_note_image_loader() -> Callable[[DeviationNote], list[Markup]]:
    """Return a function that loads a note's image and reference crop as data URLs.

    It returns an empty list if either file is missing, or after `MAX_ILLUSTRATED_NOTES` notes.
    """
    remaining_notes = iter(range(MAX_ILLUSTRATED_NOTES))

    def load_note_images(note: DeviationNote) -> list[Markup]:
        paths = [Path(path) for path in (note.picture, note.reference) if path and Path(path).is_file()]
        return (
            [to_data_url(path.read_bytes()) for path in paths]
            if paths[1:] and next(remaining_notes, None) is not None
            else []
        )

    return load_note_images


def format_check_summary(result: CheckResult) -> str:
    """Return the counts of verdicts, off-model images and unreadable images as sentences."""
    counts = [f"{count:,} {verdict}" for verdict, count in result.counts.items() if count]
    flagged = sum(image.flagged for image in result.images)
    off_model_text = f" {flagged:,} off model." * bool(flagged)
    unreadable_text = f" {format_count(len(result.unreadable), 'picture')} could not be checked." * bool(
        result.unreadable
    )
    return f"{format_count(len(result.images), 'picture')}: {join_names(counts)}.{off_model_text}{unreadable_text}"


def format_overlap(fit: ThresholdFit) -> str:
    """Describe the overlap or gap between the scores labelled same and different."""
    if fit.overlap is None:
        return f"no overlap: a gap from {fit.different[-1]:.2f} to {fit.same[0]:.2f}"
    label_count = len(fit.same) + len(fit.different)
    low, high = fit.overlap
    return f"overlap from {low:.2f} to {high:.2f}, with {fit.in_overlap} of {label_count} labels in it"


def format_study_headline(result: StudyResult) -> str:
    """Return the counts of arms and flagged arms, and whether the axes rank the arms differently."""
    flagged_arms = {arm for flag in result.flags for arm in flag.arms}
    order_text = "The axes disagree on their order." if result.disagreements else "No two axes order them differently."
    return f"{format_count(len(result.arms), 'arm')}, {len(flagged_arms) or 'none'} flagged." + f" {order_text}" * (
        len(result.arms) > 1
    )


def format_face_matches(arm: ArmResult) -> str:
    """Describe how many of the arm's faces match the reference."""
    if not arm.faces or arm.faces.cosine is None:
        return "no face found"
    missing_text = f"; no face found in {len(arm.pictures) - arm.faces.found}" * (arm.faces.found < len(arm.pictures))
    return f"{arm.faces.same} of {arm.faces.found} the same person (cosine {arm.faces.cosine:z.2f}){missing_text}"


def format_disagreement(disagreement: ArmDisagreement) -> str:
    """Describe the axes on which each of two arms leads."""
    first_axes, second_axes = join_names(disagreement.first_leads), join_names(disagreement.second_leads)
    return f"{disagreement.arms[0]} leads on {first_axes}, but {disagreement.arms[1]} on {second_axes}."


@dataclass(frozen=True)
class ScoreHistogram:
    """A fit's two score distributions in shared bins. Heights are fractions of the label's largest bin."""

    low: float
    high: float
    heights: dict[str, list[float]]  # by label

    @classmethod
    def from_fit(cls, fit: ThresholdFit, bin_count: int) -> ScoreHistogram:
        """Return the histogram of `fit`, with `bin_count` bins from its lowest score to its highest."""
        low, high = min(fit.same[0], fit.different[0]), max(fit.same[-1], fit.different[-1])
        scores = {"same": fit.same, "different": fit.different}
        counts = {label: np.histogram(values, bin_count, (low, high))[0] for label, values in scores.items()}
        return cls(low, high, {label: (count / count.max()).tolist() for label, count in counts.items()})


def format_scale_position(value: float, low: float, high: float) -> str:
    """Return the position of `value` on an axis from `low` to `high`, as a clamped SVG percentage."""
    return f"{min(max((value - low) / ((high - low) or 1), 0), 1):.1%}"


def write_check_page(
    result: CheckResult, portraits: Sequence[bytes], load_thumbnail: Callable[[int], bytes], path: Path
) -> None:
    """Write the page of `check`. `load_thumbnail` returns the JPEG for an index into `result.images`."""
    order, images_by_group = rank_by_severity(result.images), defaultdict(list)
    for index in order[:MAX_THUMBNAILS]:
        images_by_group[get_verdict_group(result.images[index])].append(
            (result.images[index], to_data_url(load_thumbnail(index)))
        )
    page = render_page(
        "checks/check.html.j2",
        result=result,
        portraits=[
            (to_data_url(jpeg), criteria.name) for jpeg, criteria in zip(portraits, result.characters, strict=True)
        ],
        images_by_group=images_by_group,
        group_sizes=Counter(map(get_verdict_group, result.images)),
        display_paths=shorten_private_paths(
            [image.path for image in result.images] + [image.path for image in result.unreadable]
        ),
        load_note_images=create_note_image_loader(),
        remaining_images=[result.images[index] for index in order[MAX_THUMBNAILS:]],
        names={criteria.character: criteria.name for criteria in result.characters},
        headline=format_check_summary(result),
        format_image_name=format_image_name,
        format_scale_position=format_scale_position,
        not_isolated=NOT_ISOLATED,
    )
    write_page(path, page)


def write_calibration_page(
    result: CalibrationResult, portrait: bytes, load_thumbnail: Callable[[str], bytes], path: Path
) -> None:
    """Write the page of `calibrate`. `load_thumbnail` returns the JPEG for a labelled image's name."""
    page = render_page(
        "checks/calibration.html.j2",
        result=result,
        portraits=[(to_data_url(portrait), result.name)],
        get_thumbnail_url=lambda name: to_data_url(load_thumbnail(name)),
        populations=POPULATION_DESCRIPTIONS,
        display_paths=shorten_private_paths(
            [name for calibration in result.calibrations for name in calibration.missed]
        ),
        build_histogram=ScoreHistogram.from_fit,
        format_overlap=format_overlap,
        format_scale_position=format_scale_position,
    )
    write_page(path, page)


def write_study_page(result: StudyResult, portrait: bytes, load_thumbnail: Callable[[str], bytes]) -> None:
    """Write the page of `compare` to `result.report`. `load_thumbnail` returns the JPEG for an image's path."""
    page = render_page(
        "checks/compare.html.j2",
        result=result,
        portraits=[(to_data_url(portrait), result.name)],
        get_thumbnail_url=lambda path: to_data_url(load_thumbnail(path)),
        display_paths=shorten_private_paths([image.path for arm in result.arms for image in arm.pictures]),
        max_arm_images=min(MAX_ARM_THUMBNAILS, MAX_THUMBNAILS // len(result.arms)),
        headline=format_study_headline(result),
        format_face_matches=format_face_matches,
        format_disagreement=format_disagreement,
        format_scale_position=format_scale_position,
    )
    write_page(Path(result.report), page)
