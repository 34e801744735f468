"""Rendering of a model sheet as a PNG image."""

import io
from itertools import accumulate

from PIL import Image, ImageDraw

from judgekit.imaging.transforms import Pixels
from judgekit.report.impact_scale import get_impact_hex
from judgekit.report.model_sheet import layout
from judgekit.report.model_sheet.content import ModelSheet
from judgekit.report.model_sheet.layout import LayoutRect, PlacedCallout
from judgekit.report.text.rendering import BOLD_WEIGHT, REGULAR_WEIGHT, TextRenderer, measure_text_width, wrap_text

_PIXELS_PER_UNIT = 2.5  # 10 pixels per millimetre
_TEXT_COLOR, _MUTED_COLOR, _BORDER_COLOR = "#1e2127", "#5b6069", "#e0dcd2"
_PROMPT_BACKGROUND, _DECISIONS_BACKGROUND, _WARNING_BACKGROUND = "#f4f2ec", "#fdf6dd", "#fcefcf"
_STYLE_COLORS = {
    **dict.fromkeys(("stay", "different"), "#a5372a"),
    **dict.fromkeys(("change", "same"), "#17695a"),
    **dict.fromkeys(("unknown", "faint"), _MUTED_COLOR),
    "kept": "#5d4399",
    "split": "#8a5a00",
}


class _SheetCanvas:
    """An image with drawing methods that take layout units."""

    def __init__(self) -> None:
        self.image = Image.new("RGB", _to_pixels(layout.PAGE_WIDTH, layout.PAGE_HEIGHT), "white")
        self._draw = ImageDraw.Draw(self.image)
        self.renderer = TextRenderer(self.image)

    def draw_text(
        self,
        text: str,
        box: LayoutRect,
        size: float,
        color: str = _TEXT_COLOR,
        weight: int = REGULAR_WEIGHT,
        align: str = "l",
    ) -> float:
        """Draw as many lines as fit in `box`, and at least one. Return the y of the next line."""
        size_px, line_height = round(size * _PIXELS_PER_UNIT), size * 1.3
        lines = wrap_text(text, size_px, box.width * _PIXELS_PER_UNIT, max(1, int(box.height / line_height)), weight)
        for row, line in enumerate(lines):
            free_width = box.width - measure_text_width(line, size_px, weight) / _PIXELS_PER_UNIT
            left, baseline = _to_pixels(
                box.x + free_width * {"l": 0, "m": 0.5, "r": 1}[align], box.y + size + row * line_height
            )
            self.renderer.draw_text(left, baseline, line, size_px, color, weight)
        return box.y + len(lines) * line_height

    def draw_rect(self, box: LayoutRect, color: str | None, outline: str | None = None, radius: float = 0) -> None:
        corners = _to_pixels(box.x, box.y), _to_pixels(box.x + box.width, box.y + box.height)
        self._draw.rounded_rectangle(corners, radius * _PIXELS_PER_UNIT, color, outline, 2)

    def draw_image(self, pixels: Pixels, box: LayoutRect) -> None:
        size = _to_pixels(max(1, box.width), max(1, box.height))
        self.image.paste(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS), _to_pixels(box.x, box.y))

    def draw_marker(self, text: str, center: tuple[float, float], color: str) -> None:
        """Draw `text` on a disk, which is downscaled from 4 times its size since Pillow does not antialias."""
        radius = layout.MARKER_RADIUS
        left, top = center[0] - radius, center[1] - radius
        disk = Image.new("RGBA", _to_pixels(8 * radius, 8 * radius))
        ImageDraw.Draw(disk).ellipse((0, 0, disk.width - 1, disk.height - 1), color, "white", 12)
        disk = disk.reduce(4)
        self.image.paste(disk, _to_pixels(left, top), disk)
        self.draw_text(text, LayoutRect(left, center[1] - 6.2, 2 * radius, 0), 9.5, "white", BOLD_WEIGHT, "m")


def _to_pixels(x: float, y: float) -> tuple[int, int]:
    return round(x * _PIXELS_PER_UNIT), round(y * _PIXELS_PER_UNIT)


def render_model_sheet_png(sheet: ModelSheet) -> bytes:
    """Return `sheet` as a landscape A4 PNG at 254 dpi."""
    canvas, callouts = _SheetCanvas(), layout.place_callouts(sheet)
    _draw_header(canvas, sheet)
    canvas.draw_image(sheet.figure, layout.compute_figure_rect(sheet))
    _draw_ranking(canvas, sheet)
    for placed_callout in callouts:
        _draw_callout(canvas, placed_callout)
    _draw_colors(canvas, sheet)
    _draw_decisions(canvas, sheet)
    box = layout.PROMPT_RECT
    canvas.draw_rect(box, _PROMPT_BACKGROUND, radius=6)
    canvas.draw_text("For an image model", LayoutRect(box.x + 10, box.y + 6, 300, 0), 13, weight=BOLD_WEIGHT)
    canvas.draw_text(sheet.prompt, LayoutRect(box.x + 10, box.y + 25, box.width - 20, box.height - 28), 9.2)
    canvas.draw_text(f"{sheet.overflow_text} {layout.FOOTER_TEXT}", layout.FOOTER_RECT, 9.5, _MUTED_COLOR)
    if warning := canvas.renderer.report_missing_fonts():
        canvas.draw_rect(LayoutRect(0, 0, layout.PAGE_WIDTH, 20), _WARNING_BACKGROUND)
        canvas.draw_text(
            warning,
            LayoutRect(layout.PAGE_MARGIN, 3, layout.HEADER_RECT.width, 0),
            10,
            _STYLE_COLORS["split"],
            BOLD_WEIGHT,
        )
    buffer = io.BytesIO()
    canvas.image.save(buffer, "PNG", dpi=(254, 254), compress_level=3)
    return buffer.getvalue()


