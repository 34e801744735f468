"""Flattened layered art, with the layers as ground-truth part masks."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from judgekit.imaging.decoding import read_image
from judgekit.variants.layers.loader import read_layers
from tests.support.shared import REPOSITORY_ROOT, SHARED_DATA

LAYERED_DATA_DIRECTORY = SHARED_DATA / "layered"
_EXAMPLE_PARTS = {"hair_back": "hair", "costume": "outfit", "body": "skin"}


@dataclass(frozen=True)
class GroundTruth:
    name: str
    pixels: np.ndarray
    part_masks: dict[str, np.ndarray]  # "garment" is one piece of clothing, "outfit" several in one layer

    @property
    def figure_mask(self):
        return np.logical_or.reduce(list(self.part_masks.values()))


def build_ground_truth(name, layers):
    """Flatten `layers`, which are (part name, path) pairs from bottom to top."""
    flattened, visible_masks = None, {}
    for part, path in layers:
        pixels = read_image(path)
        layer, alpha = Image.fromarray(pixels), pixels[..., 3] / np.float32(255)
        flattened = Image.alpha_composite(flattened, layer) if flattened else layer
        visible_masks = {other: mask * (1 - alpha) for other, mask in visible_masks.items()}
        visible_masks[part] = visible_masks.get(part, 0) + alpha
    return GroundTruth(name, np.array(flattened), {part: mask > 0.5 for part, mask in visible_masks.items()})


def load_example_ground_truth(name, hair=None, costume=None):
    directory = REPOSITORY_ROOT / "protocols" / name
    replacements = {"hair": hair and f"{hair}_hair", "hair_back": hair and f"{hair}_hair_back", "costume": costume}
    layers = []
    for path in sorted((directory / "layers").iterdir()):
        layer = path.stem.split("_", 1)[1]
        layer_path = directory / "alt" / f"{replacements[layer]}.png" if replacements.get(layer) else path
        layers.append((_EXAMPLE_PARTS.get(layer, layer), layer_path))
    return build_ground_truth(f"{name} {costume or ''}".strip(), layers)


def load_paper_doll(body, legs, feet, torso, hair):
    keywords = {
        "skin": body,
        "eyes": "blue",
        "legs": legs,
        "feet": feet,
        "garment": torso,
        "belt": "leather",
        "hair": hair,
    }
    directories = sorted((LAYERED_DATA_DIRECTORY / "lpc/front").iterdir())
    layers = [
        (part, min(directory.glob(f"*{keyword}*")))
        for (part, keyword), directory in zip(keywords.items(), directories, strict=False)
    ]
    return build_ground_truth(f"lpc {hair}", layers)


def load_augustina(outfit):
    filenames = {"body and hair": "base", "outfit": f"outfit_{outfit}", "eyes": "eyes_open", "brows": "eyebrows_normal"}
    return build_ground_truth(
        f"augustina {outfit}",
        [
            (part, LAYERED_DATA_DIRECTORY / f"augustina/augustina_{filename}.png")
            for part, filename in filenames.items()
        ],
    )


def load_layered_file(filename, **parts):
    stack = read_layers(LAYERED_DATA_DIRECTORY / "saved" / filename)
    masks = {part: stack.compute_visible_mask([stack.find_layer_id(layer)]) > 0.5 for part, layer in parts.items()}
    pixels = stack.render_image()
    return GroundTruth(
        filename, pixels, masks | {"": (pixels[..., 3] > 127) & ~np.logical_or.reduce(list(masks.values()))}
    )


def load_development_set():
    """Yield the images on which the method was developed."""
    yield load_example_ground_truth("wren")
    yield load_example_ground_truth("wren", "braids", "flight_jacket")
    yield load_example_ground_truth("wren", "ponytail", "raincoat")
    yield load_augustina("dress")
    yield load_augustina("jeans")
    yield load_paper_doll("light", "teal", "brown", "maroon_tunic", "long_blonde")
    yield load_paper_doll("dark", "white", "black", "chain", "page_redhead")
    yield load_paper_doll("tanned", "red", "maroon", "teal_pirate", "bunches_raven")


def load_held_out_set():
    """Yield the images that were held out until the method was final."""
    yield load_example_ground_truth("orin")
    yield load_example_ground_truth("orin", "topknot", "cardigan")
    yield load_example_ground_truth("orin", "curls", "greatcoat")
    yield load_layered_file(
        "kero_clipping.psd", hair="髪", skin="肌", garment="制服_ジャケット(追加)", trousers="制服_スラックス"
    )
    yield load_layered_file(
        "pandaTea.ora", face="Face [m]", body="Body [m]", ears="Ears [m]", muzzle="Mouth [m]", cup="Cup of Tea"
    )
    yield load_paper_doll("light", "magenta", "black", "white_tunic", "ponytail_blue")
    yield load_paper_doll("dark", "teal", "brown", "plate", "princess_blonde")
    yield load_paper_doll("tanned", "white", "maroon", "leather", "pixie_gray")


def compute_mask_iou(first, second):
    """Return the intersection over union of two binary masks."""
    return np.count_nonzero(first & second) / max(1, np.count_nonzero(first | second))
