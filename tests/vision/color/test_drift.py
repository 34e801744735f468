from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from skimage.color import deltaE_ciede2000, rgb2lab

from judgekit.imaging.decoding import read_image
from judgekit.imaging.recolor import shift_color
from judgekit.imaging.transforms import flatten_alpha
from judgekit.vision.color.color_segmentation import select_region_by_box, select_region_by_color
from judgekit.vision.color.difference_map import render_difference_map
from judgekit.vision.color.drift import DriftDetector
from tests.support.planted_drift import (
    AnnotatedImage,
    apply_blinding,
    desaturate_region,
    generate_edge_case_images,
    load_example,
    measure_mean_chroma,
    misalign_image,
    recompress_image,
    rotate_region_hue,
    scale_image,
)

BROWN, BLUE = (170, 90, 40), (40, 70, 160)


def build_detector(annotated, *names, **aliases):
    regions = {name: annotated.masks[name] for name in names} | {
        alias: annotated.masks[name] for alias, name in aliases.items()
    }
    return DriftDetector(apply_blinding(annotated.pixels), regions)


def get_measurement(inspection, element):
    return next(measurement for measurement in inspection.readings if measurement.element == element)


def draw_block_figure(hair=BROWN, boots=BROWN, left=70):
    pixels, masks = np.full((256, 256, 4), 255, np.uint8), {}
    for name, color, rows in (("hair", hair, (20, 70)), ("coat", BLUE, (70, 170)), ("boots", boots, (170, 240))):
        masks[name] = np.zeros((256, 256), np.float32)
        masks[name][slice(*rows), left + 20 * (name == "coat") : left + 90] = 1
        pixels[masks[name] > 0, :3] = color
    return AnnotatedImage(pixels, masks)


@pytest.fixture(scope="module")
def detector(wren):
    return build_detector(wren, "hair", "costume")


@pytest.fixture(scope="module", params=["in place", "new hairstyle", "new hairstyle, pose and size"])
def variant(request, wren, wren_with_braids):
    return {"in place": wren, "new hairstyle": wren_with_braids}.get(request.param) or misalign_image(wren_with_braids)


def test_unchanged_colors_are_clean(detector, variant):
    for pixels in (variant.pixels, recompress_image(variant.pixels), scale_image(variant.pixels, 0.6)):
        assert detector.measure_drift(apply_blinding(pixels), []).drift == "clean"


def test_16_percent_desaturation_is_measured_accurately(detector, variant):
    inspection = detector.measure_drift(apply_blinding(desaturate_region(variant.pixels, variant.masks["hair"])), [])
    assert (inspection.drift, inspection.drifted_elements) == ("drifted", ["hair"])
    hair = get_measurement(inspection, "hair")
    assert hair.summary == "16% duller"
    assert [metrics.chroma_change for metrics in (hair.lenses, hair.shrunk)] == pytest.approx([-0.16, -0.16], abs=0.01)
    assert -0.17 < hair.grown.chroma_change < -0.1


@pytest.mark.parametrize(
    ("shift", "expected_summary"),
    [({"hue": 12}, "hue turned 12°"), ({"lightness": 0.15}, "lighter"), ({"saturation": -0.35}, "35% duller")],
)
def test_summary_describes_hue_lightness_and_saturation_drift(detector, variant, shift, expected_summary):
    candidate = shift_color(variant.pixels, variant.masks["hair"], **shift)
    assert expected_summary in get_measurement(detector.measure_drift(apply_blinding(candidate), []), "hair").summary


def test_lock_restores_only_drifted_color(detector, variant):
    hair, original = variant.masks["hair"], flatten_alpha(variant.pixels)
    drifted = desaturate_region(original, hair, "hsv")
    locked, _ = detector.lock_colors(drifted, ["hair"])
    assert measure_mean_chroma(locked, hair) == pytest.approx(measure_mean_chroma(original, hair), rel=0.03)
    assert deltaE_ciede2000(*(rgb2lab(pixels[hair > 0.9][:, :3]) for pixels in (locked, original))).mean() < 1
    assert (abs(locked.astype(int) - drifted).max(axis=2) > 3)[hair == 0].mean() < 0.001
    assert detector.measure_drift(apply_blinding(locked), []).drift == "clean"


