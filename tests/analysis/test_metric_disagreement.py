import subprocess
import sys
from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from judgekit.analysis.metric_disagreement import find_metric_disagreements
from judgekit.imaging.recolor import shift_color
from judgekit.records.drift_results import ColorMetrics, DriftInspection, DriftMeasurement
from judgekit.records.trials import ImageRef, Trial
from judgekit.vision.color.drift import DriftDetector
from tests.support.planted_drift import apply_blinding, desaturate_region, load_example


def make_trial(name, verdict, inspection, role="variant"):
    return Trial(name, role, name, ImageRef("", (0, 0, 1, 1)), inspection=inspection, verdict=verdict)


def make_inspection(rgb, chroma, shrunk_rgb=None, intended=False):
    base, shrunk = (ColorMetrics(distance, 0, chroma, 0, 0, 0) for distance in (rgb, shrunk_rgb or rgb))
    drift = "drifted" if abs(chroma) >= 0.08 else "clean"
    return DriftInspection(
        readings=[DriftMeasurement("hair", drift, "#000000", "#000000", base, shrunk, base, intended=intended)]
    )


def test_rgb_distance_misranks_desaturated_variant_and_second_metric_reverses_it():
    """Two new hairstyles: one lost 16% of its saturation and failed, the other only came out lighter and passed."""
    reference, curls, topknot = (load_example("orin", style) for style in (None, "curls", "topknot"))
    detector = DriftDetector(apply_blinding(reference.pixels), {"hair_color": reference.masks["hair"]})
    dull = detector.measure_drift(apply_blinding(desaturate_region(curls.pixels, curls.masks["hair"], "hsv")), [])
    light = detector.measure_drift(
        apply_blinding(shift_color(topknot.pixels, topknot.masks["hair"], lightness=0.14)), []
    )
    failing, passing = dull.readings[0], light.readings[0]
    for extent in ("lenses", "shrunk", "grown"):
        assert getattr(failing, extent).rgb_distance < getattr(passing, extent).rgb_distance
        assert getattr(failing, extent).spread_change < -0.1 < getattr(passing, extent).spread_change

    (note,) = find_metric_disagreements([make_trial("dull", "different", dull), make_trial("light", "same", light)])
    assert (note.kind, note.lens, note.trials) == ("failed-ranked-above-passed", "rgb_distance", ("dull", "light"))
    assert note.other_lens in ("spread_change", "chroma_change")
    assert note.held


def test_note_text_describes_both_rankings_and_robustness():
    (note,) = find_metric_disagreements(
        [
            make_trial("a", "different", make_inspection(13.5, -0.16)),
            make_trial("b", "same", make_inspection(16.7, -0.02)),
        ]
    )
    assert note.text == (
        "For hair, RGB distance puts a nearer to the reference than b (13.5 against 16.7), yet the first failed and "
        "the second passed. By chroma it is the other way round (-16% against -2%). "
        "The order by RGB distance held on the shrunk and the grown region."
    )


def test_ranking_that_reverses_on_shrunk_region_is_not_robust():
    (note,) = find_metric_disagreements(
        [
            make_trial("a", "same", make_inspection(10, -0.16, shrunk_rgb=30)),
            make_trial("b", "same", make_inspection(20, 0)),
        ]
    )
    assert (note.kind, note.held) == ("lenses-disagree", False)
    assert "did not hold on the shrunk region" in note.text


def test_noise_controls_replacements_and_unrelated_failures_yield_no_note():
    passed = make_trial("b", "same", make_inspection(16, -0.02))
    assert find_metric_disagreements([passed, make_trial("noise", "different", make_inspection(15, -0.16))]) == []
    assert (
        find_metric_disagreements(
            [passed, make_trial("control", "different", make_inspection(5, -0.16), role="lookalike")]
        )
        == []
    )
    assert (
        find_metric_disagreements([passed, make_trial("new", "different", make_inspection(5, -0.16, intended=True))])
        == []
    )
    assert find_metric_disagreements([passed, make_trial("bald", "different", make_inspection(0, 0))]) == []


@given(st.lists(st.tuples(st.integers(0, 10), st.integers(-10, 10)), max_size=12))
def test_disagreement_is_reported_exactly_when_a_pair_is_reversed(steps):
    values = [(1.3 * rgb, 0.02 * chroma) for rgb, chroma in steps]
    pairs = permutations(enumerate(values), 2)
    expected = {(str(i), str(j)) for (i, a), (j, b) in pairs if b[0] - a[0] > 2 and abs(a[1]) - abs(b[1]) > 0.03}
    notes = find_metric_disagreements(
        [make_trial(str(index), "same", make_inspection(*value)) for index, value in enumerate(values)]
    )
    assert bool(notes) == bool(expected)
    assert {note.trials for note in notes} <= expected


def test_ranking_does_not_import_numpy():
    code = "import sys, judgekit.analysis.metric_disagreement; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
