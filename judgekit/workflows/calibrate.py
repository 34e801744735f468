"""The `calibrate` command: fit the local models' thresholds to human labels, for each population separately."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from judgekit.analysis.calibration import (
    MAX_USABLE_ERROR_RATE,
    MIN_IMAGES_PER_LABEL,
    compute_balanced_error,
    fit_model_thresholds,
)
from judgekit.engine.options import RunOptions
from judgekit.records.check_results import (
    DEFAULT_POPULATION,
    POPULATION_DESCRIPTIONS,
    Calibration,
    CalibrationResult,
    CheckTarget,
    Detection,
    Population,
)
from judgekit.records.errors import InputError, make_input_error
from judgekit.records.formatting import format_count, join_names
from judgekit.records.progress import Progress
from judgekit.report.check_pages import write_calibration_page
from judgekit.spec.cast import CastEntry, read_cast
from judgekit.spec.character import Character
from judgekit.spec.labels import LabeledImage, read_labels
from judgekit.store import checks
from judgekit.store.history.character_identity import register_character
from judgekit.workflows.detection.character_resolution import (
    get_model_directories,
    load_character_by_name,
    merge_distinct_characters,
    open_local_experiment,
    read_judge_configs,
)
from judgekit.workflows.detection.gallery_builder import GalleryBuilder, GalleryCharacter
from judgekit.workflows.detection.pipeline import DetectionPipeline, get_reference_thumbnail
from judgekit.workflows.labeling import load_stored_labels

_LABELING_HINT = "Give labels with --labels FILE.csv, or label a directory with --rate DIR --as NAME."


async def calibrate_thresholds(
    name: str, labels_path: Path | None, cast_paths: Sequence[Path], population: Population | None, options: RunOptions
) -> CalibrationResult:
    """Fit and store thresholds from the labels in `labels_path`, or from the stored labels if it is None.

    Every labeled population is fitted unless `population` selects one. Raises InputError if none can be fitted.
    """
    character = load_character_by_name(name, options.store_directory)
    default_population = population or DEFAULT_POPULATION
    labels, notices = (
        read_labels(labels_path, default_population, {character.id, character.name}) if labels_path else ([], [])
    )
    cast_entries = read_cast(cast_paths, options.store_directory) if cast_paths else []
    with open_local_experiment(character, options) as (config, image_cache):
        gallery_character = GalleryCharacter(CastEntry.from_character(character), image_cache.store, config.artwork)
        gallery_characters = merge_distinct_characters(
            gallery_character, [GalleryCharacter(cast_entry, image_cache.store) for cast_entry in cast_entries]
        )
        gallery = GalleryBuilder(
            image_cache.store, gallery_characters, get_model_directories(read_judge_configs(name)), image_cache.warnings
        )
        if warning := register_character(image_cache.store, config.artwork):
            image_cache.warnings.add(warning)
        labels = labels if labels_path else load_stored_labels(config, image_cache)
        labels = [label for label in labels if population in (None, label.population)]
        if not labels:
            message = f"has no labels of {character.name}" + (
                f" among {POPULATION_DESCRIPTIONS[population]}" if population else ""
            )
            raise make_input_error(
                " ".join([f"{message}.", *notices, _LABELING_HINT]), labels_path or options.store_directory
            )
        pipeline = DetectionPipeline(gallery, character.id, image_cache.warnings, with_notes=False)
        labeled_detections = await _detect_labeled_figures(character, pipeline, labels, notices, options.progress)
        source = labels_path.name if labels_path else "ratings in the store"
        calibrations, fit_errors = [], []
        for candidate_population in POPULATION_DESCRIPTIONS:
            if not any(label.population == candidate_population for label in labels):
                continue
            try:
                calibration = _fit_calibration(
                    [pair for pair in labeled_detections if pair[0].population == candidate_population],
                    candidate_population,
                    source,
                )
                calibrations.append(
                    checks.add_calibration(image_cache.store, config.character.id, gallery.calibration_key, calibration)
                )
            except InputError as error:
                fit_errors.append(str(error))
        if not calibrations:
            raise make_input_error(" ".join([*fit_errors, *notices]), labels_path or "")
        report_path = image_cache.store.directory / "checks" / f"{calibrations[0].id}.html"
        notices += [f"Not fitted: {error}" for error in fit_errors]
        notices += [
            f"On {POPULATION_DESCRIPTIONS[calibration.population]} the built-in thresholds did better. "
            "More labels will steady the fit."
            for calibration in calibrations
            if calibration.built_in_error < calibration.error
        ]
        result = CalibrationResult(
            config.character.id,
            character.name,
            calibrations,
            image_cache.warnings.messages + notices,
            report_path.as_posix(),
        )
        thumbnails = {label.name: detection.thumbnail for label, detection in labeled_detections}
        write_calibration_page(
            result,
            get_reference_thumbnail(gallery, character.id),
            lambda image_name: image_cache.store.read_image(thumbnails[image_name]),
            report_path,
        )
        return result


async def _detect_labeled_figures(
    character: Character,
    pipeline: DetectionPipeline,
    labels: Sequence[LabeledImage],
    notices: list[str],
    progress: Progress,
) -> list[tuple[LabeledImage, Detection]]:
    """Return one label and detection for each usable image, and append the exclusions to `notices`.

    The result is sorted by content hash, so that the order of `labels` does not affect the fit.
    """
    gallery_paths = character.references + character.controls
    results, unreadable = await pipeline.detect_figures(
        [CheckTarget(path) for path in dict.fromkeys(label.path for label in labels)], progress
    )
    if unreadable:
        raise InputError(*unreadable)
    results_by_path = {result.target.path: result for result in results}
    gallery_keys = {pipeline.compute_cache_key(CheckTarget(path)) for path in gallery_paths}
    labels_by_key = defaultdict(list)
    for label in labels:
        labels_by_key[results_by_path[label.path].cache_key].append(label)
    excluded_by_reason = defaultdict(list)
    labeled_detections = []
    for key, image_labels in sorted(labels_by_key.items()):
        if key in gallery_keys:
            excluded_by_reason["the scale is built from them, as references or controls"].append(image_labels[0].name)
        elif len({label.label for label in image_labels}) > 1:
            excluded_by_reason["they are labelled both same and different"].append(image_labels[0].name)
        elif len({label.population for label in image_labels}) > 1:
            excluded_by_reason["they are listed in both populations"].append(image_labels[0].name)
        else:
            labeled_detections.append((image_labels[0], results_by_path[image_labels[0].path].detections.figures[0]))
    notices += [f"Left out, because {reason}: {join_names(names)}." for reason, names in excluded_by_reason.items()]
    return labeled_detections


def _fit_calibration(
    labeled_detections: Sequence[tuple[LabeledImage, Detection]], population: Population, source: str
) -> Calibration:
    is_same = [label.label == "same" for label, _ in labeled_detections]
    population_description = POPULATION_DESCRIPTIONS[population]
    counts = sum(is_same), len(is_same) - sum(is_same)
    if min(counts) < MIN_IMAGES_PER_LABEL:
        raise make_input_error(
            f"Too few labels of {population_description}: {format_count(counts[0], 'distinct picture')} "
            f"labelled same and {counts[1]} different. A fit needs at least {MIN_IMAGES_PER_LABEL} of each."
        )
    models = list(labeled_detections[0][1].lenses)
    scores = {model: [detection.lenses[model].score for _, detection in labeled_detections] for model in models}
    fits, error_rate, misclassified_indices = fit_model_thresholds(scores, is_same)
    if error_rate >= MAX_USABLE_ERROR_RATE:
        raise make_input_error(
            f"The local models cannot tell the labels of {population_description} apart: the cross-validated error "
            f"is {error_rate:.0%}, and guessing gives 50%. "
            f"See whether the labels are swapped; if not, these pictures need a panel of judges."
        )
    verdicts = np.array([detection.verdict for _, detection in labeled_detections])
    built_in_predictions = [verdicts == "same", verdicts != "different"]  # a boundary verdict counts as half an error
    built_in_error = compute_balanced_error(built_in_predictions, np.array(is_same))
    misclassified_labels = {
        labeled_detections[index][0].name: labeled_detections[index][0].label for index in misclassified_indices
    }
    return Calibration("", population, "", source, *counts, fits, error_rate, built_in_error, misclassified_labels)
