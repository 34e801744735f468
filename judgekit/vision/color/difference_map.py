"""Visualize the color difference between two aligned images."""

import cv2
import numpy as np

from judgekit.imaging.color import compute_delta_e, to_lab
from judgekit.imaging.transforms import Pixels, flatten_alpha, get_size, resize_image

# Maps CIEDE2000 to color and opacity. The ramp darkens monotonically, so it is readable with any color vision and in
# grayscale.
_DELTA_E_STOPS = (1.5, 3, 8, 18, 35)
_RGBA_RAMP = np.array(
    [[255, 214, 102, 0], [255, 200, 80, 235], [240, 125, 40, 255], [180, 40, 100, 255], [70, 20, 110, 255]]
)


def render_difference_map(reference: Pixels, candidate: Pixels) -> Pixels:
    """Return the reference in pale gray, overlaid with amber for small color changes and purple for large ones."""
    before, after = flatten_alpha(reference), resize_image(flatten_alpha(candidate), get_size(reference))
    changed = cv2.cvtColor(cv2.absdiff(before, after), cv2.COLOR_RGBA2GRAY) > 1
    sharp, blurred = (
        compute_delta_e(*(to_lab(cv2.GaussianBlur(pixels, (0, 0), sigma)[changed]) for pixels in (before, after)))
        for sigma in (0.5, max(get_size(before)) / 220)
    )
    # Resampling and JPEG perturb every edge, but unlike a real change, that cancels out under a blur.
    delta_e = np.minimum(sharp, blurred**2)
    overlay_rgba = np.column_stack([np.interp(delta_e, _DELTA_E_STOPS, channel) for channel in _RGBA_RAMP.T])
    pale_gray = cv2.convertScaleAbs(cv2.cvtColor(before, cv2.COLOR_RGBA2GRAY), alpha=0.3, beta=178.5)
    result = np.asarray(cv2.cvtColor(pale_gray, cv2.COLOR_GRAY2RGBA), np.uint8)
    base_rgb = result[changed, :3]
    result[changed, :3] = base_rgb + (overlay_rgba[:, :3] - base_rgb) * overlay_rgba[:, 3:] / 255
    return result
