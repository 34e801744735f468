"""Which shades does a known region consist of? K-means clusters in CIELAB, and the same clusters in another image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import BinaryMask, FloatArray, IndexArray
from judgekit.imaging.color import Lab, to_lab
from judgekit.imaging.morphology import dilate_mask, erode_mask
from judgekit.vision.color.working_image import WorkingImage

MAX_CLUSTERS = 12
REGION_MARGIN_PX = 2  # at the working size, under 1% of the image; the radius of erosion and dilation
_CLUSTER_RADIUS_LAB = 5.0  # colors closer than this belong to one cluster
_JPEG_NOISE_LAB = 2.5  # how far JPEG compression can move one pixel
_MIN_UNCHANGED_FRACTION = 0.7  # of a region's weight, for `match_unchanged_pixels`
_MIN_PIXEL_WEIGHT = 0.01  # so that a region that consists only of edges still has a color


def find_nearest_cluster(lab: Lab, centers: Lab) -> IndexArray:
    """Return the index of the nearest of `centers` for each color, by Euclidean distance in CIELAB."""
    return np.asarray((lab @ (-2 * centers.T) + (centers * centers).sum(axis=1)).argmin(axis=1))


def _compute_norms(vectors: FloatArray) -> FloatArray:
    return np.asarray(np.sqrt(np.einsum("nc,nc->n", vectors, vectors)))


def sum_by_group(
    group_indexes: IndexArray, values: FloatArray | NDArray[np.uint8], weights: FloatArray, group_count: int
) -> FloatArray:
    """Return a row for each group: the weighted sum of each column of `values`, then the sum of the weights."""
    columns = [values[:, column] * weights for column in range(values.shape[1])]
    return np.column_stack([np.bincount(group_indexes, column, group_count) for column in (*columns, weights)])


def compute_group_means(sums: FloatArray) -> FloatArray:
    """Return the weighted means from the output of `sum_by_group`. An empty group gives zeros."""
    return sums[..., :-1] / np.maximum(sums[..., -1:], 1e-9)


def get_pixel_weights(image: WorkingImage, indexes: IndexArray) -> FloatArray:
    """Return the weight of each pixel at the flat `indexes`: about 1 in flat color, and near 0 on edges."""
    return image.flatness.take(indexes) + np.float32(_MIN_PIXEL_WEIGHT)


@dataclass(frozen=True)
class RegionPixels:
    """The pixels of one image that belong to a region, each with its cluster and weight."""

    image: WorkingImage
    pixel_indexes: IndexArray
    cluster_indexes: IndexArray
    weights: FloatArray
    parent_region: RegionPixels | None = None  # the entire region on the reference, if this is at the same position

    @cached_property
    def mask(self) -> BinaryMask:
        """Return the pixels as a mask at the working size."""
        return self.image.build_mask(self.pixel_indexes)

    @cached_property
    def cluster_sums(self) -> FloatArray:
        """Return the RGB and weight sums by cluster for the base, eroded and dilated region.

        The shape is (3, 2 * MAX_CLUSTERS + 1, 4). The pixels that dilation adds form the last cluster.
        """
        group_count = 2 * MAX_CLUSTERS + 1
        eroded_mask, ring_indexes = (self.parent_region or self)._eroded_mask_and_ring
        is_interior = eroded_mask.take(self.pixel_indexes)
        colors = self.image.get_colors(self.pixel_indexes)
        border, eroded = sum_by_group(
            self.cluster_indexes + group_count * is_interior, colors, self.weights, 2 * group_count
        ).reshape(2, group_count, 4)
        base = border + eroded
        ring_colors = self.image.get_colors(ring_indexes)
        dilated = base.copy()
        dilated[-1] = np.append(np.ones(len(ring_colors)) @ ring_colors, len(ring_colors)) * self.weights.mean()
        return np.stack([base, eroded, dilated])

    @cached_property
    def _eroded_mask_and_ring(self) -> tuple[BinaryMask, IndexArray]:
        """Return the eroded mask, and the indexes of the foreground pixels that dilation adds."""
        ring = dilate_mask(self.mask, REGION_MARGIN_PX) & ~self.mask & self.image.foreground_mask
        return erode_mask(self.mask, REGION_MARGIN_PX), np.flatnonzero(ring)


@dataclass(frozen=True)
class RegionMatch:
    """One region in the reference and in a candidate."""

    reference: RegionPixels
    candidate: RegionPixels


class RegionPalette:
    """A region of the reference, clustered into at most `MAX_CLUSTERS` shades."""

    def __init__(self, image: WorkingImage, mask: BinaryMask) -> None:
        self.image, self.mask, self.dilated_mask = image, mask, dilate_mask(mask, REGION_MARGIN_PX)
        indexes = np.flatnonzero(mask)
        self.lab, weights = to_lab(image.get_colors(indexes)), get_pixel_weights(image, indexes)
        self._chroma = _compute_norms(self.lab[:, 1:]) + 1e-3
        self.cluster_centers = _fit_cluster_centers(self.lab, weights)
        self.region_pixels = RegionPixels(image, indexes, find_nearest_cluster(self.lab, self.cluster_centers), weights)
        self.cluster_weights = (
            np.bincount(self.region_pixels.cluster_indexes, weights, len(self.cluster_centers)) / weights.sum()
        )
        self.mean_color = compute_group_means(self.region_pixels.cluster_sums[0].sum(axis=0))

    def match_in_place(self, image: WorkingImage) -> RegionMatch:
        """Match the region pixel for pixel, excluding occluded pixels, which do not shift with their cluster."""
        cluster_indexes = self.region_pixels.cluster_indexes
        shifts = to_lab(image.get_colors(self.region_pixels.pixel_indexes)) - self.lab
        median_shifts = np.zeros((len(self.cluster_centers), 3), np.float32)
        for cluster, members in self._cluster_samples:
            median_shifts[cluster] = np.sort(shifts[members], axis=0)[len(members) // 2]
        tolerances = (_CLUSTER_RADIUS_LAB + 0.5 * _compute_norms(median_shifts)).take(cluster_indexes)
        is_included = _compute_norms(shifts - median_shifts.take(cluster_indexes, axis=0)) < tolerances
        # Hair can fade while boots of the same brown do not, so pixels that changed only in chroma get new clusters.
        chroma_shift = (shifts[:, 1] * self.lab[:, 1] + shifts[:, 2] * self.lab[:, 2]) / self._chroma
        distance = _compute_norms(shifts)
        is_chroma_only = (
            (distance > _JPEG_NOISE_LAB)
            & (abs(chroma_shift) > 0.7 * distance)
            & (abs(chroma_shift) < 0.45 * self._chroma)
        )
        is_included |= is_chroma_only
        return self._build_partial_match(
            is_included if is_included.any() else ~is_included, image, cluster_indexes + MAX_CLUSTERS * is_chroma_only
        )

    def match_unchanged_pixels(self, image: WorkingImage) -> RegionMatch | None:
        """Match only the unchanged pixels, such as buttons on a new coat. None if they are under 70% of the region."""
        is_included = (
            _compute_norms(to_lab(image.get_colors(self.region_pixels.pixel_indexes)) - self.lab) < _JPEG_NOISE_LAB
        )
        if self.region_pixels.weights @ is_included < _MIN_UNCHANGED_FRACTION * self.region_pixels.weights.sum():
            return None
        return self._build_partial_match(is_included, image, self.region_pixels.cluster_indexes)

    def _build_partial_match(
        self, is_included: NDArray[np.bool_], image: WorkingImage, cluster_indexes: IndexArray
    ) -> RegionMatch:
        reference = self.region_pixels
        if is_included.all() and np.array_equal(cluster_indexes, reference.cluster_indexes):
            return RegionMatch(
                reference, RegionPixels(image, reference.pixel_indexes, cluster_indexes, reference.weights, reference)
            )
        subset = (
            reference.pixel_indexes[is_included],
            cluster_indexes[is_included],
            reference.weights[is_included],
            reference,
        )
        return RegionMatch(RegionPixels(self.image, *subset), RegionPixels(image, *subset))

    def match_by_lightness(self, image: WorkingImage, mask: BinaryMask) -> RegionMatch:
        """Match a known region whose colors all changed, assigning its pixels to clusters by lightness rank."""
        indexes = np.flatnonzero(mask)
        indexes = indexes[np.argsort(to_lab(image.get_colors(indexes))[:, 0])]
        weights, order = get_pixel_weights(image, indexes), np.argsort(self.cluster_centers[:, 0])
        rank = np.searchsorted(
            self.cluster_weights[order].cumsum()[:-1], (weights.cumsum() - weights / 2) / weights.sum()
        )
        return RegionMatch(self.region_pixels, RegionPixels(image, indexes, order[rank], weights))

    @cached_property
    def _cluster_samples(self) -> list[tuple[int, IndexArray]]:
        """Return (cluster index, indexes of up to 100 of its pixels) for each nonempty cluster."""
        members = (
            (cluster, np.flatnonzero(self.region_pixels.cluster_indexes == cluster))
            for cluster in range(len(self.cluster_centers))
        )
        return [(cluster, indexes[:: len(indexes) // 100 + 1]) for cluster, indexes in members if len(indexes)]


def _fit_cluster_centers(lab: Lab, weights: FloatArray) -> Lab:
    """Run k-means, seeded greedily with the colors that have the most weight far from every earlier seed."""
    step = len(lab) // 4000 + 1
    lab, weights = lab[::step], weights[::step]
    _, bin_indexes = np.unique(np.floor(lab / _CLUSTER_RADIUS_LAB) @ [1e4, 1e2, 1], return_inverse=True)
    bin_sums = sum_by_group(bin_indexes, lab, weights, 0)
    colors, bin_weights = compute_group_means(bin_sums), bin_sums[:, 3]
    seeds: list[FloatArray] = []
    seed_distances = np.full(len(bin_sums), 4 * _CLUSTER_RADIUS_LAB)
    while len(seeds) < MAX_CLUSTERS:
        scores = bin_weights * (seed_distances > _CLUSTER_RADIUS_LAB) * seed_distances
        if scores.max() <= 0.01 * bin_weights.sum():
            break
        seeds.append(colors[scores.argmax()])
        seed_distances = np.minimum(seed_distances, np.linalg.norm(colors - seeds[-1], axis=1))
    centers = np.array(seeds or [colors[bin_weights.argmax()]], np.float32)
    for _ in range(4):
        sums = sum_by_group(find_nearest_cluster(lab, centers), lab, weights, 0)
        centers = compute_group_means(sums[sums[:, 3] > 0]).astype(np.float32)
    return centers
