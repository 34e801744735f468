import asyncio
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from judgekit.providers.comfyui_workflow import ComfyUIWorkflow, read_workflow
from judgekit.providers.generators import GenerationError, create_generator, get_image_price, validate_generator_config
from judgekit.providers.image_padding import compute_openai_padding
from judgekit.records.errors import InputError
from judgekit.records.judging import GeneratorConfig, SeatStopped
from tests.support.mock_server.fixtures import WORKFLOW_PATH, make_sequence_callback

OPENAI_CONFIG = GeneratorConfig("openai/gpt-image-2.6-flare", quality="low")
PROMPT = 'Braid the "hair" {seed} 髪'


def make_comfyui_config(server):
    return GeneratorConfig("comfyui", base_url=server.url, workflow=str(WORKFLOW_PATH))


@pytest.fixture(params=["openai", "comfyui"])
def settings(request, server):
    return OPENAI_CONFIG if request.param == "openai" else make_comfyui_config(server)


def encode_png(image):
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


def open_image(data):
    return Image.open(io.BytesIO(data))


def make_test_image(size):
    """Return a black image with an off-center white rectangle."""
    image = Image.new("L", size)
    image.paste(255, (size[0] // 2, size[1] // 4, size[0] * 9 // 10, size[1] * 3 // 4))
    return image


def run_edit(settings, size=(90, 60), mask=None, seed=5):
    async def edit_and_close():
        generator = create_generator(settings)
        try:
            return await generator.edit_image(encode_png(make_test_image(size)), PROMPT, mask, seed)
        finally:
            await generator.close()

    return asyncio.run(edit_and_close())


@pytest.mark.parametrize("size", [(64, 64), (1001, 777), (50, 400), (2500, 300)])
def test_result_is_aligned_with_the_input(settings, server, size):
    result = open_image(run_edit(settings, size))
    assert (result.format, result.size, result.info) == ("PNG", size, {})
    assert np.array_equal(np.asarray(result.convert("L")) < 128, np.asarray(make_test_image(size)) > 128)
    assert PROMPT in server.calls[0].text


def test_mask_is_transparent_and_white_in_the_editable_region(settings, server):
    run_edit(settings, mask=encode_png(make_test_image((90, 60))))
    (call,) = server.calls
    image, mask = np.asarray(open_image(call.images[0])), np.asarray(open_image(call.mask))
    assert np.array_equal(mask[..., 3] < 128, image[..., 0] >= 128)
    assert np.array_equal(mask[..., 0], 255 - mask[..., 3])


@given(st.integers(1, 9000), st.integers(1, 9000))
def test_padded_size_meets_openai_limits(width, height):
    padding = compute_openai_padding((width, height))
    min_dimension, max_dimension = sorted(padding.padded_size)
    assert min_dimension % 16 == max_dimension % 16 == 0
    assert max_dimension <= min(3840, 3 * min_dimension)
    assert 655_360 <= min_dimension * max_dimension <= 8_294_400
    assert all(inner <= outer for inner, outer in zip(padding.scaled_size, padding.padded_size, strict=True))


def test_transient_faults_are_retried(settings, server):
    server.edit_image = make_sequence_callback(
        "overloaded", "dropped", "malformed", "rate_limit", encode_png(Image.new("RGB", (96, 64), "red"))
    )
    assert open_image(run_edit(settings)).getpixel((5, 5))[:3] == (255, 0, 0)


@pytest.mark.parametrize(("fault", "expected_message"), [("moderation_blocked", "moderation"), ("empty", "no picture")])
def test_blocked_or_empty_openai_edit_raises_generation_error(server, fault, expected_message):
    server.edit_image = lambda call: fault
    with pytest.raises(GenerationError, match=expected_message):
        run_edit(OPENAI_CONFIG)
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("fault", "expected_message"), [("bad_key", r"OPENAI_API_KEY.*\[key\]"), ("no_quota", "credit")]
)
def test_invalid_key_or_exhausted_quota_stops_the_generator(server, fault, expected_message):
    server.edit_image = lambda call: fault
    with pytest.raises(SeatStopped, match=expected_message):
        run_edit(OPENAI_CONFIG)


@pytest.mark.parametrize(
    ("result", "expected_message"),
    [
        ("failed", "Out of memory"),
        ("missing", "lost the job"),
        (encode_png(Image.new("RGB", (64, 64))), "another shape"),
    ],
    ids=["failed", "missing", "square"],
)
def test_failed_comfyui_job_raises_generation_error(server, result, expected_message):
    server.edit_image = lambda call: result
    with pytest.raises(GenerationError, match=expected_message):
        run_edit(make_comfyui_config(server))


def test_comfyui_receives_the_seed_a_full_mask_and_no_key(server):
    run_edit(make_comfyui_config(server), (96, 64), seed=2**70 + 9)
    (call,) = server.calls
    assert (call.fields["7"]["inputs"]["seed"], call.fields["5"]["inputs"]["text"]) == (9, "blurry")
    assert open_image(call.mask).getchannel("R").getextrema() == (255, 255)
    assert "authorization" not in call.headers


def make_node(class_type, title=None, **inputs):
    return {"class_type": class_type, "inputs": inputs, "_meta": {"title": title or class_type}}


@pytest.fixture
def make_workflow_config(server, tmp_path):
    """Return a factory of configurations for the default workflow with `nodes` prepended and `inputs` overridden."""

    def create_config(nodes, inputs=()):
        graph = nodes | json.loads(WORKFLOW_PATH.read_text())
        for name, values in dict(inputs).items():
            graph[name]["inputs"] |= values
        (path := tmp_path / "flow.json").write_text(json.dumps(graph))
        return GeneratorConfig("comfyui", base_url=server.url, workflow=str(path))

    return create_config


def is_inverted_test_image(result, size=(90, 60)):
    return np.array_equal(np.asarray(open_image(result).convert("L")) < 128, np.asarray(make_test_image(size)) > 128)


SAVE_INPUT_NODES = {"0": make_node("SaveImage", images=["1", 0])}
MISSING_IMAGE_NODES = {"20": make_node("LoadImage", image="gone.png")}


@pytest.mark.parametrize("other_output", [{}, SAVE_INPUT_NODES], ids=["in a 400", "in a 200"])
def test_comfyui_node_error_is_reported(make_workflow_config, other_output):
    with pytest.raises(GenerationError, match=r"node 20 \(LoadImage\).*gone\.png"):
        run_edit(make_workflow_config(MISSING_IMAGE_NODES | other_output, {"6": {"pixels": ["20", 0]}}))


def test_invalid_node_outside_the_result_dependencies_is_ignored(make_workflow_config):
    assert is_inverted_test_image(
        run_edit(make_workflow_config(MISSING_IMAGE_NODES | {"21": make_node("SaveImage", images=["20", 0])}))
    )


def test_edited_image_is_selected_among_multiple_outputs(make_workflow_config):
    intermediate_nodes = {"20": make_node("Canny", image=["1", 0]), "21": make_node("SaveImage", images=["20", 0])}
    assert is_inverted_test_image(run_edit(make_workflow_config(SAVE_INPUT_NODES | intermediate_nodes)))


def test_ambiguous_result_node_requires_a_title(make_workflow_config):
    stitch_nodes = {"20": make_node("ImageStitch", image1=["1", 0], image2=["8", 0])}
    with pytest.raises(InputError, match=r"nodes 21 and 9.*judgekit result"):
        validate_generator_config(make_workflow_config(stitch_nodes | {"21": make_node("SaveImage", images=["20", 0])}))
    titled_config = make_workflow_config(
        stitch_nodes | {"21": make_node("SaveImage", "JudgeKit result", images=["20", 0])}
    )
    assert read_workflow(titled_config).result_node_id == "21"


@pytest.mark.parametrize(
    ("source_node", "seed_node_id"), [(make_node("PrimitiveInt", value=1), "7"), (make_node("Seed", seed=1), "20")]
)
def test_a_linked_seed_is_set(server, make_workflow_config, source_node, seed_node_id):
    run_edit(make_workflow_config({"20": source_node}, {"7": {"seed": ["20", 0]}}), seed=77)
    assert server.calls[0].fields[seed_node_id]["inputs"]["seed"] == 77


def test_repeated_job_returns_its_image(server):
    assert run_edit(make_comfyui_config(server)) == run_edit(make_comfyui_config(server))


@pytest.mark.parametrize("size", [(64, 256), (256, 200)])
def test_flux_kontext_input_is_not_cropped(make_workflow_config, size):
    settings = make_workflow_config(
        {"20": make_node("FluxKontextImageScale", image=["1", 0])}, {"6": {"pixels": ["20", 0]}}
    )
    assert is_inverted_test_image(run_edit(settings, size), size)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('{"nodes": [], "links": []}', "editor format"),
        ("{broken", "not a ComfyUI workflow"),
        ('{"1": 5}', "not a ComfyUI workflow"),
        ("{}", "(?s)judgekit image.*judgekit prompt"),
        (WORKFLOW_PATH.read_text().replace('"text": ""', '"text": ["8", 0]'), "node 4: 'judgekit prompt' cannot take"),
    ],
    ids=range(5),
)
def test_invalid_workflow_error_names_the_file(tmp_path, text, expected_message):
    (path := tmp_path / "flow.json").write_text(text)
    with pytest.raises(InputError, match=expected_message) as error:
        validate_generator_config(GeneratorConfig("comfyui", workflow=str(path)))
    assert error.value.problems[0].file == path


