import numpy as np
import pytest
from hypothesis import given, settings

from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import flatten_alpha, resize_image
from judgekit.vision.duplicates.detector import compute_packed_signature, find_duplicates
from tests.support.planted_drift import (
    DUPLICATE_TRANSFORMS,
    desaturate_region,
    find_duplicate_indices,
    generate_edge_case_images,
    is_detected_duplicate,
    load_example,
    scale_image,
    trim_to_figure,
)


def add_mark(pixels, left=500, top=330):
    result = flatten_alpha(pixels).copy()
    result[top : top + 10, left : left + 10, :3] ^= 64
    return result


@pytest.fixture(scope="module")
def small_edits(wren):
    return (
        add_mark(wren.pixels),
        load_example("wren", without=["buttons"]).pixels,
        desaturate_region(wren.pixels, wren.masks["hair"], fraction=0.04),
    )


@pytest.mark.parametrize("transform", DUPLICATE_TRANSFORMS.values(), ids=DUPLICATE_TRANSFORMS)
def test_transformed_copy_is_duplicate_and_small_edit_is_not(wren, small_edits, transform):
    candidates = map(transform, (*small_edits, wren.pixels))
    assert find_duplicate_indices(wren.pixels, *candidates) == [None, None, None, None, 0]


@pytest.mark.parametrize("transform_name", ["JPEG", "translated", "combined"])
def test_different_mouth_is_not_duplicate(shared_data, transform_name):
    transform = DUPLICATE_TRANSFORMS[transform_name]
    happy, happier = (
        read_image(shared_data / f"characters/renpy/eileen/eileen_{expression}.png")
        for expression in ("happy", "vhappy")
    )
    assert find_duplicate_indices(happy, transform(happier), transform(happy)) == [None, None, 0]


def test_slightly_desaturated_small_figure_is_not_duplicate(shared_data):
    alien = read_image(shared_data / "characters/kenney/alien_pink/front.png")
    assert not is_detected_duplicate(alien, desaturate_region(alien, alien[..., 3] / 255, fraction=0.04))


@pytest.mark.parametrize("size", [100, 750, pytest.param(2048, marks=pytest.mark.slow)])
def test_duplicate_refers_to_first_occurrence_at_any_canvas_size(wren, wren_with_braids, size):
    images = [wren.pixels, wren_with_braids.pixels] * 2 + [wren.pixels]
    assert find_duplicate_indices(*images, size=size) == [None, None, 0, 1, 0]


def test_only_duplicate_pair_is_loaded_among_many_small_edits(wren, wren_with_braids):
    bases, loaded_indexes = [flatten_alpha(annotated.pixels) for annotated in (wren, wren_with_braids)], set()
    positions = [(350 + 23 * (mark_index % 12), 100 + 37 * (mark_index // 12)) for mark_index in range(120)]
    variants = [*enumerate(positions), (101, positions[101])]

    def draw_variant(index):
        mark_index, position = variants[index]
        return add_mark(bases[mark_index % 2], *position)

    signatures = [compute_packed_signature(draw_variant(index)) for index in range(len(variants))]
    assert find_duplicates(
        signatures, lambda index: loaded_indexes.add(index) or draw_variant(index), [1024] * len(variants)
    ) == [(101, 120)]
    assert loaded_indexes == {101, 120}
    assert len(signatures[0]) <= 13_000


def draw_robot(halo=True, ears=(40, 200)):
    pixels = np.full((300, 260, 4), 255, np.uint8)
    pixels[50:280, 60:200, :3], pixels[90:110, 90:170, :3], pixels[180:230, 110:150, :3] = 120, 20, (200, 40, 40)
    pixels[20:32, 100:160, :3] = (240, 200, 0) if halo else 255
    for left in ears:
        pixels[80:120, left : left + 20, :3] = 0, 90, 200
    return pixels


def test_removed_detached_part_is_detected_in_trimmed_image():
    assert is_detected_duplicate(draw_robot(), trim_to_figure(draw_robot()))
    assert not is_detected_duplicate(draw_robot(), trim_to_figure(draw_robot(halo=False)))


def test_mirror_symmetric_variants_are_not_duplicates():
    assert find_duplicate_indices(draw_robot(), draw_robot(ears=[40]), draw_robot(ears=[200])) == [None] * 3


def test_changed_proportions_or_background_is_not_duplicate(wren):
    taller = resize_image(wren.pixels, (940, 1024))
    assert find_duplicate_indices(wren.pixels, taller, flatten_alpha(wren.pixels, (150, 190, 230))) == [None] * 3


def test_cropped_and_scaled_copy_on_colored_background_is_duplicate(wren):
    image = flatten_alpha(wren.pixels, (150, 190, 230))
    assert is_detected_duplicate(image, scale_image(image[10:, 200:900], 0.7))


@settings(max_examples=25)
@given(generate_edge_case_images(), generate_edge_case_images())
def test_any_image_is_duplicate_of_itself(image, other):
    assert find_duplicate_indices(image, other, image, size=256)[2] == 0
