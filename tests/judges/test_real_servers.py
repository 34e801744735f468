"""Tests against real Ollama and llama.cpp servers. Each is skipped unless its JUDGEKIT_TEST_* variables are set."""

import io
import json
import os
from dataclasses import replace

import httpx2
import pytest
from PIL import Image

import judgekit
from judgekit.judges.remote.requests import RequestBuilder
from judgekit.judges.remote.responses import parse_provider_response
from judgekit.providers.services import get_api_format
from judgekit.records.judging import DEFAULT_QUESTION, Seat, SeatStopped
from tests.support.mock_server.fixtures import query_judge
from tests.support.shared import REPOSITORY_ROOT

WREN_DIRECTORY = REPOSITORY_ROOT / "protocols" / "wren"
MIN_IMAGE_TOKENS = 64


def get_variable_or_skip(name):
    return os.environ.get(f"JUDGEKIT_TEST_{name}") or pytest.skip(f"set JUDGEKIT_TEST_{name}")


def make_ollama_config(model):
    return Seat("real", f"ollama/{model}", base_url=get_variable_or_skip("OLLAMA"), max_tokens=64)


def make_compatible_config(base_url):
    return Seat("real", "openai/default", base_url=base_url, max_tokens=64)


@pytest.fixture(params=["ollama", "llama.cpp"])
def judge_config(request):
    return (
        make_ollama_config(get_variable_or_skip("OLLAMA_MODEL"))
        if request.param == "ollama"
        else make_compatible_config(get_variable_or_skip("LLAMA_CPP"))
    )


def load_flattened_jpeg(path):
    with Image.open(path) as image:
        canvas = Image.new("RGB", (512, 512), "white")
        image.thumbnail(canvas.size)
        canvas.paste(image, mask=image.convert("RGBA"))
    canvas.save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def count_single_image_tokens(judge_config, jpeg):
    api = get_api_format(judge_config)
    request = RequestBuilder(replace(judge_config, max_tokens=1), jpeg, DEFAULT_QUESTION).build_request(jpeg)
    message = request["messages"][0]
    message["images"].pop() if api == "ollama" else message["content"].pop(-2)
    path = "/api/chat" if api == "ollama" else "/chat/completions"
    return parse_provider_response(
        api, httpx2.post(judge_config.base_url + path, json=request, timeout=600).json()
    ).usage.input_tokens


def test_model_receives_both_images_and_follows_the_schema(judge_config):
    reference, candidate = (
        load_flattened_jpeg(WREN_DIRECTORY / "poses" / "waving.png"),
        load_flattened_jpeg(WREN_DIRECTORY / "poses" / "hurrying.png"),
    )
    (reply,) = query_judge(judge_config, candidate, reference=reference)
    print(reply)
    body = json.loads(reply.raw)
    content = (body.get("choices") or [body])[0]["message"]["content"]
    assert '"answer"' in content and '"certainty"' in content
    assert reply.usage.input_tokens - count_single_image_tokens(judge_config, reference) >= MIN_IMAGE_TOKENS


def test_run_is_valid_only_if_real_model_passes_the_controls(judge_config, workspace):
    workspace.write_character('[elements.belt]\nlayers = ["belt"]')
    workspace.write_protocol(
        judges=[judge_config.model] * 2,
        judge_settings=f'base_url = "{judge_config.base_url}"\nconcurrency = 1\nmax_tokens = 64',
    )
    result = judgekit.run("protocol.toml")
    print(result.status, [(trial.role, [(vote.answer, vote.sure) for vote in trial.votes]) for trial in result.trials])
    assert all(vote.answer != "error" for trial in result.trials for vote in trial.votes)
    assert not any(judge.stopped for judge in result.judges)
    assert result.status != "valid" or all(judge.qualified for judge in result.judges)


def test_llama_cpp_without_projector_reports_mmproj_hint():
    with pytest.raises(SeatStopped, match="needs its --mmproj"):
        query_judge(make_compatible_config(get_variable_or_skip("LLAMA_CPP_WITHOUT_MMPROJ")))


def test_ollama_model_without_vision_stops_the_judge():
    with pytest.raises(SeatStopped, match="does not list vision"):
        query_judge(make_ollama_config(get_variable_or_skip("OLLAMA_TEXT_MODEL")))


def test_missing_ollama_model_reports_pull_command():
    with pytest.raises(SeatStopped, match="ollama pull not-there"):
        query_judge(make_ollama_config("not-there"))