@pytest.mark.parametrize(
    ("invalid_config", "expected_message"),
    [
        (GeneratorConfig("comfyui"), "generator.workflow"),
        (GeneratorConfig("anthropic/claude-sonnet-5-6"), "generator.model"),
        (GeneratorConfig("openai/x", workflow="flow.json"), "generator.workflow"),
        (GeneratorConfig("openai/x", quality="hihg"), "Did you mean 'high'"),
    ],
)
def test_invalid_settings_are_rejected(invalid_config, expected_message):
    with pytest.raises(InputError, match=expected_message):
        validate_generator_config(invalid_config)


def test_image_price_is_configured_zero_or_unknown():
    priced_config = GeneratorConfig("openai/x", price_per_image=0.04)
    assert [get_image_price(settings) for settings in (priced_config, GeneratorConfig("comfyui"), OPENAI_CONFIG)] == [
        0.04,
        0,
        None,
    ]


@pytest.mark.parametrize(("seed", "expected"), [(0, 0), (2**31 - 1, 2**31 - 1), (2**31, 0), (2**32 - 1, 2**31 - 1)])
@pytest.mark.parametrize("input_name", ["seed", "noise_seed"])
def test_seed_fits_a_signed_32_bit_integer(input_name, seed, expected):
    workflow = ComfyUIWorkflow({"1": {"class_type": "Sampler", "inputs": {input_name: 5}}}, {}, None)
    assert workflow.build_graph({}, seed, "tag")["1"]["inputs"][input_name] == expected
