"""Tests against the real ComfyUI at JUDGEKIT_TEST_COMFYUI. The workflows invert the image, and need no model."""

import asyncio
import io
import json
import os

import numpy as np
import pytest
from PIL import Image, ImageOps

from judgekit.providers.generators import GenerationError, create_generator
from judgekit.records.judging import GeneratorConfig

COMFYUI_URL = os.environ.get("JUDGEKIT_TEST_COMFYUI")
pytestmark = pytest.mark.skipif(not COMFYUI_URL, reason="set JUDGEKIT_TEST_COMFYUI")

TALL_IMAGE = Image.new("RGB", (200, 800), "white")
TALL_IMAGE.paste("red", (40, 4, 160, 60))  # markers at both ends detect cropping
TALL_IMAGE.paste("blue", (60, 740, 140, 796))


def make_node(class_type, title="", **inputs):
    return {"class_type": class_type, "inputs": inputs, "_meta": {"title": title}}


def make_save_node(source_id):
    return make_node("SaveImage", images=[source_id, 0], filename_prefix="test")


INVERT_WORKFLOW = {
    "1": make_node("LoadImage", "judgekit image", image="example.png"),
    "2": make_node("PrimitiveString", "judgekit prompt", value=""),
    "5": make_node("ImageInvert", image=["1", 0]),
    "9": make_save_node("5"),
}


@pytest.fixture
def run_edit(tmp_path):
    async def edit_and_close(graph, seed):
        (path := tmp_path / "flow.json").write_text(json.dumps(graph))
        generator = create_generator(GeneratorConfig("comfyui", base_url=COMFYUI_URL, workflow=str(path)))
        TALL_IMAGE.save(png := io.BytesIO(), "PNG")
        try:
            return await generator.edit_image(png.getvalue(), "Invert it.", None, seed)
        finally:
            await generator.close()

    return lambda graph, seed=1: np.asarray(
        Image.open(io.BytesIO(asyncio.run(edit_and_close(graph, seed)))).convert("RGB"), int
    )


@pytest.mark.parametrize(
    "extra_nodes",
    [
        {},
        {"0": make_save_node("1")},
        {"3": make_node("FluxKontextImageScale", image=["1", 0]), "5": make_node("ImageInvert", image=["3", 0])},
        {"3": make_node("LoadImage", image="gone.png"), "4": make_save_node("3")},
    ],
    ids=["default", "saves-input", "flux-kontext", "invalid-branch"],
)
def test_result_is_aligned_with_the_input_even_when_cached(run_edit, extra_nodes):
    for _ in range(2):
        assert np.abs(run_edit(INVERT_WORKFLOW | extra_nodes) - np.asarray(ImageOps.invert(TALL_IMAGE))).mean() < 1


def test_invalid_result_node_is_an_error_despite_another_valid_output(run_edit):
    invalid_nodes = {
        "0": make_save_node("1"),
        "5": make_node("ImageScaleBy", image=["1", 0], upscale_method="wrong", scale_by=1),
    }
    with pytest.raises(GenerationError, match=r"cannot run.*node 5.*wrong"):
        run_edit(INVERT_WORKFLOW | invalid_nodes)


def test_a_linked_seed_is_set(run_edit):
    noise_nodes = {
        "3": make_node("PrimitiveInt", value=5),
        "5": make_node("ImageAddNoise", image=["1", 0], seed=["3", 0], strength=0.5),
    }
    first, same_seed, other_seed = (run_edit(INVERT_WORKFLOW | noise_nodes, seed) for seed in (1, 1, 2))
    assert np.array_equal(first, same_seed) and not np.array_equal(first, other_seed)
