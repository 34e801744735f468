"""Linear probes on DINOv2 patch embeddings that classify each patch as head or not, and as figure or background."""

from functools import cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from judgekit.imaging.arrays import Embeddings, apply_sigmoid
from judgekit.imaging.foreground import Figure, composite_on_grey
from judgekit.imaging.transforms import Mask, Pixels, compute_fitted_size, flatten_alpha, get_size, resize_image
from judgekit.records.geometry import Box
from judgekit.vision.inference.encoders import ImageEncoder

PROBES_PATH = Path(__file__).with_name("probes.npz")  # see scripts/build_probes.py

_GRABCUT_SIDE_PX = 128  # the outline is computed at this size
_FIXED_LABEL_PROBABILITY = 0.85  # GrabCut cannot relabel a pixel whose class is at least this probable
_MIN_HEAD_AREA_PATCHES = 1.5
_MIN_COMPONENT_FRACTION = 0.25  # of the largest component's area


@cache
def _load_probe_weights() -> dict[str, Embeddings]:
    with PROBES_PATH.open("rb") as file:
        return dict(np.load(file))


def apply_probe(probe_name: Literal["head", "figure"], patches: Embeddings) -> Embeddings:
    """Return the probability that each row of `patches` belongs to a head or to a figure."""
    weights = _load_probe_weights()[probe_name]
    return np.asarray(apply_sigmoid(np.vecdot(patches, weights[:-1]) + weights[-1]), np.float32)


def find_head_boxes(probabilities: Mask, mask: Mask) -> list[Box]:
    """Return head boxes in the pixels of `mask`, largest first. `probabilities` is a coarser grid over `mask`."""
    head_mask = (cv2.resize(probabilities, get_size(mask), interpolation=cv2.INTER_LINEAR) > 0.5) & (mask > 0.5)
    components = sorted(
        cv2.connectedComponentsWithStats(head_mask.view(np.uint8))[2][1:].tolist(), key=lambda row: -row[4]
    )
    min_area = max(
        _MIN_HEAD_AREA_PATCHES * mask.size / probabilities.size,
        _MIN_COMPONENT_FRACTION * components[0][4] if components else 0,
    )
    return [
        (left, top, left + width, top + height) for left, top, width, height, area in components if area >= min_area
    ]


def remove_background(dinov2: ImageEncoder, pixels: Pixels) -> Figure | None:
    """Return the main subject of an image with a complex background, or None if there is none.

    The figure probe locates the subject coarsely, and GrabCut refines its outline by color.
    """
    pixels, config = flatten_alpha(pixels), dinov2.config
    _, patches = dinov2.encode_square(
        np.ascontiguousarray(resize_image(pixels, (config.input_side_px, config.input_side_px))[..., :3])
    )
    resized = np.ascontiguousarray(
        resize_image(pixels, compute_fitted_size(get_size(pixels), _GRABCUT_SIDE_PX))[..., :3]
    )
    probabilities = cv2.resize(apply_probe("figure", patches).reshape(config.grid_size, -1), get_size(resized))
    if (probabilities > 0.5).mean() < 0.02:
        return None
    grabcut_labels = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD, cv2.GC_FGD], np.uint8)
    labels = grabcut_labels[np.digitize(probabilities, [1 - _FIXED_LABEL_PROBABILITY, 0.4, _FIXED_LABEL_PROBABILITY])]
    if (probabilities < 0.4).mean() > 0.02:
        cv2.setRNGSeed(1)  # the seed is thread-local
        cv2.grabCut(resized, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK)
    foreground = (labels & 1) | (probabilities > 0.7)
    component_count, components, stats, _ = cv2.connectedComponentsWithStats(foreground)
    if component_count == 1:
        return None
    is_retained = stats[:, cv2.CC_STAT_AREA] >= _MIN_COMPONENT_FRACTION * stats[1:, cv2.CC_STAT_AREA].max()
    is_retained[0] = False
    mask = cv2.GaussianBlur(is_retained.astype(np.float32).take(components), (3, 3), 0)
    return composite_on_grey(pixels, np.asarray(cv2.resize(mask, get_size(pixels)), np.float32), "estimated")
