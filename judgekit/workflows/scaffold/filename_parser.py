"""Infer which element a variant image changes from its file name."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from judgekit.imaging.decoding import read_image_bytes
from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import list_images
from judgekit.records.identifiers import hash_content, slugify
from judgekit.workflows.scaffold.element_template import ElementTable, ElementTemplate

_COLOR_PROPERTY_PATTERN = re.compile(r"(re)?colou?r(s|ed)?|hue|tint(ed)?|saturation|lightness|brightness|palette")
_COLOR_VALUE_PATTERN = re.compile(
    r"(dark|light|bright|dull|pale|warm|cool)(e?r)?|(de|over)?saturated|faded|muted|vivid|pastel|dyed|red|orange|yellow"
    r"|green|teal|cyan|blue|navy|purple|violet|magenta|pink|brown|black|white|gr[ae]y|blonde?|auburn|ginger|silver|gold"
)
_REMOVAL_WORDS = {"no", "without", "remove", "removed", "none", "off"}
_GENERIC_WORDS = {"img", "image", "pic", "picture", "variant", "alt", "edit", "test", "new", "untitled", "comfyui"}


@dataclass(frozen=True)
class _ParsedFileName:
    element: str
    variant: str
    change: str | None = None


def infer_elements_from_file_names(
    directory: Path, reference_path: Path, format_path: Callable[[Path], str]
) -> list[ElementTemplate]:
    """Return elements whose variants are the distinct images in `directory`, other than the reference.

    `format_path` converts a path to its text in the character file. Raises InputError if there is no such image.
    """
    if not directory.is_dir():
        raise make_input_error("is not a folder", directory, "--variants")
    files_by_digest = {
        hash_content(read_image_bytes(file)): file for file in reversed(list_images(directory, recursive=True))
    }
    if reference_path.is_file():
        files_by_digest.pop(hash_content(read_image_bytes(reference_path)), None)
    if not files_by_digest:
        raise make_input_error("holds no image besides the reference", directory, "--variants")
    files = list(reversed(files_by_digest.values()))
    reference_prefix = _tokenize_name(reference_path.stem)[:1]

    def tokenize_file_name(file: Path) -> list[str]:
        tokens = _tokenize_name(file.stem)
        return tokens[1:] if tokens[:1] == reference_prefix and tokens[1:] else tokens or ["picture"]

    prefix_counts = Counter(tokenize_file_name(file)[0] for file in files if file.parent == directory)
    elements: dict[str, dict[str, ElementTable]] = {}
    for file in files:
        if subdirectories := file.relative_to(directory).parts[:-1]:
            parsed = _classify_variant(
                _tokenize_name(subdirectories[0]),
                [*_tokenize_name(" ".join(subdirectories[1:])), *tokenize_file_name(file)],
            )
        elif "." in file.stem.strip("."):
            parsed = _classify_variant(*map(_tokenize_name, file.stem.split(".", 1)))
        else:
            parsed = _parse_tokens(
                tokenize_file_name(file), is_prefix_shared=prefix_counts[tokenize_file_name(file)[0]] > 1
            )
        variants, name = elements.setdefault(parsed.element, {}), parsed.variant
        while name in variants:
            name += "_2"
        variants[name] = {"image": format_path(file), **({"change": parsed.change} if parsed.change else {})}
    return [ElementTemplate(name, variants) for name, variants in elements.items()]


def _parse_tokens(tokens: list[str], *, is_prefix_shared: bool) -> _ParsedFileName:
    """Split `tokens` into element and variant. A shared first token is the element, as in hair_short and hair_long."""
    first, *rest = tokens
    if rest and first in _REMOVAL_WORDS:
        return _ParsedFileName("_".join(rest), "removed", "removed")
    if rest and rest[-1] in _REMOVAL_WORDS:
        return _ParsedFileName("_".join(tokens[:-1]), "removed", "removed")
    if rest and _COLOR_PROPERTY_PATTERN.fullmatch(first):
        return _classify_variant(rest[:1], [first, *rest[1:]])
    if any(map(_COLOR_PROPERTY_PATTERN.fullmatch, rest)):
        return _classify_variant([first], rest)
    if 0 < len(leading_colors := _take_leading_colors(tokens)) < len(tokens):
        return _classify_variant(tokens[len(leading_colors) :], leading_colors)
    if 0 < len(trailing_colors := _take_leading_colors(tokens[::-1])) < len(tokens) and not (
        is_prefix_shared and len(trailing_colors) < len(rest)
    ):
        return _classify_variant(tokens[: -len(trailing_colors)], trailing_colors[::-1])
    if rest and is_prefix_shared and first not in _GENERIC_WORDS:
        return _classify_variant([first], rest)
    return _ParsedFileName("_".join(tokens), "changed", "color" if leading_colors else None)


def _classify_variant(element_tokens: list[str], variant_tokens: list[str]) -> _ParsedFileName:
    """Join the names and mark a recolor, because a passing replacement would imply that the part is droppable."""
    element_tokens = element_tokens or ["element"]
    for index, token in enumerate(variant_tokens):
        if _COLOR_PROPERTY_PATTERN.fullmatch(token) and not _COLOR_PROPERTY_PATTERN.fullmatch(element_tokens[-1]):
            part = [
                token
                for token in variant_tokens[:index]
                if token not in element_tokens and not _COLOR_VALUE_PATTERN.fullmatch(token)
            ]
            rest = [token for token in variant_tokens if token not in (*element_tokens, *part, "color", "colour")]
            return _ParsedFileName("_".join([*element_tokens, *part, "color"]), "_".join(rest) or "changed")
    descriptive_tokens = [token for token in variant_tokens if token not in element_tokens and not token.isdecimal()]
    is_recolor = any(map(_COLOR_PROPERTY_PATTERN.fullmatch, element_tokens)) or (
        descriptive_tokens and _take_leading_colors(descriptive_tokens) == descriptive_tokens
    )
    return _ParsedFileName(
        "_".join(element_tokens), "_".join(variant_tokens) or "picture", "color" if is_recolor else None
    )


def _take_leading_colors(tokens: Sequence[str]) -> list[str]:
    return list(takewhile(_COLOR_VALUE_PATTERN.fullmatch, tokens))


def _tokenize_name(name: str) -> list[str]:
    return slugify(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name), " ").split()
