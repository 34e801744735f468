"""Color changes inside a region, in CIELCh."""

from collections.abc import Callable

import numpy as np

from judgekit.imaging.color import Lab, compose_lab, from_lab, to_complex_chroma, to_lab
from judgekit.imaging.transforms import Mask, Pixels, get_size, resize_mask

_CHUNK_PIXELS = 1 << 20  # each pixel takes some hundred bytes of temporary arrays


def shift_color(
    pixels: Pixels, mask: Mask, *, saturation: float = 0.0, hue: float = 0.0, lightness: float = 0.0
) -> Pixels:
    """Scale chroma and L* inside `mask` by a fraction (-0.16 is 16% less), and rotate the hue by degrees.

    The three shifts are independent. An out-of-gamut result keeps its hue and lightness, and loses chroma.
    """
    factor = complex((1 + saturation) * np.exp(1j * np.radians(hue)))
    return recolor_region(
        pixels, mask, lambda lab: compose_lab(lab[:, 0] * (1 + lightness), to_complex_chroma(lab) * factor)
    )


def recolor_region(pixels: Pixels, mask: Mask, transform: Callable[[Lab], Lab]) -> Pixels:
    """Return a copy with `transform` applied to the colors in `mask`, as (n, 3) arrays, and blended by mask value."""
    if get_size(mask) != get_size(pixels):
        mask = resize_mask(mask, get_size(pixels))
    result = np.array(pixels, order="C")
    flat_pixels, weights = result.reshape(-1, 4), mask.reshape(-1)
    for start in range(0, len(weights), _CHUNK_PIXELS):
        indexes = start + np.flatnonzero(weights[start : start + _CHUNK_PIXELS] > 0)
        if len(indexes):
            lab = to_lab(flat_pixels.take(indexes, axis=0))
            flat_pixels[indexes, :3] = from_lab(lab + (transform(lab) - lab) * weights.take(indexes)[:, None])
    return result
