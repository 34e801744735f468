"""Measuring, wrapping and drawing text in any script on an image."""

import io
import logging
import unicodedata
from bisect import bisect

import uharfbuzz as hb
from PIL import Image, ImageColor

from judgekit.report.text.shaping import SUBPIXELS_PER_PIXEL, PositionedGlyph, shape_line

logger = logging.getLogger(__name__)

REGULAR_WEIGHT, BOLD_WEIGHT = 400, 650
_MAX_LINE_CHARACTERS = 400
_MAX_LISTED_CHARACTERS = 3


class TextRenderer:
    """Draws text on `image`, and records the characters for which no font is installed."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image
        self._missing_characters: set[str] = set()

    def draw_text(
        self, left: float, baseline: float, text: str, size: int, color: str, weight: int = REGULAR_WEIGHT
    ) -> None:
        """Draw one line of `text`. `left`, `baseline` and `size` are in pixels."""
        line = shape_line(text, size, weight)
        self._missing_characters.update(line.missing_characters)
        for glyph in line.glyphs:
            _draw_glyph(self._image, glyph, left + glyph.x, round(baseline) - glyph.y, color)

    def report_missing_fonts(self) -> str:
        """Log and return a warning about the characters drawn so far without a font. Return "" if there are none."""
        if not self._missing_characters:
            return ""
        characters = sorted(self._missing_characters)
        names = [f"U+{ord(c):04X} {unicodedata.name(c, '')}".strip() for c in characters[:_MAX_LISTED_CHARACTERS]]
        if len(characters) > len(names):
            names.append(f"and {len(characters) - len(names)} more")
        message = (
            "Characters with no installed font are shown as [U+XXXX]. "
            f"Install a font, such as Noto, for {', '.join(names)}."
        )
        logger.warning(message)
        return message


def measure_text_width(text: str, size: int, weight: int = REGULAR_WEIGHT) -> float:
    """Return the width of one line of `text` in pixels."""
    return shape_line(text, size, weight).width


def wrap_text(text: str, size: int, width: float, max_lines: int, weight: int = REGULAR_WEIGHT) -> list[str]:
    """Wrap `text` to at most `max_lines` lines of `width` pixels, ending with an ellipsis if it is truncated."""
    remaining_text = " ".join("".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text).split())

    def measure_prefix_width(end: int) -> float:
        return measure_text_width(remaining_text[:end], size, weight)

    lines: list[str] = []
    while remaining_text and len(lines) < max_lines:
        ellipsis = "…" if len(lines) == max_lines - 1 and measure_prefix_width(_MAX_LINE_CHARACTERS) > width else ""
        ends = range(1, min(len(remaining_text), _MAX_LINE_CHARACTERS) + 1)
        end = bisect(ends, width - measure_text_width(ellipsis, size, weight), key=measure_prefix_width) or 1
        if end < len(remaining_text) and " " in remaining_text[: end + 1]:
            end = remaining_text.rindex(" ", 0, end + 1)
        lines.append(remaining_text[:end] + ellipsis)
        remaining_text = remaining_text[end:].lstrip()
    return lines


def _draw_glyph(image: Image.Image, glyph: PositionedGlyph, x: float, y: float, color: str) -> None:
    """Draw `glyph` with its origin at pixel (`x`, `y`). Color glyphs keep their own colors."""
    extents = glyph.font.get_glyph_extents(glyph.glyph_id)
    if not extents or not extents.width or not extents.height:
        return
    if glyph.font.face.has_color_png and (png := glyph.font.get_glyph_color_png(glyph.glyph_id).data):
        size = max(1, round(extents.width / SUBPIXELS_PER_PIXEL)), max(1, round(-extents.height / SUBPIXELS_PER_PIXEL))
        bitmap = Image.open(io.BytesIO(png)).convert("RGBA").resize(size, Image.Resampling.LANCZOS)
        corner = round(x + extents.x_bearing / SUBPIXELS_PER_PIXEL), round(y - extents.y_bearing / SUBPIXELS_PER_PIXEL)
    else:
        painter = hb.RasterPaint()
        painter.foreground = hb.Color(*ImageColor.getrgb(color)[:3], 255)
        painter.transform = 1 / SUBPIXELS_PER_PIXEL, 0, 0, -1 / SUBPIXELS_PER_PIXEL, x, y
        painter.set_glyph_extents(extents)
        painter.paint_glyph(glyph.font, glyph.glyph_id)
        raster = painter.render()
        box = raster.extents
        bitmap = Image.frombytes("RGBA", (box.width, box.height), raster.buffer, "raw", "BGRa", box.stride)
        corner = box.x_origin, box.y_origin
    image.paste(bitmap.convert("RGB"), corner, bitmap)
