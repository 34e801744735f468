"""Compute a figure's embedding: DINOv2 locates the head, and each model encodes the whole figure and the head."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import Embeddings
from judgekit.imaging.boxes import crop_to_box, expand_box, translate_box
from judgekit.imaging.foreground import GREY, Figure
from judgekit.imaging.transforms import Mask, Pixels, compute_fitted_size, get_size
from judgekit.records.geometry import Box
from judgekit.vision.inference.encoders import ImageEncoder, letterbox_array, resize_array
from judgekit.vision.recognition.embedding import FigureEmbedding
from judgekit.vision.recognition.probes import apply_probe, find_head_boxes

_HEAD_GRID_SIZE = 10  # patches per side
_MIN_PATCH_COVERAGE = 0.02  # DINOv2 is as accurate without the empty patches, in half the time. SigLIP is not.


@dataclass(frozen=True)
class EncodedCrop:
    """A crop letterboxed into a square, with its DINOv2 features."""

    square: NDArray[np.uint8]
    mask: Mask
    patch_coverage: Mask  # foreground fraction of each patch
    patch_mask: NDArray[np.bool]
    global_embedding: Embeddings
    patch_embeddings: Embeddings  # one row per patch in `patch_mask`


def encode_masked_crop(dinov2: ImageEncoder, pixels: Pixels, mask: Mask, grid_size: int) -> EncodedCrop:
    """Letterbox `pixels` into a square of `grid_size` patches per side, and encode the patches that `mask` covers."""
    side_px = grid_size * dinov2.config.patch_size_px
    square = np.ascontiguousarray(letterbox_array(pixels, side_px, GREY)[..., :3])
    mask = letterbox_array(mask, side_px, (0,)).clip(1e-6, 1)
    coverage = np.asarray(cv2.resize(mask, (grid_size, grid_size), interpolation=cv2.INTER_AREA), np.float32)
    patch_mask = coverage >= min(_MIN_PATCH_COVERAGE, float(coverage.max()))
    return EncodedCrop(square, mask, coverage, patch_mask, *dinov2.encode_square(square, patch_mask))


def extract_dinov2_features(dinov2: ImageEncoder, figure: Figure, face_box: Box | None) -> tuple[FigureEmbedding, Box]:
    """Return the figure's embedding without SigLIP features, and its head box in the figure's pixels.

    `face_box` selects the head when the figure may contain several.
    """
    figure_crop = encode_masked_crop(dinov2, figure.pixels, figure.mask, dinov2.config.grid_size)
    head_boxes = _locate_heads(figure_crop, get_size(figure.mask), face_box)
    head_box = head_boxes[0] if head_boxes else (0, 0, *get_size(figure.mask))
    head_crop = (
        encode_masked_crop(
            dinov2, crop_to_box(figure.pixels, head_box), crop_to_box(figure.mask, head_box), _HEAD_GRID_SIZE
        )
        if head_boxes
        else figure_crop
    )

    lab = cv2.cvtColor(head_crop.square / np.float32(255), cv2.COLOR_RGB2Lab) * head_crop.mask[..., None]
    weighted_lab = cv2.resize(lab, head_crop.patch_coverage.shape, interpolation=cv2.INTER_AREA)
    coverage = head_crop.patch_coverage[head_crop.patch_mask]
    weights = coverage * (np.maximum(apply_probe("head", head_crop.patch_embeddings), 0.05) if head_boxes else 1)
    embedding = FigureEmbedding(
        found=figure.segmentation_method,
        heads=len(head_boxes),
        richness=_compute_color_entropy(figure),
        dinov2=np.stack([figure_crop.global_embedding, head_crop.global_embedding]),
        siglip=np.empty((2, 0), np.float32),
        patches=np.round(
            127 * head_crop.patch_embeddings / np.abs(head_crop.patch_embeddings).max(axis=1, keepdims=True)
        ).astype(np.int8),
        lab=np.asarray(weighted_lab[head_crop.patch_mask] / coverage[:, None], np.float32),
        shares=np.asarray(weights / weights.sum(), np.float32),
    )
    return embedding, head_box


def add_siglip_features(
    siglip: ImageEncoder, figure: Figure, embedding: FigureEmbedding, head_box: Box
) -> FigureEmbedding:
    """Return a copy of `embedding` with the SigLIP embeddings of the whole figure and of `head_box`."""
    square = resize_array(crop_to_box(figure.pixels, head_box), (_HEAD_GRID_SIZE * siglip.config.patch_size_px,) * 2)[
        ..., :3
    ]
    return replace(embedding, siglip=np.stack([siglip.embed_image(figure.pixels), siglip.encode_square(square)[0]]))


def _locate_heads(figure_crop: EncodedCrop, size: tuple[int, int], face_box: Box | None) -> list[Box]:
    """Return the head boxes, largest first, in the pixels of a figure of `size` (width, height)."""
    probabilities = np.zeros_like(figure_crop.patch_coverage)
    probabilities[figure_crop.patch_mask] = apply_probe("head", figure_crop.patch_embeddings)
    probabilities = np.where(figure_crop.patch_mask, probabilities, cv2.dilate(probabilities, np.ones((3, 3))))
    scale, margins = max(size) / len(figure_crop.mask), ((max(size) - size[0]) / 2, (max(size) - size[1]) / 2)
    mask = figure_crop.mask
    if face_box:
        left, top, right, bottom = expand_box(translate_box(face_box, margins, 1 / scale), 0.6, get_size(mask))
        mask = np.zeros_like(mask)
        mask[top:bottom, left:right] = figure_crop.mask[top:bottom, left:right]
    inverse_offset = -margins[0] / scale, -margins[1] / scale
    boxes = [
        expand_box(translate_box(box, inverse_offset, scale), 0.06, size)
        for box in find_head_boxes(probabilities, mask)
    ]
    return [box for box in boxes if box[0] < box[2] and box[1] < box[3]]


def _compute_color_entropy(figure: Figure) -> float:
    size = compute_fitted_size(get_size(figure.mask), 96)
    pixels, mask = (cv2.resize(array, size, interpolation=cv2.INTER_NEAREST) for array in (figure.pixels, figure.mask))
    colors = pixels[mask >= mask.max() / 2, :3].astype(int) // 8
    frequencies = np.unique(colors @ [1024, 32, 1], return_counts=True)[1] / len(colors)
    return float(-(frequencies * np.log(frequencies)).sum())
