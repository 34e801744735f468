"""The `identify` command: find which characters of a cast appear in each image, and where."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from judgekit.engine.options import RunOptions
from judgekit.records.check_results import CheckTarget, UnreadableImage
from judgekit.records.errors import InputError, make_input_error
from judgekit.records.formatting import format_count, join_names
from judgekit.records.identifiers import compute_fingerprint
from judgekit.records.identify_results import CastMember, IdentifiedFigure, IdentifiedImage, IdentifyResult
from judgekit.records.progress import WarningCollector
from judgekit.report.identify_page import write_identify_page
from judgekit.spec.cast import read_cast
from judgekit.spec.check_inputs import find_images, validate_target_count
from judgekit.spec.expected_characters import read_expected_characters
from judgekit.store.database import Store
from judgekit.workflows.detection.gallery_builder import GalleryBuilder, GalleryCharacter
from judgekit.workflows.detection.pipeline import DetectionPipeline, DetectionResult, get_reference_thumbnail


async def identify_characters(
    cast_paths: Sequence[Path], image_arguments: Sequence[str], expectations_path: Path | None, options: RunOptions
) -> IdentifyResult:
    """Identify the cast in each image, write the report and return the result.

    Without `image_arguments`, the images are those listed in `expectations_path`. Raises InputError if no image can be
    read.
    """
    cast_entries = read_cast(cast_paths, options.store_directory)
    warnings = WarningCollector(options.progress)
    paths, input_issues = find_images(image_arguments, options.store_directory)
    expectations = read_expected_characters(expectations_path, paths, cast_entries) if expectations_path else {}
    paths = paths if image_arguments else list(expectations)
    if not paths:
        raise (
            InputError(*input_issues)
            if input_issues
            else make_input_error("needs a picture or a folder after the cast", "identify")
        )
    validate_target_count(len(paths))
    expected = _match_expectations(paths, expectations, expectations_path, warnings) if expectations_path else None
    with Store(options.store_directory) as store:
        gallery = GalleryBuilder(
            store, [GalleryCharacter(cast_entry, store) for cast_entry in cast_entries], {}, warnings
        )
        pipeline = DetectionPipeline(gallery, None, warnings)
        detection_results, unreadable = await pipeline.detect_figures(
            [CheckTarget(path) for path in paths], options.progress
        )
        if not detection_results:
            raise InputError(*input_issues, *unreadable)
        if animation_names := [
            detection_result.target.path.name
            for detection_result in detection_results
            if detection_result.detections.animated
        ]:
            warnings.add(f"Only the first frame of an animation was looked at: {join_names(animation_names)}.")
        characters = gallery.characters.values()
        report_path = (
            store.directory / "checks" / f"cast-{compute_fingerprint(gallery.cache_key, [*map(str, paths)])[:8]}.html"
        )
        result = IdentifyResult(
            [
                _build_identified_image(
                    detection_result, pipeline, None if expected is None else expected[detection_result.target.path]
                )
                for detection_result in detection_results
            ],
            [
                CastMember(
                    character.id, character.name, character.cast_entry.source.as_posix(), len(character.references)
                )
                for character in characters
            ],
            expected is not None,
            [UnreadableImage(str(issue.file), issue.message) for issue in (*input_issues, *unreadable)],
            warnings.messages,
            report_path.as_posix(),
        )
        reference_thumbnails = {
            character.id: get_reference_thumbnail(gallery, character.id) for character in characters
        }
        write_identify_page(
            result,
            reference_thumbnails,
            lambda index: store.read_image(detection_results[index].detections.preview or ""),
        )
        return result


def _match_expectations(
    paths: Sequence[Path], rows: Mapping[Path, set[str]], expectations_path: Path, warnings: WarningCollector
) -> dict[Path, set[str]]:
    """Return the character IDs expected in each path: none without a row, so that an unlisted match fails the check."""
    expected_by_file: dict[Path, set[str]] = {}
    for path, character_ids in rows.items():
        expected_by_file.setdefault(path.resolve(), set()).update(character_ids)
    resolved_paths = {path: path.resolve() for path in paths}
    unlisted_names = [path.name for path, resolved in resolved_paths.items() if resolved not in expected_by_file]
    if len(unlisted_names) == len(resolved_paths):
        raise make_input_error("has no row for any of these pictures", expectations_path)
    if unlisted_names:
        warnings.add(
            f"{expectations_path.name} has no row for {join_names(unlisted_names)}, "
            f"so none of the cast is expected there."
        )
    if unused_row_count := len(expected_by_file.keys() - resolved_paths.values()):
        warnings.add(
            f"{expectations_path.name} also lists {format_count(unused_row_count, 'picture')} "
            f"that this command was not given."
        )
    return {path: expected_by_file.get(resolved, set()) for path, resolved in resolved_paths.items()}


def _build_identified_image(
    detection_result: DetectionResult, pipeline: DetectionPipeline, expected: set[str] | None
) -> IdentifiedImage:
    figures = [
        IdentifiedFigure(
            detection.character,
            detection.box,
            detection.verdict,
            pipeline.build_notes(detection, measurement),
            detection.score,
            detection.lenses,
        )
        for detection, measurement in zip(
            detection_result.detections.figures, detection_result.measurements, strict=True
        )
    ]
    if expected is None:
        return IdentifiedImage(str(detection_result.target.path), detection_result.detections.size, figures)
    # A boundary match satisfies an expected character, but only "same" counts as an unexpected one.
    missing = expected - {figure.character for figure in figures}
    unexpected = {figure.character for figure in figures if figure.verdict == "same"} - expected
    return IdentifiedImage(
        str(detection_result.target.path),
        detection_result.detections.size,
        figures,
        sorted(missing),
        sorted(unexpected),
    )
