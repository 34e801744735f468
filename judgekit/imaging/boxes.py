"""Arithmetic on (left, top, right, bottom) pixel boxes."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.records.geometry import Box


def round_box(edges: ArrayLike) -> Box:
    """Return four edges rounded to integers."""
    left, top, right, bottom = map(int, np.round(np.asarray(edges, float)))
    return left, top, right, bottom


def to_pixel_box(box: tuple[float, float, float, float], image_size: tuple[int, int]) -> Box:
    """Convert a user's box to pixels. If no value exceeds 1, the values are fractions of `image_size`."""
    width, height = image_size if max(box) <= 1 else (1, 1)
    return round(box[0] * width), round(box[1] * height), round(box[2] * width), round(box[3] * height)


def crop_to_box[T: np.generic](image: NDArray[T], box: Box) -> NDArray[T]:
    """Return the part of `image` inside `box` as a contiguous array."""
    return np.ascontiguousarray(image[box[1] : box[3], box[0] : box[2]])


def translate_box(box: Box, offset: tuple[float, float], scale: float = 1) -> Box:
    """Return `box` translated by the (x, y) `offset` and then scaled about the origin."""
    return round_box(np.add(box, offset * 2) * scale)


def expand_box(box: Box, margin_fraction: float, image_size: tuple[int, int]) -> Box:
    """Return `box` expanded on all sides by `margin_fraction` of its longer side, clipped to `image_size`."""
    margin = margin_fraction * max(box[2] - box[0], box[3] - box[1])
    return round_box(np.clip(np.add(box, [-margin, -margin, margin, margin]), 0, image_size * 2))


def compute_box_containment(inner: Box, outer: Box) -> float:
    """Return the fraction of the area of `inner` that lies in `outer`."""
    width, height = (max(0, min(inner[axis + 2], outer[axis + 2]) - max(inner[axis], outer[axis])) for axis in (0, 1))
    return width * height / max(1, (inner[2] - inner[0]) * (inner[3] - inner[1]))


def intersect_boxes(first: Box, second: Box) -> Box | None:
    """Return the intersection of two boxes, or None if it is empty."""
    left, top = max(first[0], second[0]), max(first[1], second[1])
    right, bottom = min(first[2], second[2]), min(first[3], second[3])
    return (left, top, right, bottom) if left < right and top < bottom else None


def compute_enclosing_box(boxes: Iterable[Box], margin: int = 0) -> Box:
    """Return the smallest box that contains all `boxes`, extended by `margin` pixels on each side."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts) - margin, min(tops) - margin, max(rights) + margin, max(bottoms) + margin


def get_box_size(box: Box) -> tuple[int, int]:
    """Return the (width, height) of `box`."""
    return box[2] - box[0], box[3] - box[1]


def to_relative_box(box: Box, origin: Box | tuple[int, int]) -> Box:
    """Return `box` in coordinates relative to the top left corner of `origin`."""
    return box[0] - origin[0], box[1] - origin[1], box[2] - origin[0], box[3] - origin[1]


def to_slices(box: Box) -> tuple[slice, slice]:
    """Return the (row, column) slices that select `box` in an array."""
    return slice(box[1], box[3]), slice(box[0], box[2])
