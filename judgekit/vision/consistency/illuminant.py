"""Estimate a figure's illuminant: the color change that applies to all its parts.

An illuminant multiplies each channel, which is a translation in log-color space, so one cross-correlation of two
histograms evaluates every gain. Haze also adds an offset to each channel, which is then fitted to the matched parts.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from judgekit.imaging.arrays import FloatArray
from judgekit.imaging.color import to_complex_chroma, to_lab
from judgekit.imaging.transforms import Pixels
from judgekit.vision.color.color_clusters import RegionMatch, compute_group_means, get_pixel_weights
from judgekit.vision.color.color_metrics import compute_cluster_weights
from judgekit.vision.color.working_image import WorkingImage

# The axes are brightness, red minus green, and blue minus both, in histogram bins.
_LOG_RGB_TO_BINS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [-0.5, -0.5, 1]]) / np.array([[0.07], [0.045], [0.06]])
_HISTOGRAM_SHAPE = np.array([48, 64, 64])  # periodic, like the circular correlation
_BLACK_OFFSET = 6  # added before the logarithm; lower levels are noise
_BIN_OFFSETS = np.stack(
    np.meshgrid(*(np.fft.fftfreq(bin_count, 1 / bin_count) for bin_count in _HISTOGRAM_SHAPE), indexing="ij"), axis=-1
)
_BLUR_SPECTRUM = np.exp(-2 * (np.pi * 0.7) ** 2 * ((_BIN_OFFSETS / _HISTOGRAM_SHAPE) ** 2).sum(axis=-1))[
    ..., : _HISTOGRAM_SHAPE[2] // 2 + 1
]
_LOG_GAINS = _BIN_OFFSETS @ np.linalg.inv(_LOG_RGB_TO_BINS).T
# An illuminant can darken more than it can brighten, and never removes a channel entirely.
_IS_PLAUSIBLE_GAIN = (
    (_LOG_GAINS.min(axis=-1) > -1.4) & (_LOG_GAINS.max(axis=-1) < 0.5) & (np.ptp(_LOG_GAINS, axis=-1) < 1)
)
_MAX_SAMPLE_COUNT = 8000
_INLIER_DELTA_E = 1.0  # CIELAB residual of a part that an illuminant explains
_HAZE_REGULARIZER = 1.001  # above 1, so that least squares cannot infer haze from two similar colors
_HAZE_PENALTY = 2.5  # about the loss of one unexplained part
_LABEL_BY_MAX_HUE = {20: "pinker", 105: "warmer", 190: "greener", 310: "bluer", 360: "pinker"}  # by CIELAB hue


@dataclass(frozen=True, eq=False)
class Illuminant:
    """A per-channel affine model: the observed level is `gain` times the true level plus `offset` (haze)."""

    gain: FloatArray
    offset: FloatArray

    def correct_pixels(self, pixels: Pixels) -> Pixels:
        """Return `pixels` with this illuminant's effect inverted."""
        levels = np.full((256, 1, 4), 255.0)
        levels[:, 0, :3] = (np.arange(256)[:, None] - self.offset) / self.gain
        return np.asarray(cv2.LUT(pixels, np.rint(levels).clip(0, 255).astype(np.uint8)), np.uint8)

    @property
    def effect_labels(self) -> list[str]:
        """Return words such as "darker" and "warmer" for the visible effects on a light grey."""
        neutral, illuminated = to_lab(np.array([[180.0] * 3, (180 * self.gain + self.offset).clip(0, 255)]))
        lightness_shift, chroma = float(illuminated[0] - neutral[0]), complex(to_complex_chroma(illuminated))
        hue_label = next(
            label for max_hue, label in _LABEL_BY_MAX_HUE.items() if np.angle(chroma, deg=True) % 360 <= max_hue
        )
        effects = {
            "brighter" if lightness_shift > 0 else "darker": abs(lightness_shift) >= 4,
            hue_label: abs(chroma) >= 4,
        }
        return [label for label, applies in effects.items() if applies] or ["hazier"] * bool(self.offset.mean() >= 12)


