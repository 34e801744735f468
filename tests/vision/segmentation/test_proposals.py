from pathlib import Path

import numpy as np
import pytest

import judgekit
from judgekit.imaging.transforms import flatten_alpha
from judgekit.variants.artwork import read_mask
from judgekit.vision.segmentation import zero_shot_labels
from judgekit.vision.segmentation.labeling import generate_part_name, select_label
from tests.cli.test_docs import find_code_blocks
from tests.support.shared import REPOSITORY_ROOT
from tests.vision.segmentation.ground_truth import compute_mask_iou, load_paper_doll


@pytest.mark.model
def test_proposed_parts_are_labeled_disjoint_and_inside_figure(wren, proposed_parts):
    assert {"hair", "coat", "skin", "eyes", "bag", "boots"} <= proposed_parts.keys()
    assert compute_mask_iou(proposed_parts["hair"].mask > 0.5, wren.part_masks["hair"]) > 0.95
    assert np.mean(wren.part_masks["outfit"][proposed_parts["coat"].mask > 0.5]) > 0.85
    masks = np.array([part.mask for part in proposed_parts.values()])
    assert not masks[:, wren.pixels[..., 3] == 0].any()
    assert np.mean((masks > 0.5).sum(axis=0)[wren.figure_mask] > 1) < 0.01
    assert proposed_parts["hair"].share == pytest.approx(
        wren.part_masks["hair"].sum() / wren.figure_mask.sum(), abs=0.02
    )


@pytest.mark.model
def test_part_masks_barely_overlap(proposed_parts):
    assert len(proposed_parts) > 1
    for part in proposed_parts.values():
        others = np.max([other.mask for other in proposed_parts.values() if other is not part], axis=0)
        assert np.minimum(part.mask, others).sum() < 0.1 * part.mask.sum(), part.name


@pytest.mark.model
def test_describe_part_returns_unused_name(prepared_image, proposed_parts):
    hair = proposed_parts["hair"].mask
    assert judgekit.describe_part(prepared_image, hair).name == "hair"
    assert judgekit.describe_part(prepared_image, hair, ["hair"]).name.endswith("_at_top")
    with pytest.raises(judgekit.InputError, match="selects nothing"):
        judgekit.describe_part(prepared_image, np.zeros_like(hair))


@pytest.mark.model
def test_painted_background_is_not_proposed(shared_data):
    parts = judgekit.propose_parts(judgekit.open_picture(shared_data / "characters/peppercarrot/pepper/E06P04_11.png"))
    covered = np.max([part.mask for part in parts], axis=0)
    height, width = covered.shape
    assert covered[height // 2 : height * 3 // 4, width * 4 // 5 :].mean() < 0.05
    assert {"hat", "hair"} <= {part.name for part in parts}


@pytest.mark.model
def test_upscaled_pixel_art_masks_follow_pixel_grid(shared_data):
    doll = load_paper_doll("tanned", "red", "maroon", "teal_pirate", "bunches_raven")
    parts = judgekit.propose_parts(judgekit.open_picture(flatten_alpha(doll.pixels)))
    assert max(compute_mask_iou(part.mask > 0.5, doll.part_masks["hair"]) for part in parts) > 0.9
    for part in parts:
        assert np.array_equal(part.mask, np.kron(part.mask[::8, ::8], np.ones((8, 8))))
        assert not part.mask[:40, :40].any()


@pytest.mark.parametrize("pixels", [np.zeros((40, 40, 4), np.uint8), np.zeros((40, 40, 3), np.uint8)])
def test_empty_or_non_rgba_image_reports_error(pixels):
    with pytest.raises(judgekit.InputError, match=r"empty|RGBA"):
        judgekit.open_picture(pixels)


def make_probabilities(**probability_by_label):
    return np.array([probability_by_label.get(name, 0) for name in zero_shot_labels.LABELS])


@pytest.mark.parametrize(
    ("probabilities", "area_fraction", "expected_label"),
    [
        (make_probabilities(hair=0.9), 0.2, "hair"),
        (make_probabilities(hair=0.5, hat=0.5), 0.2, None),
        (make_probabilities(coat=0.5, dress=0.4), 0.2, "clothes"),
        (make_probabilities(coat=0.9), 0.005, None),
        (make_probabilities(eyes=0.9), 0.3, None),
    ],
)
def test_select_label_requires_confidence_and_plausible_area(probabilities, area_fraction, expected_label):
    assert select_label(probabilities, area_fraction) == expected_label


def test_part_name_falls_back_to_color_and_position():
    navy = (30, 50, 110)
    assert generate_part_name(None, navy, (0.5, 0.9), []) == "dark_blue_at_bottom"
    assert generate_part_name("coat", navy, (0.1, 0.5), ["coat", "dark_blue_at_left"]) == "dark_blue_at_left_2"


def test_every_phrase_has_embedding():
    assert len(np.load(zero_shot_labels.EMBEDDINGS_PATH)) == len(zero_shot_labels.PHRASES)


@pytest.mark.model
def test_darker_skin_is_labeled_as_skin(shared_data):
    image = judgekit.open_picture(shared_data / "characters/kenney/toon_male_person/idle.png")
    largest = judgekit.propose_parts(image)[0]
    assert (largest.name, largest.recognized) == ("skin", True)


@pytest.mark.model
def test_documentation_example_runs(workspace, capsys):
    (code,) = find_code_blocks(REPOSITORY_ROOT / "docs" / "parts.md", "python")
    exec(code, {})
    assert "too large to fill" in capsys.readouterr().out
    assert read_mask(Path("part.png"), (256, 256))[210, 100] == 1
