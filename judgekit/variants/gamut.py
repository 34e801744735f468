"""The range of color shifts that the sRGB gamut allows, so that a sweep reports only shifts that it rendered."""

from dataclasses import dataclass

import numpy as np

from judgekit.imaging.color import Lab, compute_delta_e, to_complex_chroma, to_hex, to_lab
from judgekit.imaging.recolor import shift_color
from judgekit.imaging.transforms import Mask, Pixels
from judgekit.records.search_results import ColorAxis
from judgekit.variants.recipes import ColorShiftStep

MAX_SHIFT_BY_AXIS: dict[ColorAxis, int] = {"saturation": 100, "hue": 180, "lightness": 100}
MIN_VISIBLE_DELTA_E = 1.0
MIN_VISIBLE_CHROMA = 5.0
CHROMA_LOSS_WARNING_FRACTION = 0.1
MIN_ACHIEVED_FRACTION = 0.75  # of the requested shift; below this, gamut clipping dominates


def to_shift_arguments(axis: ColorAxis, amount: float) -> dict[str, float]:
    """Convert an `amount` in percent (degrees for hue) to keyword arguments for `shift_color`."""
    return {axis: amount if axis == "hue" else amount / 100}


def shift_hex_color(color: str, axis: ColorAxis, amount: float) -> str:
    """Return the "#rrggbb" `color` shifted along `axis` by `amount`, in percent (degrees for hue)."""
    pixel = np.array([[[*bytes.fromhex(color[1:]), 255]]], np.uint8)
    shifted = shift_color(pixel, np.ones((1, 1), np.float32), **to_shift_arguments(axis, amount))
    return to_hex(shifted[0, 0, :3].tolist())


@dataclass(frozen=True)
class GamutRange:
    """The smallest and largest usable shift in one direction, in unsigned percent (degrees for hue)."""

    min_distance: int
    max_distance: int


class RegionSample:
    """A subsample of a region's pixels, on which color shifts can be evaluated quickly."""

    def __init__(self, pixels: Pixels, mask: Mask) -> None:
        region_pixels = pixels[mask > 0.5]
        self._pixels = region_pixels[:: max(1, len(region_pixels) // 2000), None].copy()
        self._full_mask = np.ones(self._pixels.shape[:2], np.float32)

    def compute_gamut_range(self, axis: ColorAxis, sign: int, step: int) -> GamutRange | None:
        """Return the range of multiples of `step` that are visible and within the gamut, or None if there is none.

        `sign` is the direction along `axis`: 1 or -1.
        """
        before = to_lab(self._pixels[..., :3])
        distances = []
        for distance in range(step, MAX_SHIFT_BY_AXIS[axis] + 1, step):
            after = to_lab(self._apply_shift(axis, sign * distance)[..., :3])
            if axis != "hue":
                old_value, new_value = (
                    float(_compute_mean_chroma(lab) if axis == "saturation" else lab[..., 0].mean())
                    for lab in (before, after)
                )
                if abs(new_value - old_value) < MIN_ACHIEVED_FRACTION * old_value * distance / 100:
                    break
            if compute_delta_e(before, after).mean() >= MIN_VISIBLE_DELTA_E:
                distances.append(distance)
        return GamutRange(distances[0], distances[-1]) if distances else None

    def describe_chroma_loss(self, shift: ColorShiftStep) -> str:
        """Return a warning about the chroma that `shift` loses to gamut clipping; empty if the loss is small."""
        amounts = {"saturation": shift.saturation, "hue": shift.hue, "lightness": shift.lightness}
        shifted = shift_color(self._pixels, self._full_mask, **amounts)
        requested_chroma = _compute_mean_chroma(to_lab(self._pixels)) * (1 + shift.saturation)
        loss_fraction = (
            1 - _compute_mean_chroma(to_lab(shifted)) / requested_chroma if requested_chroma > MIN_VISIBLE_CHROMA else 0
        )
        return (
            f"at {shift} the color is also {loss_fraction:.0%} duller, since no monitor can show it more vivid"
            if loss_fraction > CHROMA_LOSS_WARNING_FRACTION
            else ""
        )

    def _apply_shift(self, axis: ColorAxis, amount: float) -> Pixels:
        return shift_color(self._pixels, self._full_mask, **to_shift_arguments(axis, amount))


def _compute_mean_chroma(lab: Lab) -> float:
    return float(np.abs(to_complex_chroma(lab)).mean())
