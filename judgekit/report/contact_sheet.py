"""Contact sheets and region overlays, for inspecting images before any judge is called."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from judgekit.imaging.transforms import (
    Mask,
    Pixels,
    compute_fitted_size,
    encode_image,
    flatten_alpha,
    get_size,
    resize_image,
    resize_mask,
)
from judgekit.report.text.rendering import TextRenderer, wrap_text

_TILE_SIZE_PX, _GAP_PX, _LINE_HEIGHT_PX = 320, 16, 19
_MAX_COLUMNS = 8
_MAX_CAPTION_LINES = 3
_TITLE_SIZE_PX, _CAPTION_SIZE_PX = 18, 14
_BACKGROUND_COLOR, _TEXT_COLOR, _MUTED_COLOR = "#f7f5f0", "#1e2127", "#5b6069"
_BORDER_COLOR, _WARNING_COLOR = "#e0dcd2", "#fcefcf"


def render_contact_sheet_png(tiles: Sequence[tuple[str, str, Pixels]]) -> bytes:
    """Return a PNG with a grid of `tiles`, each a (title, caption, RGBA pixels)."""
    column_count = max(1, min(len(tiles), _MAX_COLUMNS, math.ceil(math.sqrt(1.5 * len(tiles)))))
    cell_width, cell_height = (
        _TILE_SIZE_PX + _GAP_PX,
        _TILE_SIZE_PX + (_MAX_CAPTION_LINES + 2) * _LINE_HEIGHT_PX + _GAP_PX,
    )
    sheet = Image.new(
        "RGBA",
        (column_count * cell_width + _GAP_PX, math.ceil(len(tiles) / column_count) * cell_height + _GAP_PX),
        _BACKGROUND_COLOR,
    )
    draw, renderer = ImageDraw.Draw(sheet), TextRenderer(sheet)
    for index, (title, caption, pixels) in enumerate(tiles):
        left, top = _GAP_PX + index % column_count * cell_width, _GAP_PX + index // column_count * cell_height
        thumbnail = resize_image(
            flatten_alpha(pixels),
            compute_fitted_size(get_size(pixels), _TILE_SIZE_PX),
            use_nearest_neighbor=max(get_size(pixels)) < _TILE_SIZE_PX / 2,
        )
        draw.rectangle((left - 1, top - 1, left + _TILE_SIZE_PX, top + _TILE_SIZE_PX), "white", _BORDER_COLOR)
        image_width, image_height = get_size(thumbnail)
        sheet.paste(
            Image.fromarray(thumbnail),
            (left + (_TILE_SIZE_PX - image_width) // 2, top + (_TILE_SIZE_PX - image_height) // 2),
        )
        renderer.draw_text(
            left,
            top + _TILE_SIZE_PX + 25,
            "".join(wrap_text(title, _TITLE_SIZE_PX, _TILE_SIZE_PX - _LINE_HEIGHT_PX, 1)),
            _TITLE_SIZE_PX,
            _TEXT_COLOR,
        )
        for row, line in enumerate(
            wrap_text(caption, _CAPTION_SIZE_PX, _TILE_SIZE_PX - _LINE_HEIGHT_PX, _MAX_CAPTION_LINES)
        ):
            renderer.draw_text(
                left, top + _TILE_SIZE_PX + 46 + row * _LINE_HEIGHT_PX, line, _CAPTION_SIZE_PX, _MUTED_COLOR
            )
    if warning := renderer.report_missing_fonts():
        sheet = _append_warning(sheet, warning)
    return encode_image(np.asarray(sheet), "PNG", compress_level=3)


def _append_warning(sheet: Image.Image, warning: str) -> Image.Image:
    """Return a taller copy of `sheet` with `warning` below its content."""
    lines = wrap_text(warning, _CAPTION_SIZE_PX, sheet.width - 2 * _GAP_PX, len(warning))
    extended = Image.new("RGBA", (sheet.width, sheet.height + len(lines) * _LINE_HEIGHT_PX + _GAP_PX), _WARNING_COLOR)
    extended.paste(sheet)
    renderer = TextRenderer(extended)
    for row, line in enumerate(lines, 1):
        renderer.draw_text(_GAP_PX, sheet.height + row * _LINE_HEIGHT_PX, line, _CAPTION_SIZE_PX, _TEXT_COLOR)
    return extended


def render_region_overlay(reference: Pixels, mask: Mask) -> Pixels:
    """Return `reference` with the `mask` region in color and outlined, and the rest in light gray."""
    size = compute_fitted_size(get_size(reference), 2 * _TILE_SIZE_PX)
    image = resize_image(
        flatten_alpha(reference), size, use_nearest_neighbor=max(get_size(reference)) < _TILE_SIZE_PX / 2
    )
    resized_mask = resize_mask(mask, size)
    gray_background = cv2.convertScaleAbs(cv2.cvtColor(image, cv2.COLOR_RGBA2GRAY), alpha=0.3, beta=170)
    overlay = cv2.blendLinear(image, cv2.cvtColor(gray_background, cv2.COLOR_GRAY2RGBA), resized_mask, 1 - resized_mask)
    region = (resized_mask > 0.5).astype(np.uint8)
    overlay[cv2.dilate(region, np.ones((5, 5), np.uint8)) > region] = (220, 0, 160, 255)
    return np.asarray(overlay, np.uint8)
