"""Image files are decoded as an image viewer displays them."""

import io
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, PngImagePlugin

from judgekit.blinding.normalization import Canvas
from judgekit.imaging.decoding import decode_image_file, read_image, validate_image_header
from judgekit.imaging.transforms import flatten_alpha, resize_image
from judgekit.records.errors import InputError
from judgekit.records.filesystem import list_images
from tests.support import synthetic_character


def compute_mean_difference(first, second):
    return np.abs(flatten_alpha(first).astype(int) - flatten_alpha(second)).mean()


def encode_file(image, image_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def encode_png_chunk(chunk_type, body):
    return len(body).to_bytes(4) + chunk_type + body + zlib.crc32(chunk_type + body).to_bytes(4)


def encode_png_header(side):
    """Return a PNG that declares a square, 1-bit image and has no pixel data."""
    header = encode_png_chunk(b"IHDR", side.to_bytes(4) * 2 + bytes([1, 0, 0, 0, 0]))
    return b"\x89PNG\r\n\x1a\n" + header + encode_png_chunk(b"IDAT", b"")


@pytest.mark.slow
def test_every_format_decodes_to_nonblank_pixels_of_header_size(shared_data):
    files = list_images(shared_data / "formats", recursive=True)
    assert len(files) > 200
    for file in files:
        pixels = read_image(file)
        assert validate_image_header(file) == pixels.shape[1::-1], file
        assert pixels.shape[2] == 4 and pixels[..., 3].any(), file
        assert min(pixels.shape[:2]) < 10 or pixels.reshape(-1, 4).std(axis=0).any(), file


@pytest.mark.parametrize("prefix", ["Landscape", "Portrait"])
def test_exif_orientation_is_applied(shared_data, prefix):
    upright, *reoriented = (
        read_image(shared_data / f"formats/exif/{prefix}_{orientation}.jpg")[::8, ::8] for orientation in range(1, 9)
    )
    assert max(compute_mean_difference(upright, other) for other in reoriented) < 6


def test_16_bit_gray_is_scaled_not_clipped(shared_data):
    ramp = Image.fromarray(np.array([[0, 0x8080, 0xFFFF]], np.uint16))
    assert decode_image_file(encode_file(ramp, "PNG"), "").pixels[0, :, 0].tolist() == [0, 128, 255]
    assert decode_image_file(encode_file(ramp, "PNG", transparency=0x8080), "").pixels[0, :, 3].tolist() == [
        255,
        0,
        255,
    ]
    assert 20 < read_image(shared_data / "formats/bit16/L_16__128x128.png")[..., 0].mean() < 235


def test_color_profile_is_applied():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, green = profile.index(b"rXYZ"), profile.index(b"gXYZ")
    profile[red : red + 4], profile[green : green + 4] = b"gXYZ", b"rXYZ"
    data = encode_file(Image.new("RGBA", (2, 2), (200, 0, 0, 128)), "PNG", icc_profile=bytes(profile))
    assert np.abs(decode_image_file(data, "").pixels[0, 0] - np.array([0, 200, 0, 129])).max() <= 2


def test_animation_uses_first_frame_and_reports_notice(workspace):
    workspace.save_image(
        "a.gif",
        synthetic_character.draw_figure(marker_index=1),
        save_all=True,
        append_images=[synthetic_character.draw_unrelated_character()],
    )
    workspace.write_flat_character('elements.e.variants.v.image = "a.gif"')
    result = workspace.run_protocol()
    assert result.measured[0].finding == "droppable" and "first frame" in result.notices[0]


def test_only_pixel_art_is_upscaled_with_nearest_neighbor(shared_data):
    sprite = resize_image(
        read_image(shared_data / "layered/lpc/front/0_body/light.png"), (64, 64), use_nearest_neighbor=True
    )
    photograph = np.asarray(Image.open(shared_data / "formats/webp/hopper.webp").convert("L").convert("RGBA"))

    def count_colors(pixels):
        return len(Image.fromarray(pixels).getcolors(1 << 24))

    assert count_colors(Canvas().place_image(sprite)) == count_colors(flatten_alpha(sprite))
    assert not np.array_equal(*(Canvas().place_image(photograph)[:, start::8] for start in (0, 1)))


ENCODED_FILES = [
    encode_file(synthetic_character.draw_figure().convert("RGB"), image_format)
    for image_format in ("PNG", "JPEG", "WEBP", "GIF", "TIFF", "BMP", "AVIF")
]


@given(st.sampled_from(ENCODED_FILES), st.floats(0, 0.95))
def test_truncated_file_error_names_file(data, length_fraction):
    with pytest.raises(InputError, match=r"^truncated\.png: "):
        decode_image_file(data[: int(len(data) * length_fraction)], "truncated.png")


@pytest.mark.parametrize("length_fraction", [0.01, 0.1, 0.5, 0.95])
def test_truncated_heif_error_names_file(shared_data, length_fraction):
    data = (shared_data / "formats/heic/RGB_8__128x128.heif").read_bytes()
    with pytest.raises(InputError, match=r"^truncated\.heif: "):
        decode_image_file(data[: int(len(data) * length_fraction)], "truncated.heif")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [8100, 11_000, 20_000])
