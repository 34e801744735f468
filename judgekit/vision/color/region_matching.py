"""Where is a reference's region in an unaligned image? A search by color that tolerates drift.

A nearest-color search would find whatever had not drifted. Instead, every shift in a range is applied to all the
region's clusters at once, and the shift that best explains the candidate's colors is selected. Colors that the rest of
the reference explains are discounted, as are colors at a very different height on the figure.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import BinaryMask, FloatArray, IndexArray
from judgekit.imaging.color import Lab, compose_lab, fit_chroma_factor, to_complex_chroma, to_lab
from judgekit.vision.color.color_clusters import (
    RegionMatch,
    RegionPalette,
    RegionPixels,
    compute_group_means,
    find_nearest_cluster,
    get_pixel_weights,
    sum_by_group,
)
from judgekit.vision.color.color_segmentation import compute_shade_distance
from judgekit.vision.color.working_image import BAND_COUNT, WorkingImage

# The search range. Beyond it, a color is as likely to be a different object as the same one drifted.
_CHROMA_SHIFTS, _HUE_SHIFTS_DEGREES, _LIGHTNESS_SHIFTS = (
    axis.ravel() for axis in np.meshgrid(np.arange(-9, 8) * 0.05, np.arange(-5, 6) * 4.0, np.arange(-4, 5) * 3.0)
)
_CHROMA_FACTORS = (1 + _CHROMA_SHIFTS) * np.exp(1j * np.radians(_HUE_SHIFTS_DEGREES))
# A shift must explain the image better than no shift does, and a large shift much better.
_SHIFT_PRIORS = 1 - 0.3 * np.sqrt(
    ((_CHROMA_SHIFTS / 0.45) ** 2 + (_HUE_SHIFTS_DEGREES / 20) ** 2 + (_LIGHTNESS_SHIFTS / 12) ** 2) / 2
)
_MIN_AREA_RATIO = 0.2  # relative to the region's fraction of the reference; low, since hair may be cropped
_MIN_MATCHED_WEIGHT = 0.5  # the fraction of the region's cluster weight that must be present


@dataclass(frozen=True)
class _LabShift:
    factor: complex = 1  # scales chroma and rotates hue
    lightness: float = 0

    def revert(self, lab: Lab) -> Lab:
        return compose_lab(lab[:, 0] - self.lightness, to_complex_chroma(lab) / self.factor)


def _build_blur_matrix(length: int, sigma: float) -> NDArray[np.float32]:
    positions = np.arange(length)
    return np.asarray(np.exp(-0.5 * ((positions[:, None] - positions) / sigma) ** 2), np.float32)


class _ColorHistogram:
    """A smoothed 3D histogram in CIELAB. The outermost bins receive out-of-range colors, and have zero density."""

    def __init__(self, colors: Lab, chroma_bin_size: float) -> None:
        self._bin_size = np.array([3, chroma_bin_size, chroma_bin_size], np.float32)
        self._origin = colors.min(axis=0) - 4 * self._bin_size
        self.shape = tuple(int(length) for length in (colors.max(axis=0) - self._origin) / self._bin_size + 5)
        self._blur_matrices = [_build_blur_matrix(length, 1.0) for length in self.shape]
        for blur in self._blur_matrices:
            blur[[0, -1]] = blur[:, [0, -1]] = 0

    def find_bins(self, lab: Lab) -> IndexArray:
        lightness, a, b = (
            ((lab[..., axis] - self._origin[axis]) / self._bin_size[axis]).astype(np.intp).clip(0, length - 1)
            for axis, length in enumerate(self.shape)
        )
        return np.asarray((lightness * self.shape[1] + a) * self.shape[2] + b)

    def compute_density(self, bins: IndexArray, weights: FloatArray) -> FloatArray:
        counts = np.bincount(bins, weights, int(np.prod(self.shape))).astype(np.float32).reshape(self.shape)
        lightness, a, b = self._blur_matrices
        return np.asarray(lightness @ (a @ counts @ b).reshape(len(lightness), -1)).ravel()


class RegionMatcher:
    """Finds one region of the reference in other images by its colors."""

    def __init__(self, region: RegionPalette) -> None:
        self._region, image, region_pixels = region, region.image, region.region_pixels
        complex_chromas = to_complex_chroma(region.cluster_centers)
        shifted_centers = compose_lab(
            region.cluster_centers[:, 0] + _LIGHTNESS_SHIFTS[:, None], complex_chromas * _CHROMA_FACTORS[:, None]
        )
        # The spacing of the shifted colors grows with chroma, so the bin size does too.
        self._histogram = histogram = _ColorHistogram(
            shifted_centers.reshape(-1, 3), 1.5 + 0.02 * float(region.cluster_weights @ abs(complex_chromas))
        )
        self._shifted_bins = histogram.find_bins(shifted_centers)

        area = len(image.foreground_indexes)
        self._area_fraction = len(region_pixels.pixel_indexes) / area
        bins = histogram.find_bins(region.lab)
        bands = image.row_bands[region_pixels.pixel_indexes // image.size[0]]
        band_blur = _build_blur_matrix(BAND_COUNT, 1.2)
        band_totals = band_blur @ np.bincount(bands, region_pixels.weights, BAND_COUNT)
        self._band_weights = (2 * band_totals / band_totals.max()).clip(0.02, 1)
        self._region_density = histogram.compute_density(bins, region_pixels.weights * self._band_weights[bands] / area)
        self._expected_density = self._region_density[histogram.find_bins(region.cluster_centers)] + 1e-9
        self._region_density_by_band = band_blur @ self._compute_band_densities(
            bins, bands, region_pixels.weights / area
        )

        is_other = ~region.mask.take(image.foreground_indexes)
        indexes, bins = image.foreground_indexes[is_other], histogram.find_bins(image.foreground_lab[is_other])
        bands, weights = image.row_bands[indexes // image.size[0]], get_pixel_weights(image, indexes) / area
        self._other_density = histogram.compute_density(bins, weights * self._band_weights[bands])
        self._other_density_by_band = band_blur @ self._compute_band_densities(bins, bands, weights)
        self._min_density = 0.01 * float(self._expected_density.min())

    def _compute_band_densities(self, bins: IndexArray, bands: IndexArray, weights: FloatArray) -> FloatArray:
        return np.stack(
            [self._histogram.compute_density(bins[bands == band], weights[bands == band]) for band in range(BAND_COUNT)]
        )

    def find_match(self, image: WorkingImage, within: BinaryMask | None = None) -> RegionMatch | None:
        """Return the region's match in the foreground, or only `within` the element's known mask, or None."""
        indexes, lab = image.foreground_indexes, image.foreground_lab
        if within is not None:
            inside = within.take(indexes)
            indexes, lab = indexes[inside], lab[inside]
        bins, bands = self._histogram.find_bins(lab), image.row_bands[indexes // image.size[0]]
        weights = get_pixel_weights(image, indexes)
        density: FloatArray
        total_weight = weights.sum()
        if within is None:
            density = (
                self._histogram.compute_density(bins, weights * self._band_weights[bands] / len(indexes))
                - self._other_density
            )
        else:
            density = self._histogram.compute_density(bins, weights * self._area_fraction / max(1, len(indexes)))
        scores = (
            np.sqrt((density.take(self._shifted_bins) / self._expected_density).clip(0, 1))
            @ self._region.cluster_weights
        )
        best_index = (scores * _SHIFT_PRIORS).argmax()
        shift = _LabShift(complex(_CHROMA_FACTORS[best_index]), float(_LIGHTNESS_SHIFTS[best_index]))

        selected = np.flatnonzero(
            self._region_density.take(self._histogram.find_bins(shift.revert(lab))) > self._min_density
        )
        if within is None:
            selected = selected[self._is_region_color(lab[selected], bands[selected], shift)]
        indexes, lab, weights = indexes[selected], lab[selected], weights[selected]
        centers = self._region.cluster_centers
        for _ in range(2):
            cluster_indexes = find_nearest_cluster(shift.revert(lab), centers)
            sums = sum_by_group(cluster_indexes, lab, weights, len(centers))
            shift = self._fit_shift(sums) or shift

        cluster_totals = sums[:, 3]
        matched_weight = self._region.cluster_weights @ (
            cluster_totals > 0.05 * self._region.cluster_weights * cluster_totals.sum()
        )
        is_large_enough = (
            len(indexes) > _MIN_AREA_RATIO * self._area_fraction * len(image.foreground_indexes)
            if within is None
            else cluster_totals.sum() > total_weight / 2
        )
        if not is_large_enough or matched_weight < _MIN_MATCHED_WEIGHT:
            return None
        return RegionMatch(self._region.region_pixels, RegionPixels(image, indexes, cluster_indexes, weights))

    def find_replacement_mask(self, image: WorkingImage) -> BinaryMask | None:
        """Return the mask of the color that now fills the region's position, or None unless it is new to the image."""
        region, reference = self._region, self._region.image
        current_lab = to_lab(image.get_colors(region.region_pixels.pixel_indexes))
        color = np.median(current_lab, axis=0)
        indexes = image.foreground_indexes[compute_shade_distance(image.foreground_lab, color) < 1]
        reference_indexes = reference.foreground_indexes[compute_shade_distance(reference.foreground_lab, color) < 1]
        fills_region = (
            region.region_pixels.weights @ (compute_shade_distance(current_lab, color) < 1)
            > region.region_pixels.weights.sum() / 2
        )
        if (
            not fills_region
            or image.flatness.take(indexes).sum() <= 4 * reference.flatness.take(reference_indexes).sum()
        ):
            return None
        return image.build_mask(indexes)

    def _is_region_color(self, lab: Lab, bands: IndexArray, shift: _LabShift) -> NDArray[np.bool_]:
        """Return whether each color, in its band, is more likely the region than the rest, which may also drift."""
        bins, reverted_bins = self._histogram.find_bins(lab), self._histogram.find_bins(shift.revert(lab))
        other_density = np.maximum(
            self._other_density_by_band[bands, bins], self._other_density_by_band[bands, reverted_bins]
        )
        return np.asarray(
            (self._region_density_by_band[bands, reverted_bins] > other_density)
            & (self._region_density[reverted_bins] > self._min_density)
        )

    def _fit_shift(self, sums: FloatArray) -> _LabShift | None:
        centers, candidate_centers = self._region.cluster_centers, compute_group_means(sums)
        weights = np.minimum(self._region.cluster_weights * sums[:, 3].sum(), sums[:, 3])
        if not weights.any():
            return None
        weights /= weights.sum()
        factor = fit_chroma_factor(centers, candidate_centers, weights, regularization=1)
        return _LabShift(factor, float(weights @ (candidate_centers[:, 0] - centers[:, 0])))
