"""Identifiers for elements, variants and stacks, parsed from user input or generated."""

from collections.abc import Iterable
from itertools import count

from judgekit.records.errors import make_input_error
from judgekit.records.identifiers import slugify
from judgekit.spec.validation import normalize_key

MAX_IDENTIFIER_LENGTH = 40


def parse_identifier(text: str, existing_names: Iterable[str]) -> str:
    """Return `text` as an identifier. Raises `InputError` if it is empty, too long or in `existing_names`."""
    name = slugify(text, "_")
    if not name:
        raise make_input_error("A name needs at least one letter or digit.")
    if len(name) > MAX_IDENTIFIER_LENGTH:
        raise make_input_error(f"A name has at most {MAX_IDENTIFIER_LENGTH} letters.")
    if normalize_key(name) in map(normalize_key, existing_names):
        raise make_input_error(f"The name '{text.strip()}' is taken. Choose another.")
    return name


def generate_unique_identifier(text: str, existing_names: Iterable[str], fallback: str) -> str:
    """Return an identifier derived from `text`, or else from `fallback`, numbered if it is in `existing_names`."""
    name, existing_keys = (
        slugify(text, "_")[:MAX_IDENTIFIER_LENGTH].strip("_") or fallback,
        set(map(normalize_key, existing_names)),
    )
    candidates = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(name for name in candidates if normalize_key(name) not in existing_keys)
