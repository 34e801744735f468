"""The layout that both renderers share, in units of 0.25 mm on a landscape A4 page."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from judgekit.imaging.transforms import get_size
from judgekit.report.model_sheet.colors import ElementColor
from judgekit.report.model_sheet.content import Callout, ModelSheet

PAGE_WIDTH, PAGE_HEIGHT, PAGE_MARGIN = 1188, 840, 36
MAX_DECISIONS = 5
FOOTER_TEXT = "Parts are measured one at a time. A pass is a floor, not permission to drop. Made with judgekit."


class LayoutRect(NamedTuple):
    """A rectangle in layout units, measured from the top left of the page."""

    x: float
    y: float
    width: float
    height: float


COLUMN_WIDTH = 350
_RIGHT_COLUMN_X = PAGE_WIDTH - PAGE_MARGIN - COLUMN_WIDTH
HEADER_RECT = LayoutRect(PAGE_MARGIN, 26, PAGE_WIDTH - 2 * PAGE_MARGIN, 70)
_BODY_TOP, _BODY_BOTTOM, _CALLOUTS_HEIGHT = 112, 792, 550
_CENTER_COLUMN_X = PAGE_MARGIN + COLUMN_WIDTH + 22
_FIGURE_AREA = LayoutRect(_CENTER_COLUMN_X, 108, PAGE_WIDTH - 2 * _CENTER_COLUMN_X, 580)
DECISIONS_RECT = LayoutRect(_FIGURE_AREA.x, 696, _FIGURE_AREA.width, 96)
PROMPT_RECT = LayoutRect(_RIGHT_COLUMN_X, 666, COLUMN_WIDTH, 126)
FOOTER_RECT = LayoutRect(PAGE_MARGIN, 800, PAGE_WIDTH - 2 * PAGE_MARGIN, 26)
COLOR_ROW_HEIGHT, RANGE_ROW_HEIGHT, TITLE_ROW_HEIGHT = 34, 14, 24
AXIS_ROW_HEIGHT = 20
# The chart's columns, as in model_sheet.css: rank, name, plot, impact, label.
CHART_COLUMN_WIDTHS = 18, 104, 120, 24, 84
_PREFERRED_RANKING_HEIGHT = 440
INSET_GAP, MARKER_RADIUS = 14, 8
_NOTE_CHARACTER_WIDTH, _NOTE_LINE_HEIGHT = 5.2, 12.4  # at font size 9.5, allowing for ragged lines


@dataclass(frozen=True)
class RankingLayout:
    """The geometry of the ranking: its title, the chart and its axis, then the inset beside the notes."""

    box: LayoutRect
    row_height: float
    font_size: float
    inset: LayoutRect  # its width is 0 without a shaded figure


@dataclass(frozen=True)
class PlacedCallout:
    """A callout with its position and its 1-based number."""

    callout: Callout
    box: LayoutRect
    marker_center: tuple[float, float] | None  # None if the callout has no anchor
    number: int


def compute_ranking_layout(sheet: ModelSheet) -> RankingLayout:
    """Return the ranking's geometry. More rows shrink the rows and the inset first, and then the colors section."""
    rows = sheet.chart.rows
    row_height = min(max(200 / max(len(rows), 1), 13), 28)
    chart_height = TITLE_ROW_HEIGHT + len(rows) * row_height + AXIS_ROW_HEIGHT
    inset_width, inset_height = 0.0, 0.0
    if sheet.shaded_figure is not None:
        width, height = get_size(sheet.shaded_figure)
        max_height = min(max(_PREFERRED_RANKING_HEIGHT - chart_height, 120), 230)
        scale = min(min(150, max_height) / width, max_height / height)
        inset_width, inset_height = scale * width, scale * height
    notes_width = COLUMN_WIDTH - inset_width - INSET_GAP
    notes_height = sum(
        4 + _NOTE_LINE_HEIGHT * ceil(len(note) * _NOTE_CHARACTER_WIDTH / notes_width)
        for note in list_chart_notes(sheet)
    )
    top = _BODY_TOP - 4
    return RankingLayout(
        LayoutRect(PAGE_MARGIN, top, COLUMN_WIDTH, chart_height + max(inset_height, notes_height + 4)),
        row_height,
        11 if row_height >= 20 else 9.5,
        LayoutRect(PAGE_MARGIN, top + chart_height, inset_width, inset_height),
    )


