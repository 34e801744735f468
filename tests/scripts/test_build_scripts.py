"""The scripts run on small inputs, and the deterministic ones reproduce the shipped files."""

import ast
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.special import expit

from judgekit.imaging.decoding import read_image
from judgekit.imaging.foreground import isolate_figure
from judgekit.vision.inference import detector
from judgekit.vision.inference.encoders import ImageEncoder
from judgekit.vision.recognition import logistic_model
from judgekit.vision.recognition.feature_extraction import encode_masked_crop
from judgekit.vision.recognition.similarity_features import FEATURE_NAMES
from judgekit.vision.recognition.viewer_model import FigureDistances, ViewerWeights, estimate_percent_yes
from judgekit.vision.segmentation import interactive_segmentation, zero_shot_labels
from scripts import (
    build_detector_queries,
    build_probes,
    build_word_embeddings,
    fit_click_weights,
    fit_recognition_weights,
    fit_viewer_weights,
    render_drawings,
)
from scripts.logistic_regression import fit_logistic_regression
from scripts.panel_samples import PanelSample
from scripts.probe_samples import extract_figure_samples
from tests.support.flat_art import PROTOCOLS_DIRECTORY, make_scene


def run_script(script, *arguments, expected_exit_code=0):
    result = CliRunner().invoke(script.main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return result.output


def test_logistic_regression_recovers_known_coefficients():
    features, expected = np.random.default_rng(0).normal(size=(200, 3)), np.array([2.0, -1.0, 0.5])
    targets, sample_weights = expit(features @ expected), np.ones(200)
    targets[:50], sample_weights[:50] = 0, 0  # wrong labels with zero weight must have no effect
    actual = fit_logistic_regression(features, targets, sample_weights, l2_penalty=1e-9, iteration_count=10)
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.model
def test_detector_queries_match_shipped_file(tmp_path, monkeypatch):
    all_labels = [*detector.FIGURE_LABELS, *detector.FACE_LABELS]
    monkeypatch.setattr(detector, "FIGURE_LABELS", detector.FIGURE_LABELS[::5])  # each label takes about half a second
    run_script(build_detector_queries, "--output", tmp_path / "queries.npz")
    with np.load(tmp_path / "queries.npz") as actual, np.load(detector.QUERIES_PATH) as expected:
        assert list(expected) == all_labels
        assert list(actual) == [*detector.FIGURE_LABELS, *detector.FACE_LABELS]
        for label in actual:
            np.testing.assert_allclose(actual[label], expected[label], atol=5e-4, strict=True)


@pytest.mark.model
def test_word_embeddings_match_shipped_file(tmp_path, monkeypatch):
    expected = np.load(zero_shot_labels.EMBEDDINGS_PATH)
    assert len(expected) == len(zero_shot_labels.PHRASES)
    stride = 32  # each phrase takes about half a second
    monkeypatch.setattr(zero_shot_labels, "PHRASES", zero_shot_labels.PHRASES[::stride])
    run_script(build_word_embeddings, "--output", tmp_path / "words.npy")
    np.testing.assert_allclose(np.load(tmp_path / "words.npy"), expected[::stride], atol=5e-4, strict=True)


@pytest.mark.model
def test_probes_are_deterministic_and_generalize_to_another_character(tmp_path):
    image_directory = tmp_path / "images"
    image_directory.mkdir()
    shutil.copy(PROTOCOLS_DIRECTORY / "wren/poses/waving.png", image_directory)
    training_scene = make_scene((read_image(PROTOCOLS_DIRECTORY / "wren/others/sailor.png"), 0, 50, 500))
    Image.fromarray(training_scene).save(image_directory / "scene.png")
    for filename in ("first.npz", "second.npz"):
        run_script(build_probes, image_directory, "--output", tmp_path / filename)
    assert (tmp_path / "first.npz").read_bytes() == (tmp_path / "second.npz").read_bytes()

    with np.load(tmp_path / "first.npz") as probes:
        head_probe, figure_probe = probes["head"], probes["figure"]
    encoder, pixels = ImageEncoder("dinov2"), read_image(PROTOCOLS_DIRECTORY / "orin/others/baker.png")
    figure = isolate_figure(pixels)
    encoded_crop = encode_masked_crop(encoder, figure.pixels, figure.mask, encoder.config.grid_size)
    head_rows = np.nonzero(encoded_crop.patch_mask)[0][
        encoded_crop.patch_embeddings @ head_probe[:-1] + head_probe[-1] > 0
    ]
    assert len(head_rows) >= 4
    assert head_rows.max() < encoder.config.grid_size / 2

    mask = np.zeros((600, 600), np.float32)
    mask[50:550, 50:550] = np.asarray(Image.fromarray(pixels[..., 3]).resize((500, 500))) / 255
    samples = extract_figure_samples(encoder, make_scene((pixels, 50, 50, 500))[:, :600], mask)
    predicted, expected = samples.embeddings @ figure_probe[:-1] + figure_probe[-1] > 0, samples.targets > 0.5
    assert (predicted & expected).sum() / (predicted | expected).sum() > 0.7


@pytest.mark.model
def test_recognition_weights_use_only_each_models_features(shared_data, tmp_path):
    datasets = {"kenney": ("alien_blue", "platformer_zombie"), "peppercarrot": ("pepper", "saffron")}
    for dataset, characters in datasets.items():
        for character in characters:
            (directory := tmp_path / dataset / character).mkdir(parents=True)
            for index, path in enumerate(sorted((shared_data / "characters" / dataset / character).iterdir())[:3]):
                shutil.copy(path, directory / f"outfit_{index}{path.suffix}")
    output = run_script(fit_recognition_weights, tmp_path, "--weight", "kenney", 2)
    assert output == run_script(fit_recognition_weights, tmp_path, "--weight", "kenney", 2)
    actual = ast.literal_eval("{" + output.replace("LogisticWeights", "") + "}")
    assert list(actual) == list(logistic_model.WEIGHTS)
    for model, styles in actual.items():
        assert len(styles) == 2
        for weights in (logistic_model.LogisticWeights(*values) for values in styles):
            assert sum(weights.feature_weights) == pytest.approx(1, abs=0.005)
            assert weights.reference_weight > 0
            used_features = {
                feature for feature, weight in zip(FEATURE_NAMES, weights.feature_weights, strict=True) if weight
            }
            assert used_features <= set(fit_recognition_weights.FEATURES_BY_MODEL[model])


@pytest.mark.model
def test_click_weights_have_shipped_features(tmp_path):
    (mask_directory := tmp_path / "knight/masks").mkdir(parents=True)
    image_path = shutil.copy(PROTOCOLS_DIRECTORY / "pool/pixel_knight.png", tmp_path / "knight/image.png")
    figure_mask = read_image(image_path)[..., 3] > 127
    is_top = np.arange(len(figure_mask))[:, None] < len(figure_mask) // 2
    Image.fromarray(figure_mask & is_top).save(mask_directory / "top.png")
    actual = ast.literal_eval(run_script(fit_click_weights, tmp_path).partition(" = ")[2])
    assert [list(weights) for weights in actual] == [list(weights) for weights in interactive_segmentation.WEIGHTS]
    assert actual[0]["other place"] < 0  # superpixels far from a click are less likely to change with it


@pytest.mark.skipif(not all(map(shutil.which, ("rsvg-convert", "pngquant"))), reason="needs rsvg-convert and pngquant")
def test_rendered_drawing_matches_shipped_image(tmp_path):
    shutil.copy(PROTOCOLS_DIRECTORY / "drawings/pool/pixel_knight.svg", tmp_path)
    run_script(render_drawings, tmp_path, "--output", tmp_path)
    actual, expected = (read_image(root / "pool/pixel_knight.png") for root in (tmp_path, PROTOCOLS_DIRECTORY))
    np.testing.assert_array_equal(actual, expected)


def test_viewer_weights_recover_known_coefficients():
    expected = ViewerWeights(0.8, 12.0)
    distances = [FigureDistances(*row) for row in np.random.default_rng(0).uniform(0, [1, 0.3], (20, 2))]
    samples = [PanelSample("a", "variant", estimate_percent_yes(row, expected), {"m": row}, {}) for row in distances]
    assert fit_viewer_weights.fit_viewer_weights(samples, "m") == expected


@pytest.mark.model
def test_viewer_weights_are_fitted_to_the_named_characters_only(shared_data, tmp_path):
    shutil.copytree(shared_data / "votes/wren", tmp_path / "wren")
    rows = [
        "character reference candidate role percent_yes",
        "wren reference hair_color.green variant 60",
        "wren reference hair_color.green variant ",
        "no_images reference other variant 50",
    ]
    (tmp_path / "votes.tsv").write_text("\n".join(rows).replace(" ", "\t"))
    assert '"dinov2": ViewerWeights(color_weight=' in run_script(fit_viewer_weights, tmp_path, "wren")
    assert "no percent_yes for orin" in run_script(fit_viewer_weights, tmp_path, "orin", expected_exit_code=2)


@pytest.mark.parametrize(
    ("script", "expected_message"),
    [
        (build_probes, "contains no images"),
        (fit_click_weights, "has no subdirectory that contains image.png"),
        (fit_recognition_weights, "needs both styles"),
        (fit_viewer_weights, "needs at least one row with the columns"),
        (render_drawings, "contains no SVG files"),
    ],
)
def test_empty_directory_is_a_usage_error(script, expected_message, tmp_path):
    assert expected_message in run_script(script, tmp_path, expected_exit_code=2)
