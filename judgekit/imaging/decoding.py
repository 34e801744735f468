"""Decode users' image files as an image viewer displays them: upright, in sRGB, first frame only."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin, UnidentifiedImageError

from judgekit.imaging.transforms import Pixels
from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import read_bytes

MAX_FILE_BYTES = 200_000_000
MAX_PIXELS = 64_000_000

pi_heif.register_heif_opener(thumbnails=False)
# bytes; also limits ICC profiles, which exceed 1 MB for print
PngImagePlugin.MAX_TEXT_CHUNK = 32_000_000
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
_METADATA_LABELS = {
    "exif": "EXIF",
    "xmp": "XMP",
    "icc_profile": "ICC profile",
    "comment": "comment",
    "photoshop": "IPTC",
}
# Some generators hide their prompt in the lowest bit of alpha.
_ALPHA_WITHOUT_LOWEST_BIT = np.array([round((level >> 1) * 255 / 127) for level in range(256)], np.uint8)
_PNG_SIGNATURE_BYTES, _PNG_CHECKSUM_BYTES = 8, 4
_BAND_PIXELS = 1 << 18  # pixels converted at a time, so that no step copies the entire image


@dataclass(frozen=True)
class DecodedImage:
    """The pixels of an image file, and what decoding discarded."""

    pixels: Pixels
    metadata_kinds: list[str]  # the kinds of metadata that decoding removed
    is_animated: bool


def read_image(path: Path) -> Pixels:
    """Return the RGBA pixels of an image file. Raises InputError if it cannot be read or decoded."""
    return decode_image_file(read_image_bytes(path), path).pixels


def read_image_bytes(path: Path) -> bytes:
    """Return the file's content. Raises InputError if it is unreadable or exceeds `MAX_FILE_BYTES`."""
    return read_bytes(path, MAX_FILE_BYTES)


def validate_image_header(path: Path) -> tuple[int, int]:
    """Return the upright (width, height) without decoding the pixels.

    Raises InputError for a format or size that `read_image` would reject.
    """
    if not (path.is_file() and path.stat().st_size <= MAX_FILE_BYTES):
        read_image_bytes(path)  # raises the specific error before it reads any data
    try:
        file = path.open("rb")
    except OSError as error:
        raise make_input_error(f"cannot be read ({error.strerror})", path) from None
    with file, _translate_decoder_errors(path):
        image = Image.open(file, formats=_FORMATS)
        validate_image_size(image.size, path)
        # PngImageFile.getexif would decode the pixels. Pillow already reports a TIFF's upright size.
        is_transposed = image.format != "TIFF" and Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (
            5,
            6,
            7,
            8,
        )
        return (image.height, image.width) if is_transposed else image.size


def decode_image_file(data: bytes, name: Path | str) -> DecodedImage:
    """Decode the content of an image file. Raises InputError, naming `name`, if it is invalid or too large."""
    with _translate_decoder_errors(name):
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        validate_image_size(image.size, name)
        image_format, is_animated = image.format, getattr(image, "is_animated", False) and image.format != "MPO"
        if isinstance(image, PngImagePlugin.PngImageFile) and not is_animated and _is_truecolor_png(image):
            samples = imagecodecs.spng_decode(data)  # in half of Pillow's time
            info = image.info | _read_png_metadata(data)
            image = Image.new("1", (0, 0))
            image.info = info
            if "icc_profile" not in info and ExifTags.Base.Orientation not in image.getexif():
                pixels = (
                    _discard_lowest_alpha_bit(samples)
                    if samples.shape[2] == 4
                    else cv2.cvtColor(samples, cv2.COLOR_RGB2RGBA)
                )
                return DecodedImage(
                    np.asarray(pixels, np.uint8), _list_metadata_kinds(image, image_format), is_animated
                )
            image = Image.fromarray(samples)
            image.info = info
            del samples
        else:
            vars(image)["decodermaxblock"] = len(data)  # one pass through the decoder lets other threads run
            image.load()
        metadata = _list_metadata_kinds(image, image_format)
        ImageOps.exif_transpose(image, in_place=True)
        return DecodedImage(to_pixels(image), metadata, is_animated)


