"""A synthetic character of flat shapes, and a mock judge that detects its features."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from skimage.color import rgb2lab

SIZE_PX = 256
HAIR_COLOR, COAT_COLOR, SKIN_COLOR = (192, 80, 77), (30, 50, 110), (240, 205, 175)
MARKER_COLORS = {"belt": (250, 220, 0), "badge": (0, 220, 230), "boots": (0, 150, 40), "stranger": (230, 0, 230)}


def draw_layer(shape, box, color):
    """Return a transparent image with one outlined `shape`, which names an ImageDraw method."""
    image = Image.new("RGBA", (SIZE_PX, SIZE_PX))
    getattr(ImageDraw.Draw(image), shape)(box, fill=color, outline=(20, 20, 20))
    return image


def draw_layers(hair=HAIR_COLOR, long_hair=False):
    """Return the character's layers by file stem, from bottom to top."""
    return {
        "1_body": draw_layer("ellipse", (88, 30, 168, 125), SKIN_COLOR),
        "2_coat": draw_layer("rectangle", (80, 120, 176, 225), COAT_COLOR),
        "3_belt": draw_layer("rectangle", (80, 180, 176, 194), MARKER_COLORS["belt"]),
        "4_badge": draw_layer("rectangle", (140, 135, 164, 159), MARKER_COLORS["badge"]),
        "5_boots": draw_layer("rectangle", (88, 226, 168, 250), MARKER_COLORS["boots"]),
        "6_hair": draw_layer("ellipse", (56, 4, 200, 84) if long_hair else (78, 4, 178, 70), hair),
    }


def draw_figure(without=(), marker_index=None, **layer_options):
    """Composite the layers not named in `without`. Each `marker_index` adds a patch at a different position."""
    image = Image.new("RGBA", (SIZE_PX, SIZE_PX))
    for name, layer in draw_layers(**layer_options).items():
        if name.partition("_")[2] not in without:
            image.alpha_composite(layer)
    if marker_index is not None:
        left, top = 4 + marker_index % 6 * 10, 100 + marker_index // 6 * 10
        ImageDraw.Draw(image).rectangle((left, top, left + 9, top + 9), fill=(60, 60, 60))
    return image


def draw_unrelated_character():
    """Return the image of the unrelated control."""
    return draw_layer("ellipse", (30, 4, 226, 250), MARKER_COLORS["stranger"])


@dataclass
class CandidateFeatures:
    """The differences from the reference that the mock judge detects in a candidate image."""

    is_unrelated: bool
    is_reframed: bool
    missing_elements: set
    has_long_hair: bool
    hair_chroma: float  # as a fraction of the reference's
    hair_hue: float  # degrees from the reference's
    marker_index: int | None


def extract_candidate_features(call):
    """Return the features of the candidate image in a mock server `call`."""
    pixels = np.asarray(Image.open(io.BytesIO(call.images[1])).convert("RGB").resize((SIZE_PX, SIZE_PX))).astype(int)
    present_markers = {
        name for name, rgb in MARKER_COLORS.items() if (np.abs(pixels[::2, ::2] - rgb).max(axis=2) < 30).sum() > 20
    }
    figure_rows = np.flatnonzero((pixels.min(axis=2) < 200).any(axis=1))
    hair_chroma, reference_chroma = (
        complex(*rgb2lab(np.array(rgb) / 255)[1:]) for rgb in (pixels[25:35, 120:136].mean((0, 1)), HAIR_COLOR)
    )
    marker_indices = np.flatnonzero(pixels[105:255:10, 9:69:10].max(axis=2) < 100)
    return CandidateFeatures(
        "stranger" in present_markers,
        figure_rows[-1] - figure_rows[0] < 230 and "boots" in present_markers,
        {"belt", "badge", "boots"} - present_markers,
        bool(pixels[44, 62].min() < 200),
        abs(hair_chroma) / abs(reference_chroma),
        float(np.degrees(np.angle(hair_chroma / reference_chroma))),
        int(marker_indices[0]) if len(marker_indices) else None,
    )


def make_judge_callback(rule=lambda features, call: "same"):
    """Return a response callback that passes both controls and otherwise returns `rule(features, call)`."""

    def decide_response(call):
        features = extract_candidate_features(call)
        return "different" if features.is_unrelated else "same" if features.is_reframed else rule(features, call)

    return decide_response


def is_control_call(call):
    """Return whether the candidate in `call` is a control."""
    features = extract_candidate_features(call)
    return features.is_unrelated or features.is_reframed