def list_chart_notes(sheet: ModelSheet) -> list[str]:
    """Return the paragraphs below the chart, with the inset's legend if there is an inset."""
    return [*sheet.chart.notes, *["Parts are shaded like their bars."] * (sheet.shaded_figure is not None)]


def compute_colors_rect(sheet: ModelSheet) -> LayoutRect:
    """Return the part of the left column that is below the ranking."""
    ranking_box = compute_ranking_layout(sheet).box
    top = ranking_box.y + ranking_box.height + 12
    return LayoutRect(PAGE_MARGIN, top, COLUMN_WIDTH, _BODY_BOTTOM - top)


def compute_figure_rect(sheet: ModelSheet) -> LayoutRect:
    """Return the largest rectangle in the center column with the figure's aspect ratio."""
    width, height = get_size(sheet.figure)
    scale = min(_FIGURE_AREA.width / width, _FIGURE_AREA.height / height)
    # A wide figure is centered vertically on the callouts.
    top = _FIGURE_AREA.y + max(0, _CALLOUTS_HEIGHT - scale * height) / 2
    return LayoutRect(_FIGURE_AREA.x + (_FIGURE_AREA.width - scale * width) / 2, top, scale * width, scale * height)


def place_callouts(sheet: ModelSheet) -> list[PlacedCallout]:
    """Place the callouts in the right column, in their order of importance."""
    figure = compute_figure_rect(sheet)
    height = min(_CALLOUTS_HEIGHT / max(len(sheet.callouts), 1), 170)
    placed_callouts = []
    for index, callout in enumerate(sheet.callouts):
        box, center = LayoutRect(_RIGHT_COLUMN_X, _BODY_TOP + index * height, COLUMN_WIDTH, height - 6), None
        if callout.anchor:
            center = figure.x + callout.anchor[0] * figure.width, figure.y + callout.anchor[1] * figure.height
        placed_callouts.append(PlacedCallout(callout, box, center, index + 1))
    return placed_callouts


def can_fit_description(box: LayoutRect) -> bool:
    """Return whether a callout's `box` is tall enough to include the element's description."""
    return box.height > 100


def compute_evidence_size(box: LayoutRect) -> float:
    """Return the side length of the evidence images in a callout's `box`."""
    return min(96, box.height - 24)


def count_visible_colors(sheet: ModelSheet) -> int:
    """Return how many of the sheet's colors fit in the colors section."""
    remaining_height = compute_colors_rect(sheet).height - TITLE_ROW_HEIGHT
    for count, color in enumerate(sheet.colors):
        remaining_height -= compute_color_row_height(color)
        if remaining_height < 0:
            return count
    return len(sheet.colors)


def compute_color_row_height(color: ElementColor) -> int:
    """Return the height of a color's row, including its ranges."""
    return max(COLOR_ROW_HEIGHT, 20 + RANGE_ROW_HEIGHT * len(color.ranges))


def format_colors_note(sheet: ModelSheet) -> str:
    """Return the subtitle of the colors section, with the number of omitted colors."""
    if not sheet.colors:
        return "No part has a region or layers yet"
    omitted_count = len(sheet.colors) - count_visible_colors(sheet)
    return "Main tone, and how far it may move" + f" · {omitted_count} more not shown" * bool(omitted_count)


def format_decisions_note(sheet: ModelSheet) -> str:
    """Return the subtitle of the decisions section, with the number of omitted decisions."""
    omitted_count = len(sheet.decisions) - MAX_DECISIONS
    return (
        f"{omitted_count} more in the style guide"
        if omitted_count > 0
        else ""
        if sheet.decisions
        else "No decisions yet"
    )
