import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import lab2lch, rgb2lab

from judgekit.imaging.recolor import shift_color

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (40, 40, 4), np.uint8)
FULL_MASK = np.ones((40, 40), np.float32)
FRACTIONS = st.floats(-1, 1)


def to_lch(pixels):
    return np.moveaxis(lab2lch(rgb2lab(pixels[..., :3])), -1, 0)


def compute_hue_shift(before, after):
    return np.angle(np.exp(1j * (after - before)), deg=True)


@given(FRACTIONS, st.floats(-180, 180), FRACTIONS)
def test_alpha_and_unmasked_pixels_are_unchanged(saturation, hue, lightness):
    mask = (PIXELS[..., 0] % 3 / 2).astype(np.float32)
    shifted = shift_color(PIXELS, mask, saturation=saturation, hue=hue, lightness=lightness)
    assert np.array_equal(shifted[mask == 0], PIXELS[mask == 0])
    assert np.array_equal(shifted[..., 3], PIXELS[..., 3])


@pytest.mark.parametrize(
    ("saturation", "hue", "lightness"),
    [(-0.16, 0, 0), (0.1, 0, 0), (0, 25, 0), (0, -120, 0), (0, 0, -0.1), (0, 0, 0.2)],
)
def test_saturation_hue_and_lightness_shifts_are_independent(saturation, hue, lightness):
    muted = PIXELS // 6 + 130
    before = to_lch(muted)
    after = to_lch(shift_color(muted, FULL_MASK, saturation=saturation, hue=hue, lightness=lightness))
    assert after[0] == pytest.approx(before[0] * (1 + lightness), abs=0.3)
    assert after[1] == pytest.approx(before[1] * (1 + saturation), abs=1)
    assert compute_hue_shift(before[2], after[2])[before[1] > 15] == pytest.approx(hue, abs=3)


def test_out_of_gamut_color_loses_only_chroma():
    before, after = to_lch(PIXELS), to_lch(shift_color(PIXELS, FULL_MASK, saturation=1, hue=90))
    assert after[0] == pytest.approx(before[0], abs=0.4)
    assert compute_hue_shift(before[2], after[2])[after[1] > 20] == pytest.approx(90, abs=3)
    assert (after[1] < 1.5 * before[1]).mean() > 0.5


def test_shift_is_proportional_to_mask_value():
    half_masked, fully_masked = (
        shift_color(PIXELS, FULL_MASK / 2, saturation=-0.4),
        shift_color(PIXELS, FULL_MASK, saturation=-0.2),
    )
    assert abs(half_masked.astype(int) - fully_masked).max() <= 1


def test_zero_shift_or_empty_mask_changes_nothing():
    assert np.array_equal(shift_color(PIXELS, FULL_MASK), PIXELS)
    assert np.array_equal(shift_color(PIXELS, FULL_MASK * 0, hue=90), PIXELS)
