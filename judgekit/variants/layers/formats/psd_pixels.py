"""Pixel access through psd-tools: its compositor, layer images and the stored composite."""

import threading
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageChops
from psd_tools.api.utils import get_transparency_index, has_transparency
from psd_tools.composite import composite
from psd_tools.constants import Resource

from judgekit.imaging.arrays import Float32Array
from judgekit.imaging.boxes import get_box_size, to_slices
from judgekit.imaging.decoding import to_pixels
from judgekit.records.geometry import Box
from judgekit.variants.layers.banded_buffer import BAND_HEIGHT_PX, BandedBuffer, split_into_bands
from judgekit.variants.layers.blending import float_array_to_image

_PILLOW_MODES = {"RGB": "RGB", "GRAYSCALE": "L", "DUOTONE": "L", "CMYK": "CMYK", "LAB": "LAB", "INDEXED": "RGB"}
# A trade-off: psd-tools holds dozens of float copies of a band, but decodes every layer again for each band.
_BAND_PIXEL_COUNT = 1_500_000


class PsdCompositor:
    """The `FormatCompositor` that renders with psd-tools."""

    def __init__(self, document: Any, layer_ids: dict[int, str]) -> None:
        """`layer_ids` maps the `id()` of each psd-tools layer to its judgekit id."""
        self._document, self._layer_ids = document, layer_ids

    def __call__(self, visible_ids: Collection[str], box: Box) -> Iterator[tuple[Box, Image.Image]]:
        """Yield the bands of `box`, rendered with only the layers in `visible_ids`."""
        return composite_psd_bands(
            self._document, self._document, box, lambda layer: self._layer_ids.get(id(layer)) in visible_ids
        )


_compositor_lock = threading.Lock()  # limits memory use, and guards the caches on psd-tools' layers


def composite_psd_bands(
    document: Any, target: Any, box: Box, layer_filter: Callable[[Any], bool]
) -> Iterator[tuple[Box, Image.Image]]:
    """Yield the bands of `box` for `target`: the whole document, or one layer with its masks and effects."""
    for band in split_into_bands(
        box, BAND_HEIGHT_PX * max(1, _BAND_PIXEL_COUNT // BAND_HEIGHT_PX // get_box_size(box)[0])
    ):
        with _compositor_lock:
            colors, _, alpha = composite(
                target, viewport=band, layer_filter=layer_filter, as_layer=target is not document
            )
        yield band, _convert_floats_to_srgb(document, colors, alpha[..., 0])


def read_layer_image(document: Any, source: Any) -> Image.Image | None:
    """Return the pixels of the layer `source` as an sRGB image with alpha, or None if it has none."""
    image = source.topil(apply_icc=False)
    if image is None:
        return None
    return convert_psd_to_srgb(document, image, None if image.has_transparency_data else source.topil(-1))


def convert_psd_to_srgb(document: Any, image: Image.Image, alpha: Image.Image | None = None) -> Image.Image:
    """Convert `image` from the document's ICC profile to sRGB, replacing its alpha with `alpha` if given."""
    image.info["icc_profile"] = document.image_resources.get_data(Resource.ICC_PROFILE)
    pixels = to_pixels(image) if image.width * image.height else np.zeros((0, 0, 4), np.uint8)
    if alpha:
        pixels[..., 3] = np.asarray(alpha)
    return Image.fromarray(pixels)


def read_psd_composite(document: Any) -> BandedBuffer | None:
    """Return the stored composite, or None if it is missing or a blank placeholder."""
    if not document.has_preview():
        return None
    if document.depth not in (8, 16) or document.color_mode.name not in _PILLOW_MODES.keys() - {"INDEXED"}:
        return BandedBuffer.from_image(Image.fromarray(to_pixels(document.topil())), (0, 0), document.size)
    planes = [
        np.frombuffer(plane, np.uint8).reshape(document.height, document.width, -1)[..., 0]
        for plane in document.low_level.image_data.get_data(document.low_level.header)
    ]
    colors = planes[: Image.getmodebands(_PILLOW_MODES[document.color_mode.name])]
    alpha = planes[get_transparency_index(document)] if has_transparency(document) else None
    if alpha is None and len(planes) == len(colors) + 1 and Resource.ALPHA_NAMES_PASCAL not in document.image_resources:
        # MediBang and FireAlpaca do not mark the alpha channel. A saved selection would have a name.
        alpha = planes[-1]
    if all(plane.min() == plane.max() for plane in planes) and len(document):
        return None
    boxes = list(split_into_bands((0, 0, document.width, document.height)))
    # Photoshop mattes transparent pixels with white, so no channel is below 255 - alpha. Krita does not.
    has_white_matte = (
        alpha is not None
        and document.color_mode.name != "LAB"
        and not any(
            (
                np.minimum.reduce([plane[to_slices(box)] for plane in colors]) + alpha[to_slices(box)].astype(np.int16)
                < 247
            ).any()
            for box in boxes
        )
    )

    def read_band(box: Box) -> BandedBuffer:
        band_colors = np.dstack([plane[to_slices(box)] for plane in colors]) / np.float32(255)
        band_alpha = np.ones_like(band_colors[..., 0]) if alpha is None else alpha[to_slices(box)] / np.float32(255)
        if has_white_matte:
            band_colors = 1 - (1 - band_colors) / np.maximum(band_alpha, 1e-3)[..., None]
        return BandedBuffer.from_image(
            _convert_floats_to_srgb(document, band_colors, band_alpha), box[:2], document.size
        )

    return BandedBuffer.from_buffers(map(read_band, boxes))


def _convert_floats_to_srgb(document: Any, colors: Float32Array, alpha: Float32Array) -> Image.Image:
    mode = _PILLOW_MODES.get(document.color_mode.name, "L")
    levels = np.rint(colors.clip(0, 1) * 255).astype(np.uint8)
    channels = range(Image.getmodebands(mode))
    image = Image.merge(mode, [Image.fromarray(levels[..., min(index, levels.shape[2] - 1)]) for index in channels])
    image = ImageChops.invert(image) if mode == "CMYK" else image  # PSD stores CMYK inverted
    return convert_psd_to_srgb(document, image, float_array_to_image(alpha))
