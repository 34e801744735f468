"""Pixel buffers compressed in horizontal bands, so that a hundred print-sized layers fit in memory."""

from collections.abc import Iterable, Iterator
from compression import zstd
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageChops

from judgekit.imaging.boxes import compute_enclosing_box, get_box_size, intersect_boxes, to_relative_box
from judgekit.records.geometry import Box

BAND_HEIGHT_PX = 256


def split_into_bands(box: Box, band_height: int = BAND_HEIGHT_PX) -> Iterator[Box]:
    """Yield the horizontal bands of `box`, split at multiples of `band_height`.

    The boundaries do not depend on `box`, so compositing one band decompresses one band of each layer.
    """
    left, top, right, bottom = box
    for start in range(top - top % band_height, bottom, band_height):
        yield left, max(start, top), right, min(start + band_height, bottom)


@dataclass(frozen=True, eq=False)
class BandedBuffer:
    """Compressed RGBA pixels or a grayscale mask, in canvas coordinates. An empty RGBA buffer is falsy.

    Attributes:
        mode: The Pillow mode: "RGBA", or "L" for a mask.
        compressed_bands: The box and the Zstandard-compressed pixels of each band.
        fill_value: A mask's level outside all bands, from 0 to 255.
    """

    mode: str
    compressed_bands: tuple[tuple[Box, bytes], ...]
    fill_value: int = 0

    @staticmethod
    def from_image(
        image: Image.Image,
        offset: tuple[int, int],
        size: tuple[int, int],
        mask: BandedBuffer | None = None,
        fill_value: int = 0,
    ) -> BandedBuffer:
        """Compress `image` at `offset`, clipped to a canvas of `size`, with its alpha multiplied by `mask`."""
        x, y = offset
        visible_box, bands = intersect_boxes((x, y, x + image.width, y + image.height), (0, 0, *size)), []
        for box in split_into_bands(visible_box) if visible_box else ():
            band = image.crop(to_relative_box(box, offset))
            if mask:
                band.putalpha(ImageChops.multiply(band.getchannel("A"), mask.crop(box)))
            if bounds := (0, 0, *band.size) if fill_value else band.getbbox():
                bands.append(
                    (to_relative_box(bounds, (-box[0], -box[1])), zstd.compress(band.crop(bounds).tobytes(), -1))
                )
        return BandedBuffer(image.mode, tuple(bands), fill_value)

    @staticmethod
    def from_buffers(buffers: Iterable[BandedBuffer]) -> BandedBuffer:
        """Concatenate the bands of non-overlapping RGBA buffers."""
        return BandedBuffer("RGBA", tuple(band for buffer in buffers for band in buffer.compressed_bands))

    def __bool__(self) -> bool:
        return self.mode == "L" or bool(self.compressed_bands)

    def get_bounds(self, within: Box) -> Box | None:
        """Return the bounding box of the stored bands inside `within`, or None if there are none."""
        boxes = [overlap for box, _ in self.compressed_bands if (overlap := intersect_boxes(box, within))]
        return compute_enclosing_box(boxes) if boxes else None

    def crop(self, box: Box) -> Image.Image:
        """Decompress and return the pixels in `box`."""
        image = Image.new(self.mode, get_box_size(box), self.fill_value)
        for band_box, compressed in self.compressed_bands:
            if intersect_boxes(band_box, box):
                image.paste(
                    Image.frombytes(self.mode, get_box_size(band_box), zstd.decompress(compressed)),
                    to_relative_box(band_box, box)[:2],
                )
        return image

    def subsample_pixels(self, step: int, size: tuple[int, int]) -> BandedBuffer:
        """Return every `step`-th row and column of a canvas of `size`.

        Unlike a filtered resize, this gives the same result before and after compositing.
        """
        rows = [
            np.asarray(self.crop(box))[-box[1] % step :: step, ::step].copy() for box in split_into_bands((0, 0, *size))
        ]
        image = Image.fromarray(np.concatenate(rows))
        return BandedBuffer.from_image(image, (0, 0), image.size, fill_value=self.fill_value)
