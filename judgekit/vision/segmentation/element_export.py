"""Export a part as an element of a character file: its mask file and suggested color variants."""

import io

import cv2
import numpy as np
from PIL import Image

from judgekit.imaging.color import compute_delta_e, to_complex_chroma, to_lab
from judgekit.imaging.recolor import shift_color
from judgekit.imaging.transforms import Mask, Pixels

_MAX_NEUTRAL_CHROMA = 6  # a hue shift has no effect below this
_MIN_VISIBLE_DELTA_E = 3  # CIEDE2000


def encode_mask_png(mask: Mask) -> bytes:
    """Encode a mask with values in [0, 1] as an 8-bit grayscale PNG."""
    buffer = io.BytesIO()
    Image.fromarray(cv2.convertScaleAbs(mask, alpha=255)).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def suggest_color_shifts(pixels: Pixels, mask: Mask) -> dict[str, dict[str, float]]:
    """Return a subtle and a strong color shift, as `shift_color` arguments by variant name.

    A shift with no visible effect is omitted, so pure black has none.
    """
    part_pixels = pixels[mask > 0.5]
    if not len(part_pixels):
        return {}
    sample = np.ascontiguousarray(part_pixels[:: len(part_pixels) // 2000 + 1, None])
    lab = to_lab(sample)
    full_mask = np.ones(sample.shape[:2], np.float32)

    def compute_shifted_chroma(hue: int) -> float:
        return round(float(abs(to_complex_chroma(to_lab(shift_color(sample, full_mask, hue=hue)))).mean()))

    candidates: dict[str, dict[str, float]]
    if np.median(abs(to_complex_chroma(lab))) > _MAX_NEUTRAL_CHROMA:
        # The maximum chroma in sRGB depends on the hue.
        hue_shift = max((120, -120, 180, 90, -90), key=compute_shifted_chroma)
        candidates = {"duller": {"saturation": -0.3}, "other_hue": {"hue": hue_shift}}
    elif np.median(lab[..., 0]) < 50:
        candidates = {"lighter": {"lightness": 0.4}, "much_lighter": {"lightness": 1.0}}
    else:
        candidates = {"darker": {"lightness": -0.15}, "much_darker": {"lightness": -0.5}}
    return {
        name: shift
        for name, shift in candidates.items()
        if np.mean(compute_delta_e(lab, to_lab(shift_color(sample, full_mask, **shift))) >= _MIN_VISIBLE_DELTA_E) > 0.4
    }
