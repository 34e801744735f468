"""Decoder for the pixels of a Krita layer or mask: 64 x 64 tiles, with one plane for each byte of a pixel."""

import io
from collections import defaultdict
from collections.abc import Iterator

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from judgekit.imaging.boxes import get_box_size, intersect_boxes, to_relative_box, to_slices
from judgekit.imaging.decoding import to_pixels
from judgekit.records.geometry import Box
from judgekit.variants.layers.banded_buffer import BandedBuffer, split_into_bands

_TILE_SIZE_PX = 64
# Maps Krita's color space name to the Pillow mode, the channel order and the channel dtype.
COLOR_SPACES: dict[str, tuple[str, list[int], str]] = {
    "RGBA": ("RGB", [2, 1, 0], "u1"),
    "RGBA16": ("RGB", [2, 1, 0], "<u2"),
    "RGBAF16": ("RGB", [0, 1, 2], "<f2"),
    "RGBAF32": ("RGB", [0, 1, 2], "<f4"),
    "GRAYA": ("L", [0], "u1"),
    "GRAYAU16": ("L", [0], "<u2"),
    "GRAYA16": ("L", [0], "<u2"),
    "CMYK": ("CMYK", [0, 1, 2, 3], "u1"),
    "CMYKA": ("CMYK", [0, 1, 2, 3], "u1"),
    "CMYKAU16": ("CMYK", [0, 1, 2, 3], "<u2"),
}


def decode_tile_bands(
    data: bytes, default_pixel: bytes, offset: tuple[int, int], size: tuple[int, int]
) -> Iterator[tuple[Box, NDArray[np.uint8]]]:
    """Yield the box and raw bytes of each band that may have content, with shape (height, width, bytes per pixel)."""
    stream = io.BytesIO(data)
    header = {name: int(value) for name, value in (stream.readline().split() for _ in range(5))}
    bytes_per_pixel = header[b"PIXELSIZE"]
    if (header[b"VERSION"], header[b"TILEWIDTH"], header[b"TILEHEIGHT"]) != (
        2,
        _TILE_SIZE_PX,
        _TILE_SIZE_PX,
    ) or not 0 < bytes_per_pixel <= 20:
        raise ValueError("its tiles are of an unknown version")
    tiles_by_top = defaultdict[int, list[tuple[Box, bytes]]](list)
    for _ in range(header[b"DATA"]):
        x, y, _, length = stream.readline().split(b",")
        left, top = int(x) + offset[0], int(y) + offset[1]
        tiles_by_top[top].append(((left, top, left + _TILE_SIZE_PX, top + _TILE_SIZE_PX), stream.read(int(length))))
    fill_pixel = np.frombuffer(default_pixel.ljust(bytes_per_pixel, b"\0")[:bytes_per_pixel], np.uint8)
    for band in split_into_bands((0, 0, *size)):
        tiles = [tile for top in tiles_by_top if band[1] - _TILE_SIZE_PX < top < band[3] for tile in tiles_by_top[top]]
        if tiles or fill_pixel.any():
            pixels = np.tile(fill_pixel, (*get_box_size(band)[::-1], 1))
            for box, tile_data in tiles:
                if overlap := intersect_boxes(box, band):
                    pixels[to_slices(to_relative_box(overlap, band))] = _decode_tile(tile_data, bytes_per_pixel)[
                        to_slices(to_relative_box(overlap, box))
                    ]
            yield band, pixels


def decode_color_pixels(raw: NDArray[np.uint8], color_space: str, profile: bytes) -> Image.Image:
    """Convert raw pixel bytes in `color_space`, with the ICC `profile`, to an sRGB image with alpha."""
    mode, channel_order, dtype = COLOR_SPACES[color_space]
    values = raw.view(dtype)
    normalized = np.nan_to_num(values.astype(np.float32)) / (np.iinfo(dtype).max if "u" in dtype else 1)
    levels = values if dtype == "u1" else np.rint(normalized.clip(0, 1) * 255).astype(np.uint8)
    image = Image.frombytes(mode, levels.shape[1::-1], levels[..., channel_order].tobytes())
    image.info["icc_profile"] = profile
    pixels = to_pixels(image)
    pixels[..., 3] = levels[..., -1]
    return Image.fromarray(pixels)


def decode_mask_tiles(
    data: bytes, default_pixel: bytes, offset: tuple[int, int], size: tuple[int, int]
) -> BandedBuffer:
    """Decode the tiles of a mask at `offset` to a grayscale buffer for a canvas of `size`."""
    levels = np.zeros(size[::-1], np.uint8)
    for band, raw in decode_tile_bands(data, default_pixel, offset, size):
        levels[to_slices(band)] = raw[..., -1]
    return BandedBuffer.from_image(Image.fromarray(levels), (0, 0), size)


def _decode_tile(tile_data: bytes, bytes_per_pixel: int) -> NDArray[np.uint8]:
    if not tile_data[0]:  # uncompressed
        return np.frombuffer(tile_data, np.uint8, offset=1).reshape(_TILE_SIZE_PX, _TILE_SIZE_PX, bytes_per_pixel)
    planes = imagecodecs.lzf_decode(tile_data[1:], header=False, out=_TILE_SIZE_PX * _TILE_SIZE_PX * bytes_per_pixel)
    return np.frombuffer(planes, np.uint8).reshape(bytes_per_pixel, _TILE_SIZE_PX, _TILE_SIZE_PX).transpose(1, 2, 0)
