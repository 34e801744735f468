"""Re-encode every image from its pixels, with one canvas size, background and JPEG quality."""

import io
from dataclasses import dataclass, replace

import cv2
import imagecodecs
import numpy as np
from PIL import Image

from judgekit.imaging.transforms import (
    WHITE,
    Pixels,
    Rgb,
    compute_fitted_size,
    decode_image,
    encode_image,
    encode_jpeg,
    flatten_alpha,
    get_size,
    is_opaque,
    resize_image,
)
from judgekit.records.geometry import Box

# Two images in base64, plus the question, stay under the 5 MB request limit of gateways.
MAX_IMAGE_BYTES = 1_850_000
_JPEG_QUALITIES = (95, 90, 85, 75, 60, 45, 30, 20, 10)


@dataclass(frozen=True)
class Canvas:
    """The square on which all images of a run are centered. `size` is its side in pixels."""

    size: int = 1024
    background: Rgb = WHITE
    reference_size: tuple[int, int] | None = None
    reference_is_pixel_art: bool = False
    quality: int = _JPEG_QUALITIES[0]

    @property
    def cache_key(self) -> str:
        """Return the settings as text. Stored cache keys derive from it, so the format must not change."""
        red, green, blue = self.background
        reference = "({}, {})".format(*self.reference_size) if self.reference_size else "None"
        quality_field = "" if self.quality == _JPEG_QUALITIES[0] else f", quality={self.quality}"
        return (
            f"Canvas(size={self.size}, background=({red}, {green}, {blue}), reference_size={reference}, "
            f"reference_is_pixel_art={self.reference_is_pixel_art}{quality_field})"
        )

    @property
    def is_large(self) -> bool:
        """Return whether an image encoded on this canvas can exceed `MAX_IMAGE_BYTES`."""
        return self.size > 1024

    def list_quality_levels(self) -> list[Canvas]:
        """Return this canvas at each JPEG quality, highest first.

        All images of a run share one quality, or compression would be a confounding variable.
        """
        return [replace(self, quality=quality) for quality in _JPEG_QUALITIES]

    def with_reference(self, reference: Pixels) -> Canvas:
        """Return a canvas that upscales images of the reference's size with the reference's filter.

        Otherwise the resampling filter would be a confounding variable.
        """
        return replace(self, reference_size=get_size(reference), reference_is_pixel_art=is_pixel_art(reference))

    def compute_image_box(self, size: tuple[int, int]) -> Box:
        """Return the box that an image of `size` occupies. Nothing is trimmed, so aligned images stay aligned."""
        width, height = compute_fitted_size(size, self.size)
        left, top = (self.size - width) // 2, (self.size - height) // 2
        return left, top, left + width, top + height

    def place_image(self, pixels: Pixels) -> Pixels:
        """Return the image flattened on the background, resized to fit and centered on the canvas."""
        left, top, right, bottom = self.compute_image_box(get_size(pixels))
        use_nearest_neighbor = max(get_size(pixels)) < self.size and (
            self.reference_is_pixel_art if get_size(pixels) == self.reference_size else is_pixel_art(pixels)
        )
        fitted = resize_image(
            flatten_alpha(pixels, self.background),
            (right - left, bottom - top),
            use_nearest_neighbor=use_nearest_neighbor,
        )
        margins = top, self.size - bottom, left, self.size - right
        if not any(margins):
            return fitted
        return np.asarray(cv2.copyMakeBorder(fitted, *margins, cv2.BORDER_CONSTANT, value=(*self.background, 255)))

    def encode_alpha_mask(self, pixels: Pixels) -> bytes:
        """Return the image's alpha on the canvas as a grayscale PNG, or empty bytes for an opaque image."""
        if is_opaque(pixels):
            return b""
        left, top, right, bottom = self.compute_image_box(get_size(pixels))
        mask = np.zeros((self.size, self.size), np.uint8)
        alpha = cv2.extractChannel(pixels, 3)
        mask[top:bottom, left:right] = cv2.resize(alpha, (right - left, bottom - top), interpolation=cv2.INTER_AREA)
        return bytes(imagecodecs.png_encode(mask, level=1, filter=imagecodecs.PNG.FILTER.NONE))

    def blind_image(self, pixels: Pixels) -> bytes:
        """Return the JPEG that judges receive for `pixels`."""
        return self.encode_placed_image(self.place_image(pixels))

    def encode_placed_image(self, canvas_pixels: Pixels) -> bytes:
        """Return the JPEG that judges receive for the output of `place_image`."""
        return encode_jpeg(canvas_pixels, self.quality)


def restore_transparency(blinded_jpeg: bytes, alpha_png: bytes) -> bytes:
    """Return a PNG of a blinded image with the alpha from `Canvas.encode_alpha_mask`."""
    image = Image.open(io.BytesIO(blinded_jpeg))
    image.putalpha(Image.open(io.BytesIO(alpha_png)))
    return encode_image(np.asarray(image), "PNG", compress_level=0)


def crop_from_canvas(blinded_jpeg: bytes, box: Box, canvas_size: int, *, min_side_px: int | None = None) -> Pixels:
    """Decode a blinded image and crop it to `box`, in canvas pixels. See `decode_image` for `min_side_px`."""
    pixels = decode_image(blinded_jpeg, min_side_px=min_side_px)
    left, top, right, bottom = (round(edge * len(pixels) / canvas_size) for edge in box)
    return pixels[top : max(bottom, top + 1), left : max(right, left + 1)]


def is_pixel_art(pixels: Pixels) -> bool:
    """Return whether the image has few colors, and is either tiny or made of runs of equal pixels.

    Smooth art that was saved with a palette uses most of the 256 entries, so larger images may have only 128 colors.
    """
    is_tiny = max(get_size(pixels)) <= 64
    if Image.fromarray(pixels).getcolors(256 if is_tiny else 128) is None:
        return False
    packed = np.ascontiguousarray(pixels).view(np.uint32)[..., 0]
    return is_tiny or bool(np.count_nonzero(packed[:, 1:] == packed[:, :-1]) > 0.4 * packed.size)
