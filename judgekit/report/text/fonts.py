"""Font selection for text on PNG images: Pillow's bundled font first, then the fonts installed on the system."""

import logging
import re
import unicodedata
from functools import cache, lru_cache
from pathlib import Path

import uharfbuzz as hb
from PIL import ImageFont

logger = logging.getLogger(__name__)

_EMOJI = re.compile("[\U0001f000-\U0001faff\N{VARIATION SELECTOR-16}]")
# The characters of category Cf that HarfBuzz draws, such as the Arabic number sign.
_VISIBLE_FORMAT_CONTROL = re.compile(
    r"[\u0600-\u0605\u06dd\u070f\u0890\u0891\u08e2\ufff9-\ufffb\U000110bd\U000110cd\U00013430-\U0001343f"
    r"\U0001bca0-\U0001bca3]"
)
_GLYPH_TABLES = frozenset({"glyf", "CFF ", "CFF2", "CBDT", "sbix"})  # the formats that HarfBuzz can read glyphs from
# General-purpose sans-serif families of Linux, Windows and macOS, in order of preference.
_PREFERRED_FAMILIES = ("Noto Sans", "Segoe UI", "Helvetica", "Arial", "DejaVu Sans")


@cache
def load_bundled_face() -> hb.Face:
    """Return Pillow's bundled font, which covers ASCII and some punctuation."""
    font = ImageFont.load_default(10)
    assert isinstance(font, ImageFont.FreeTypeFont)
    return hb.Face(font.font_bytes)


@lru_cache(maxsize=4096)
def find_face(text: str, weight: int) -> hb.Face | None:
    """Return the best font face that has a glyph for every visible character of `text`, or None.

    `weight` is on the CSS scale (400 is regular). System fonts are scanned only if the bundled font is insufficient.
    """
    codepoints = [ord(character) for character in text if not is_invisible(character)]

    def has_glyphs(face: hb.Face) -> bool:
        return all(map(_create_font(face).get_nominal_glyph, codepoints))

    prefer_color = contains_emoji(text)
    if not prefer_color and has_glyphs(load_bundled_face()):
        return load_bundled_face()
    return next(filter(has_glyphs, [*_rank_system_faces(weight, prefer_color), load_bundled_face()]), None)


def contains_emoji(text: str) -> bool:
    """Return whether `text` has a character that is drawn in color by default or by request."""
    return bool(_EMOJI.search(text))


def is_invisible(character: str) -> bool:
    """Return whether `character` is a format control or a variation selector, neither of which needs a glyph."""
    if _VISIBLE_FORMAT_CONTROL.match(character):
        return False
    return unicodedata.category(character) == "Cf" or "VARIATION SELECTOR" in unicodedata.name(character, "")


def _has_color_glyphs(face: hb.Face) -> bool:
    """Return whether `face` is a color font, such as an emoji font."""
    return bool(face.has_color_png or face.has_color_paint or face.has_color_layers)


@cache
def _create_font(face: hb.Face) -> hb.Font:
    return hb.Font(face)


def _get_family_name(face: hb.Face) -> str:
    return str(face.get_name(hb.OTNameIdPredefined.FONT_FAMILY) or "")


@cache
def _rank_system_faces(weight: int, prefer_color: bool) -> list[hb.Face]:
    """Return the system's faces in order of preference: upright sans-serif faces near `weight` come first."""

    def get_sort_key(face: hb.Face) -> tuple[float, ...]:
        font, family = _create_font(face), _get_family_name(face)
        return (
            _has_color_glyphs(face) != prefer_color,
            font.get_style_value(hb.StyleTag.ITALIC),
            *(not family.startswith(name) for name in _PREFERRED_FAMILIES),
            family not in _PREFERRED_FAMILIES,
            abs(font.get_style_value(hb.StyleTag.WIDTH) - 100),
            abs(font.get_style_value(hb.StyleTag.WEIGHT) - weight),
        )

    return sorted(load_system_faces(), key=get_sort_key)


@cache
def load_system_faces() -> list[hb.Face]:
    """Return every usable installed font face, ordered by path. The files are memory-mapped, not read."""
    from find_system_fonts_filename import FindSystemFontsFilenameException, get_system_fonts_filename

    try:
        paths = sorted(get_system_fonts_filename())
    except FindSystemFontsFilenameException as error:  # such as a container without fontconfig
        logger.info("Cannot list the system fonts: %s", error)
        return []
    faces = []
    for path in paths:
        if Path(path).stem == "LastResort":  # macOS: maps every character to a placeholder
            continue
        try:
            blob = hb.Blob.from_file_path(path)
        except hb.HarfBuzzError:
            logger.debug("Cannot read the font file %s", path)
            continue
        faces += [hb.Face(blob, index) for index in range(hb.Face(blob).count)]
    logger.info("Found %d font faces in %d files", len(faces), len(paths))
    return [face for face in faces if _GLYPH_TABLES.intersection(face.table_tags)]
