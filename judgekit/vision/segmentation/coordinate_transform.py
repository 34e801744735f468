"""Convert between source pixels and the working image, a cropped and downscaled copy of the figure."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from judgekit.imaging.arrays import BinaryMask
from judgekit.imaging.foreground import compute_foreground_mask
from judgekit.imaging.morphology import dilate_mask, feather_mask
from judgekit.imaging.transforms import Mask, Pixels, compute_fitted_size, get_size, resize_image, resize_mask
from judgekit.records.errors import make_input_error

_MAX_WORKING_SIDE_PX = 768
_MAX_WORKING_AREA_PX = 330_000
_MAX_FEATHERED_SIDE_PX = 1600  # in a larger figure, a one-pixel fringe is invisible


class CoordinateTransform:
    """Holds the working image, `pixels`, and maps points and masks to and from it.

    The constructor raises InputError if the source image is empty.
    """

    def __init__(self, pixels: Pixels) -> None:
        foreground = compute_foreground_mask(pixels)
        self.is_scene = foreground is None
        figure_mask = pixels[..., 3] > 127 if foreground is None else foreground > 0.5
        if not figure_mask.any():
            raise make_input_error("the picture is empty, so it has no parts")
        self._visible_mask = pixels[..., 3] > 0 if foreground is None else foreground > 0
        self._source_shape = figure_mask.shape
        background_samples = pixels[::8, ::8][~self._visible_mask[::8, ::8] & (pixels[::8, ::8, 3] > 127)]
        # None unless the background is uniform.
        self.background_color = tuple(np.median(background_samples[:, :3], axis=0)) if len(background_samples) else None
        left, top, width, height = cv2.boundingRect(self._visible_mask.view(np.uint8))
        self._crop_slices = slice(top, top + height), slice(left, left + width)
        self._source_crop = pixels[self._crop_slices]
        self._block_size_px = detect_pixel_block_size(self._source_crop)
        if self._block_size_px > 1 and max(width, height) <= _MAX_WORKING_SIDE_PX * self._block_size_px:
            self.pixels = np.ascontiguousarray(self._source_crop[:: self._block_size_px, :: self._block_size_px])
        else:
            longest_side_px = max(width, height) * min(1, (_MAX_WORKING_AREA_PX / (width * height)) ** 0.5)
            self.pixels = resize_image(
                self._source_crop,
                compute_fitted_size((width, height), min(_MAX_WORKING_SIDE_PX, round(longest_side_px))),
            )
        coverage = self.to_working_mask(figure_mask)
        self.foreground_mask: BinaryMask = coverage >= coverage.max() / 2
        self._nearest_foreground = tuple(
            distance_transform_edt(~self.foreground_mask, return_distances=False, return_indices=True)
        )

    def to_working_mask(self, mask: Mask | BinaryMask) -> Mask:
        """Crop and resize a source-size mask to the working image. Raises InputError if `mask` has another size."""
        if mask.shape != self._source_shape:
            message = "the mask is {1} x {0}, but its picture is {3} x {2}"
            raise make_input_error(message.format(*mask.shape[:2], *self._source_shape))
        return resize_mask(np.asarray(mask[self._crop_slices], np.float32), get_size(self.pixels))

    def to_working_point(self, x: float, y: float) -> tuple[int, int] | None:
        """Return the working (x, y) of the foreground pixel nearest a source point, or None on empty background.

        Raises InputError if the point is outside the source image.
        """
        height, width = self._source_shape
        if not (0 <= x < width and 0 <= y < height):
            raise make_input_error(f"the click at {x:g}, {y:g} is outside the picture, which is {width} x {height}")
        if not self._visible_mask[int(y), int(x)]:
            return None
        row, column = (
            int((coordinate - span.start) * size / (span.stop - span.start))
            for coordinate, span, size in zip((y, x), self._crop_slices, self.foreground_mask.shape, strict=True)
        )
        return int(self._nearest_foreground[1][row, column]), int(self._nearest_foreground[0][row, column])

    def to_source_mask(self, working_mask: BinaryMask, excluded_mask: BinaryMask) -> Mask:
        """Return `working_mask` at source size, with a feathered edge that does not extend into `excluded_mask`."""
        source_mask, mask = self._upscale_mask(working_mask), np.zeros(self._source_shape, np.float32)
        if self._block_size_px == 1 and max(source_mask.shape) <= _MAX_FEATHERED_SIDE_PX:
            allowed = self._visible_mask[self._crop_slices] & (source_mask | ~self._upscale_mask(excluded_mask))
            mask[self._crop_slices] = feather_mask(np.ascontiguousarray(self._source_crop), source_mask) * allowed
        else:
            mask[self._crop_slices] = source_mask
        return mask

    def _upscale_mask(self, working_mask: BinaryMask) -> BinaryMask:
        working_mask, size = working_mask[self._nearest_foreground], get_size(self._source_crop)
        source_mask = cv2.resize(working_mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT).view(
            np.bool_
        )
        if self._block_size_px == 1 and size != get_size(self.pixels):
            self._refine_edge(source_mask, working_mask)
        return np.asarray(source_mask & self._visible_mask[self._crop_slices])

    def _refine_edge(self, source_mask: BinaryMask, working_mask: BinaryMask) -> None:
        """Relabel each edge pixel of `source_mask` in place, from the nearby working pixel closest in color."""
        edge = (
            dilate_mask(working_mask, 1) & dilate_mask(~working_mask, 1) & dilate_mask(self.foreground_mask, 1)
        ).view(np.uint8)
        coordinates = np.argwhere(cv2.resize(edge, source_mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT))
        working_coordinates = ((coordinates + 0.5) * working_mask.shape / source_mask.shape).astype(int)
        colors, min_distances = self._source_crop[*coordinates.T].astype(np.int16), np.full(len(coordinates), np.inf)
        for offset in np.argwhere(np.ones((3, 3))) - 1:
            neighbors = (working_coordinates + offset).clip(0, np.array(working_mask.shape) - 1)
            distances = abs(self.pixels[*neighbors.T] - colors).sum(axis=1) + 12 * abs(offset).sum()
            is_closer = distances < min_distances
            source_mask[*coordinates[is_closer].T], min_distances[is_closer] = (
                working_mask[*neighbors[is_closer].T],
                distances[is_closer],
            )


def detect_pixel_block_size(pixels: Pixels) -> int:
    """Return the scale factor of upscaled pixel art, or 1 for any other image."""
    packed_colors = np.ascontiguousarray(pixels).view(np.uint32)[..., 0] * (pixels[..., 3] > 0)
    changes = [np.flatnonzero((lines[1:] != lines[:-1]).any(axis=1)) + 1 for lines in (packed_colors, packed_colors.T)]
    if min(map(len, changes)) < 8:  # too few edges to infer a grid, as in a few solid rectangles
        return 1
    return int(np.gcd.reduce(np.concatenate([*changes, packed_colors.shape])))