def validate_image_size(size: tuple[int, int], name: Path | str) -> None:
    """Raise InputError, naming `name`, if `size` exceeds `MAX_PIXELS`."""
    if size[0] * size[1] > MAX_PIXELS:
        raise make_input_error(f"is {size[0]} x {size[1]}, more than the limit of {MAX_PIXELS:,} pixels", name)


def to_pixels(image: Image.Image) -> Pixels:
    """Convert a Pillow image to 8-bit RGBA in sRGB, applying its ICC profile."""
    pixels = np.empty((image.height, image.width, 4), np.uint8)
    transform = _build_srgb_transform(image.info.get("icc_profile"), "L" if image.mode.startswith("I") else image.mode)
    band_height = max(1, _BAND_PIXELS // image.width)
    for top in range(0, image.height, band_height):
        band = image.crop((0, top, image.width, min(top + band_height, image.height)))
        band = _to_8_bit_gray(band) if band.mode.startswith("I") else band
        colors = rgba = band if band.mode == "RGBA" else band.convert("RGBA")
        if transform:
            mode = transform.input_mode
            colors = transform.apply(band if band.mode == mode else rgba.convert(mode)).convert("RGBA")
            colors.putalpha(rgba.getchannel("A"))
        pixels[top : top + band_height] = np.asarray(colors)
    return _discard_lowest_alpha_bit(pixels) if image.has_transparency_data else pixels


@contextmanager
def _translate_decoder_errors(name: Path | str) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise make_input_error(f"is not an image that judgekit reads ({', '.join(_FORMATS)})", name) from None
    except Image.DecompressionBombError:
        raise make_input_error(f"has more than the limit of {MAX_PIXELS:,} pixels", name) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error, ImageCms.PyCMSError) as error:
        raise make_input_error(f"is damaged or cut short ({error}); export it again", name) from None


def _is_truecolor_png(image: PngImagePlugin.PngImageFile) -> bool:
    """Return whether an unloaded PNG holds 8-bit RGB or RGBA samples, without a transparent color key."""
    return any(tile.args in ("RGB", "RGBA") for tile in image.tile) and "transparency" not in image.info


def _read_png_metadata(data: bytes) -> dict[str | tuple[int, int], Any]:
    """Return the text and EXIF chunks as `Image.info` entries. `Image.open` omits those that follow the pixel data."""
    file = io.BytesIO(data)
    file.seek(_PNG_SIGNATURE_BYTES)
    stream = PngImagePlugin.PngStream(file)
    with suppress(struct.error, SyntaxError):  # like a viewer, accept a file without a valid IEND chunk
        for chunk_type, offset, length in takewhile(lambda header: header[0] != b"IEND", iter(stream.read, None)):
            if chunk_type in (b"tEXt", b"zTXt", b"iTXt", b"eXIf"):
                stream.call(chunk_type, offset, length)
            file.seek(offset + length + _PNG_CHECKSUM_BYTES)
    return stream.im_info


def _list_metadata_kinds(image: Image.Image, image_format: str | None) -> list[str]:
    has_text = image_format == "PNG" and any(isinstance(value, str) for value in image.info.values())
    return [label for key, label in _METADATA_LABELS.items() if image.info.get(key)] + ["text chunks"] * has_text


def _discard_lowest_alpha_bit(pixels: Pixels) -> Pixels:
    """Requantize alpha to 7 bits in place, and return `pixels`."""
    cv2.insertChannel(cv2.LUT(cv2.extractChannel(pixels, 3), _ALPHA_WITHOUT_LOWEST_BIT), pixels, 3)
    return pixels


def _to_8_bit_gray(image: Image.Image) -> Image.Image:
    """Scale 16-bit gray to 8 bits. Pillow's conversion clips it to white instead."""
    values = np.asarray(image)
    gray = Image.fromarray((values >> 8).astype(np.uint8))
    if "transparency" in image.info:
        gray.putalpha(Image.fromarray(values != image.info["transparency"]))
    return gray


def _build_srgb_transform(profile: bytes | None, image_mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform to sRGB. Like a viewer, ignore a profile that is unreadable or for another color mode."""
    if not profile:
        return None
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = {"GRAY": "L", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip(), "RGB")
        if mode != "RGB" and not image_mode.startswith(mode):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except OSError, ImageCms.PyCMSError:
        return None
