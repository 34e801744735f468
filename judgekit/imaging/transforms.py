"""Pixel array types, and resizing, flattening, encoding and decoding them."""

import io
from functools import lru_cache
from typing import Literal

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

type Pixels = NDArray[np.uint8]  # height x width x RGBA, in sRGB, alpha not premultiplied
type Mask = NDArray[np.float32]  # height x width, from 0 (outside) to 1 (inside)
type Rgb = tuple[int, int, int]

WHITE: Rgb = (255, 255, 255)
_STRIP_ROWS = 256  # rows processed at a time, so that no step copies a large image entirely


def get_size(pixels: Pixels | Mask) -> tuple[int, int]:
    """Return (width, height)."""
    return pixels.shape[1], pixels.shape[0]


def is_opaque(pixels: Pixels) -> bool:
    """Return whether every pixel has alpha 255."""
    return bool(np.ascontiguousarray(pixels).view("<u4").min() >= 0xFF000000)  # alpha is the highest byte


def flatten_alpha(pixels: Pixels, background: Rgb = WHITE) -> Pixels:
    """Return the image composited on `background`. An opaque image is returned without a copy."""
    if is_opaque(pixels):
        return pixels
    flattened = np.empty(pixels.shape, np.uint8)
    for top in range(0, len(pixels), _STRIP_ROWS):
        strip = Image.fromarray(pixels[top : top + _STRIP_ROWS])
        backdrop = Image.new("RGBA", strip.size, (*background, 255))
        flattened[top : top + _STRIP_ROWS] = np.asarray(Image.alpha_composite(backdrop, strip))
    return flattened


def compute_fitted_size(size: tuple[int, int], longest_side_px: int) -> tuple[int, int]:
    """Return `size` scaled so that its longer side is `longest_side_px`. No side is under 1."""
    scale = longest_side_px / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resize_image(pixels: Pixels, size: tuple[int, int], *, use_nearest_neighbor: bool = False) -> Pixels:
    """Return the image at `size`, (width, height), resampled with Lanczos by default."""
    if size == get_size(pixels):
        return pixels
    method = Image.Resampling.NEAREST if use_nearest_neighbor else Image.Resampling.LANCZOS
    image = _wrap_as_pillow_image(
        pixels, "RGBX" if is_opaque(pixels) else "RGBA"
    )  # without alpha, nothing is premultiplied
    return np.asarray(image.resize(size, method, reducing_gap=3.0))  # the X of RGBX stays 255


def resize_mask(mask: Mask, size: tuple[int, int]) -> Mask:
    """Return the mask at `size`, (width, height), resampled by area."""
    return np.asarray(cv2.resize(mask, size, interpolation=cv2.INTER_AREA), np.float32)


def encode_image(pixels: Pixels, image_format: Literal["PNG", "WEBP"], **options: object) -> bytes:
    """Return a file that holds `pixels`, with alpha and without metadata. `options` are those of Pillow's writer."""
    buffer = io.BytesIO()
    _wrap_as_pillow_image(pixels, "RGBA").save(buffer, image_format, **options)
    return buffer.getvalue()


def encode_jpeg(pixels: Pixels, quality: int) -> bytes:
    """Return a JPEG of `pixels` without metadata. Alpha is ignored, so flatten first.

    Chroma is not subsampled, which would move the colors under test. Unlike Pillow's, this encoder releases the GIL.
    """
    settings = {"colorspace": imagecodecs.JPEG8.CS.EXT_RGBX, "outcolorspace": "YCbCr", "subsampling": "444"}
    return bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), level=quality, optimize=False, **settings))


@lru_cache(maxsize=4)  # drift measurement and then the thumbnail decode each image, on several threads
def decode_image(data: bytes, *, min_side_px: int | None = None) -> Pixels:
    """Return the read-only pixels of a file that judgekit encoded.

    With `min_side_px`, a JPEG is reduced by a factor of up to 8 while it is decoded, to no less than that size.
    """
    image = Image.open(io.BytesIO(data))
    if min_side_px:
        image.draft("RGB", (min_side_px, min_side_px))
    elif (image.format, image.mode) == ("JPEG", "RGB"):  # straight into the array, without Pillow's three copies
        pixels: Pixels = imagecodecs.jpeg8_decode(data, outcolorspace=imagecodecs.JPEG8.CS.EXT_RGBA)
        pixels.flags.writeable = False
        return pixels
    return np.asarray(image.convert("RGBA"))


def _wrap_as_pillow_image(pixels: Pixels, mode: str) -> Image.Image:
    """Return a Pillow image that shares the memory of `pixels` if it is contiguous."""
    return Image.frombuffer(mode, get_size(pixels), np.ascontiguousarray(pixels), "raw", mode, 0, 1)
