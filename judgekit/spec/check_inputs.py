"""The inputs of a check: images and directories, with the user's boxes and masks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from judgekit.records.check_results import BoxCoordinates, CheckTarget
from judgekit.records.errors import ErrorCollector, ValidationIssue, make_input_error
from judgekit.records.filesystem import list_images
from judgekit.spec.csv_reader import CHARACTER_COLUMN_ALIASES, IMAGE_COLUMN_ALIASES, group_by_filename, read_csv_rows
from judgekit.spec.paths import resolve_image_paths, resolve_user_path

MAX_CHECK_TARGETS = 50_000
_EDGE_COLUMN_ALIASES = {
    "left": ("x1", "xmin"),
    "top": ("y1", "ymin"),
    "right": ("x2", "xmax"),
    "bottom": ("y2", "ymax"),
}
_BOX_FORMAT_HINT = "a box is left, top, right, bottom, in pixels from the top left corner"


def find_images(patterns: Sequence[str], store_directory: Path) -> tuple[list[Path], list[ValidationIssue]]:
    """Expand files, directories (recursively) and glob patterns. Return the images, and an issue for each failure."""
    images: list[Path] = []
    issues = []
    for pattern in patterns:
        try:
            directory_images = list_images(Path(pattern), recursive=True) if pattern and Path(pattern).is_dir() else []
            # Images inside the store are copies, not new artwork.
            if Path(pattern).resolve() in store_directory.resolve().parents:
                directory_images = [
                    path for path in directory_images if not path.resolve().is_relative_to(store_directory.resolve())
                ]
            images += directory_images or resolve_image_paths(Path(), pattern)
        except (ValueError, OSError) as error:
            issues.append(ValidationIssue(str(error).removeprefix(f"'{pattern}' "), pattern))
    return list(dict.fromkeys(images)), issues


def collect_check_targets(
    patterns: Sequence[str],
    box_options: Sequence[str],
    boxes_path: Path | None,
    mask_path: Path | None,
    store_directory: Path,
) -> tuple[list[CheckTarget], list[ValidationIssue]]:
    """Return one target for each image and box, and an issue for each missing image or mask.

    An image without a box is checked whole. If `patterns` is empty, the images are those listed in `boxes_path`.
    `mask_path` is one mask for all images, or a directory of masks named like the images.
    """
    images, issues = find_images(patterns, store_directory)
    common_targets = [_parse_box_option(option) for option in box_options]
    targets_by_image = _read_boxes(boxes_path, images) if boxes_path else {}
    if not patterns:
        images = [targets[0].path for targets in targets_by_image.values()]
    targets = []
    for image in images:
        csv_targets = targets_by_image.get(image.resolve(), []) if targets_by_image else []
        image_targets = [replace(target, path=image) for target in (*csv_targets, *common_targets)]
        targets += image_targets or [CheckTarget(image)]
    if boxes_path and images and not any(image.resolve() in targets_by_image for image in images):
        raise make_input_error("has no row for any of these pictures", boxes_path)
    validate_target_count(len(targets))
    if mask_path:
        targets, mask_issues = _attach_masks(targets, mask_path)
        issues += mask_issues
    return list(dict.fromkeys(targets)), issues


def validate_target_count(count: int) -> None:
    """Raise InputError if `count` exceeds `MAX_CHECK_TARGETS`."""
    if count > MAX_CHECK_TARGETS:
        raise make_input_error(f"{count:,} pictures are more than the limit of {MAX_CHECK_TARGETS:,} at a time")


def _attach_masks(targets: list[CheckTarget], mask_path: Path) -> tuple[list[CheckTarget], list[ValidationIssue]]:
    if mask_path.is_file():
        return [replace(target, mask=mask_path) for target in targets if target.path != mask_path], []
    if not mask_path.is_dir():
        raise make_input_error(f"'{mask_path}' was not found", "--mask")
    masks = {path.stem.casefold(): path for path in list_images(mask_path)}
    pairs = [
        (target, masks.get(target.path.stem.casefold()))
        for target in targets
        if target.path.parent.resolve() != mask_path.resolve()
    ]
    mask_issues = [
        ValidationIssue(f"has no mask of the same name in the folder {mask_path.resolve().name}", target.path)
        for target, target_mask in pairs
        if not target_mask
    ]
    return [replace(target, mask=target_mask) for target, target_mask in pairs if target_mask], mask_issues


def _parse_box_option(option: str) -> CheckTarget:
    character, _, numbers = option.rpartition("=")
    try:
        return CheckTarget(
            Path(), _parse_box(re.split(r"[,;\s]+", numbers.strip(" []()"))), character=character.strip()
        )
    except ValueError as error:
        raise make_input_error(f"'{option}': {error}", "--box") from None


def _read_boxes(path: Path, images: Sequence[Path]) -> dict[Path, list[CheckTarget]]:
    errors, images_by_filename, targets_by_image = ErrorCollector(), group_by_filename(images), defaultdict(list)
    for row in read_csv_rows(
        path, {"image": IMAGE_COLUMN_ALIASES, **_EDGE_COLUMN_ALIASES}, {"character": CHARACTER_COLUMN_ALIASES}
    ):
        with row.capture_errors(errors):
            image = row.resolve_image_path(images_by_filename)
            character = row.cells["character"]
            if character.lower().endswith(".toml"):
                character = str(resolve_user_path(path.parent, character))
            box = _parse_box([row.cells[edge] for edge in _EDGE_COLUMN_ALIASES])
            targets_by_image[image.resolve()].append(CheckTarget(image, box, character=character))
    errors.raise_if_any()
    return targets_by_image


def _parse_box(cells: Sequence[str]) -> BoxCoordinates:
    if len(cells) != 4:
        raise ValueError(_BOX_FORMAT_HINT)
    left, top, right, bottom = map(_parse_coordinate, cells)
    if not (left < right and top < bottom):
        raise ValueError(f"the box has no area: {_BOX_FORMAT_HINT}")
    return left, top, right, bottom


def _parse_coordinate(cell: str) -> float:
    digits = re.sub(r"\s", "", cell.lower()).removesuffix("px")
    if re.fullmatch(r"[1-9][.,]\d{3}", digits):
        raise ValueError(f"'{cell}' may hold a thousands separator or a decimal mark; write whole pixels with neither")
    if not re.fullmatch(r"\+?(\d{1,6}([.,]\d*)?|[.,]\d+)(e[+-]?0?\d)?", digits):
        raise ValueError(f"'{cell}' is not a number from 0 up; {_BOX_FORMAT_HINT}")
    return float(digits.replace(",", "."))
