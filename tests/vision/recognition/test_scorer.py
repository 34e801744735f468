import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from judgekit.imaging.boxes import compute_box_containment
from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import flatten_alpha
from judgekit.records.errors import InputError
from judgekit.vision.recognition import scorer as scorer_module
from judgekit.vision.recognition.classifier import IdentityClassifier
from judgekit.vision.recognition.feature_extraction import extract_dinov2_features
from judgekit.vision.recognition.scorer import Scorer
from tests.support.flat_art import PROTOCOLS_DIRECTORY, make_scene, read_example_images, render_example

pytestmark = pytest.mark.model

scorer = Scorer()


def embed_image(pixels):
    return scorer.embed_figure(scorer.isolate_figure(pixels))


def compute_bounding_box(pixels):
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(pixels[..., 3] > 127).view(np.uint8))
    return left, top, left + width, top + height


def compute_scene_box(pixels, left, top, side):
    return tuple(np.array(compute_bounding_box(pixels)) * side / max(pixels.shape) + (left, top, left, top))


def compute_mutual_containment(first, second):
    return min(compute_box_containment(first, second), compute_box_containment(second, first))


@pytest.fixture(scope="module")
def classifier():
    return IdentityClassifier(
        {name: [embed_image(render_example(name))] for name in ("wren", "orin")},
        [*map(embed_image, read_example_images("pool")[:4])],
    )


def test_verdict_depends_on_identity_not_outfit(classifier):
    assert (
        classifier.verify_character(
            embed_image(render_example("wren", costume="orin/alt/greatcoat.png")), "wren"
        ).verdict
        == "same"
    )
    assert (
        classifier.verify_character(
            embed_image(render_example("orin", costume="wren/layers/40_costume.png")), "wren"
        ).verdict
        == "different"
    )


@pytest.mark.parametrize("quarter_turns", [0, 1, 2])
def test_head_is_located_at_any_rotation(quarter_turns):
    figure = scorer.isolate_figure(np.rot90(render_example("wren"), quarter_turns))
    face = compute_bounding_box(
        np.rot90(read_image(PROTOCOLS_DIRECTORY / "wren/layers/30_face.png"), quarter_turns)
    ) - np.tile(figure.origin, 2)
    _, head = extract_dinov2_features(scorer.get_encoder("dinov2"), figure, None)
    assert compute_box_containment(face, head) > 0.9
    assert compute_box_containment((0, 0, *figure.mask.shape[::-1]), head) < 0.6


def test_find_characters_locates_known_figures_and_omits_unknown(classifier):
    wren, orin = (
        (read_example_images("wren/poses")[0], 0, 90, 480),
        (read_example_images("orin/poses")[0], 760, 120, 430),
    )
    scene = make_scene(wren, (read_example_images("wren/others")[1], 380, 100, 450), orin)
    matches = scorer.find_characters(scene, classifier)
    assert [(match.prediction.character, match.prediction.verdict) for match in matches] == [
        ("wren", "same"),
        ("orin", "same"),
    ]
    assert (
        compute_mutual_containment(matches[0].box, compute_scene_box(*wren)) > 0.7
        and compute_mutual_containment(matches[1].box, compute_scene_box(*orin)) > 0.7
    )
    assert (
        compute_mutual_containment(scorer.locate_character(scene, classifier, "orin").box, compute_scene_box(*orin))
        > 0.7
    )


def test_complex_background_is_removed_inside_box():
    wren = render_example("wren")
    figure = scorer.isolate_figure(make_scene((wren, 300, 40, 512)), (380, 20, 740, 580))
    assert figure.segmentation_method == "estimated"
    assert figure.mask.sum() == pytest.approx((wren[..., 3] / 255).sum() * (512 / len(wren)) ** 2, rel=0.25)


def test_single_cutout_is_located_without_detector(classifier, monkeypatch):
    monkeypatch.setattr(scorer_module, "_load_detector", lambda _: pytest.fail("the detector was loaded"))
    large = render_example("wren").repeat(2, axis=0).repeat(2, axis=1)
    assert scorer.find_characters(large, classifier)[0].box == pytest.approx(compute_bounding_box(large), abs=6)
    assert (
        scorer.locate_character(flatten_alpha(render_example("orin")), classifier, "wren").prediction.verdict
        == "different"
    )


def test_embedding_is_cached_across_scorers(monkeypatch):
    first = embed_image(render_example("wren"))
    monkeypatch.setattr(Scorer, "get_encoder", lambda *_: pytest.fail("a model ran again"))
    assert Scorer().embed_figure(scorer.isolate_figure(render_example("wren"))) is first


def test_model_directory_falls_back_to_sibling_directory(tmp_path):
    (tmp_path / "dinov2-small").mkdir()
    with pytest.raises(InputError, match=r"dinov2-small: has no model\.safetensors"):
        Scorer({"siglip": str(tmp_path / "mine")}).get_encoder("dinov2")


@settings(max_examples=4)
@given(arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40), st.just(4))))
def test_arbitrary_image_is_classified_as_different(classifier, pixels):
    assert classifier.verify_character(embed_image(pixels), "wren").verdict == "different"
