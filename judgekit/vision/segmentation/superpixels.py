"""Divide a figure into a few thousand superpixels that no edge crosses. Every part mask is a set of superpixels."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from judgekit.imaging.arrays import BinaryMask, FloatArray, IndexArray
from judgekit.imaging.color import to_lab
from judgekit.imaging.morphology import dilate_mask
from judgekit.imaging.transforms import Pixels

type SuperpixelMask = NDArray[np.bool_]  # one per superpixel

_MIN_WATERSHED_AREA_PX = 4000  # in a smaller figure, each pixel is a superpixel
_TILE_SIDE_PX = 16  # uniform regions are tiled too, so that a smooth gradient can be split
_MIN_LINE_STRENGTH = 0.2  # relative darkness of a line against both of its sides
_NEIGHBOR_OFFSETS = np.array([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)])


class Superpixels:
    """A figure's superpixels, with their areas, colors, centroids and adjacency graph."""

    def __init__(self, pixels: Pixels, foreground_mask: BinaryMask) -> None:
        self.foreground_mask, self.longest_side_px = foreground_mask, max(foreground_mask.shape)
        lab = to_lab(pixels)
        self.labels = _label_superpixels(pixels, lab, foreground_mask)  # -1 outside the figure
        self._pixel_labels = self.labels[foreground_mask]
        self.areas_px = np.bincount(self._pixel_labels)
        self.count, self.area_fractions = len(self.areas_px), self.areas_px / self.areas_px.sum()
        self.lab = np.column_stack([self.compute_means(lab[..., axis]) for axis in range(3)]).astype(np.float32)
        self.centroids = np.column_stack(
            [np.bincount(self._pixel_labels, coordinates) for coordinates in np.nonzero(foreground_mask)[::-1]]
        ) / (self.longest_side_px * self.areas_px[:, None])
        # Shading changes these features less than it changes CIELAB.
        self.color_features = np.column_stack([0.55 * self.lab[:, 0], 70 * self.lab[:, 1:] / (self.lab[:, :1] + 30)])
        self.line_strength = self.compute_means(
            _compute_line_strength(np.where(foreground_mask, lab[..., 0], 70))
        ).clip(0, 0.5)
        self.is_line = self.line_strength > _MIN_LINE_STRENGTH
        self.edge_sources, self.edge_targets, self.border_lengths = _find_adjacent_pairs(self.labels, self.count)
        self.edge_color_distances = np.linalg.norm(
            self.color_features[self.edge_sources] - self.color_features[self.edge_targets], axis=1
        )

    def compute_means(self, values: NDArray[np.generic]) -> FloatArray:
        """Return each superpixel's mean of the per-pixel `values`, which have shape (height, width)."""
        return np.bincount(self._pixel_labels, values[self.foreground_mask].astype(np.float64)) / self.areas_px

    def to_pixel_mask(self, selection: SuperpixelMask) -> BinaryMask:
        """Return the (height, width) mask of the superpixels in `selection`."""
        return np.asarray(selection[self.labels] & self.foreground_mask)

    def find_innermost_point(self, selection: SuperpixelMask) -> tuple[int, int]:
        """Return the (x, y) in `selection` that is farthest from its boundary."""
        depth = cv2.distanceTransform(np.pad(self.to_pixel_mask(selection), 1).view(np.uint8), cv2.DIST_L2, 3)[
            1:-1, 1:-1
        ]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        return int(x), int(y)

    def build_sampling_matrix(self, rows: int, columns: int, margin_px: int = 0) -> sparse.csr_array:
        """Return the matrix that maps a row-major grid over the image and its margin to means per superpixel."""
        size = np.array([[rows], [columns]])
        coordinates = (np.array(np.nonzero(self.foreground_mask)) + margin_px + 0.5) / (
            np.c_[list(self.foreground_mask.shape)] + 2 * margin_px
        )
        coordinates = (coordinates * size - 0.5).clip(0, size - 1)
        low, fractions = coordinates.astype(int), coordinates % 1
        matrix = sparse.csr_array((self.count, rows * columns), dtype=np.float32)
        for corner in np.array([[[0], [0]], [[0], [1]], [[1], [0]], [[1], [1]]]):
            weight = abs(1 - corner - fractions).prod(axis=0) / self.areas_px[self._pixel_labels]
            row, column = np.minimum(low + corner, size - 1)
            matrix += sparse.csr_array(
                (weight.astype(np.float32), (self._pixel_labels, row * columns + column)), matrix.shape
            )
        return matrix

    def build_adjacency_matrix(self, weights: FloatArray) -> sparse.csr_array:
        """Return the symmetric adjacency matrix that has one entry of `weights` per edge."""
        matrix = sparse.csr_array((weights, (self.edge_sources, self.edge_targets)), (self.count, self.count))
        return matrix + matrix.T

    def label_components(self, classes: IndexArray) -> IndexArray:
        """Label the connected components of superpixels that have equal values in `classes`."""
        adjacency = self.build_adjacency_matrix((classes[self.edge_sources] == classes[self.edge_targets]) * 1.0)
        adjacency.eliminate_zeros()
        return np.asarray(connected_components(adjacency, directed=False)[1], np.intp)

    def average_neighbors(self, values: FloatArray) -> FloatArray:
        """Return each superpixel's mean of its neighbors' `values`, weighted by border length."""
        return np.asarray(self._neighbor_weights @ values)

    def smooth_values(self, values: FloatArray) -> FloatArray:
        """Return `values` smoothed within regions of one color, but not across edges."""
        weights, self_weights = self._color_affinities, 100 * self.areas_px / self.longest_side_px
        total, smoothed = self_weights + weights.sum(axis=1), values
        for _ in range(12):
            smoothed = (self_weights * values + weights @ smoothed) / total
        return smoothed

    @cached_property
    def _neighbor_weights(self) -> sparse.csr_array:
        borders = self.build_adjacency_matrix(self.border_lengths.astype(np.float64))
        return sparse.diags_array(1 / np.maximum(borders.sum(axis=1), 1)) @ borders

    @cached_property
    def _color_affinities(self) -> sparse.csr_array:
        return self.build_adjacency_matrix(self.border_lengths * np.exp(-self.edge_color_distances / 6))


