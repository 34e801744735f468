"""Merge superpixels into segments of one color, segments into objects, and objects into parts."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import dijkstra

from judgekit.imaging.arrays import FloatArray, IndexArray
from judgekit.vision.color.color_segmentation import compute_shade_distance
from judgekit.vision.segmentation.superpixels import SuperpixelMask, Superpixels, build_averaging_matrix, compact_labels
from judgekit.vision.segmentation.zero_shot_labels import FAMILY_BY_LABEL_INDEX, LABELS

_MAX_SEGMENT_COUNT = 250
_MIN_SEGMENT_FRACTION = 0.0004  # of the figure
_MAX_SEGMENT_MERGE_COST = 1.3
_MAX_OBJECT_MERGE_COST = 1.05
_SAME_COLOR_DISTANCE = 0.22
_SIMILAR_COLOR_DISTANCE = 0.6
_PAIRED_FAMILIES = ("eyes", "gloves", "shoes", "skin", "legs")


@dataclass(frozen=True)
class ColorSegments:
    """A partition of the superpixels into segments of one color. Each array has one entry per superpixel."""

    labels: IndexArray
    is_core: SuperpixelMask
    weights: FloatArray  # of each superpixel in its segment's means; near 0 for lines and specks

    def compute_means(self, values: FloatArray) -> FloatArray:
        """Return each segment's weighted mean of the per-superpixel `values`."""
        return np.asarray(build_averaging_matrix(self.labels, self.weights) @ values)


def merge_superpixels(superpixels: Superpixels, features: FloatArray) -> ColorSegments:
    """Merge adjacent superpixels with similar `features`, smallest first, never across a drawn line."""
    is_mergeable_edge = ~superpixels.is_line[superpixels.edge_sources] & ~superpixels.is_line[superpixels.edge_targets]
    cluster_labels = _merge_mutual_neighbors(
        features,
        superpixels.area_fractions,
        superpixels.edge_sources[is_mergeable_edge],
        superpixels.edge_targets[is_mergeable_edge],
    )
    sizes = np.bincount(cluster_labels, superpixels.area_fractions * np.where(superpixels.is_line, 1e-6, 1))
    largest = np.argsort(-sizes, kind="stable")[:_MAX_SEGMENT_COUNT]
    is_core = np.isin(cluster_labels, largest[sizes[largest] >= min(_MIN_SEGMENT_FRACTION, sizes.max())])
    edge_costs = (
        100
        * np.linalg.norm(
            superpixels.centroids[superpixels.edge_sources] - superpixels.centroids[superpixels.edge_targets], axis=1
        )
        + 0.3 * superpixels.edge_color_distances
    )
    nearest = dijkstra(
        superpixels.build_adjacency_matrix(edge_costs + 1e-3),
        indices=np.flatnonzero(is_core),
        return_predecessors=True,
        min_only=True,
    )[2]
    for superpixel in np.flatnonzero(nearest < 0):  # an isolated superpixel
        nearest[superpixel] = np.flatnonzero(is_core)[
            np.linalg.norm(superpixels.centroids[is_core] - superpixels.centroids[superpixel], axis=1).argmin()
        ]
    return ColorSegments(
        compact_labels(cluster_labels[nearest]), is_core, superpixels.area_fractions * np.where(is_core, 1, 1e-6)
    )


def _merge_mutual_neighbors(
    features: FloatArray, area_fractions: FloatArray, sources: IndexArray, targets: IndexArray
) -> IndexArray:
    """Return cluster labels from repeatedly merging all pairs that are each other's lowest-cost neighbor."""
    cluster_labels, rng = np.arange(len(area_fractions)), np.random.default_rng(0)
    while len(sources):
        weight = (1 / area_fractions[sources] + 1 / area_fractions[targets]) ** -0.25
        # Without random jitter, only one tie in a flat color would be resolved per iteration.
        cost = (np.linalg.norm(features[sources] - features[targets], axis=1) + 0.3 * rng.random(len(sources))) * weight
        min_costs = np.full(len(area_fractions), _MAX_SEGMENT_MERGE_COST)
        np.minimum.at(min_costs, np.r_[sources, targets], np.r_[cost, cost])
        is_mutual = (cost == min_costs[sources]) & (cost == min_costs[targets])
        if not is_mutual.any():
            break
        merged_labels = np.arange(len(area_fractions))
        merged_labels[targets[is_mutual]] = sources[is_mutual]
        merged_labels = compact_labels(merged_labels)
        cluster_labels, features, area_fractions = (
            merged_labels[cluster_labels],
            build_averaging_matrix(merged_labels, area_fractions) @ features,
            np.bincount(merged_labels, area_fractions),
        )
        low, high = np.sort([merged_labels[sources], merged_labels[targets]], axis=0)
        sources, targets = np.divmod(np.unique((low * len(area_fractions) + high)[low != high]), len(area_fractions))
    return cluster_labels


