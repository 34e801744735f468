"""An image downscaled for color measurement, and the alignment of two such images by their edges."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import BinaryMask
from judgekit.imaging.color import Lab, to_lab
from judgekit.imaging.foreground import compute_foreground_mask
from judgekit.imaging.morphology import compute_flatness
from judgekit.imaging.transforms import Mask, Pixels, compute_fitted_size, flatten_alpha, get_size, resize_mask

WORKING_SIZE_PX = 256
BAND_COUNT = 8  # horizontal bands over the figure's height
_MIN_PARALLEL_COSINE = 0.94  # gradients within 20 degrees
_MIN_EDGE_GRADIENT = 48  # the Sobel response to a step of 12 gray levels, well above JPEG noise in flat color


class WorkingImage:
    """An opaque image whose longer side is `WORKING_SIZE_PX`, with its edges and foreground."""

    def __init__(self, pixels: Pixels, size_reference: WorkingImage | None = None) -> None:
        """Downscale `pixels`. If its size is then within 1 pixel of `size_reference`, it gets exactly that size."""
        size = compute_fitted_size(get_size(pixels), WORKING_SIZE_PX)
        if size_reference and max(abs(size[0] - size_reference.size[0]), abs(size[1] - size_reference.size[1])) <= 1:
            size = size_reference.size
        self.size: tuple[int, int] = size
        self.pixels: Pixels = np.asarray(
            cv2.resize(flatten_alpha(pixels), size, interpolation=cv2.INTER_AREA), np.uint8
        )
        self.flatness = compute_flatness(self.pixels)
        gray = cv2.cvtColor(self.pixels, cv2.COLOR_RGBA2GRAY)
        self.gradient = cv2.Sobel(gray, cv2.CV_32F, 1, 0), cv2.Sobel(gray, cv2.CV_32F, 0, 1)
        self.gradient_magnitude = cv2.magnitude(*self.gradient)
        self.edge_mask: BinaryMask = self.gradient_magnitude > _MIN_EDGE_GRADIENT

    def to_binary_mask(self, mask: Mask) -> BinaryMask:
        """Return `mask` at the working size, without background. A thin or faint mask keeps its strongest part."""
        resized = resize_mask(mask, self.size)
        inside: BinaryMask = resized > 0.8 * resized.max()
        on_foreground = inside & self.foreground_mask
        # White clothes without an outline are segmented as background; the mask then takes precedence.
        return on_foreground if on_foreground.any() else inside

    @cached_property
    def foreground_mask(self) -> BinaryMask:
        """Return the figure's mask, or all true if segmentation fails."""
        mask = compute_foreground_mask(self.pixels)
        return mask > 0.5 if mask is not None and mask.max() > 0.5 else np.ones(self.edge_mask.shape, bool)

    @cached_property
    def foreground_indexes(self) -> NDArray[np.intp]:
        """Return the figure's pixels as indexes into the flattened image."""
        return np.flatnonzero(self.foreground_mask)

    @cached_property
    def foreground_lab(self) -> Lab:
        """Return the CIELAB color at each of `foreground_indexes`."""
        return to_lab(self.get_colors(self.foreground_indexes))

    @cached_property
    def row_bands(self) -> NDArray[np.intp]:
        """Return each row's band, from 0 at the top of the figure to `BAND_COUNT` - 1 at the bottom."""
        top, bottom = self.foreground_indexes[[0, -1]] // self.size[0]
        return np.asarray((np.arange(self.size[1]) - top) * BAND_COUNT // (bottom - top + 1)).clip(0, BAND_COUNT - 1)

    def build_mask(self, indexes: NDArray[np.intp]) -> BinaryMask:
        """Return a mask that is true at the flat `indexes`."""
        mask = np.zeros_like(self.edge_mask)
        mask.put(indexes, True)
        return mask

    def get_colors(self, indexes: NDArray[np.intp]) -> NDArray[np.uint8]:
        """Return the RGB colors at the flat `indexes`, shaped (n, 3)."""
        return self.pixels.reshape(-1, 4).take(indexes, axis=0)[:, :3]


class EdgeAlignment:
    """The edges that two images share. A color change preserves them; a new pose or shape does not."""

    def __init__(self, reference: WorkingImage, candidate: WorkingImage) -> None:
        self._edges = reference.edge_mask, candidate.edge_mask
        self._common_edges: BinaryMask | None = None
        if reference.size == candidate.size:
            dot = reference.gradient[0] * candidate.gradient[0] + reference.gradient[1] * candidate.gradient[1]
            parallel = abs(dot) > _MIN_PARALLEL_COSINE * reference.gradient_magnitude * candidate.gradient_magnitude
            self._common_edges = parallel & (
                cv2.min(reference.gradient_magnitude, candidate.gradient_magnitude) > _MIN_EDGE_GRADIENT / 4
            )

    def compute_agreement(self, within: BinaryMask | None = None) -> float:
        """Return the fraction of edge pixels, optionally `within` a mask, that both images have. Chance is 2/9."""
        if self._common_edges is None:
            return 0.0
        edges = self._edges[0] | self._edges[1]
        if within is not None:
            edges &= within
        edge_count = np.count_nonzero(edges)
        return float(np.count_nonzero(edges & self._common_edges) / edge_count) if edge_count else 1.0