def build_averaging_matrix(group_labels: IndexArray, weights: FloatArray) -> sparse.csr_array:
    """Return the matrix that maps one value per member to one weighted mean per group."""
    matrix = (weights / np.bincount(group_labels, weights)[group_labels], (group_labels, np.arange(len(group_labels))))
    return sparse.csr_array(matrix, dtype=np.float32)


def compact_labels(labels: IndexArray) -> IndexArray:
    """Renumber `labels` consecutively from 0, preserving their order."""
    return np.unique(labels, return_inverse=True)[1]


def _label_superpixels(pixels: Pixels, lab: FloatArray, foreground_mask: BinaryMask) -> IndexArray:
    labels = np.full(foreground_mask.shape, -1)
    is_tiny = np.count_nonzero(foreground_mask) < _MIN_WATERSHED_AREA_PX
    labels[foreground_mask] = (
        np.arange(np.count_nonzero(foreground_mask))
        if is_tiny
        else compact_labels(_run_watershed(pixels, lab, foreground_mask)[foreground_mask])
    )
    return labels


def _run_watershed(pixels: Pixels, lab: FloatArray, foreground_mask: BinaryMask) -> IndexArray:
    """Return watershed labels, seeded where the color gradient is lowest."""
    kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    gradient = np.linalg.norm(cv2.morphologyEx(lab, cv2.MORPH_GRADIENT, kernel), axis=2)
    is_uniform = foreground_mask & (
        (gradient < 2.5) | (gradient < np.minimum(14, cv2.erode(gradient, np.ones((5, 5))) + 0.5))
    )
    # Grain and halftone have no uniform region.
    is_uniform[4::8, 4::8] |= (foreground_mask & ~dilate_mask(is_uniform, 8))[4::8, 4::8]
    is_uniform[::_TILE_SIDE_PX] = is_uniform[:, ::_TILE_SIDE_PX] = False
    background_label, seeds = cv2.connectedComponents(is_uniform.view(np.uint8), connectivity=4)
    seeds[~foreground_mask] = background_label
    labels = cv2.watershed(np.pad(pixels[..., :3], ((1, 1), (1, 1), (0, 0)), "edge"), np.pad(seeds, 1))[1:-1, 1:-1]
    labels[labels == background_label] = -1
    unlabeled_components = np.asarray(
        cv2.connectedComponents((foreground_mask & ~dilate_mask(labels > 0, 2)).view(np.uint8))[1], np.intp
    )
    return _refine_boundaries(
        np.where(unlabeled_components > 0, unlabeled_components + background_label, labels.clip(0)),
        lab,
        foreground_mask,
    )


def _refine_boundaries(labels: IndexArray, lab: FloatArray, foreground_mask: BinaryMask) -> IndexArray:
    """Assign each boundary pixel to the neighboring superpixel of the most similar color.

    The watershed's boundaries are jagged, and it leaves its ridge pixels unlabeled.
    """
    padded, colors = np.pad(labels, 1), np.pad(lab, ((1, 1), (1, 1), (0, 0))).reshape(-1, 3)
    flat_labels, offsets = padded.ravel(), _NEIGHBOR_OFFSETS @ (padded.shape[1], 1)
    means = build_averaging_matrix(flat_labels, np.ones(len(flat_labels))) @ colors
    means[0] = 1e6
    foreground_indices = np.flatnonzero(np.pad(foreground_mask, 1))
    for _ in range(3):
        boundary_indices = foreground_indices[
            (flat_labels[foreground_indices] == 0)
            | (flat_labels[foreground_indices + 1] != flat_labels[foreground_indices - 1])
            | (flat_labels[foreground_indices + offsets[3]] != flat_labels[foreground_indices + offsets[4]])
        ]
        neighbor_labels = flat_labels[boundary_indices[:, None] + offsets]
        differences = means[neighbor_labels] - colors[boundary_indices, None]
        flat_labels[boundary_indices] = neighbor_labels[
            np.arange(len(boundary_indices)), np.einsum("nkc,nkc->nk", differences, differences).argmin(axis=1)
        ]
    return padded[1:-1, 1:-1]


def _compute_line_strength(lightness: FloatArray) -> FloatArray:
    width = 2 * max(1, round(max(lightness.shape) / 170)) + 1
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))
    closed = cv2.morphologyEx(lightness, cv2.MORPH_CLOSE, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(70,))
    return np.asarray((closed - lightness) / (closed + 16))


def _find_adjacent_pairs(labels: IndexArray, count: int) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Return both labels of each adjacent pair of superpixels, and their border length in pixels."""
    first = np.r_[labels[1:].ravel(), labels[:, 1:].ravel()]
    second = np.r_[labels[:-1].ravel(), labels[:, :-1].ravel()]
    low, high = np.minimum(first, second), np.maximum(first, second)
    pairs, lengths = np.unique((low * count + high)[(low != high) & (low >= 0)], return_counts=True)
    return pairs // count, pairs % count, lengths
