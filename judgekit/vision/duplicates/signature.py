"""A 12 KB perceptual signature of an image: its figure's box on the canvas, and the figure's colors on a grid."""

import zlib
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import ByteArray
from judgekit.imaging.transforms import Pixels
from judgekit.records.geometry import Box

type BoxArray = NDArray[np.float64]  # left, top, right, bottom, in pixels of the canvas
type AffineMatrix = NDArray[np.float64]  # 3 x 3, on homogeneous coordinates (x, y, 1)

GRID_SIDE_CELLS = 64  # along each side of the grid
INWARD_SIGNS = np.array([1, 1, -1, -1])  # the inward direction of each edge of a box
_MIN_SEARCH_SIDE_PX = 256  # the smallest size at which the figure's box is searched for
# The range of levels in a row or column at which the figure may begin, and at which it certainly has.
_LOW_CONTRAST_LEVELS, _HIGH_CONTRAST_LEVELS = 16, 64
_HEADER_LENGTH, _STRIP_COUNT = 16, 16  # floats, then checksums, that precede the grid


@dataclass(frozen=True)
class ImageSignature:
    """The geometry and coarse colors of an image on a canvas."""

    canvas_side_px: float
    image_box: BoxArray
    figure_box: BoxArray  # everything but the uniform margins
    high_contrast_box: BoxArray  # without faint edges, which compression may keep or lose
    background_color: NDArray[np.float64]
    color_grid: ByteArray  # RGB, over `figure_box`
    strip_checksums: tuple[int, ...] = ()  # CRC-32 of horizontal strips, from the top

    def to_bytes(self) -> bytes:
        """Serialize the signature. The result is stored, so a format change needs a new `detector.CACHE_VERSION`."""
        header = np.concatenate(
            [[self.canvas_side_px], self.image_box, self.figure_box, self.high_contrast_box, self.background_color]
        )
        return (
            header.astype("<f4").tobytes() + np.array(self.strip_checksums, "<u4").tobytes() + self.color_grid.tobytes()
        )

    @staticmethod
    def from_bytes(packed: bytes) -> ImageSignature:
        """Parse the output of `to_bytes`."""
        header = np.frombuffer(packed, "<f4", _HEADER_LENGTH).astype(np.float64)
        grid = np.frombuffer(packed, np.uint8, offset=4 * (_HEADER_LENGTH + _STRIP_COUNT)).reshape(
            GRID_SIDE_CELLS, GRID_SIDE_CELLS, 3
        )
        checksums = tuple(np.frombuffer(packed, "<u4", _STRIP_COUNT, 4 * _HEADER_LENGTH).tolist())
        return ImageSignature(header[0], header[1:5], header[5:9], header[9:13], header[13:], grid, checksums)

    def flip_horizontally(self) -> ImageSignature:
        """Return the signature of the mirrored canvas, without checksums."""
        boxes = (
            box[[2, 1, 0, 3]] * [-1, 1, -1, 1] for box in (self.image_box, self.figure_box, self.high_contrast_box)
        )
        image_box, figure_box, high_contrast_box = (
            box + np.array([self.canvas_side_px, 0, self.canvas_side_px, 0]) for box in boxes
        )
        return ImageSignature(
            self.canvas_side_px,
            image_box,
            figure_box,
            high_contrast_box,
            self.background_color,
            np.ascontiguousarray(self.color_grid[:, ::-1]),
        )


def compute_signature(canvas_pixels: Pixels, box: Box) -> ImageSignature:
    """Return the signature of the image that occupies `box` on the canvas."""
    left, top, right, bottom = box
    pyramid = [canvas_pixels[top:bottom, left:right]]
    while max(pyramid[-1].shape) >= 2 * _MIN_SEARCH_SIDE_PX and min(pyramid[-1].shape[:2]) > 1:
        # A factor of 2 is OpenCV's fastest resize.
        height, width = (side // 2 * 2 for side in pyramid[-1].shape[:2])
        half = cv2.resize(pyramid[-1][:height, :width], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        pyramid.append(np.asarray(half, np.uint8))
    coarsest, step = pyramid[-1], 2 ** (len(pyramid) - 1)
    planes = np.stack(cv2.split(coarsest)[:3])
    figure_box = _trim_margins(planes, (0, 0, coarsest.shape[1], coarsest.shape[0]), _LOW_CONTRAST_LEVELS)
    high_contrast_box = _trim_margins(planes, figure_box, _HIGH_CONTRAST_LEVELS)

    finer_levels = 0  # a small figure needs a finer pyramid level to fill the grid
    while (
        finer_levels + 1 < len(pyramid)
        and max(figure_box[2] - figure_box[0], figure_box[3] - figure_box[1]) << finer_levels < 2 * GRID_SIDE_CELLS
    ):
        finer_levels += 1
    x0, y0, x1, y1 = (edge << finer_levels for edge in figure_box)
    grid = cv2.resize(
        pyramid[-1 - finer_levels][y0:y1, x0:x1], (GRID_SIDE_CELLS, GRID_SIDE_CELLS), interpolation=cv2.INTER_AREA
    )
    origin = np.array([left, top, left, top], np.float64)
    return ImageSignature(
        len(canvas_pixels),
        np.array(box, np.float64),
        origin + np.array(figure_box) * step,
        origin + np.array(high_contrast_box) * step,
        _estimate_background_color(planes),
        np.asarray(cv2.cvtColor(grid, cv2.COLOR_RGBA2RGB), np.uint8),
        tuple(zlib.crc32(strip.data) for strip in np.array_split(planes[1], _STRIP_COUNT)),
    )


def compute_box_transform(source: BoxArray, target: BoxArray) -> AffineMatrix:
    """Return the scaling and translation that maps the box `source` onto `target`."""
    scale_x, scale_y = (target[2:] - target[:2]) / (source[2:] - source[:2])
    return np.array(
        [[scale_x, 0, target[0] - scale_x * source[0]], [0, scale_y, target[1] - scale_y * source[1]], [0, 0, 1]]
    )


def transform_box(box: BoxArray, matrix: AffineMatrix) -> BoxArray:
    """Return `box` with `matrix` applied to its top left and bottom right corners."""
    return np.asarray((box.reshape(2, 2) @ matrix[:2, :2].T + matrix[:2, 2]).ravel())


def _trim_margins(planes: ByteArray, box: tuple[int, ...], tolerance_levels: int) -> tuple[int, ...]:
    """Return `box` without uniform outer rows and columns. Trimming repeats, since it can leave others uniform."""
    for _ in range(3):
        left, top, right, bottom = box
        inside = planes[:, top:bottom, left:right]
        columns, rows = (np.flatnonzero(np.ptp(inside, axis=axis).max(axis=0) > tolerance_levels) for axis in (1, 2))
        if not (len(columns) and len(rows)):
            break
        trimmed = left + int(columns[0]), top + int(rows[0]), left + int(columns[-1]) + 1, top + int(rows[-1]) + 1
        if trimmed == box or min(trimmed[2] - trimmed[0], trimmed[3] - trimmed[1]) < 8:
            break
        box = trimmed
    return box


def _estimate_background_color(planes: ByteArray) -> NDArray[np.float64]:
    """Return the modal color along the image's edge. The median would fail where the figure covers most of the edge."""
    edge = np.concatenate([planes[:, 0], planes[:, -1], planes[:, :, 0], planes[:, :, -1]], axis=1)
    brightness_bins = edge.sum(axis=0) // 8
    return np.asarray(
        edge[:, abs(brightness_bins.astype(int) - np.bincount(brightness_bins.astype(int)).argmax()) <= 1].mean(axis=1)
    )
