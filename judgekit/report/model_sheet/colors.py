"""Each element's dominant color and its permitted ranges."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from judgekit.imaging.color import to_hex
from judgekit.imaging.color_names import get_color_name
from judgekit.imaging.recolor import shift_color
from judgekit.imaging.transforms import Rgb
from judgekit.records.formatting import format_axis_amount
from judgekit.records.ledger_entries import Ledger
from judgekit.records.search_results import ColorAxis
from judgekit.report import display_labels
from judgekit.report.model_sheet.constraints import sort_by_importance
from judgekit.report.model_sheet.subject import ModelSheetInput
from judgekit.variants.gamut import to_shift_arguments
from judgekit.vision.color.dominant_color import find_dominant_color


@dataclass(frozen=True)
class ColorRange:
    """A permitted range on one color axis, and whether it was measured or decided."""

    low: str  # `low` and `high` are the hex colors at the ends of the range
    high: str
    text: str
    basis: str
    is_decided: bool = False


@dataclass(frozen=True)
class ElementColor:
    """An element's dominant color, with its permitted ranges."""

    element: str
    name: str
    hex_color: str
    ranges: list[ColorRange]
    no_range_text: str  # displayed when `ranges` is empty
    color_name: str  # such as "dark blue"


def build_element_colors(subject: ModelSheetInput, ledger: Ledger) -> list[ElementColor]:
    """Return the colors of the elements that have a mask: those with a range first, then the monitored ones.

    Ties are ordered by importance. A color without a range is omitted if an earlier element has the same color.
    """
    colors = []
    for element in sort_by_importance(subject.elements, ledger.measured):
        sheet_element = subject.elements[element]
        if sheet_element.mask is None or not (sheet_element.mask > 0.5).any():
            continue
        rgb = find_dominant_color(subject.reference, sheet_element.mask)
        ranges = [
            color_range
            for axis in get_args(ColorAxis)
            if (color_range := _build_measured_range(rgb, element, axis, ledger))
        ]
        ranges += [
            _build_color_range(rgb, axis, -limit, limit, "by decision", True)
            for axis, limit in sheet_element.allowed_shifts.items()
        ]
        no_range_text, color_name = (
            _format_passed_shifts(element, ledger),
            display_labels.humanize_name(get_color_name(rgb)),
        )
        colors.append(
            ElementColor(element, display_labels.humanize_name(element), to_hex(rgb), ranges, no_range_text, color_name)
        )
    unique_colors: list[ElementColor] = []
    for color in sorted(colors, key=lambda color: (not color.ranges, not subject.elements[color.element].is_monitored)):
        if color.ranges or all(color.hex_color != other.hex_color for other in unique_colors):
            unique_colors.append(color)
    return unique_colors


def _build_measured_range(rgb: Rgb, element: str, axis: ColorAxis, ledger: Ledger) -> ColorRange | None:
    tolerances = [
        tolerance
        for tolerance in ledger.tolerances
        if (tolerance.element, tolerance.axis) == (element, axis) and not tolerance.stale
    ]
    # Prefer a panel's tolerances: combined with a likeness check's, they would not form one valid range.
    tolerances = [tolerance for tolerance in tolerances if not tolerance.screen] or tolerances
    if not tolerances:
        return None
    ends = [0.0, *(tolerance.same_to for tolerance in tolerances)]
    basis = (
        "likeness check only"
        if tolerances[0].screen
        else ("disputed" if any(tolerance.dissents for tolerance in tolerances) else "measured")
        + ", weak control" * any(tolerance.weak_control for tolerance in tolerances)
    )
    return _build_color_range(rgb, axis, min(ends), max(ends), basis)


def _build_color_range(
    rgb: Rgb, axis: ColorAxis, low: float, high: float, basis: str, is_decided: bool = False
) -> ColorRange:
    text = f"{axis} {format_axis_amount(low, axis)} to {format_axis_amount(high, axis)}"
    pixel, mask = np.array([[(*rgb, 255)]], np.uint8), np.ones((1, 1), np.float32)
    ends = [to_hex(shift_color(pixel, mask, **to_shift_arguments(axis, end))[0, 0].tolist()) for end in (low, high)]
    return ColorRange(ends[0], ends[1], text, basis, is_decided)


def _format_passed_shifts(element: str, ledger: Ledger) -> str:
    """Describe the individual color shifts that passed, for an element with no range."""
    current_evidence = (
        evidence
        for finding in ledger.measured
        if finding.element == element and not finding.stale
        for evidence in finding.evidence
    )
    passed = [
        evidence
        for evidence in current_evidence
        if evidence.change == "color" and evidence.verdict == "same" and not (evidence.unsure or evidence.screen)
    ]
    return f"No range yet. Passed at {display_labels.format_tested_changes(passed, 2)}" if passed else "No range yet"
