"""Color metrics of a matched region, and the thresholds at which they count as drift."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from judgekit.imaging.arrays import FloatArray
from judgekit.imaging.color import compute_delta_e, to_complex_chroma, to_hex, to_lab
from judgekit.records.drift_results import ColorMetrics
from judgekit.vision.color.color_clusters import RegionMatch, compute_group_means

# Half of the 16% saturation loss that is known to have broken recognition: midway between that and no change.
SATURATION_THRESHOLD_FRACTION = 0.08
HUE_THRESHOLD_DEGREES = 5.0  # moves a color about as far in CIELAB as the saturation threshold
LIGHTNESS_THRESHOLD_L_STAR = 5.0  # likewise, for a vivid color of chroma 60
_CHROMA_NOISE_LAB, _SPREAD_NOISE_LEVELS = 1.5, 3.0  # JPEG quantization error in a flat color
# Lower bounds on the denominator of a relative change, which would otherwise be huge for a near gray.
_MIN_BASE_CHROMA_LAB, _MIN_BASE_SPREAD_LEVELS = 5.0, 10.0
_PART_FRACTION = 1 / 3  # of a region, such as the coat of a costume
# The part that changed most is selected post hoc, so its thresholds are higher by this factor.
_PART_THRESHOLD_FACTOR = 1.5


@dataclass(frozen=True)
class ColorMeasurement:
    """The color change of one region. The two colors are its means, as #rrggbb."""

    reference_color: str
    candidate_color: str
    base_metrics: ColorMetrics
    eroded_metrics: ColorMetrics | None  # None if erosion removes all of a thin region
    dilated_metrics: ColorMetrics
    change_descriptions: list[str]  # a phrase for each metric that exceeds its threshold


def compute_cluster_weights(match: RegionMatch) -> FloatArray:
    """Return the cluster weights, shaped (3, clusters), for the base, eroded and dilated region.

    Both images get the same weights, so that a larger shadow is not measured as a color change.
    """
    return _compute_common_weights(np.stack([match.reference.cluster_sums, match.candidate.cluster_sums]))


def _compute_common_weights(sums: FloatArray) -> FloatArray:
    """Return the normalized weight that each cluster has in both images. `sums` has shape (2, ..., cluster, 4)."""
    weight_sums = sums[..., 3]
    cluster_weights = (weight_sums / np.maximum(weight_sums.sum(axis=-1, keepdims=True), 1e-9)).min(axis=0)
    return np.asarray(cluster_weights / np.maximum(cluster_weights.sum(axis=-1, keepdims=True), 1e-9))


def measure_match(match: RegionMatch) -> ColorMeasurement:
    """Return how the color of one region differs between the reference and the candidate."""
    return measure_matches([match])[0]


def measure_matches(matches: Sequence[RegionMatch]) -> list[ColorMeasurement]:
    """Return a measurement for each of `matches`. The arrays are so small that several cost little more than one."""
    if not matches:
        return []
    sums = np.array(
        [[match.reference.cluster_sums for match in matches], [match.candidate.cluster_sums for match in matches]]
    )
    # The axes are image, match, extent (base, eroded, dilated), cluster and channel.
    cluster_weights, rgb = _compute_common_weights(sums), compute_group_means(sums)
    lab = to_lab(rgb)
    complex_chroma = to_complex_chroma(lab)
    mean = (rgb * cluster_weights[..., None]).sum(axis=-2)
    # Computed per cluster, since the mean of a red and green coat is a gray that occurs nowhere in it.
    spreads, chromas = np.ptp(rgb, axis=-1), abs(complex_chroma)
    spread, chroma, lightness = ((values * cluster_weights).sum(axis=-1) for values in (spreads, chromas, lab[..., 0]))
    min_chroma = chroma.min(axis=0)
    columns = (
        np.linalg.norm(mean[1] - mean[0], axis=-1),
        _compute_relative_change(spread, _MIN_BASE_SPREAD_LEVELS),
        _compute_relative_change(chroma, _MIN_BASE_CHROMA_LAB),
        np.angle((complex_chroma[1] * complex_chroma[0].conj() * cluster_weights).sum(axis=-1), deg=True)
        * (min_chroma > _CHROMA_NOISE_LAB),
        lightness[1] - lightness[0],
        compute_delta_e(*to_lab(mean)),
    )
    measurements = []
    for index, rows in enumerate((np.stack(columns, axis=-1).round(4) + 0.0).tolist()):
        base, eroded, dilated = (ColorMetrics(*row) for row in rows)
        saturation = _describe_saturation_change(chromas[:, index, 0], spreads[:, index, 0], cluster_weights[index, 0])
        changes = _describe_changes(base, saturation, min_chroma[index, 0])
        before, after = (to_hex(color) for color in mean[:, index, 0].tolist())
        measurements.append(
            ColorMeasurement(before, after, base, eroded if cluster_weights[index, 1].any() else None, dilated, changes)
        )
    return measurements