def test_lock_with_explicit_mask_changes_no_other_pixel(detector, wren_with_braids):
    hair = wren_with_braids.masks["hair"]
    drifted = rotate_region_hue(wren_with_braids.pixels, hair)
    locked, _ = detector.lock_colors(drifted, ["hair"], {"hair": hair})
    assert np.array_equal(locked[hair == 0], drifted[hair == 0])
    assert detector.measure_drift(apply_blinding(locked), []).drift == "clean"


def test_alignment_requires_same_pose_and_framing(detector, wren, wren_with_braids):
    images = scale_image(wren.pixels, 0.7), wren_with_braids.pixels, misalign_image(wren).pixels, wren.pixels[:700]
    is_aligned = [detector.measure_drift(apply_blinding(pixels), []).aligned for pixels in images]
    assert is_aligned == [True, True, False, False]


def test_replaced_color_is_drift_only_if_aligned_or_masked(detector, wren):
    hue_rotated = AnnotatedImage(rotate_region_hue(wren.pixels, wren.masks["hair"]), wren.masks)
    assert detector.measure_drift(apply_blinding(hue_rotated.pixels), []).drifted_elements == ["hair"]
    misaligned = misalign_image(hue_rotated)
    unmatched = detector.measure_drift(apply_blinding(misaligned.pixels), [])
    assert (
        unmatched.drift,
        get_measurement(unmatched, "hair").lenses,
        get_measurement(unmatched, "costume").drift,
    ) == ("not-checked", None, "clean")
    assert detector.measure_drift(
        apply_blinding(misaligned.pixels), [], {"hair": misaligned.masks["hair"]}
    ).drifted_elements == ["hair"]


def test_intended_change_is_measured_but_is_not_drift(detector, wren):
    candidate = apply_blinding(desaturate_region(wren.pixels, wren.masks["hair"]))
    inspection = detector.measure_drift(candidate, ["hair"])
    assert (inspection.drift, get_measurement(inspection, "hair").intended) == ("clean", True)
    assert get_measurement(inspection, "hair").summary == "16% duller"
    assert detector.measure_drift(candidate, ["hair", "costume"]).drift == "not-checked"


def test_hair_color_is_checked_under_new_hairstyle_but_not_vice_versa(wren, wren_with_braids):
    detector = build_detector(wren, "costume", hairstyle="hair", hair_color="hair")
    restyled, recolored = (
        apply_blinding(desaturate_region(annotated.pixels, annotated.masks["hair"]))
        for annotated in (wren_with_braids, wren)
    )
    assert detector.measure_drift(restyled, ["hairstyle"]).drifted_elements == ["hair_color"]
    assert detector.measure_drift(recolored, ["hair_color"], recolored=["hair_color"]).drift == "clean"


def test_element_with_empty_candidate_mask_is_not_drift(detector):
    bald = apply_blinding(load_example("wren", without=["hair", "hair_back"]).pixels)
    assert detector.measure_drift(bald, []).drift == "not-checked"
    assert detector.measure_drift(bald, [], {"hair": np.zeros((8, 8), np.float32)}).drift == "clean"


def test_small_elements_on_new_coat_are_clean(wren):
    raincoat = apply_blinding(load_example("wren", costume="raincoat").pixels)
    assert (
        build_detector(wren, "hair", "costume", "buttons", "belt").measure_drift(raincoat, ["costume"]).drift == "clean"
    )


def test_without_regions_the_main_colors_are_hints(wren):
    inspection = DriftDetector(apply_blinding(wren.pixels), {}).measure_drift(
        apply_blinding(desaturate_region(wren.pixels, wren.masks["hair"])), []
    )
    assert (inspection.drift, inspection.drifted_elements) == ("not-checked", [])
    assert inspection.readings and all(measurement.hint for measurement in inspection.readings)
    assert [measurement.element for measurement in inspection.readings if measurement.drift == "drifted"] == ["orange"]


def test_boots_of_same_color_are_not_matched_as_hair():
    detector = build_detector(draw_block_figure(), "hair")
    posed = draw_block_figure(left=120)
    assert detector.measure_drift(desaturate_region(posed.pixels, posed.masks["hair"]), []).drift == "drifted"
    assert detector.measure_drift(desaturate_region(posed.pixels, posed.masks["boots"]), []).drift == "clean"
    assert detector.measure_drift(draw_block_figure(hair=(40, 150, 90), left=120).pixels, []).drift == "not-checked"