def test_oversized_image_is_rejected_before_decoding(side):
    header_only = encode_png_header(side)
    with pytest.raises(InputError, match="limit of 64,000,000 pixels"):
        decode_image_file(header_only, "huge.png")


def test_header_validation_error_names_file(tmp_path):
    (tmp_path / "text.png").write_text("not image data")
    (tmp_path / "huge.png").write_bytes(encode_png_header(8100))
    for name, expected_reason in {
        "text.png": "not an image",
        "huge.png": "limit",
        "missing.png": "cannot be read",
    }.items():
        with pytest.raises(InputError, match=f"{name}: .*{expected_reason}"):
            validate_image_header(tmp_path / name)


def test_png_with_large_icc_profile_decodes():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes() + bytes(1_500_000)
    decoded = decode_image_file(encode_file(Image.new("RGB", (2, 2), (200, 0, 0)), "PNG", icc_profile=profile), "")
    assert decoded.pixels[0, 0].tolist() == [200, 0, 0, 255] and decoded.metadata_kinds == ["ICC profile"]


@given(st.sampled_from([3, 4]), st.integers(1, 40), st.integers(1, 8), st.integers(0, 9))
def test_png_and_lossless_webp_decode_to_same_pixels(channels, width, orientation, seed):
    image = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (9, width, channels), np.uint8))
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    text.add_text("prompt", "a fox")
    if orientation > 1:
        exif[0x112] = orientation
    png = decode_image_file(encode_file(image, "PNG", exif=exif, pnginfo=text), "")
    webp = decode_image_file(encode_file(image, "WEBP", exif=exif, lossless=True, exact=True), "")
    assert np.array_equal(png.pixels, webp.pixels) and "text chunks" in png.metadata_kinds


def test_png_metadata_after_the_pixel_data_is_read():
    exif = Image.Exif()
    exif[0x112] = 6
    png = encode_file(Image.new("RGB", (4, 2)), "PNG")
    trailing_chunks = encode_png_chunk(b"tEXt", b"prompt\0a fox") + encode_png_chunk(b"eXIf", exif.tobytes()[6:])
    decoded = decode_image_file(png[:-12] + trailing_chunks + png[-12:], "")
    assert decoded.pixels.shape == (4, 2, 4)
    assert decoded.metadata_kinds == ["EXIF", "text chunks"]


@pytest.mark.parametrize("trailing_bytes", [b"", bytes(40), encode_png_chunk(b"IEND", b"") + bytes(40)])
def test_png_with_complete_pixel_data_decodes_with_any_trailer(trailing_bytes):
    png = encode_file(Image.new("RGB", (4, 2), (200, 0, 0)), "PNG")
    assert decode_image_file(png[:-12] + trailing_bytes, "").pixels[1, 3].tolist() == [200, 0, 0, 255]