def _describe_changes(base: ColorMetrics, saturation: str | None, min_chroma: float) -> list[str]:
    """Return a phrase for each metric over its threshold. `min_chroma` is the lower of the two mean chromas."""
    changes = [saturation] if saturation else []
    hue_shift, lightness_shift = abs(base.hue_shift), base.lightness_shift
    if hue_shift >= HUE_THRESHOLD_DEGREES and min_chroma * np.radians(hue_shift) >= _CHROMA_NOISE_LAB:
        changes.append(f"hue turned {hue_shift:.0f}°")
    if abs(lightness_shift) >= LIGHTNESS_THRESHOLD_L_STAR:
        changes.append(f"{abs(lightness_shift):.0f} points {'lighter' if lightness_shift > 0 else 'darker'}")
    return changes


def _compute_relative_change(values: FloatArray, min_denominator: float) -> FloatArray:
    return np.asarray((values[1] - values[0]) / np.maximum(values[0], min_denominator))


def _describe_saturation_change(chromas: FloatArray, spreads: FloatArray, cluster_weights: FloatArray) -> str | None:
    """Describe a saturation change over the threshold, in the region or its most changed third, or return None."""
    within_noise = (abs(chromas[1] - chromas[0]) < _CHROMA_NOISE_LAB) & (
        abs(spreads[1] - spreads[0]) < _SPREAD_NOISE_LEVELS
    )
    if within_noise[cluster_weights > 0].all():  # then so is every weighted mean of the clusters
        return None
    order = np.argsort(_compute_relative_change(chromas, _MIN_BASE_CHROMA_LAB))
    parts = [(order, cluster_weights[order], 1.0, "")]
    for cluster_order in (order, order[::-1]):
        weights = cluster_weights[cluster_order]
        part_weights = (_PART_FRACTION - weights.cumsum() + weights).clip(0, weights) / _PART_FRACTION
        parts.append((cluster_order, part_weights, _PART_THRESHOLD_FACTOR, " in part"))
    for cluster_order, weights, threshold_factor, suffix in parts:
        chroma, spread = chromas[:, cluster_order] @ weights, spreads[:, cluster_order] @ weights
        chroma_change = float(_compute_relative_change(chroma, _MIN_BASE_CHROMA_LAB))
        spread_change = float(_compute_relative_change(spread, _MIN_BASE_SPREAD_LEVELS))
        description = f"{abs(chroma_change):.0%} {'duller' if chroma_change < 0 else 'more vivid'}{suffix}"
        threshold = threshold_factor * SATURATION_THRESHOLD_FRACTION
        if abs(chroma_change) >= threshold and abs(chroma[1] - chroma[0]) >= threshold_factor * _CHROMA_NOISE_LAB:
            return description
        # A paint program's saturation is closer to channel spread, which changes much more than chroma in yellows and
        # teals. Spread also changes with lightness alone, so chroma must change in the same direction, beyond noise.
        chroma_agrees = chroma_change * np.sign(spread_change) >= threshold / 4
        if (
            chroma_agrees
            and abs(spread_change) >= threshold
            and abs(spread[1] - spread[0]) >= threshold_factor * _SPREAD_NOISE_LEVELS
        ):
            return f"{description} ({abs(spread_change):.0%} by channel spread)"
    return None