def test_drift_in_part_of_region_is_detected():
    annotated = draw_block_figure()
    detector = DriftDetector(annotated.pixels, {"brown": select_region_by_color(annotated.pixels, BROWN)})
    assert get_measurement(
        detector.measure_drift(desaturate_region(annotated.pixels, annotated.masks["hair"]), []), "brown"
    ).summary.endswith("% duller in part")


def test_flat_color_metrics_match_reference_formulas():
    teal, faded = (30, 140, 150), (50, 138, 140)
    annotated = draw_block_figure(hair=teal)
    loose_crop = np.zeros((256, 256), np.float32)
    loose_crop[:68] = 1
    hair = get_measurement(
        DriftDetector(annotated.pixels, {"hair": loose_crop}).measure_drift(draw_block_figure(hair=faded).pixels, []),
        "hair",
    )
    before, after = rgb2lab(np.array([teal, faded]) / 255)
    assert (hair.reference_color, hair.color) == ("#1e8c96", "#328a8c")
    assert hair.lenses.rgb_distance == pytest.approx(np.linalg.norm(np.subtract(teal, faded)), abs=0.01)
    assert hair.lenses.spread_change == pytest.approx(90 / 120 - 1, abs=0.001)
    assert hair.lenses.chroma_change == pytest.approx(np.hypot(*after[1:]) / np.hypot(*before[1:]) - 1, abs=0.001)
    assert hair.lenses.delta_e == pytest.approx(deltaE_ciede2000(before, after), abs=0.01)


def test_shaded_hair_is_matched_across_outfit_and_pose(shared_data):
    blue, green = (
        read_image(shared_data / f"characters/renpy/sylvie/sylvie_{outfit}_normal.png") for outfit in ("blue", "green")
    )
    detector = DriftDetector(apply_blinding(blue), {"hair": select_region_by_color(blue, (205, 110, 55))})
    assert detector.measure_drift(apply_blinding(green), []).drift == "clean"
    assert (
        detector.measure_drift(apply_blinding(desaturate_region(green, np.ones(green.shape[:2], np.float32))), []).drift
        == "drifted"
    )


@pytest.mark.slow
def test_concurrent_measurements_match_sequential_result(wren, wren_with_braids):
    detector, candidate = (
        build_detector(wren, "hair", "costume"),
        apply_blinding(misalign_image(wren_with_braids).pixels),
    )
    with ThreadPoolExecutor(4) as pool:
        inspections = list(pool.map(lambda _: detector.measure_drift(candidate, []), range(8)))
    assert inspections == [build_detector(wren, "hair", "costume").measure_drift(candidate, [])] * 8


@pytest.mark.parametrize(("back_hair_color", "expected_status"), [(BROWN, "not-checked"), (None, "drifted")])
def test_new_highlight_is_not_drift_while_original_fill_remains(back_hair_color, expected_status):
    restyled = draw_block_figure(hair=(190, 115, 65), boots=BLUE, left=120).pixels
    restyled[20:110, 108:120, :3] = back_hair_color or (190, 115, 65)
    assert (
        build_detector(draw_block_figure(boots=BLUE), "hair")
        .measure_drift(scale_image(np.fliplr(restyled).copy(), 0.8), [])
        .drift
        == expected_status
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(generate_edge_case_images(), generate_edge_case_images())
def test_any_image_is_measurable_and_never_drifts_from_itself(reference, other):
    mask = other[..., 0] / np.float32(255)
    for regions in ({}, {"mask": mask, "box": select_region_by_box(reference, (0, 0, 20, 20))}):
        detector = DriftDetector(flatten_alpha(reference), regions)
        assert all(
            measurement.drift != "drifted"
            for measurement in detector.measure_drift(flatten_alpha(reference), []).readings
        )
        for candidate_masks in ({}, {"mask": mask}):
            measurements = detector.measure_drift(flatten_alpha(other), [], candidate_masks).readings
            assert all(
                np.isfinite(list(vars(result.lenses).values())).all() for result in measurements if result.lenses
            )
            assert np.array_equal(detector.lock_colors(other, regions, candidate_masks)[0][..., 3], other[..., 3])
    assert render_difference_map(reference, other).shape == reference.shape
