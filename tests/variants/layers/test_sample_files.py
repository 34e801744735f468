"""Reading of real files saved by Photoshop, Krita, GIMP and Aseprite."""

import csv
import io
import random
import zipfile

import numpy as np
import pytest
from PIL import Image
from psd_tools import PSDImage

from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import flatten_alpha
from judgekit.records.errors import InputError
from judgekit.variants.layers.loader import read_layers
from judgekit.variants.layers.variant_renderer import VariantRenderError

KRITA_PSD_FILENAMES = ("kero_clipping.psd", "kingyo_jump_00.psd")


@pytest.fixture
def samples_directory(shared_data):
    return shared_data / "layered/saved"


def read_expected_image(path):
    """Return the art program's own composite, without using judgekit's layer readers."""
    if path.suffix == ".aseprite":
        return read_image(path.with_suffix(".png"))
    if path.suffix in (".ora", ".kra"):
        return np.asarray(Image.open(io.BytesIO(zipfile.ZipFile(path).read("mergedimage.png"))).convert("RGBA"))
    document = PSDImage.open(path)
    if path.name in KRITA_PSD_FILENAMES:
        return np.dstack([document.topil(channel) for channel in range(4)])
    return np.asarray(document.topil().convert("RGBA"))


@pytest.mark.slow
def test_each_sample_matches_its_program_and_renders_variant(samples_directory):
    with (samples_directory / "SOURCES.tsv").open(encoding="utf-8") as file:
        rows, render_errors = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)), {}
    for row in rows:
        stack = read_layers(samples_directory / row["file"])
        reference = flatten_alpha(stack.render_image())
        difference = np.abs(
            reference.astype(np.int16) - flatten_alpha(read_expected_image(samples_directory / row["file"]))
        )
        assert difference[..., :3].mean() <= 1, row["file"]
        try:
            variant = flatten_alpha(stack.render_image([stack.find_layer_id(row["layer"])]))
            assert (variant != reference).any(), row["file"]
        except VariantRenderError as error:
            render_errors[row["file"]] = str(error)
    assert (
        len(rows) == 21
        and list(render_errors) == ["layer_comps.psd"]
        and "has a bevel" in render_errors["layer_comps.psd"]
    )


def test_inherit_alpha_shading_stays_inside_figure(samples_directory):
    stack = read_layers(samples_directory / "kingyo_jump_00.psd")
    figure = stack.render_image()[..., 3] > 0
    layers = stack.list_layers()
    assert layers
    for layer in layers:
        assert not stack.render_image([layer.id])[..., 3][~figure].any(), layer.id


def test_shape_and_artboard_layers_have_visible_masks(samples_directory):
    for file, name in {"vector-mask2.psd": "Rectangle 1", "artboard-bgcolor.psd": "Layer 1"}.items():
        stack = read_layers(samples_directory / file)
        changed = (
            abs(stack.render_image([stack.find_layer_id(name)]).astype(int) - stack.render_image()).max(axis=2) > 40
        )
        region = stack.compute_visible_mask([stack.find_layer_id(name)]) > 0
        assert changed.any() and region[changed].all() and region.sum() < 1.5 * changed.sum()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["character.kra", "indexed.aseprite", "clip-adjustment.psd"])
def test_corrupt_file_is_read_or_reported_with_filename(samples_directory, tmp_path, name):
    rng, original, error_count = random.Random(1), (samples_directory / name).read_bytes(), 0
    for _ in range(30):
        data = bytearray(original)
        data[rng.randrange(len(data))] = rng.randrange(256)
        (tmp_path / name).write_bytes(data[: rng.choice([len(data), rng.randrange(len(data))])])
        try:
            read_layers(tmp_path / name).render_image()
        except InputError as error:
            error_count += name in str(error)
    assert error_count > 3
