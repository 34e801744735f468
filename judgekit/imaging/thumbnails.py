"""Reduced copies of images, encoded for display. Judges never see them."""

import math

import cv2
import numpy as np

from judgekit.imaging.transforms import Pixels, compute_fitted_size, encode_image, encode_jpeg, get_size, resize_image

MAX_PIXEL_ART_SIDE_PX = 200  # a preview enlarges an image up to this size without smoothing
_JPEG_QUALITIES = (82, 60)
_MIN_SIDE_PX = 32  # a thumbnail is not reduced further to meet `max_bytes`


def encode_thumbnail(pixels: Pixels, max_side: int, max_bytes: float = math.inf) -> bytes:
    """Return a JPEG of the opaque `pixels` whose longer side is at most `max_side` pixels.

    To fit in `max_bytes`, quality is lowered first and then size. Chroma is never subsampled.
    """
    side = min(max_side, max(get_size(pixels)))
    while True:
        size = compute_fitted_size(get_size(pixels), side)
        reduced = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
        for quality in _JPEG_QUALITIES:
            jpeg = encode_jpeg(reduced, quality)
            if len(jpeg) <= max_bytes or side <= _MIN_SIDE_PX:
                return jpeg
            if len(jpeg) > 1.5 * max_bytes:  # more than a lower quality saves
                break
        side = int(side * min(0.85, (max_bytes / len(jpeg)) ** 0.5))


def encode_transparent_preview(pixels: Pixels, max_side: int) -> bytes:
    """Return a WebP that keeps alpha, at most `max_side` pixels long. Pixel art is enlarged by an integer factor."""
    longest_side = max(get_size(pixels))
    if longest_side > max_side:
        pixels = resize_image(pixels, compute_fitted_size(get_size(pixels), max_side))
    elif longest_side <= MAX_PIXEL_ART_SIDE_PX:
        pixels = resize_image(
            pixels,
            compute_fitted_size(get_size(pixels), max_side // longest_side * longest_side),
            use_nearest_neighbor=True,
        )
    return encode_image(pixels, "WEBP", quality=92, method=0)
