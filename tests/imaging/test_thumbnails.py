"""Thumbnails respect their limits and keep their colors."""

import numpy as np
import pytest

from judgekit.imaging.thumbnails import encode_thumbnail, encode_transparent_preview
from judgekit.imaging.transforms import decode_image, get_size


def create_noise(width, height):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8)
    pixels[..., 3] = 255
    return pixels


@pytest.mark.parametrize(("max_side", "expected_size"), [(100, (100, 50)), (1000, (400, 200))])
def test_thumbnail_keeps_its_aspect_ratio_and_is_never_enlarged(max_side, expected_size):
    assert get_size(decode_image(encode_thumbnail(create_noise(400, 200), max_side))) == expected_size


def test_thumbnail_is_reduced_to_fit_max_bytes():
    pixels = create_noise(400, 400)
    assert len(encode_thumbnail(pixels, 400, 5000)) <= 5000 < len(encode_thumbnail(pixels, 400))


def test_thumbnail_keeps_chroma_at_full_resolution():
    stripes = np.full((16, 16, 4), (200, 40, 40, 255), np.uint8)
    stripes[:, ::2] = 40, 40, 200, 255
    assert np.abs(decode_image(encode_thumbnail(stripes, 16)).astype(int) - stripes).mean() < 10


def test_transparent_preview_enlarges_pixel_art_without_smoothing():
    sprite = create_noise(10, 10)
    sprite[:5, :, 3] = 0
    alpha = decode_image(encode_transparent_preview(sprite, 45))[..., 3]
    assert np.array_equal(alpha, sprite[..., 3].repeat(4, axis=0).repeat(4, axis=1))
