"""Near-duplicate detection: whether an image is another one re-encoded, or has a small real change.

A near-duplicate may have been re-saved, resized, translated, trimmed, or put on a slightly different white. Signatures
rule out nearly all pairs; only the rest are loaded and compared pixel by pixel. This is the only pixel comparison of
its kind. Identical content is decided by hash (`store.history.image_identity` does so across canvases), and another
drawing of one character by embedding (`recognition.control_filter`).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import cv2
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.transforms import Pixels, get_size
from judgekit.records.geometry import Box
from judgekit.vision.duplicates.pixel_comparison import LoadedImage, is_near_duplicate
from judgekit.vision.duplicates.registration import register_signatures
from judgekit.vision.duplicates.signature import GRID_SIDE_CELLS, ImageSignature, compute_signature

CACHE_VERSION = 3  # increment when signatures change, so that stored ones are recomputed

_PROJECTION_LENGTH = 128
_MAX_RANKED, _MAX_COMPARED = 24, 2  # neighbors per image, so that the total time is never quadratic


def compute_packed_signature(canvas_pixels: Pixels, box: Box | None = None) -> bytes:
    """Return the serialized signature of a canvas.

    `box` is the image's position on the canvas, so that a figure cropped by the image's edge still matches.
    """
    return compute_signature(canvas_pixels, box or (0, 0, *get_size(canvas_pixels))).to_bytes()


@dataclass(frozen=True)
class _IndexedImage:
    signature: ImageSignature
    load_pixels: Callable[[], Pixels]
    source_side_px: int


class DuplicateDetector:
    """An incremental near-duplicate index. The first image added is the reference. Not thread-safe."""

    def __init__(self) -> None:
        self._images: list[_IndexedImage] = []
        self._projections = np.empty((0, _PROJECTION_LENGTH), np.float32)
        self._load_pixels = lru_cache(maxsize=4)(lambda index: self._images[index].load_pixels())

    def add_image(self, packed_signature: bytes, load_pixels: Callable[[], Pixels], source_side_px: int) -> int | None:
        """Add an image under the next index, and return the index of the earlier image that it duplicates, if any.

        `load_pixels` returns the full-size canvas. `source_side_px` is the image's longer side before it was resized to
        the canvas.
        """
        index, signature = len(self._images), ImageSignature.from_bytes(packed_signature)
        self._images.append(_IndexedImage(signature, load_pixels, source_side_px))
        projection = _project_signature(signature)
        candidate_indexes = [0, *self._find_nearest_images(signature, projection, index)] if index else []
        original_index = next((earlier for earlier in candidate_indexes if self._is_duplicate(earlier, index)), None)
        if index == len(self._projections):
            self._projections = np.resize(self._projections, (2 * index + 1, _PROJECTION_LENGTH))
        # An infinite projection is never a neighbor, so a duplicate is never reported as the original.
        self._projections[index] = projection if index and original_index is None else np.inf
        return original_index

    def _find_nearest_images(
        self, signature: ImageSignature, projection: NDArray[np.float32], image_count: int
    ) -> list[int]:
        differences = self._projections[:image_count] - projection
        distances = np.einsum("nk,nk->n", differences, differences)
        nearest_indexes = [int(index) for index in np.argsort(distances)[:_MAX_RANKED] if distances[index] < np.inf]
        return sorted(
            nearest_indexes, key=lambda index: cv2.norm(self._images[index].signature.color_grid, signature.color_grid)
        )[:_MAX_COMPARED]

    def _is_duplicate(self, earlier: int, later: int) -> bool:
        """Compare two images by index.

        Mirroring is tried only against the reference: removing the left earring and removing the right one are two
        variants.
        """
        first, second = self._images[earlier], self._images[later]
        orientations, source_side_px = [second.signature], min(first.source_side_px, second.source_side_px)
        if earlier == 0:
            mirrored = second.signature.flip_horizontally()
            distance, mirrored_distance = (
                cv2.norm(first.signature.color_grid, signature.color_grid) for signature in (second.signature, mirrored)
            )
            orientations += [mirrored] if mirrored_distance <= 1.3 * distance else []
        for signature in orientations:
            matrix = register_signatures(first.signature, signature, source_side_px, search_alignment=earlier == 0)
            if matrix is not None:
                pixels = self._load_pixels(later)
                if signature is not second.signature:
                    pixels = pixels[:, ::-1]
                first_image = LoadedImage(first.signature, self._load_pixels(earlier), first.source_side_px)
                if is_near_duplicate(first_image, LoadedImage(signature, pixels, second.source_side_px), matrix):
                    return True
        return False


def find_duplicates(
    signatures: Sequence[bytes], load_pixels: Callable[[int], Pixels], source_sides_px: Sequence[int]
) -> list[tuple[int, int]]:
    """Return (earlier index, later index) for each near-duplicate. `load_pixels` returns the canvas for an index."""
    detector = DuplicateDetector()
    original_indexes = (
        detector.add_image(signature, partial(load_pixels, index), source_sides_px[index])
        for index, signature in enumerate(signatures)
    )
    return [(earlier, later) for later, earlier in enumerate(original_indexes) if earlier is not None]


def _project_signature(signature: ImageSignature) -> NDArray[np.float32]:
    """Return a sparse random projection of the color grid, which approximately preserves distances."""
    order, signs = _build_random_projection()
    return np.asarray(np.einsum("kn,kn->k", signature.color_grid.take(order).astype(np.float32), signs))


@cache
def _build_random_projection() -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    rng = np.random.default_rng(0)
    order = rng.permutation(GRID_SIDE_CELLS * GRID_SIDE_CELLS * 3).reshape(_PROJECTION_LENGTH, -1)
    return order, rng.choice(np.array([-1, 1], np.float32), order.shape)
