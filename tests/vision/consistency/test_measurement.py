import io

import numpy as np
import pytest
from PIL import Image

from benchmarks.consistency import ILLUMINANTS, TOLERANCE, simulate_illuminant
from benchmarks.drift import select_by_hue
from judgekit.imaging.decoding import read_image
from judgekit.imaging.foreground import isolate_figure
from judgekit.vision.color.color_segmentation import select_region_by_color
from judgekit.vision.consistency.crops import crop_figure_and_regions
from judgekit.vision.consistency.deviations import build_configured_limits, build_deviation_notes
from judgekit.vision.consistency.measurement import ReferenceSet
from tests.support.planted_drift import EXAMPLES_DIRECTORY, desaturate_region, load_example, rotate_region_hue

pytestmark = pytest.mark.slow

LIMITS = build_configured_limits("hair", TOLERANCE)


def propose_no_parts(_):
    return {}


@pytest.fixture(scope="module")
def wren():
    example = load_example("wren")
    figure, regions = crop_figure_and_regions(example.pixels, {name: example.masks[name] for name in ("hair", "belt")})
    return ReferenceSet([figure], regions, propose_no_parts)


@pytest.fixture(scope="module")
def pose():
    """Return a drawing other than the reference, and its hair mask."""
    pixels = read_image(EXAMPLES_DIRECTORY / "wren/poses/hurrying.png")
    return pixels, select_region_by_color(pixels, (226, 84, 40))


def collect_notes(reference_set, figure):
    return {
        note.part: (note.text, note.flagged)
        for note in build_deviation_notes(reference_set.measure_figure(figure, str), LIMITS)
    }


def test_new_pose_has_no_note_and_desaturated_hair_is_flagged(wren, pose):
    assert collect_notes(wren, isolate_figure(pose[0])) == {}
    ((text, flagged),) = collect_notes(wren, isolate_figure(desaturate_region(*pose))).values()
    assert flagged and text.startswith(("15% duller", "16% duller", "17% duller"))


def test_note_has_candidate_and_reference_thumbnails(wren, pose):
    thumbnails = []
    (note,) = build_deviation_notes(
        wren.measure_figure(
            isolate_figure(rotate_region_hue(*pose)), lambda jpeg: thumbnails.append(jpeg) or len(thumbnails) - 1
        ),
        LIMITS,
    )
    assert note.flagged and "green, where the reference is orange" in note.text
    candidate_color, reference_color = (
        np.asarray(Image.open(io.BytesIO(thumbnails[index]))).mean(axis=(0, 1))
        for index in (note.picture, note.reference)
    )
    assert (candidate_color.argmax(), reference_color.argmax()) == (1, 0)


@pytest.mark.parametrize("illuminant", ILLUMINANTS)
def test_scene_illuminant_is_compensated(wren, pose, illuminant):
    unmodified_notes = collect_notes(wren, simulate_illuminant(pose[0], illuminant))
    assert list(unmodified_notes) == ["whole figure"] and "scene's light" in unmodified_notes["whole figure"][0]
    text, _ = collect_notes(wren, simulate_illuminant(desaturate_region(*pose, fraction=0.25), illuminant))["hair"]
    assert "duller" in text or (np.any(illuminant[1]) and "could not be followed" in text)  # haze may hide it


def test_uniformly_desaturated_figure_is_flagged(wren, pose):
    desaturated = desaturate_region(pose[0], pose[0][..., 3] / np.float32(255), fraction=0.3)
    assert collect_notes(wren, isolate_figure(desaturated))["hair"][1]


def test_missing_part_and_new_outfit_are_reported(wren):
    assert collect_notes(wren, isolate_figure(load_example("wren", without=["belt"]).pixels)) == {
        "belt": ("not found", False)
    }
    raincoat_notes = collect_notes(wren, isolate_figure(load_example("wren", costume="raincoat").pixels))
    assert raincoat_notes["outfit"] == ("differs from every reference", False)
    assert "hair" not in raincoat_notes


def test_every_references_outfit_is_on_model(shared_data):
    def read_sylvie(name):
        return read_image(shared_data / f"characters/renpy/sylvie/sylvie_{name}.png")

    blue, green, new_pose = (
        isolate_figure(read_sylvie("blue_normal")),
        isolate_figure(read_sylvie("green_normal")),
        read_sylvie("green_smile"),
    )
    assert "outfit" in collect_notes(ReferenceSet([blue], {}, propose_no_parts), isolate_figure(new_pose))
    both_outfits = ReferenceSet([blue, green], {}, propose_no_parts)
    assert collect_notes(both_outfits, isolate_figure(new_pose)) == {}
    desaturated = collect_notes(
        both_outfits, isolate_figure(desaturate_region(new_pose, select_by_hue(new_pose, (150, 230, 120))))
    )
    assert any("duller" in text for text, _ in desaturated.values())
