"""Images with known regions, and synthetic drift that is applied without any of the detector's code."""

import io
from dataclasses import dataclass, field

import cv2
import numpy as np
from hypothesis import strategies as st
from PIL import Image
from skimage.color import lab2rgb, rgb2lab

from judgekit.blinding.normalization import Canvas, crop_from_canvas
from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import decode_image, flatten_alpha, get_size, resize_image
from judgekit.vision.color.drift import WORKING_SIZE_PX
from judgekit.vision.duplicates.detector import DuplicateDetector, compute_packed_signature
from tests.support.shared import REPOSITORY_ROOT

EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "protocols"


@dataclass
class AnnotatedImage:
    pixels: np.ndarray
    masks: dict = field(default_factory=dict)  # ground-truth masks by element name


def build_annotated_image(layers):
    """Composite (element name or None, pixels) layers, bottom first. An element's mask is its visible part."""
    image, masks = Image.new("RGBA", get_size(layers[0][1])), {}
    for element, pixels in layers:
        image.alpha_composite(Image.fromarray(pixels))
        alpha = pixels[..., 3] / np.float32(255)
        masks = {name: mask * (1 - alpha) for name, mask in masks.items()}
        if element:
            masks[element] = masks.get(element, 0) + alpha
    return AnnotatedImage(np.array(image), masks)


def load_example(name, hair=None, costume=None, without=()):
    """Return a bundled character, optionally with a hairstyle or costume from its `alt` directory."""
    replacements = {"hair": hair and f"{hair}_hair", "hair_back": hair and f"{hair}_hair_back", "costume": costume}
    layers = []
    for path in sorted((EXAMPLES_DIRECTORY / name / "layers").glob("*.png")):
        layer = path.stem.partition("_")[2]
        if layer not in without:
            source = (
                EXAMPLES_DIRECTORY / name / "alt" / f"{replacements[layer]}.png" if replacements.get(layer) else path
            )
            layers.append((layer.removesuffix("_back"), read_image(source)))
    return build_annotated_image(layers)


def misalign_image(annotated, angle_degrees=9, scale=0.8):
    """Return the image mirrored, rotated and scaled, so that no edge is aligned with the original."""
    width, height = get_size(annotated.pixels)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle_degrees, scale)

    def warp_array(array, border_value):
        return cv2.warpAffine(array[:, ::-1], matrix, (width, height), borderValue=border_value)

    return AnnotatedImage(
        warp_array(flatten_alpha(annotated.pixels), (255,) * 4),
        {name: warp_array(mask, 0) for name, mask in annotated.masks.items()},
    )


def desaturate_region(pixels, mask, method="chroma", fraction=0.16):
    """Reduce saturation by `fraction`, as a paint program does (`method` "hsv") or in CIELCh ("chroma")."""
    inside = mask > 0
    rgb = pixels[inside][None, :, :3] / 255
    scale = 1 - fraction * mask[inside][None, :, None]
    if method == "hsv":
        max_channel = rgb.max(axis=2, keepdims=True)
        rgb = max_channel - (max_channel - rgb) * scale
    else:
        lab = rgb2lab(rgb)
        lab[..., 1:] *= scale
        rgb = lab2rgb(lab)
    result = pixels.copy()
    result[inside, :3] = np.rint(rgb[0] * 255)
    return result


def rotate_region_hue(pixels, mask):
    """Rotate the hue inside `mask` by 120 degrees."""
    return np.where(mask[..., None] > 0.5, pixels[..., [2, 0, 1, 3]], pixels)


def measure_mean_chroma(pixels, mask):
    lab = rgb2lab(flatten_alpha(pixels)[mask > 0.9][None, :, :3])[0]
    return np.hypot(lab[:, 1], lab[:, 2]).mean()


def recompress_image(pixels, image_format="JPEG", quality=75):
    buffer = io.BytesIO()
    Image.fromarray(flatten_alpha(pixels)).convert("RGB").save(buffer, image_format, quality=quality)
    return decode_image(buffer.getvalue())


def scale_image(pixels, factor):
    return resize_image(pixels, tuple(round(side * factor) for side in get_size(pixels)))


def apply_blinding(pixels, min_side_px=WORKING_SIZE_PX):
    canvas = Canvas()
    return crop_from_canvas(
        canvas.blind_image(pixels), canvas.compute_image_box(get_size(pixels)), canvas.size, min_side_px=min_side_px
    )


def translate_image(pixels, x_fraction=0.007, y_fraction=0.012):
    """Translate by a whole number of pixels, discarding what leaves the image."""
    width, height = get_size(pixels)
    matrix = np.float32([[1, 0, max(1, round(x_fraction * width))], [0, 1, max(1, round(y_fraction * height))]])
    return cv2.warpAffine(flatten_alpha(pixels), matrix, (width, height), borderValue=(255,) * 4)


def trim_to_figure(pixels):
    """Crop to the bounding box of the nonwhite pixels."""
    left, top, width, height = cv2.boundingRect(np.uint8(flatten_alpha(pixels)[..., :3].min(axis=2) < 245))
    return pixels[top : top + height, left : left + width]


def crop_margins(pixels, fraction=0.03):
    width, height = get_size(pixels)
    return pixels[
        round(height * fraction / 2) : -round(height * fraction),
        round(width * fraction) : -max(1, round(width * fraction / 3)),
    ]


def flatten_on_cream(pixels):
    return flatten_alpha(pixels, (247, 244, 236))


DUPLICATE_TRANSFORMS = {
    "unchanged": np.asarray,
    "JPEG": recompress_image,
    "WebP": lambda pixels: recompress_image(pixels, "WEBP"),
    "resized": lambda pixels: scale_image(pixels, 0.6),
    "translated": translate_image,
    "trimmed": trim_to_figure,
    "cropped": crop_margins,
    "mirrored": np.fliplr,
    "on cream": flatten_on_cream,
    "combined": lambda pixels: recompress_image(scale_image(crop_margins(flatten_on_cream(pixels))[:, ::-1], 0.8)),
}


def find_duplicate_indices(*images, size=1024):
    """Return, for each image, the index of the earlier image that it duplicates, or None."""
    canvas, detector, original_indexes = Canvas(size).with_reference(images[0]), DuplicateDetector(), []
    for pixels in map(np.ascontiguousarray, images):
        canvas_pixels = canvas.place_image(pixels)
        signature = compute_packed_signature(canvas_pixels, canvas.compute_image_box(get_size(pixels)))
        original_indexes.append(
            detector.add_image(
                signature,
                lambda canvas_pixels=canvas_pixels: decode_image(canvas.encode_placed_image(canvas_pixels)),
                max(get_size(pixels)),
            )
        )
    return original_indexes


def is_detected_duplicate(reference, other):
    return find_duplicate_indices(reference, other)[1] == 0


@st.composite
def generate_edge_case_images(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    levels = draw(st.sampled_from([[255], [0, 255], range(256)]))
    cells = rng.choice(np.array(levels, np.uint8), (draw(st.integers(1, 6)), draw(st.integers(1, 6)), 4))
    return resize_image(
        cells, tuple(draw(st.sampled_from([1, 3, 40, 300])) for _ in range(2)), use_nearest_neighbor=draw(st.booleans())
    )
