"""recorded.npz is the output of transformers_encoders.py for `draw_test_image()` and PROMPTS."""

from pathlib import Path

import numpy as np
import pytest

from judgekit.records.errors import InputError
from judgekit.vision.inference.encoders import ImageEncoder, TextEncoder, normalize_vectors
from judgekit.vision.inference.onnx_builder import build_rotation_layers

EXPECTED_PATH = Path(__file__).with_name("recorded.npz")
PROMPTS = ["A red-haired Girl,  waving!", "a photo of a dog", "café 猫 " + "long words " * 50, ""]


def draw_test_image():
    """Return an asymmetric face on a gradient, so that swapped axes or channels change the embedding."""
    y, x = np.mgrid[:224, :224]
    square = np.dstack([x // 2 + 40, y // 2 + 90, np.full_like(x, 200)]).astype(np.uint8)
    for center_x, center_y, radius, color in [(100, 110, 80, (250, 200, 60)), (75, 90, 12, 20), (125, 85, 18, 20)]:
        square[(x - center_x) ** 2 + (y - center_y) ** 2 < radius**2] = color
    square[140:155, 70:140] = 200, 30, 40
    return square


@pytest.mark.model
@pytest.mark.parametrize("model", ["siglip", "dinov2"])
def test_image_embeddings_match_transformers(model):
    expected, encoder = np.load(EXPECTED_PATH), ImageEncoder(model)
    global_embedding, patches = encoder.encode_square(draw_test_image())
    assert global_embedding @ normalize_vectors(expected[model][0]) > 0.995
    assert np.vecdot(patches[-4:], normalize_vectors(expected[f"{model}_last_patches"][0])).mean() > 0.99
    assert len(patches) == encoder.config.grid_size**2
    assert encoder.embed_image(
        np.dstack([draw_test_image(), np.full((224, 224), 255, np.uint8)])
    ) @ global_embedding == pytest.approx(1)


@pytest.mark.model
def test_prompt_embeddings_match_transformers():
    expected, encoder = np.load(EXPECTED_PATH), TextEncoder()
    assert [encoder.tokenize_prompt(prompt) for prompt in PROMPTS] == expected["tokens"].tolist()
    assert np.vecdot(encoder.embed_prompts(PROMPTS), normalize_vectors(expected["text"])).min() > 0.999
    assert encoder.embed_prompts([]).shape == (0, 768)


def test_rotation_commutes_with_layer_normalization():
    def normalize(x):
        return (x - x.mean()) / x.std()

    rotation, inverse_rotation = build_rotation_layers(96)
    with_outlier = np.r_[300, np.random.default_rng(1).normal(size=95)]
    assert normalize(with_outlier @ rotation.weight) @ inverse_rotation.weight == pytest.approx(
        normalize(with_outlier), abs=1e-4
    )
    assert np.abs(with_outlier @ rotation.weight).max() < 150


def test_misspelled_model_name_suggests_correction():
    with pytest.raises(InputError, match="Did you mean 'siglip'"):
        ImageEncoder("sigclip")