def _draw_header(canvas: _SheetCanvas, sheet: ModelSheet) -> None:
    x, y, width, height = layout.HEADER_RECT
    canvas.draw_text(sheet.name, LayoutRect(x, y, 540, 0), 42, weight=BOLD_WEIGHT)
    canvas.draw_text(sheet.description, LayoutRect(x, y + 52, 540, 0), 11, _MUTED_COLOR)
    canvas.draw_text("MODEL SHEET", LayoutRect(x + 556, y + 4, width - 556, 0), 13, weight=BOLD_WEIGHT, align="r")
    canvas.draw_text(sheet.provenance, LayoutRect(x + 556, y + 22, width - 556, 26), 9.5, _MUTED_COLOR, align="r")
    if sheet.warning:
        canvas.draw_rect(LayoutRect(x + width - 480, y + 47, 480, 18), _WARNING_BACKGROUND, radius=4)
        canvas.draw_text(
            sheet.warning, LayoutRect(x + width - 476, y + 49, 472, 0), 10, _STYLE_COLORS["split"], BOLD_WEIGHT, "m"
        )
    canvas.draw_rect(LayoutRect(x, y + height, width, 1.5), _TEXT_COLOR)


def _draw_ranking(canvas: _SheetCanvas, sheet: ModelSheet) -> None:
    ranking_layout = layout.compute_ranking_layout(sheet)
    (x, y, width, height), inset = ranking_layout.box, ranking_layout.inset
    canvas.draw_text(sheet.chart.ranking.title, LayoutRect(x, y, width, 0), 15, weight=BOLD_WEIGHT)
    _draw_chart(canvas, sheet, ranking_layout)
    if sheet.shaded_figure is not None:
        canvas.draw_image(sheet.shaded_figure, inset)
    left, top = x + inset.width + layout.INSET_GAP * bool(inset.width), inset.y + 4
    for note in layout.list_chart_notes(sheet):
        top = canvas.draw_text(note, LayoutRect(left, top, x + width - left, y + height - top), 9.5, _MUTED_COLOR) + 4


def _draw_chart(canvas: _SheetCanvas, sheet: ModelSheet, ranking_layout: layout.RankingLayout) -> None:
    rows, row_height, font_size = sheet.chart.rows, ranking_layout.row_height, ranking_layout.font_size
    rank_width, name_width, plot_width, impact_width, label_width = layout.CHART_COLUMN_WIDTHS
    rank_x, name_x, plot_x, impact_x, label_x, _ = accumulate(layout.CHART_COLUMN_WIDTHS, initial=ranking_layout.box.x)
    top, scale = ranking_layout.box.y + layout.TITLE_ROW_HEIGHT, plot_width / sheet.chart.ranking.axis_max
    chart_height = len(rows) * row_height
    for tick in sheet.chart.ranking.axis_ticks if sheet.chart.ranking.rows else ():
        tick_x = plot_x + tick * scale
        canvas.draw_rect(LayoutRect(tick_x, top, 0.4, chart_height), _BORDER_COLOR)
        canvas.draw_text(
            str(tick), LayoutRect(tick_x - 15, top + chart_height + 1, 30, 0), 8.5, _MUTED_COLOR, align="m"
        )
    for index, row in enumerate(rows):
        center_y = top + (index + 0.5) * row_height
        text_y = center_y - 0.65 * font_size
        canvas.draw_text(row.name, LayoutRect(name_x, text_y, name_width - 4, 0), font_size, weight=BOLD_WEIGHT)
        label_box = LayoutRect(label_x + 6, center_y - 6, label_width - 6, 0)
        canvas.draw_text(row.label, label_box, 9, _STYLE_COLORS[row.group], BOLD_WEIGHT)
        if (bar := row.bar) is None:
            continue
        canvas.draw_text(str(bar.rank), LayoutRect(rank_x, text_y, rank_width, 0), font_size, _MUTED_COLOR)
        canvas.draw_text(f"{bar.impact:.0f}", LayoutRect(impact_x, text_y, impact_width, 0), font_size, align="r")
        bar_box = LayoutRect(plot_x, center_y - 0.3 * row_height, bar.impact * scale, 0.6 * row_height)
        canvas.draw_rect(bar_box, get_impact_hex(bar.impact))
        low_x, high_x = (plot_x + bound * scale for bound in bar.interval)
        canvas.draw_rect(LayoutRect(low_x, center_y - 0.4, high_x - low_x, 0.8), _TEXT_COLOR)
        for cap_x in (low_x, high_x):
            canvas.draw_rect(LayoutRect(cap_x - 0.4, center_y - 0.15 * row_height, 0.8, 0.3 * row_height), _TEXT_COLOR)


