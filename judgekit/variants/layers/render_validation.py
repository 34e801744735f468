"""Comparison of judgekit's composite with the one that the art program stored in the file."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from judgekit.imaging.boxes import to_slices
from judgekit.imaging.transforms import WHITE, Pixels, Rgb, flatten_alpha
from judgekit.records.geometry import Box
from judgekit.variants.layers.banded_buffer import BandedBuffer, split_into_bands
from judgekit.variants.layers.compositor import assemble_bands, composite_bands
from judgekit.variants.layers.tree import Layer, LayeredDocument, Layers, map_layers, walk_layers

BLACK: Rgb = (0, 0, 0)
ROUNDING_TOLERANCE_LEVELS = 8  # 8-bit levels, averaged over a pixel and its neighbors
_MAX_MEAN_ROUNDING_LEVELS = 0.6
_SAMPLE_SIZE_PX = 192
_MAX_LAYER_RENDERS = 40_000  # total for one call of infer_unrecorded_flags


class StoredComposite:
    """The merged image stored in a layered file, and the background color onto which it was flattened."""

    def __init__(self, buffer: BandedBuffer, size: tuple[int, int], background_color: Rgb = WHITE) -> None:
        self.buffer, self.size, self.background_color = buffer, size, background_color
        self.is_opaque = all(
            buffer.crop(box).getchannel("A").getextrema()[0] == 255 for box in split_into_bands((0, 0, *size))
        )

    def infer_background(self, visible_layers: Layers) -> StoredComposite:
        """Return this composite with its background color estimated from where `visible_layers` are transparent.

        An opaque composite was flattened onto some color: usually white, or black if a script wrote the file.
        """
        if not self.is_opaque:
            return self
        min_alpha, color = 200, np.array(WHITE)
        for box, image in composite_bands(visible_layers, (0, 0, *self.size)):
            alpha = np.asarray(image.getchannel("A"))
            if alpha.min() < min_alpha:
                min_alpha = int(alpha.min())
                actual, expected = (
                    np.asarray(source)[alpha == min_alpha][::7, :3] for source in (image, self.buffer.crop(box))
                )
                color = np.median((expected - actual * (min_alpha / 255)) / (1 - min_alpha / 255), axis=0)
            if min_alpha == 0:
                break
        standard_color = next((rgb for rgb in (WHITE, BLACK) if abs(color - rgb).max() <= min_alpha / 16), None)
        red, green, blue = standard_color or (int(level) for level in color.clip(0, 255))
        return StoredComposite(self.buffer, self.size, (red, green, blue))

    def measure_mismatch(self, bands: Iterable[tuple[Box, Image.Image]]) -> RenderMismatch:
        """Return the difference between the rendered `bands` and this composite."""
        differences, total_difference = np.zeros(self.size[::-1], np.uint8), 0.0
        for box, image in bands:
            actual, expected = np.asarray(image), np.asarray(self.buffer.crop(box))
            if not np.array_equal(actual, expected):
                difference = self.compute_difference(actual, expected)
                total_difference += sum(cv2.sumElems(cv2.convertScaleAbs(difference))[:3]) / 3
                # The blur cancels differences in dithering and anti-aliasing.
                differences[to_slices(box)] = np.maximum.reduce(
                    cv2.split(cv2.convertScaleAbs(cv2.blur(difference, (3, 3))))
                )
        return RenderMismatch(differences, total_difference / differences.size)

    def compute_difference(self, actual: Pixels, expected: Pixels) -> NDArray[np.int16]:
        """Return the signed difference in each channel of the flattened images, and in alpha if it is stored."""
        difference: NDArray[np.int16] = np.subtract(
            flatten_alpha(actual, self.background_color), flatten_alpha(expected), dtype=np.int16
        )
        if not self.is_opaque:
            difference[..., 3] = actual[..., 3].astype(np.int16) - expected[..., 3]
        return difference


@dataclass(frozen=True)
class RenderMismatch:
    """The absolute difference between a rendering and the stored composite, in 8-bit levels.

    Attributes:
        pixel_differences: The largest difference among the channels, with shape (height, width).
        mean_difference: The mean over all pixels and color channels.
    """

    pixel_differences: NDArray[np.uint8]
    mean_difference: float

    @property
    def is_rounding_error(self) -> bool:
        """Return whether the difference is small enough to result from rounding."""
        return self.mean_difference <= _MAX_MEAN_ROUNDING_LEVELS and bool(
            self.pixel_differences.max() <= ROUNDING_TOLERANCE_LEVELS
        )


def infer_unrecorded_flags(
    document: LayeredDocument, stored_composite: StoredComposite, visible_layers: Layers
) -> Layers | None:
    """Search for layer flags that the file omits but that explain its stored composite.

    Returns the layers with those flags set, or None if no combination reduces the error to under a quarter. Krita omits
    "inherit alpha" from a PSD, and OpenRaster does not record which layers were blended in linear light.
    """
    step = -(-max(document.size) // _SAMPLE_SIZE_PX)
    size = -(-document.size[0] // step), -(-document.size[1] // step)
    box = 0, 0, *size

    def subsample_layer(layer: Layer) -> Layer:
        image, mask = (buffer and buffer.subsample_pixels(step, document.size) for buffer in (layer.image, layer.mask))
        return replace(layer, image=image, mask=mask)

    sampled_layers, sampled_composite = (
        map_layers(visible_layers, subsample_layer),
        StoredComposite(
            stored_composite.buffer.subsample_pixels(step, document.size), size, stored_composite.background_color
        ),
    )
    ids = [layer.id for layer in walk_layers(sampled_layers) if layer.image or layer.children]
    expected = np.asarray(sampled_composite.buffer.crop(box))

    def compute_error(flags: frozenset[tuple[str, str]]) -> float:
        actual = assemble_bands(composite_bands(map_layers(sampled_layers, partial(_apply_flags, flags)), box), box)
        return float((abs(stored_composite.compute_difference(actual, expected)) - 1).clip(0).sum())

    no_flags = frozenset[tuple[str, str]]()
    initial_flag_sets = (
        [no_flags, frozenset((layer_id, "linear") for layer_id in ids)]
        if "linear" in document.unrecorded_flags
        else [no_flags]
    )
    initial_error, best_flags = compute_error(no_flags), min(initial_flag_sets, key=compute_error)
    best_error, candidates = (
        compute_error(best_flags),
        [(layer_id, flag) for layer_id in reversed(ids) for flag in document.unrecorded_flags],
    )
    for flag in (candidates * 2)[: _MAX_LAYER_RENDERS // max(1, len(ids))]:
        if best_error and (error := compute_error(best_flags ^ {flag})) < 0.99 * best_error:
            best_flags, best_error = best_flags ^ {flag}, error
    return map_layers(document.layers, partial(_apply_flags, best_flags)) if best_error < initial_error / 4 else None


def _apply_flags(flags: frozenset[tuple[str, str]], layer: Layer) -> Layer:
    atop, linear = ((layer.id, flag) in flags for flag in ("atop", "linear"))
    return (
        replace(
            layer, preserves_alpha=layer.preserves_alpha or atop, uses_linear_light=layer.uses_linear_light or linear
        )
        if atop or linear
        else layer
    )
