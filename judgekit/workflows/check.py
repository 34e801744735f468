"""The `check` command: verify the character in new images, measure deviations, and escalate boundary cases."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from judgekit.analysis import check_verdicts
from judgekit.engine.options import RunOptions
from judgekit.records.check_results import (
    NOT_ISOLATED,
    POPULATION_DESCRIPTIONS,
    CheckCriteria,
    CheckedImage,
    CheckResult,
    CheckTarget,
    CheckVerdict,
    Population,
    UnreadableImage,
)
from judgekit.records.consistency_results import WHOLE_FIGURE, DeviationNote
from judgekit.records.errors import InputError, ValidationIssue, make_input_error
from judgekit.records.formatting import format_count, format_date
from judgekit.records.identifiers import compute_fingerprint
from judgekit.records.judging import Seat
from judgekit.records.progress import WarningCollector
from judgekit.report.check_pages import write_check_page
from judgekit.spec.cast import CastEntry, read_cast
from judgekit.store import checks
from judgekit.store.database import Store
from judgekit.store.history.character_identity import register_character, resolve_current_character
from judgekit.workflows.detection.character_resolution import (
    get_model_directories,
    merge_distinct_characters,
    read_judge_configs,
    resolve_cast_entry,
)
from judgekit.workflows.detection.gallery_builder import GalleryBuilder, GalleryCharacter
from judgekit.workflows.detection.pipeline import DetectionPipeline, DetectionResult, get_reference_thumbnail

if TYPE_CHECKING:
    from judgekit.workflows.escalation import EscalationPanel

type _CheckedImages = dict[CheckTarget, tuple[CheckedImage, str]]  # each image with the digest of its thumbnail


@dataclass(frozen=True)
class _CharacterCheck:
    """The images to check against one character, with the pipeline and the optional panel that judge them."""

    character: GalleryCharacter
    targets: list[CheckTarget]
    gallery: GalleryBuilder
    pipeline: DetectionPipeline
    criteria: CheckCriteria
    panel: EscalationPanel | None


async def check_images(
    name: str,
    targets: Sequence[CheckTarget],
    input_issues: Sequence[ValidationIssue],
    cast_paths: Sequence[Path],
    population: Population,
    protocol_path: Path | None,
    options: RunOptions,
) -> CheckResult:
    """Check each target against its own character, or else the character `name`, and write the report.

    `input_issues` are reported with the unreadable images. With `protocol_path`, its judges decide the boundary cases.
    Raises InputError if no image can be read.
    """
    cast_entries = read_cast(cast_paths, options.store_directory) if cast_paths else []
    default_entry = resolve_cast_entry(name, options.store_directory, cast_entries)
    warnings = WarningCollector(options.progress)
    if not targets:
        if input_issues:
            raise InputError(*input_issues)
        raise make_input_error("needs a picture, a folder or --boxes", "check")
    targets_by_entry = _group_targets_by_character(default_entry, targets, cast_entries, options.store_directory)
    with ExitStack() as stack:
        store = stack.enter_context(Store(options.store_directory))
        character_checks = []
        groups = [
            (GalleryCharacter(cast_entry, store), character_targets)
            for cast_entry, character_targets in targets_by_entry
        ]
        cast_characters = [GalleryCharacter(cast_entry, store) for cast_entry in cast_entries]
        # Read every character and the protocol first, so that input errors precede any image processing.
        for character, character_targets in groups:
            panel, judge_configs = None, list[Seat]()
            if protocol_path:
                from judgekit.workflows.escalation import open_escalation_panel

                panel, judge_configs = await open_escalation_panel(stack, protocol_path, character, options, warnings)
            model_directories = get_model_directories([*read_judge_configs(name), *judge_configs])
            stored_id = _register_character(store, character, warnings)
            # The other checked characters are useful negatives, unless the calibration was fitted without them.
            gallery, cast_gallery = (
                GalleryBuilder(store, merge_distinct_characters(character, others), model_directories, warnings)
                for others in ([*cast_characters, *(other for other, _ in groups)], cast_characters)
            )
            criteria, thresholds = _load_criteria(gallery, character, stored_id, population)
            cast_criteria, cast_thresholds = _load_criteria(cast_gallery, character, stored_id, population)
            if criteria.calibration is None and cast_criteria.calibration is not None:
                gallery, criteria, thresholds = cast_gallery, cast_criteria, cast_thresholds
            pipeline = DetectionPipeline(gallery, character.id, warnings)
            pipeline.thresholds = thresholds
            criteria = replace(criteria, tolerances=pipeline.get_checker(character.id).tolerance_descriptions)
            character_checks.append(_CharacterCheck(character, character_targets, gallery, pipeline, criteria, panel))
        checked_images: _CheckedImages = {}
        outcomes = [
            await _run_character_check(character_check, population, warnings, checked_images)
            for character_check in character_checks
        ]
        issues = dict.fromkeys([*input_issues, *(issue for _, unreadable in outcomes for issue in unreadable)])
        if not checked_images:
            raise InputError(*issues)
        images, thumbnails = zip(
            *(checked_images[target] for target in targets if target in checked_images), strict=True
        )
        counts = Counter(image.verdict for image in images)
        target_keys = [[str(target.path), target.box, target.character] for target in targets]
        report_path = (
            store.directory
            / "checks"
            / f"{character_checks[0].criteria.character}-{compute_fingerprint(target_keys, population)[:8]}.html"
        )
        result = CheckResult(
            list(images),
            {verdict: counts[verdict] for verdict in get_args(CheckVerdict)},
            [UnreadableImage(str(issue.file), issue.message) for issue in issues],
            population,
            [criteria for criteria, _ in outcomes],
            [*warnings.messages, *_build_background_notices(images)],
            report_path.as_posix(),
        )
        reference_thumbnails = [
            get_reference_thumbnail(character_check.gallery, character_check.character.id)
            for character_check in character_checks
        ]
        write_check_page(result, reference_thumbnails, lambda index: store.read_image(thumbnails[index]), report_path)
        return result


def _group_targets_by_character(
    default_entry: CastEntry, targets: Sequence[CheckTarget], cast: Sequence[CastEntry], store_directory: Path
) -> list[tuple[CastEntry, list[CheckTarget]]]:
    entries_by_name = {"": default_entry}
    # Resolve the files first, so that another row may refer to the same character by name.
    for name in sorted(
        {target.character for target in targets} - {""}, key=lambda name: (not name.lower().endswith(".toml"), name)
    ):
        entries_by_name[name] = resolve_cast_entry(name, store_directory, [*entries_by_name.values(), *cast])
    sources = {name: cast_entry.source.resolve() for name, cast_entry in entries_by_name.items()}
    entries_by_source = {sources[name]: cast_entry for name, cast_entry in reversed(entries_by_name.items())}
    groups = defaultdict(list)
    for target in targets:
        groups[sources[target.character]].append(target)
    return [(entries_by_source[source], character_targets) for source, character_targets in groups.items()]


def _register_character(store: Store, character: GalleryCharacter, warnings: WarningCollector) -> str:
    """Register `character` if it has a character file, and return its ID in the store."""
    if character.cast_entry.character is None:
        return character.id
    stored_id = resolve_current_character(store, str(character.cast_entry.source), register=True).stored_character.id
    if stored_id != character.id and (artwork := character.artwork) and (warning := register_character(store, artwork)):
        warnings.add(warning)
    return stored_id


def _load_criteria(
    gallery: GalleryBuilder, character: GalleryCharacter, stored_id: str, population: Population
) -> tuple[CheckCriteria, dict[str, float]]:
    """Return the criteria and the calibrated threshold of each model, which are empty without a current calibration."""
    population_description = POPULATION_DESCRIPTIONS[population]
    calibration_id = None
    thresholds = {}
    match checks.get_latest_calibration(gallery.store, stored_id, population, gallery.calibration_key):
        case None:
            summary = f"Built-in thresholds: there is no calibration for {population_description}."
        case (stale, True):
            summary = (
                f"Built-in thresholds: {stale.id} is stale, because the references, the controls, the cast or the "
                "scoring method have changed. Run `judgekit calibrate` again."
            )
        case (calibration, _):
            calibration_id = calibration.id
            thresholds = {fit.model: fit.threshold for fit in calibration.fits}
            summary = (
                f"Thresholds from {calibration_id}, fitted on {format_date(calibration.at)} to "
                f"{calibration.same + calibration.different} labels of {population_description}; "
                f"cross-validated error {calibration.error:.0%}."
            )
    return CheckCriteria(stored_id, character.name, calibration_id, summary, []), thresholds


async def _run_character_check(
    character_check: _CharacterCheck, population: Population, warnings: WarningCollector, checked_images: _CheckedImages
) -> tuple[CheckCriteria, list[ValidationIssue]]:
    """Add one character's results to `checked_images`, and return the criteria and the unreadable images."""
    results, unreadable = await character_check.pipeline.detect_figures(character_check.targets, warnings.progress)
    images = {result.target: _build_checked_image(result, character_check) for result in results}
    criteria = character_check.criteria
    if character_check.panel and (
        boundary_images := {target: image for target, image in images.items() if image.verdict == "boundary"}
    ):
        judged_images, escalation = await character_check.panel.judge_images(boundary_images, population)
        images, criteria = images | judged_images, replace(criteria, referral=escalation)
    checked_images |= {
        result.target: (images[result.target], result.detections.figures[0].thumbnail) for result in results
    }
    return criteria, unreadable


