"""A CSV reader that tolerates the delimiters, preambles and column names of spreadsheets and hand-written files."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from judgekit.records.errors import ErrorCollector, make_input_error
from judgekit.records.filesystem import read_text
from judgekit.records.identifiers import slugify
from judgekit.spec.paths import resolve_user_path

ColumnAliases = Mapping[str, Collection[str]]  # maps a column name to its alternative names

IMAGE_COLUMN_ALIASES = ("picture", "file", "filename", "path", "imagepath", "filepath", "imagefile", "images")
CHARACTER_COLUMN_ALIASES = ("who", "characters", "charactername")
MAX_ROWS = 50_000
MAX_ERRORS = 20
_MAX_HEADER_LINE_NUMBER = 50


@dataclass(frozen=True)
class CsvRow:
    """One data row. `cells` has every requested column, with an empty string where the file lacks it."""

    file: Path
    line_number: int
    cells: dict[str, str]  # every column that was asked for; empty where the file lacks it

    @contextmanager
    def capture_errors(self, errors: ErrorCollector) -> Iterator[None]:
        """Record a ValueError from the block as an error on this line. Raises InputError at `MAX_ERRORS` errors."""
        try:
            yield
        except ValueError as error:
            errors.add(str(error), self.file, f"line {self.line_number}")
            if len(errors.issues) >= MAX_ERRORS:
                errors.add(f"was read no further than line {self.line_number}", self.file)
                errors.raise_if_any()

    def resolve_image_path(self, images_by_filename: Mapping[str, Sequence[Path]] = {}) -> Path:
        """Return the file that the "image" cell names. Raises ValueError if it is missing or ambiguous.

        The path is tried relative to the CSV file and to the working directory, and then matched by its suffix against
        `images_by_filename`. A path with a drive letter, from another computer, is also matched by suffix.
        """
        raw_path = self.cells["image"]
        if not raw_path:
            raise ValueError("names no image")
        windows_path = PureWindowsPath(raw_path)
        path_suffixes = (
            ["/".join(windows_path.parts[start:]) for start in range(1, len(windows_path.parts))]
            if windows_path.drive
            else []
        )
        candidates = [
            (self.file.parent, raw_path),
            (Path(), raw_path),
            *((self.file.parent, path_suffix) for path_suffix in path_suffixes),
        ]
        for base, name in candidates:
            with suppress(ValueError):
                return resolve_user_path(base, name)
        same_name_images = images_by_filename.get(windows_path.name.casefold(), [])
        folded_parts = [part.casefold() for part in windows_path.parts]
        for matches in (
            [
                path
                for path in same_name_images
                if [part.casefold() for part in path.parts[-len(folded_parts) :]] == folded_parts
            ],
            same_name_images,
        ):
            if len(matches) == 1:
                return matches[0]
        if same_name_images:
            raise ValueError(
                f"'{raw_path}' could be {same_name_images[0]} or {same_name_images[1]}; give its folder too"
            )
        return resolve_user_path(*candidates[0])


def group_by_filename(images: Sequence[Path]) -> dict[str, list[Path]]:
    """Group `images` by case-folded file name."""
    images_by_filename = defaultdict(list)
    for image in images:
        images_by_filename[image.name.casefold()].append(image)
    return images_by_filename


def read_csv_rows(path: Path, required: ColumnAliases, optional: ColumnAliases) -> list[CsvRow]:
    """Return the rows after the first line that names all `required` columns. Raises InputError if malformed."""
    text = read_text(path)
    if text.count('"') % 2:
        raise make_input_error('has a quote (") that is never closed, which would swallow the rows after it', path)
    columns_by_alias = {alias: name for name, aliases in {**required, **optional}.items() for alias in (name, *aliases)}
    closest_header: Sequence[str | None] = []
    for delimiter in ",;\t|":
        lines = _parse_lines(text, delimiter, path)
        for line_number, cells in lines:
            header = [columns_by_alias.get(slugify(re.sub(r"\(.*\)", "", cell), "")) for cell in cells]
            if required.keys() <= set(header):
                if duplicates := [name for name in header if name and header.count(name) > 1]:
                    raise make_input_error(
                        f"has two columns for '{duplicates[0]}'; remove or rename one", path, f"line {line_number}"
                    )
                return _build_rows(path, lines, cells, header, [*required, *optional])
            closest_header = max(closest_header, header, key=lambda candidate: len(required.keys() & set(candidate)))
            if line_number > _MAX_HEADER_LINE_NUMBER:
                break
    missing = ", ".join(name for name in required if name not in closest_header)
    raise make_input_error(f"needs a header row with the columns {', '.join(required)}; not found: {missing}", path)


def _parse_lines(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise make_input_error(f"is not CSV ({error})", path, f"line {reader.line_num}") from None


def _build_rows(
    path: Path,
    lines: Iterator[tuple[int, list[str]]],
    header_cells: list[str],
    header: list[str | None],
    columns: list[str],
) -> list[CsvRow]:
    rows = []
    for line_number, cells in lines:
        if not any(cells) or cells == header_cells or (cells[0].startswith("# ") and not any(cells[1:])):
            continue
        if any(cells[len(header) :]):
            raise make_input_error(
                "has more cells than the header; put quotes around a cell with a comma", path, f"line {line_number}"
            )
        cells_by_column = dict(zip(header, cells, strict=False))
        rows.append(CsvRow(path, line_number, {name: cells_by_column.get(name, "") for name in columns}))
        if len(rows) > MAX_ROWS:
            raise make_input_error(f"has more than the limit of {MAX_ROWS:,} rows", path)
    if not rows:
        raise make_input_error("has a header, but no rows", path)
    return rows
