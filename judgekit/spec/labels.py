"""Reading the CSV file of same/different labels that is used for calibration."""

import re
from dataclasses import dataclass
from pathlib import Path

from judgekit.records.check_results import Label, Population
from judgekit.records.errors import ErrorCollector
from judgekit.records.identifiers import slugify
from judgekit.spec.csv_reader import IMAGE_COLUMN_ALIASES, read_csv_rows

_LABEL_ALIASES: dict[Label, tuple[str, ...]] = {
    "same": ("same", "yes", "y", "true", "1", "match", "pass"),
    "different": ("different", "no", "n", "false", "0", "diff", "notsame", "mismatch", "fail"),
}
_POPULATION_ALIASES: dict[Population, tuple[str, ...]] = {
    "with-reference": ("withreference", "with", "reference", "conditioned", "yes", "y", "true"),
    "without-reference": ("withoutreference", "without", "noreference", "unconditioned", "no", "n", "false"),
}
_LABEL_COLUMN_ALIASES = ("labels", "same", "answer", "verdict", "match", "samecharacter")


@dataclass(frozen=True)
class LabeledImage:
    """An image with a person's label. `name` is its path as written in the CSV file."""

    path: Path
    name: str
    label: Label
    population: Population


def read_labels(
    path: Path, default_population: Population, character_names: set[str]
) -> tuple[list[LabeledImage], list[str]]:
    """Return the labeled images of the character with any of `character_names`, and warnings about skipped rows.

    `default_population` applies if no row has a population. Raises InputError for invalid rows.
    """
    optional = {"population": ("withreference", "usedreference"), "character": ()}
    all_rows = read_csv_rows(path, {"image": IMAGE_COLUMN_ALIASES, "label": _LABEL_COLUMN_ALIASES}, optional)
    accepted_slugs = {"", *(slugify(name, "") for name in character_names)}
    rows = [row for row in all_rows if slugify(row.cells["character"], "") in accepted_slugs]
    labeled_rows = [row for row in rows if row.cells["label"]]
    has_population_column = any(row.cells["population"] for row in labeled_rows)
    errors, labels = ErrorCollector(), []
    for row in labeled_rows:
        with row.capture_errors(errors):
            label = _parse_choice(_LABEL_ALIASES, row.cells["label"], "label")
            population = (
                _parse_choice(_POPULATION_ALIASES, row.cells["population"], "population")
                if has_population_column
                else default_population
            )
            labels.append(LabeledImage(row.resolve_image_path(), row.cells["image"], label, population))
    errors.raise_if_any()
    skipped = {"without a label": len(rows) - len(labeled_rows), "of other characters": len(all_rows) - len(rows)}
    return labels, [
        f"Rows {reason} in {path.name} were left out: {count}." for reason, count in skipped.items() if count
    ]


def _parse_choice[T: str](aliases: dict[T, tuple[str, ...]], cell: str, column: str) -> T:
    for choice, spellings in aliases.items():
        if re.sub(r"[\s_]|(?<=[a-z])-|[.,]0+$", "", cell.casefold()) in spellings:
            return choice
    raise ValueError(f"the {column} is '{cell}', but should be {' or '.join(aliases)}")