def _build_checked_image(result: DetectionResult, character_check: _CharacterCheck) -> CheckedImage:
    target, measurement = result.target, result.measurements[0]
    detection = check_verdicts.apply_thresholds(result.detections.figures[0], character_check.pipeline.thresholds)
    notes = character_check.pipeline.build_notes(detection, measurement)
    if result.detections.animated:
        notes.append(DeviationNote(WHOLE_FIGURE, "is an animation; its first frame was checked"))
    flagged_parts = [note.part for note in notes if note.flagged]
    return CheckedImage(
        str(target.path),
        detection.verdict,
        character_check.criteria.character,
        detection.box,
        detection.score,
        detection.lenses,
        detection.isolated,
        [] if detection.verdict == "same" else [detection.reason],
        notes,
        bool(flagged_parts),
        [part.color for part in measurement.parts] if measurement else [],
        flagged_parts,
        target.box is not None,
        detection.face,
    )


def _build_background_notices(images: Sequence[CheckedImage]) -> list[str]:
    count = sum(image.isolated == NOT_ISOLATED for image in images)
    if not count:
        return []
    return [
        f"In {format_count(count, 'picture')} the character could not be put on grey, "
        f"so the background was scored too. "
        f"Give a tight --box or a --mask, or use a transparent or plain background."
    ]