def compute_color_distances(lab: FloatArray, color_features: FloatArray) -> FloatArray:
    """Return the matrix of pairwise color distances. A color and its shadow are at most about 0.4 apart."""
    colors = np.asarray(lab, np.float32)
    shade_distances: FloatArray = np.stack([compute_shade_distance(colors, color) for color in colors])
    shade_distances = 0.7 * np.minimum(shade_distances, shade_distances.T) + 0.3 * np.maximum(
        shade_distances, shade_distances.T
    )
    return np.asarray(
        0.25 * shade_distances.clip(0, 4)
        + 0.01 * np.linalg.norm(color_features[:, None] - color_features, axis=2).clip(0, 60)
    )


def cluster_segments(
    superpixels: Superpixels, segments: ColorSegments, distances: FloatArray, foreground_probabilities: FloatArray
) -> tuple[IndexArray, FloatArray]:
    """Cluster segments by average linkage, and return their object labels and pairwise merge distances.

    `distances` holds every pairwise term except color. `foreground_probabilities` has one value per superpixel.
    """
    segment_count, foreground_means = len(distances), segments.compute_means(foreground_probabilities)
    color_distances = compute_color_distances(
        segments.compute_means(superpixels.lab), segments.compute_means(superpixels.color_features)
    )
    # In an image with a narrow palette, a small color difference is more significant.
    area_fractions = np.bincount(segments.labels, superpixels.area_fractions * foreground_probabilities + 1e-9)
    color_variation = np.clip(
        area_fractions @ color_distances @ area_fractions / area_fractions.sum() ** 2 / 0.8, 0.4, 1
    )
    distances = distances + color_distances / color_variation**0.6 + abs(foreground_means[:, None] - foreground_means)
    border_lengths = np.zeros((segment_count, segment_count))
    np.add.at(
        border_lengths,
        (segments.labels[superpixels.edge_sources], segments.labels[superpixels.edge_targets]),
        superpixels.border_lengths,
    )
    border_lengths += border_lengths.T
    areas_px, distances = np.bincount(segments.labels, superpixels.areas_px), np.dstack([distances, color_distances])
    is_active, cluster_labels, merge_distances, merge_cost = (
        np.ones(segment_count, bool),
        np.arange(segment_count),
        np.zeros((segment_count, segment_count)),
        0.0,
    )
    object_labels = cluster_labels.copy()
    for _ in range(segment_count - 1):
        np.fill_diagonal(border_lengths, 0)
        active_indices = np.flatnonzero(is_active)
        shared_lengths, sizes = border_lengths[np.ix_(active_indices, active_indices)], areas_px[active_indices]
        perimeters = np.maximum(shared_lengths.sum(axis=1), 3.5 * np.sqrt(sizes))
        distance, color_distance = np.moveaxis(distances[np.ix_(active_indices, active_indices)], 2, 0)
        cost = distance + 0.1 * (0.5 - np.sqrt(shared_lengths / np.minimum.outer(perimeters, perimeters)))
        # A small segment is more likely a shadow or a highlight on its neighbor than a separate object.
        size_factors = np.minimum(sizes / (0.02 * superpixels.areas_px.sum()), 1) ** 0.15
        cost *= np.where(shared_lengths > 0, np.minimum.outer(size_factors, size_factors), 1)
        cost = np.maximum(cost, 0.8 * color_distance)  # unless its color is clearly different
        np.fill_diagonal(cost, np.inf)
        target, source = active_indices[list(np.unravel_index(cost.argmin(), cost.shape))]
        merge_cost = max(merge_cost, cost.min())
        merge_distances[np.ix_(cluster_labels == target, cluster_labels == source)] = merge_cost
        distances[target] = distances[:, target] = np.average(
            distances[[target, source]], axis=0, weights=areas_px[[target, source]]
        )
        border_lengths[target] = border_lengths[:, target] = border_lengths[target] + border_lengths[source]
        areas_px[target] += areas_px[source]
        is_active[source], cluster_labels[cluster_labels == source] = False, target
        if merge_cost <= _MAX_OBJECT_MERGE_COST:
            object_labels = cluster_labels.copy()
    return compact_labels(object_labels), merge_distances + merge_distances.T


