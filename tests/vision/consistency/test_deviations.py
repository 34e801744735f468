from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.records.consistency_results import AxisShift, FigureMeasurement, PartMeasurement
from judgekit.records.drift_results import DriftMeasurement
from judgekit.records.search_results import ThresholdBracket, Tolerance
from judgekit.vision.consistency.deviations import build_configured_limits, build_deviation_notes, build_measured_limits

BRACKETS = [ThresholdBracket(judge, -10, -20, True, True, 5) for judge in "ab"]
SATURATION_TOLERANCE = Tolerance(
    "hair", "saturation", -100, -10, -20, "same down to -10%", "#777777", "", "", BRACKETS, []
)
CONFIGURED_LIMITS = build_configured_limits("hair", {"saturation": 0.1, "hue": 8, "lightness": None})


def make_hair_measurement(state="found", illuminant_uncertainty=0, **amounts):
    shifts = {axis: AxisShift(amount, 3, illuminant_uncertainty) for axis, amount in amounts.items()}
    return FigureMeasurement([PartMeasurement(DriftMeasurement("hair", "drifted", "#777777"), state, shifts)], [])


@pytest.mark.parametrize(
    ("measurement", "tolerance", "flagged"),
    [
        (make_hair_measurement(saturation=-16), SATURATION_TOLERANCE, True),
        (make_hair_measurement(saturation=-11), SATURATION_TOLERANCE, False),
        (make_hair_measurement(saturation=50), SATURATION_TOLERANCE, False),
        (make_hair_measurement(saturation=-50), replace(SATURATION_TOLERANCE, stale=True), False),
        (make_hair_measurement(saturation=-50), replace(SATURATION_TOLERANCE, screen=True), False),
        (make_hair_measurement(saturation=-50), replace(SATURATION_TOLERANCE, element="coat"), False),
        (
            make_hair_measurement(saturation=-50),
            replace(SATURATION_TOLERANCE, limit=-30, same_to=-30, different_from=None),
            False,
        ),
        (make_hair_measurement(saturation=-50), replace(SATURATION_TOLERANCE, different_from=None), True),
        (make_hair_measurement(saturation=-50), replace(SATURATION_TOLERANCE, same_to=0, brackets=[]), False),
        (make_hair_measurement(hue=40), replace(SATURATION_TOLERANCE, axis="hue", limit=180, same_to=25), True),
        (make_hair_measurement(lightness=-16), replace(SATURATION_TOLERANCE, axis="lightness"), True),
    ],
)
def test_only_current_panel_tolerance_flags_deviation(measurement, tolerance, flagged):
    assert [note.flagged for note in build_deviation_notes(measurement, build_measured_limits([tolerance]))] == [
        flagged
    ]


@pytest.mark.parametrize(
    ("measurement", "text", "flagged"),
    [
        (make_hair_measurement(saturation=-18), "18% duller than the reference, outside your tolerance of 10%", True),
        (make_hair_measurement(saturation=-10), "10% duller than the reference", False),
        (make_hair_measurement(hue=-12), "turned -12° in hue from the reference, outside your tolerance of 8°", True),
        (make_hair_measurement(lightness=30, hue=7), "30% lighter than the reference, and turned +7° in hue", False),
        (
            make_hair_measurement(saturation=-18, illuminant_uncertainty=25),
            "18% duller than the reference, which cannot be told apart from the light",
            False,
        ),
        (make_hair_measurement("not found"), "not found, so its tolerance could not be checked", False),
    ],
)
def test_note_states_direction_and_amount(measurement, text, flagged):
    assert [(note.part, note.text, note.flagged) for note in build_deviation_notes(measurement, CONFIGURED_LIMITS)] == [
        ("hair", text, flagged)
    ]


@given(st.floats(-100, 100), st.floats(0, 50), st.floats(0.01, 1))
def test_flag_requires_shift_beyond_tolerance_and_illuminant_uncertainty(amount, illuminant_uncertainty, tolerance):
    measurement = make_hair_measurement(saturation=amount, illuminant_uncertainty=illuminant_uncertainty)
    assert not any(note.flagged for note in build_deviation_notes(measurement, []))
    flagged = any(
        note.flagged
        for note in build_deviation_notes(measurement, build_configured_limits("hair", {"saturation": tolerance}))
    )
    excess = abs(amount) - illuminant_uncertainty - 100 * tolerance
    assert excess > 0 if flagged else excess < 3
