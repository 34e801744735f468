"""Conversion of one line of text to positioned glyphs, with font fallback and right-to-left ordering.

HarfBuzz is called directly because Pillow shapes Arabic, Hebrew and Indic text only where FriBiDi is installed.
"""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

import uharfbuzz as hb

from judgekit.report.text.fonts import contains_emoji, find_face, is_invisible, load_bundled_face

SUBPIXELS_PER_PIXEL = 64  # font units per pixel
_SYNTHETIC_BOLD_PER_WEIGHT = 0.00014  # em of added stroke width per unit of CSS weight that the face lacks


class TextRun(NamedTuple):
    """Consecutive characters with one font face and one direction."""

    text: str
    face: hb.Face
    level: int  # bidirectional embedding level; odd means right to left


class PositionedGlyph(NamedTuple):
    """A glyph and its offset in pixels from the start of the baseline, with y pointing up."""

    font: hb.Font
    glyph_id: int
    x: float
    y: float


class ShapedLine(NamedTuple):
    """The glyphs of one line, its width in pixels, and the characters for which no font is installed."""

    glyphs: list[PositionedGlyph]
    width: float
    missing_characters: str


@lru_cache(maxsize=256)
def shape_line(text: str, size: int, weight: int) -> ShapedLine:
    """Lay out `text` at `size` pixels per em. A character that no font covers is replaced by `[U+XXXX]`."""
    runs, missing_characters = split_runs(text, weight)
    glyphs, x = [], 0.0
    for run in runs:
        font, buffer = _create_sized_font(run.face, size, weight), hb.Buffer()
        buffer.add_str(run.text)
        buffer.direction = "rtl" if run.level % 2 else "ltr"
        buffer.guess_segment_properties()
        hb.shape(font, buffer)
        for info, position in zip(buffer.glyph_infos, buffer.glyph_positions or (), strict=True):
            offset = x + position.x_offset / SUBPIXELS_PER_PIXEL, position.y_offset / SUBPIXELS_PER_PIXEL
            glyphs.append(PositionedGlyph(font, info.codepoint, *offset))
            x += position.x_advance / SUBPIXELS_PER_PIXEL
    return ShapedLine(glyphs, x, missing_characters)


def split_runs(text: str, weight: int) -> tuple[list[TextRun], str]:
    """Return the runs of `text` from left to right, and the characters that no font covers."""
    # The sheets print negative numbers with a minus sign, which the bundled font lacks.
    text = unicodedata.normalize("NFC", text).replace("\N{MINUS SIGN}", "-")
    levels = iter(_resolve_levels(text))
    cluster_runs, missing_characters = [], ""
    for word in re.findall(r" +|[^ ]+", text):
        # One face for a whole word where possible, so that its letters match.
        word_face = None if contains_emoji(word) else find_face(word, weight)
        for cluster in split_clusters(word):
            level = min([next(levels) for _ in cluster])
            if face := word_face or find_face(cluster, weight):
                cluster_runs.append(TextRun(cluster, face, level))
                continue
            for character in cluster:
                if face := find_face(character, weight):
                    cluster_runs.append(TextRun(character, face, level))
                else:
                    missing_characters += character
                    cluster_runs.append(TextRun(f"[U+{ord(character):04X}]", load_bundled_face(), level + level % 2))
    runs = [
        TextRun("".join(run.text for run in group), face, level)
        for (face, level), group in groupby(cluster_runs, key=lambda run: (run.face, run.level))
    ]
    ordered_runs: list[TextRun] = []
    for is_right_to_left, group in groupby(runs, key=lambda run: run.level > 0):
        ordered_runs += list(group)[:: -1 if is_right_to_left else 1]
    return ordered_runs, missing_characters


def split_clusters(text: str) -> list[str]:
    """Split `text` into base characters, each with the marks and joined characters that must share its font."""
    clusters: list[str] = []
    for character in text:
        is_mark = unicodedata.category(character).startswith("M") or "EMOJI MOD" in unicodedata.name(character, "")
        if clusters and (is_mark or is_invisible(character) or clusters[-1].endswith("\N{ZERO WIDTH JOINER}")):
            clusters[-1] += character
        else:
            clusters.append(character)
    return clusters


def _resolve_levels(text: str) -> list[int]:
    """Return each character's bidirectional level in a left-to-right line: 0, 1 (right to left) or 2 (its numbers).

    This is the implicit part of the Unicode Bidirectional Algorithm, without directional controls.
    """
    codes = {"L": "L", "R": "R", "AL": "R", "EN": "N", "AN": "N", "NSM": "M", "CS": "S", "ES": "S"}
    classes = "".join(codes.get(unicodedata.bidirectional(character), " ") for character in text)
    levels = [0] * len(text)
    for span in re.finditer(r"R(?:[^L]*[RN])?M*", classes):
        end = span.end()
        categories = [unicodedata.category(character) for character in text[span.start() : end]]
        for _ in range(categories.count("Ps") - categories.count("Pe")):
            if end < len(text) and unicodedata.category(text[end]) == "Pe":
                end += 1  # a closing bracket takes the direction of its opening bracket
        levels[span.start() : end] = [1] * (end - span.start())
        for number in re.finditer(r"N(?:S?N)*", span[0]):
            levels[span.start() + number.start() : span.start() + number.end()] = [2] * len(number[0])
    return levels


@cache
def _create_sized_font(face: hb.Face, size: int, weight: int) -> hb.Font:
    font = hb.Font(face)
    font.scale = size * SUBPIXELS_PER_PIXEL, size * SUBPIXELS_PER_PIXEL
    font.set_variations({"wght": weight})
    added_width = max(0.0, weight - font.get_style_value(hb.StyleTag.WEIGHT)) * _SYNTHETIC_BOLD_PER_WEIGHT
    font.synthetic_bold = added_width, added_width, False
    return font