def merge_objects_into_parts(
    superpixels: Superpixels,
    segments: ColorSegments,
    object_labels: IndexArray,
    label_probabilities: FloatArray,
    is_character: SuperpixelMask,
) -> IndexArray:
    """Return each superpixel's part label. Separate or differently lit objects merge if label and color match."""
    averaging_matrix = build_averaging_matrix(object_labels, segments.weights)
    distances, area_fractions = (
        compute_color_distances(averaging_matrix @ superpixels.lab, averaging_matrix @ superpixels.color_features),
        np.bincount(object_labels, superpixels.area_fractions),
    )
    labels = [LABELS[row.argmax()] if row.max() > 0.4 else "" for row in label_probabilities]

    centroid_y = averaging_matrix @ superpixels.centroids[:, 1]

    def get_color_tolerance(object_index: int, larger_index: int) -> float:
        is_pair = abs(centroid_y[object_index] - centroid_y[larger_index]) < 0.03 and area_fractions[
            larger_index
        ] < min(0.02, 2.5 * area_fractions[object_index])
        # "eyes" must include both eyes.
        if is_pair and (labels[object_index] == "eyes") != (labels[larger_index] == "eyes"):
            return _SIMILAR_COLOR_DISTANCE
        if not labels[object_index] or labels[object_index] != labels[larger_index]:
            return _SAME_COLOR_DISTANCE if area_fractions[larger_index] < 0.02 or labels[larger_index] == "skin" else 0
        if labels[object_index] == "eyes":  # merges sclera and iris, but not a whole face labeled "eyes"
            return np.inf if area_fractions[larger_index] < 0.06 else 0
        return (
            2 * _SIMILAR_COLOR_DISTANCE
            if labels[object_index] == "hair" and label_probabilities[object_index].max() > 0.75
            else _SIMILAR_COLOR_DISTANCE
        )

    cluster_labels, is_foreground, part_roots = (
        np.arange(len(area_fractions)),
        averaging_matrix @ is_character > 0.5,
        list[int](),
    )
    for object_index in np.argsort(-area_fractions * is_foreground, kind="stable")[: is_foreground.sum()]:
        cluster_labels[object_index] = next(
            (
                larger_index
                for larger_index in part_roots
                if distances[object_index, larger_index] < get_color_tolerance(object_index, larger_index)
            ),
            object_index,
        )
        if cluster_labels[object_index] == object_index:
            part_roots.append(object_index)
    return compact_labels(cluster_labels[object_labels])


def split_trim_by_neighbor(
    superpixels: Superpixels, part_labels: IndexArray, label_probabilities: FloatArray
) -> IndexArray:
    """Split scattered trim by the part that surrounds it, to separate a coat's buttons from the boots' buckles."""
    is_trim = (np.bincount(part_labels, superpixels.area_fractions) < 0.025) & ~np.isin(
        np.take(FAMILY_BY_LABEL_INDEX, label_probabilities.argmax(axis=1)), _PAIRED_FAMILIES
    )
    components = superpixels.label_components(part_labels)
    contact_lengths = np.zeros((components.max() + 1, len(is_trim)))
    for sources, targets in (
        (superpixels.edge_sources, superpixels.edge_targets),
        (superpixels.edge_targets, superpixels.edge_sources),
    ):
        np.add.at(
            contact_lengths,
            (components[sources], part_labels[targets]),
            superpixels.border_lengths * ~is_trim[part_labels[targets]],
        )
    return compact_labels(
        part_labels * (len(is_trim) + 1) + is_trim[part_labels] * (1 + contact_lengths.argmax(axis=1)[components])
    )