def _draw_callout(canvas: _SheetCanvas, placed_callout: PlacedCallout) -> None:
    callout, (x, y, width, height) = placed_callout.callout, placed_callout.box
    color, image_size = _STYLE_COLORS[callout.group], layout.compute_evidence_size(placed_callout.box)
    canvas.draw_rect(LayoutRect(x, y, width, 1.6), color)
    if placed_callout.marker_center:
        canvas.draw_marker(callout.marker, placed_callout.marker_center, color)
    for position, evidence_image in enumerate(reversed(callout.evidence_images), 1):
        frame = LayoutRect(x + width - position * (image_size + 4) + 4, y + 8, image_size, image_size)
        canvas.draw_image(evidence_image.pixels, frame)
        canvas.draw_rect(frame, None, _BORDER_COLOR)
        canvas.draw_text(
            evidence_image.caption,
            LayoutRect(frame.x, frame.y + image_size + 2, image_size, 0),
            9,
            _STYLE_COLORS[evidence_image.style],
            BOLD_WEIGHT,
            "m",
        )
    width -= len(callout.evidence_images) * (image_size + 4) + 4
    canvas.draw_text(callout.title.upper(), LayoutRect(x, y + 6, width, 0), 10.5, color, BOLD_WEIGHT)
    canvas.draw_text(callout.heading, LayoutRect(x, y + 19, width, 0), 16.5, weight=BOLD_WEIGHT)
    bottom = y + height - 13 * bool(callout.decision_text)
    top = y + 42
    if layout.can_fit_description(placed_callout.box):
        top = canvas.draw_text(callout.description, LayoutRect(x, top, width, 0), 10) + 2
    text_bottom = canvas.draw_text(callout.finding_text, LayoutRect(x, top, width, bottom - top), 10, _MUTED_COLOR)
    canvas.draw_text(
        callout.decision_text, LayoutRect(x, text_bottom + 1, width, 0), 10, _STYLE_COLORS["kept"], BOLD_WEIGHT
    )


def _draw_colors(canvas: _SheetCanvas, sheet: ModelSheet) -> None:
    x, y, width, _ = layout.compute_colors_rect(sheet)
    canvas.draw_text("Colors", LayoutRect(x, y, width, 0), 15, weight=BOLD_WEIGHT)
    canvas.draw_text(
        layout.format_colors_note(sheet), LayoutRect(x + 60, y + 5, width - 60, 0), 9, _MUTED_COLOR, align="r"
    )
    y += layout.TITLE_ROW_HEIGHT
    for color in sheet.colors[: layout.count_visible_colors(sheet)]:
        height = layout.compute_color_row_height(color)
        canvas.draw_rect(LayoutRect(x, y, 56, height - 4), color.hex_color, _BORDER_COLOR, 4)
        canvas.draw_text(color.name, LayoutRect(x + 66, y, width - 130, 0), 11, weight=BOLD_WEIGHT)
        canvas.draw_text(color.hex_color, LayoutRect(x, y, width, 0), 11, align="r")
        for row, color_range in enumerate(color.ranges):
            top = y + 16 + row * layout.RANGE_ROW_HEIGHT
            for index, swatch_color in enumerate((color_range.low, color.hex_color, color_range.high)):
                canvas.draw_rect(LayoutRect(x + 66 + 20 * index, top, 20, 11), swatch_color)
            canvas.draw_text(color_range.text, LayoutRect(x + 132, top - 1, 130, 0), 9.5)
            basis_color = _STYLE_COLORS["kept"] if color_range.is_decided else _MUTED_COLOR
            canvas.draw_text(color_range.basis, LayoutRect(x + 240, top - 1, width - 240, 0), 9, basis_color, align="r")
        if not color.ranges:
            canvas.draw_text(color.no_range_text, LayoutRect(x + 66, y + 15, width - 66, 0), 9.5, _MUTED_COLOR)
        y += height


def _draw_decisions(canvas: _SheetCanvas, sheet: ModelSheet) -> None:
    x, y, width, height = layout.DECISIONS_RECT
    canvas.draw_rect(layout.DECISIONS_RECT, _DECISIONS_BACKGROUND, radius=6)
    canvas.draw_text("Decided, not measured", LayoutRect(x + 10, y + 6, 200, 0), 13, _STYLE_COLORS["kept"], BOLD_WEIGHT)
    canvas.draw_text(
        layout.format_decisions_note(sheet), LayoutRect(x + 170, y + 9, width - 180, 0), 9, _MUTED_COLOR, align="r"
    )
    visible_decisions, top = sheet.decisions[: layout.MAX_DECISIONS], y + 26
    for decision, reason, attribution in visible_decisions:
        row_height = (height - 30) / len(visible_decisions)
        top = (
            canvas.draw_text(
                f"{decision}: “{reason}” ({attribution})", LayoutRect(x + 10, top, width - 20, row_height), 9.5
            )
            + 1
        )
