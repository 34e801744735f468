"""Test images of flat-color characters in different outfits and in scenes."""

import random
from functools import reduce

import numpy as np
from PIL import Image

from judgekit.blinding.normalization import Canvas
from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import compute_fitted_size, get_size, resize_image
from judgekit.records.filesystem import list_images
from tests.support.shared import REPOSITORY_ROOT

PROTOCOLS_DIRECTORY = REPOSITORY_ROOT / "protocols"


def blind_image(pixels):
    return Canvas().blind_image(pixels)


def load_blinded_controls():
    return [blind_image(read_image(path)) for path in list_images(PROTOCOLS_DIRECTORY / "pool")]


def composite_images(layers):
    return np.array(reduce(Image.alpha_composite, map(Image.fromarray, layers)))


def render_example(name, **replacements):
    """Return an example character. `replacements` maps layer names to files under `PROTOCOLS_DIRECTORY`."""
    layers = {path.stem.partition("_")[2]: path for path in list_images(PROTOCOLS_DIRECTORY / name / "layers")}
    return composite_images(
        map(read_image, (layers | {key: PROTOCOLS_DIRECTORY / path for key, path in replacements.items()}).values())
    )


def read_example_images(directory):
    return [read_image(path) for path in list_images(PROTOCOLS_DIRECTORY / directory)]


def make_paper_dolls(shared_data):
    """Return {character: {outfit: views}}. All share three outfits, so each has negatives in the same clothes."""
    rng, directory = random.Random(100), shared_data / "layered/lpc/front"
    body, eyes, legs, feet, torso, _, hair = map(list_images, sorted(directory.iterdir())[:7])
    outfits = list(zip(*(rng.sample(part, 3) for part in (legs, feet, torso)), strict=True))
    hair = [path for path in hair if path.stem.startswith(("pixie", "ponytail", "princess"))]

    def render_views(layers):
        doll = resize_image(composite_images(map(read_image, layers)), (384, 384), use_nearest_neighbor=True)
        return [doll, np.ascontiguousarray(doll[:, ::-1]), doll[:290]]

    dolls = {style: (rng.choice(body), rng.choice(eyes)) for style in rng.sample(hair, 8)}
    return {
        style.stem: {
            outfit_index: render_views([*base_layers, *outfit, style]) for outfit_index, outfit in enumerate(outfits)
        }
        for style, base_layers in dolls.items()
    }


def make_scene(*placements):
    """Return figures on a textured background. Each placement is (pixels, left, top, longer side)."""
    rng = np.random.default_rng(0)
    backdrop = resize_image(
        rng.integers(70, 190, (6, 12, 4), np.uint8) | np.array([0, 0, 0, 255], np.uint8), (1200, 600)
    )
    scene = Image.fromarray(backdrop)
    for pixels, left, top, side in placements:
        scene.alpha_composite(
            Image.fromarray(resize_image(pixels, compute_fitted_size(get_size(pixels), side))), (left, top)
        )
    return np.array(scene)
