"""Turn a figure's measurements and the current tolerances into notes for the artist."""

from collections.abc import Iterable, Mapping, Sequence
from math import copysign

from judgekit.records.consistency_results import (
    AxisShift,
    DeviationNote,
    FigureMeasurement,
    PartMeasurement,
    ToleranceLimit,
)
from judgekit.records.formatting import join_names
from judgekit.records.search_results import ColorAxis, Tolerance

# In percent, or degrees for hue. The saturation threshold is half of the loss known to have broken recognition.
NOTE_THRESHOLDS: dict[ColorAxis, float] = {"saturation": 8, "hue": 6, "lightness": 10}
MEASUREMENT_NOISE = 2.0  # less than half of a sweep's step, and more than the effect of re-encoding
_ROUNDING_MARGIN = 1.0
_MIN_DISTINCT_HUE_DEGREES = 40  # beyond this, saturation and lightness shifts are not reported
_SHIFT_TEMPLATES: dict[ColorAxis, tuple[str, str]] = {
    "saturation": ("{:.0f}% duller", "{:.0f}% more vivid"),
    "hue": ("turned -{:.0f}° in hue", "turned +{:.0f}° in hue"),
    "lightness": ("{:.0f}% darker", "{:.0f}% lighter"),
}


def is_binding_tolerance(tolerance: Tolerance) -> bool:
    """Return whether a panel measured `tolerance` on the current reference, and recognition failed in its range."""
    is_panel_measurement = tolerance.is_enforceable and len(tolerance.brackets) >= 2
    return is_panel_measurement and abs(tolerance.same_to) < abs(tolerance.limit)


def build_measured_limits(tolerances: Iterable[Tolerance]) -> list[ToleranceLimit]:
    """Return one limit for each binding tolerance, widened by MEASUREMENT_NOISE."""
    return [
        ToleranceLimit(
            tolerance.element,
            tolerance.axis,
            copysign(abs(tolerance.same_to) + MEASUREMENT_NOISE, tolerance.limit),
            "its measured tolerance",
            f"({tolerance.summary})",
        )
        for tolerance in filter(is_binding_tolerance, tolerances)
    ]


def build_configured_limits(part: str, tolerance_by_axis: Mapping[str, float | None]) -> list[ToleranceLimit]:
    """Return limits in both directions for each axis of a character file's tolerance: fractions, or degrees of hue."""
    limits = []
    for axis in NOTE_THRESHOLDS:
        if not (value := tolerance_by_axis.get(axis)):
            continue
        amount, unit = (value, "°") if axis == "hue" else (100 * value, "%")
        limits += [
            ToleranceLimit(part, axis, sign * (amount + _ROUNDING_MARGIN), "your tolerance of", f"{amount:g}{unit}")
            for sign in (-1, 1)
        ]
    return limits


def build_deviation_notes(measurement: FigureMeasurement, limits: Sequence[ToleranceLimit]) -> list[DeviationNote]:
    """Return the notes on each part and on the whole figure, flagged notes first."""
    notes = [
        _build_part_note(part, [limit for limit in limits if limit.part == part.part]) for part in measurement.parts
    ]
    return sorted([*filter(None, notes), *measurement.overall], key=lambda note: not note.flagged)


def _build_part_note(part: PartMeasurement, limits: Sequence[ToleranceLimit]) -> DeviationNote | None:
    def make_note(text: str, *, flagged: bool = False) -> DeviationNote:
        return DeviationNote(part.part, text, flagged, part.picture, part.reference)

    if part.state == "not found":
        return make_note("not found" + ", so its tolerance could not be checked" * bool(limits))
    if part.state == "lost":
        return (
            make_note("could not be followed into this picture, so its tolerance was not checked") if limits else None
        )
    significant = {axis: shift for axis, shift in part.shifts.items() if abs(shift.amount) > shift.noise}
    exceeded_limits = [
        limit for limit in limits if limit.axis in significant and significant[limit.axis].amount / limit.amount > 1
    ]
    violated_limits = [
        limit for limit in exceeded_limits if _compute_unexplained_shift(significant[limit.axis]) > abs(limit.amount)
    ]
    reportable = {
        axis: shift
        for axis, shift in significant.items()
        if _compute_unexplained_shift(shift) > 0
        and (abs(shift.amount) >= NOTE_THRESHOLDS[axis] or any(violated.axis == axis for violated in violated_limits))
    }
    if not reportable:
        ambiguous = {limit.axis: significant[limit.axis] for limit in exceeded_limits}
        return (
            make_note(f"{_format_comparison(ambiguous)}, which cannot be told apart from the light")
            if ambiguous
            else None
        )
    text = _format_comparison(reportable)
    if part.instead:
        is_distinct_hue = "hue" in reportable and abs(reportable["hue"].amount) >= _MIN_DISTINCT_HUE_DEGREES
        text = f"{part.instead} ({_format_shifts({'hue': reportable['hue']} if is_distinct_hue else reportable)})"
    if violated_limits:
        sources = {
            violated.source: join_names(
                dict.fromkeys(
                    other_violated.amount_text
                    for other_violated in violated_limits
                    if other_violated.source == violated.source
                )
            )
            for violated in violated_limits
        }
        return make_note(f"{text}, outside {join_names(map(' '.join, sources.items()))}", flagged=True)
    return make_note(text + "; the light may account for what is past its tolerance" * bool(exceeded_limits))


def _compute_unexplained_shift(shift: AxisShift) -> float:
    """Return the magnitude of `shift` beyond what illumination could explain."""
    return abs(shift.amount) - shift.light


def _format_shifts(shifts: Mapping[ColorAxis, AxisShift]) -> str:
    return join_names(
        "in places " * shift.in_places + _SHIFT_TEMPLATES[axis][shift.amount > 0].format(abs(shift.amount))
        for axis, shift in shifts.items()
    )


def _format_comparison(shifts: Mapping[ColorAxis, AxisShift]) -> str:
    non_hue_shifts: dict[ColorAxis, AxisShift] = {axis: shift for axis, shift in shifts.items() if axis != "hue"}
    hue_phrases = [_format_shifts({"hue": shifts["hue"]})] if "hue" in shifts else []
    return (
        ", and ".join([f"{_format_shifts(non_hue_shifts)} than the reference", *hue_phrases])
        if non_hue_shifts
        else f"{hue_phrases[0]} from the reference"
    )
