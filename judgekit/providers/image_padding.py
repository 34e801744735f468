"""Scaling and padding of an image to a size that a generator accepts, and the inverse transform for its result."""

import math
from dataclasses import dataclass

import numpy as np

from judgekit.imaging.decoding import decode_image_file
from judgekit.imaging.transforms import (
    Pixels,
    compute_fitted_size,
    decode_image,
    encode_image,
    flatten_alpha,
    get_size,
    resize_image,
)
from judgekit.providers.errors import GenerationError
from judgekit.records.errors import InputError

Size = tuple[int, int]

_SIZE_MULTIPLE_PX = 16
_MAX_DIMENSION_PX = 2048  # larger images cost more, and judges receive smaller ones
_OPENAI_MIN_PIXEL_COUNT = 655_360
_OPENAI_MAX_ASPECT_RATIO = 3
_KONTEXT_SIZE_PX = 1024
_ASPECT_RATIO_TOLERANCE = 0.05  # the maximum log ratio of aspect ratios; models round sizes to their own multiples


@dataclass(frozen=True)
class PaddingTransform:
    """A resize followed by centered padding. Sizes are (width, height) in pixels."""

    original_size: Size
    scaled_size: Size
    padded_size: Size

    def pad_image(self, pixels: Pixels) -> bytes:
        """Return the scaled and padded image as a PNG.

        The padding has the median border color: replicating edge pixels would smear a figure that touches the border.
        """
        scaled = resize_image(flatten_alpha(pixels), self.scaled_size)
        border = np.concatenate([scaled[0], scaled[-1], scaled[:, 0], scaled[:, -1]])
        padded = np.full((*self.padded_size[::-1], 4), np.median(border, axis=0), np.uint8)
        padded[self._content_slices] = scaled
        return _encode_png(padded)

    def pad_mask(self, mask_png: bytes | None) -> bytes:
        """Return the scaled and padded mask as a PNG. If `mask_png` is None, the entire image is editable.

        Editable pixels are both white and transparent, since some services read the color and others the alpha.
        """
        editable_mask = np.zeros(self.padded_size[::-1], np.uint8)
        editable_mask[self._content_slices] = (
            resize_image(flatten_alpha(decode_image(mask_png), (0, 0, 0)), self.scaled_size)[..., 0]
            if mask_png
            else 255
        )
        return _encode_png(np.dstack([editable_mask, editable_mask, editable_mask, 255 - editable_mask]))

    def restore_image(self, generated_image: bytes) -> bytes:
        """Remove the padding from a generated image, and return it as a PNG of the original size.

        Raises GenerationError if it cannot be decoded or its aspect ratio differs from that of `padded_size`.
        """
        try:
            pixels = decode_image_file(generated_image, "The generator's picture").pixels
        except InputError:
            raise GenerationError("the generator sent something that is not a whole picture") from None
        (width, height), (expected_width, expected_height) = get_size(pixels), self.padded_size
        if abs(math.log(width * expected_height / (height * expected_width))) > _ASPECT_RATIO_TOLERANCE:
            raise GenerationError(
                f"the generator was given {expected_width} x {expected_height} pixels and made {width} x {height}, "
                "which is another shape"
            )
        content = resize_image(pixels, self.padded_size)[self._content_slices]
        return _encode_png(resize_image(np.ascontiguousarray(content), self.original_size))

    @property
    def _content_slices(self) -> tuple[slice, slice]:
        """Return the row and column slices of the scaled image within the padded image."""
        left, top = ((outer - inner) // 2 for outer, inner in zip(self.padded_size, self.scaled_size, strict=True))
        return slice(top, top + self.scaled_size[1]), slice(left, left + self.scaled_size[0])


def compute_default_padding(size: Size) -> PaddingTransform:
    """Return the transform that pads `size` to multiples of 16 pixels, since diffusion models crop any remainder."""
    scaled = compute_fitted_size(size, min(max(size), _MAX_DIMENSION_PX))
    return PaddingTransform(size, scaled, (_round_up_dimension(scaled[0]), _round_up_dimension(scaled[1])))


def compute_square_padding(size: Size) -> PaddingTransform:
    """Return the transform to Flux Kontext's square size, since it crops any size that it does not support."""
    return PaddingTransform(size, compute_fitted_size(size, _KONTEXT_SIZE_PX), (_KONTEXT_SIZE_PX, _KONTEXT_SIZE_PX))


def compute_openai_padding(size: Size) -> PaddingTransform:
    """Return the transform that meets OpenAI's limits on pixel count, aspect ratio and size multiples."""
    aspect_ratio = min(max(size) / min(size), _OPENAI_MAX_ASPECT_RATIO)
    max_dimension = max(
        min(max(size), _MAX_DIMENSION_PX), _round_up_dimension(math.sqrt(_OPENAI_MIN_PIXEL_COUNT * aspect_ratio))
    )
    scaled = compute_fitted_size(size, max_dimension)
    min_dimension = max(
        _round_up_dimension(max_dimension) / _OPENAI_MAX_ASPECT_RATIO,
        _OPENAI_MIN_PIXEL_COUNT / _round_up_dimension(max_dimension),
    )
    return PaddingTransform(
        size,
        scaled,
        (_round_up_dimension(max(scaled[0], min_dimension)), _round_up_dimension(max(scaled[1], min_dimension))),
    )


def _round_up_dimension(length: float) -> int:
    return math.ceil(length / _SIZE_MULTIPLE_PX) * _SIZE_MULTIPLE_PX


def _encode_png(pixels: Pixels) -> bytes:
    return encode_image(pixels, "PNG", compress_level=2)
