"""Precompute the features of one image, so that proposals and clicks are fast."""

from functools import cache
from threading import Lock

import numpy as np
from PIL import Image, ImageOps
from scipy import sparse

from judgekit.imaging.arrays import FloatArray, IndexArray
from judgekit.imaging.transforms import Mask, Pixels, flatten_alpha
from judgekit.records.errors import make_input_error
from judgekit.vision.inference.region_encoder import RegionEncoder
from judgekit.vision.inference.segmenter import Segmenter
from judgekit.vision.segmentation.coordinate_transform import CoordinateTransform
from judgekit.vision.segmentation.foreground_probability import estimate_foreground_probability
from judgekit.vision.segmentation.region_merging import (
    cluster_segments,
    merge_objects_into_parts,
    merge_superpixels,
    split_trim_by_neighbor,
)
from judgekit.vision.segmentation.sam_masks import MaskGrid, MaskPredictor
from judgekit.vision.segmentation.superpixels import SuperpixelMask, Superpixels
from judgekit.vision.segmentation.zero_shot_labels import classify_regions, compute_semantic_distances

_SEGMENTER_SIDE_PX = 448  # 672 takes over twice as long, and is no more accurate after five clicks
_SMALL_PART_FRACTION = 0.04  # of the figure
_BACKGROUND_RGB = (200, 200, 200)
_model_lock, _image_lock = Lock(), Lock()
_cached_images: list[PreparedImage] = []


class PreparedImage:
    """An image's superpixels, segments, objects and parts. It is immutable after construction, so thread-safe."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels, self.transform = pixels, CoordinateTransform(pixels)
        segmenter, self._encoder = load_segmentation_models()
        self.superpixels = superpixels = Superpixels(self.transform.pixels, self.transform.foreground_mask)

        model_input = Image.fromarray(flatten_alpha(self.transform.pixels, _BACKGROUND_RGB)).convert("RGB")
        margin = 0 if self.transform.is_scene else max(1, round(0.04 * superpixels.longest_side_px))
        self.mask_predictor = MaskPredictor(
            segmenter, ImageOps.expand(model_input, margin, _BACKGROUND_RGB), superpixels, margin
        )
        patch_grid = self._encoder.encode_patches(np.asarray(model_input))
        self._patch_features, self._sampling_matrix = (
            patch_grid.reshape(-1, patch_grid.shape[2]),
            superpixels.build_sampling_matrix(*patch_grid.shape[:2]),
        )

        self.mask_grid = MaskGrid(
            self.mask_predictor, superpixels, merge_superpixels(superpixels, superpixels.color_features).labels
        )
        self.segments = segments = merge_superpixels(
            superpixels, np.column_stack([superpixels.color_features, 10 * self.mask_grid.principal_components])
        )
        self.segment_label_probabilities = self.compute_label_probabilities(segments.labels)
        self.semantic_distances = compute_semantic_distances(self.segment_label_probabilities)
        foreground_probabilities = (
            estimate_foreground_probability(superpixels, self.mask_predictor, self.mask_grid, segments)
            if self.transform.is_scene
            else np.ones(superpixels.count)
        )
        mask_distances = self.mask_grid.compute_jaccard_distances(
            segments.compute_means(self.mask_grid.mask_probabilities.T)
        )
        segment_objects, self.merge_distances = cluster_segments(
            superpixels, segments, 0.55 * mask_distances + 0.9 * self.semantic_distances, foreground_probabilities
        )
        self.object_labels = segment_objects[segments.labels]
        self.is_character = (
            np.bincount(self.object_labels, superpixels.area_fractions * (foreground_probabilities - 0.5)) > 0
        )[self.object_labels]
        part_labels = merge_objects_into_parts(
            superpixels,
            segments,
            self.object_labels,
            self.compute_label_probabilities(self.object_labels),
            self.is_character,
        )
        self.part_labels = split_trim_by_neighbor(
            superpixels, part_labels, self.compute_label_probabilities(part_labels)
        )

    def to_source_mask(self, selection: SuperpixelMask) -> Mask:
        """Return the source-size mask of the superpixels in `selection`.

        The feathered edge excludes small neighboring parts, where a recolor would change enough pixels to count as
        drift.
        """
        is_small = (np.bincount(self.part_labels, self.superpixels.area_fractions) < _SMALL_PART_FRACTION)[
            self.part_labels
        ]
        return self.transform.to_source_mask(
            self.superpixels.to_pixel_mask(selection), self.superpixels.to_pixel_mask(is_small & ~selection)
        )

    def compute_label_probabilities(self, region_labels: IndexArray) -> FloatArray:
        """Return label probabilities of shape (regions, len(LABELS)), given each superpixel's region.

        A model patch that several regions share has a lower weight.
        """
        membership = sparse.csr_array((self.segments.weights, (region_labels, np.arange(self.superpixels.count))))
        coverage = (membership @ self._sampling_matrix).toarray()
        weights = coverage**2 / (coverage.sum(axis=0) + 1e-12) + 1e-30
        weights /= weights.sum(axis=1, keepdims=True)
        return classify_regions(self._encoder.embed_regions(weights.astype(np.float32) @ self._patch_features))


def load_segmentation_models() -> tuple[Segmenter, RegionEncoder]:
    """Return the process-wide segmenter and region encoder, loading them on first use."""
    with _model_lock:
        return _load_cached_models()


@cache
def _load_cached_models() -> tuple[Segmenter, RegionEncoder]:
    return Segmenter(_SEGMENTER_SIDE_PX), RegionEncoder()


def prepare_image(pixels: Pixels) -> PreparedImage:
    """Return the `PreparedImage` of `pixels`. Raises InputError unless it is a non-empty uint8 RGBA array.

    The most recent image is cached, and a concurrent call for it waits for the first call.
    """
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 4 or not pixels.size:
        raise make_input_error(
            f"pixels must be a non-empty uint8 RGBA array, not {pixels.dtype} of shape {pixels.shape}"
        )
    with _image_lock:
        if not (_cached_images and np.array_equal(_cached_images[0].pixels, pixels)):
            _cached_images.clear()
            _cached_images.append(PreparedImage(pixels.copy() if pixels.flags.writeable else pixels))
        return _cached_images[0]