class ColorHistogram:
    """The square root of a figure's smoothed log-color histogram."""

    def __init__(self, image: WorkingImage) -> None:
        pixel_indexes = image.foreground_indexes[:: len(image.foreground_indexes) // _MAX_SAMPLE_COUNT + 1]
        colors = image.get_colors(pixel_indexes).astype(np.float32)
        bins = np.rint(np.log(colors + _BLACK_OFFSET) @ _LOG_RGB_TO_BINS.T).astype(np.intp)
        # Dark pixels carry little information about the illuminant.
        weights = get_pixel_weights(image, pixel_indexes) * (colors.max(axis=1) / 80).clip(0.05, 1)
        counts = np.bincount(
            np.ravel_multi_index(tuple(bins.T), tuple(_HISTOGRAM_SHAPE), "wrap"), weights, _HISTOGRAM_SHAPE.prod()
        )
        smoothed_counts = np.fft.irfftn(
            np.fft.rfftn(counts.reshape(*_HISTOGRAM_SHAPE).astype(np.float32)) * _BLUR_SPECTRUM.astype(np.float32)
        )
        self._sqrt_frequencies = np.sqrt((smoothed_counts / weights.sum() - 1e-6).clip(0))

    def compute_overlap(self, other: ColorHistogram) -> float:
        """Return the Bhattacharyya coefficient, from 0 for no common color to 1 for equal histograms."""
        return float(np.vdot(self._sqrt_frequencies, other._sqrt_frequencies))

    def estimate_illuminant(self, illuminated: ColorHistogram) -> tuple[Illuminant, float]:
        """Return the illuminant that best maps these colors to `illuminated`, and the resulting overlap."""
        overlaps = (
            np.fft.irfftn(np.fft.rfftn(illuminated._sqrt_frequencies) * np.fft.rfftn(self._sqrt_frequencies).conj())
            * _IS_PLAUSIBLE_GAIN
        )
        best = np.unravel_index(overlaps.argmax(), overlaps.shape)
        gain = np.exp(_LOG_GAINS[best])
        return Illuminant(gain, _BLACK_OFFSET * (gain - 1)), float(overlaps[best])


def fit_illuminant(matches: Sequence[RegionMatch]) -> Illuminant:
    """Return the simplest illuminant that closely fits most parts. Parts have equal weight regardless of area."""
    cluster_weights = np.stack([compute_cluster_weights(match)[0] for match in matches])
    reference_colors = np.stack([compute_group_means(match.reference.cluster_sums[0]) for match in matches])
    candidate_colors = np.stack([compute_group_means(match.candidate.cluster_sums[0]) for match in matches])
    # One fit per row. Each part starts with almost no weight in one row, since it may be the outlier.
    initial_weights = np.vstack([np.ones(len(matches)), 1 - 0.999 * np.eye(len(matches))])
    moments = [
        np.einsum("ps,psc->pc", cluster_weights, values)
        for values in (reference_colors, candidate_colors, reference_colors**2, reference_colors * candidate_colors)
    ]
    observed_lab, fits = to_lab(candidate_colors), []
    for regularizer, penalty in (np.inf, 0.0), (_HAZE_REGULARIZER, _HAZE_PENALTY):
        part_weights = initial_weights
        for _ in range(4):
            x, y, xx, xy = (part_weights @ moment / part_weights.sum(axis=1, keepdims=True) for moment in moments)
            gain = ((xy - x * y / regularizer + 1) / (xx - x * x / regularizer + 1)).clip(0.2, 2)
            haze = (y - gain * x) / regularizer
            predicted_lab = to_lab((reference_colors * gain[:, None, None] + haze[:, None, None]).clip(0, 255))
            residuals = (cluster_weights * np.linalg.norm(predicted_lab - observed_lab, axis=3)).sum(axis=2)
            part_weights = 1 / (_INLIER_DELTA_E**2 + residuals**2) ** 2
        losses = np.log1p((residuals / _INLIER_DELTA_E) ** 2).sum(axis=1) + penalty
        fits.append((losses.min(), Illuminant(gain[losses.argmin()], haze[losses.argmin()])))
    return min(fits, key=lambda fit: fit[0])[1]
