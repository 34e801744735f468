"""Foreground segmentation: separate a figure from its background and margins."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import ByteArray
from judgekit.imaging.transforms import Mask, Pixels, Rgb, get_size, resize_mask

type SegmentationMethod = Literal["alpha", "mask", "plain background", "estimated", "not possible"]
type Window = tuple[slice, slice]

GREY: Rgb = (128, 128, 128)

_MARGIN_TOLERANCE_LEVELS = 4  # of 255; a canvas margin has only encoding noise
_BACKGROUND_TOLERANCE_LEVELS = 12  # a background may have been JPEG-compressed several times
_MIN_COMPONENT_FRACTION = 0.002  # of the area of the largest connected component


@dataclass(frozen=True)
class Figure:
    """A figure separated from its background."""

    # opaque; on gray and cropped to the figure, or the entire image if segmentation failed
    pixels: Pixels
    mask: Mask  # the size of `pixels`; all ones if segmentation failed
    segmentation_method: SegmentationMethod
    origin: tuple[int, int] = (0, 0)  # (x, y) of the top left corner in the source image


def compute_foreground_mask(pixels: Pixels) -> Mask | None:
    """Return the figure's mask, from alpha or a plain background. None for a scene or an empty image."""
    return _segment_foreground(pixels)[0]


def isolate_figure(pixels: Pixels, mask: Mask | None = None) -> Figure:
    """Return the figure on gray. `mask` may have any size; if it is None or empty, the foreground is segmented."""
    method: SegmentationMethod = "mask"
    if mask is None or not (mask > 0.5).any():
        mask, method, image_window = _segment_foreground(pixels)
        if mask is None:
            mask = np.zeros(pixels.shape[:2], np.float32)
            mask[image_window] = 1
    elif get_size(mask) != get_size(pixels):
        mask = resize_mask(mask, get_size(pixels))
    return composite_on_grey(pixels, mask, method)


def composite_on_grey(pixels: Pixels, mask: Mask, method: SegmentationMethod) -> Figure:
    """Crop to the bounding box of `mask`, and blend the masked pixels onto `GREY`."""
    window = _compute_bounding_window((mask >= mask.max() / 2).view(np.uint8))
    pixels = np.ascontiguousarray(pixels[window])
    mask = np.minimum(mask[window], pixels[..., 3] / np.float32(255), dtype=np.float32)
    blended = np.asarray(cv2.blendLinear(pixels, np.full_like(pixels, GREY[0]), mask, 1 - mask), np.uint8)
    blended[..., 3] = 255
    return Figure(blended, mask, method, (window[1].start, window[0].start))


def _segment_foreground(pixels: Pixels) -> tuple[Mask | None, SegmentationMethod, Window]:
    """Return the mask, the segmentation method, and the window of the image inside any margins."""
    image_window: Window = slice(0, pixels.shape[0]), slice(0, pixels.shape[1])
    alpha = np.asarray(cv2.extractChannel(pixels, 3), np.uint8)
    opaque = (alpha > 127).view(np.uint8)
    if not opaque.any():
        return None, "not possible", image_window
    if not opaque.all():
        if (content_window := _find_content_window(opaque)) is None:
            return np.divide(alpha, 255, dtype=np.float32), "alpha", image_window
        image_window = content_window
    # Two passes, because the image on a canvas may have a border as well.
    for _ in range(2):
        inner = pixels[image_window]
        content_window = _find_content_window(
            1 - _match_color(inner, np.median(inner[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0), _MARGIN_TOLERANCE_LEVELS)
        )
        if content_window is None:
            break
        image_window = (
            _compose_slices(image_window[0], content_window[0]),
            _compose_slices(image_window[1], content_window[1]),
        )
    figure = _segment_plain_background(pixels[image_window])
    if figure is None:
        return None, "not possible", image_window
    mask = np.zeros(pixels.shape[:2], np.float32)
    mask[image_window] = figure
    return mask, "plain background", image_window


def _find_content_window(content: ByteArray) -> Window | None:
    """Return the window of `content` if it is a filled rectangle inside margins: a framed image, not a figure."""
    rows, columns = _compute_bounding_window(content)
    height, width = rows.stop - rows.start, columns.stop - columns.start
    inset = max(content.shape) // 128 + 1  # skips the blur and ringing at the image's edge
    if (height, width) == content.shape or min(height, width) < 8 * inset:
        return None
    window = slice(rows.start + inset, rows.stop - inset), slice(columns.start + inset, columns.stop - inset)
    fill_fractions = [edge.mean() for edge in _get_edges(content[window])]
    return window if min(fill_fractions) > 0.6 and np.mean(fill_fractions) > 0.9 else None


def _segment_plain_background(pixels: Pixels) -> ByteArray | None:
    """Return the mask left by flood-filling the dominant border color. Enclosed areas of that color are foreground."""
    color = np.median(np.concatenate(_get_edges(pixels)), axis=0)
    background = _match_color(pixels, color, _BACKGROUND_TOLERANCE_LEVELS)
    if np.mean([edge.mean() for edge in _get_edges(background)]) < 0.6:
        return None
    if np.count_nonzero(_match_color(pixels, color, _MARGIN_TOLERANCE_LEVELS)) < 0.75 * np.count_nonzero(background):
        return None  # a gradient, such as a sky or a wall, would leave a ragged mask
    filled = np.pad(background, 1, constant_values=1)
    cv2.floodFill(filled, None, (0, 0), (2,))
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats((filled[1:-1, 1:-1] != 2).view(np.uint8))
    if label_count == 1:
        return None
    areas = stats[:, cv2.CC_STAT_AREA]
    is_foreground = areas >= _MIN_COMPONENT_FRACTION * areas[1:].max()
    is_foreground[0] = False
    return np.asarray(is_foreground.view(np.uint8).take(np.asarray(labels, np.int32)))


def _match_color(pixels: Pixels, color: NDArray[np.floating], tolerance: int) -> ByteArray:
    channel_tolerances = np.array([tolerance, tolerance, tolerance, 255.0])
    return np.asarray(cv2.inRange(pixels, color - channel_tolerances, color + channel_tolerances) > 0).view(np.uint8)


def _get_edges(array: ByteArray) -> list[ByteArray]:
    return [array[0], array[-1], array[:, 0], array[:, -1]]


def _compute_bounding_window(content: ByteArray) -> Window:
    left, top, width, height = cv2.boundingRect(content)
    return slice(top, top + height), slice(left, left + width)


def _compose_slices(outer: slice, inner: slice) -> slice:
    return slice(outer.start + inner.start, outer.start + inner.stop)
