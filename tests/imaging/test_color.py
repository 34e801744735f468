import numpy as np
import pytest
from skimage.color import deltaE_ciede2000, rgb2lab

from judgekit.imaging.color import compute_delta_e, compute_mean_color, from_lab, to_complex_chroma, to_hex, to_lab

COLORS = np.random.default_rng(0).integers(0, 256, (200, 100, 3), np.uint8)
GRAYS = np.arange(256, dtype=np.uint8).repeat(3).reshape(-1, 3)


def test_lab_matches_scikit_image():
    assert to_lab(COLORS) == pytest.approx(rgb2lab(COLORS), abs=0.02)
    assert to_lab(COLORS[0] * 0.5) == pytest.approx(rgb2lab(COLORS[0] / 510), abs=0.02)


def test_grays_have_no_chroma():
    assert abs(to_complex_chroma(to_lab(GRAYS))).max() < 1e-3


def test_lab_round_trip_is_lossless():
    corners = np.indices((2, 2, 2), np.uint8).reshape(3, -1).T * 255
    for colors in (COLORS, GRAYS, corners):
        assert np.array_equal(from_lab(to_lab(colors)), colors)


def test_delta_e_matches_scikit_image():
    first, second = rgb2lab(COLORS[:100]), rgb2lab(COLORS[100:])
    for other in (second, first + second / 20, second * [1, 0, 0]):
        assert compute_delta_e(first, other) == pytest.approx(deltaE_ciede2000(first, other), abs=1e-6)


def test_hex_rounds_and_pads():
    assert to_hex((192, 5.6, 0)) == "#c00600"


def test_mean_color_is_weighted_by_mask_and_alpha():
    pixels = np.array([[[200, 0, 0, 255], [0, 100, 0, 255], [0, 0, 255, 0], [9, 9, 9, 255]]], np.uint8)
    assert compute_mean_color(pixels, np.array([[0.75, 0.25, 1, 0]], np.float32)) == (150, 25, 0)
