"""Reading the CSV file that lists the characters expected in each image."""

import re
from collections.abc import Sequence
from pathlib import Path

from judgekit.records.errors import ErrorCollector, format_suggestion
from judgekit.records.identifiers import slugify
from judgekit.spec.cast import CastEntry
from judgekit.spec.csv_reader import CHARACTER_COLUMN_ALIASES, IMAGE_COLUMN_ALIASES, group_by_filename, read_csv_rows

_NO_CHARACTER_ALIASES = ("", "none", "nobody", "noone", "other", "others", "stranger", "strangers")


def read_expected_characters(path: Path, images: Sequence[Path], cast: Sequence[CastEntry]) -> dict[Path, set[str]]:
    """Return the expected character ids for each image. A row names zero, one or several characters of `cast`."""
    ids_by_slug = {slugify(name, ""): entry.id for entry in cast for name in (_get_directory_name(entry), entry.name)}
    ids_by_slug |= {slugify(entry.id, ""): entry.id for entry in cast}
    errors, images_by_filename, expected = ErrorCollector(), group_by_filename(images), dict[Path, set[str]]()
    for row in read_csv_rows(
        path, {"image": IMAGE_COLUMN_ALIASES, "character": (*CHARACTER_COLUMN_ALIASES, "expected", "cast")}, {}
    ):
        with row.capture_errors(errors):
            character_ids, cell = (
                expected.setdefault(row.resolve_image_path(images_by_filename), set()),
                row.cells["character"],
            )
            for name in [cell] if slugify(cell, "") in ids_by_slug else re.split(r"[,;|+&]", cell):
                if slugify(name, "") in ids_by_slug:
                    character_ids.add(ids_by_slug[slugify(name, "")])
                elif slugify(name, "") not in _NO_CHARACTER_ALIASES:
                    hint = format_suggestion(name.strip(), [entry.name for entry in cast])
                    raise ValueError(f"the cast has no character '{name.strip()}'.{hint}")
    errors.raise_if_any()
    return expected


def _get_directory_name(entry: CastEntry) -> str:
    return entry.source.resolve().parent.name if entry.character else entry.name
