import asyncio
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from judgekit.blinding.randomization import reframe_reference
from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import encode_image
from judgekit.judges.local.judge import LocalJudge
from judgekit.records.errors import InputError
from judgekit.records.filesystem import list_images
from judgekit.records.judging import Seat
from tests.support import flat_art
from tests.support.flat_art import blind_image, read_example_images, render_example

parametrize_models = pytest.mark.parametrize("model", ["siglip", "dinov2"])
load_controls = cache(flat_art.load_blinded_controls)


def query_local_judge(model, reference, candidates):
    async def collect_replies():
        judge = LocalJudge(Seat(model, f"local/{model}"), [reference], load_controls())
        return await asyncio.gather(*(judge.ask(b"", candidate, "") for candidate in candidates))

    return asyncio.run(collect_replies())


@pytest.mark.model
@parametrize_models
def test_reframed_or_recostumed_image_is_same_and_other_or_empty_image_is_different(model):
    wren, raincoat_variant = render_example("wren"), render_example("wren", costume="wren/alt/raincoat.png")
    candidates = (
        reframe_reference(wren, 7, 1024),
        raincoat_variant,
        read_example_images("wren/others")[0],
        np.zeros((8, 8, 4), np.uint8),
    )
    replies = query_local_judge(model, blind_image(wren), map(blind_image, candidates))
    assert [reply.answer for reply in replies] == ["same", "same", "different", "different"]
    assert replies[0].sure
    reframed_percent, raincoat_percent, unrelated_percent, empty_percent = (reply.percent_yes for reply in replies)
    assert 100 >= reframed_percent > raincoat_percent > 70 and max(unrelated_percent, empty_percent) < 50
    assert all(0 < reply.score < 1 for reply in replies)
    assert model in replies[0].model.partition("@")[0] and len(replies[0].model.partition("@")[2]) == 12


@pytest.mark.model
@parametrize_models
def test_percent_yes_falls_with_the_size_of_a_hair_recolor_in_a_mirrored_image(model):
    wren = render_example("wren")
    hair = read_image(flat_art.PROTOCOLS_DIRECTORY / "wren/layers/80_hair.png")[..., 3:] / 255
    recolored_images = [
        (wren + fraction * hair * (wren[..., [1, 0, 2, 3]] - wren.astype(float))).round().astype(np.uint8)
        for fraction in (0.15, 0.5, 1)
    ]
    candidates = [blind_image(np.ascontiguousarray(image[:, ::-1])) for image in recolored_images]
    slight, medium, bold = (reply.percent_yes for reply in query_local_judge(model, blind_image(wren), candidates))
    assert slight > medium > bold and slight - bold > 20


@pytest.mark.model
def test_alpha_channel_preserves_white_regions():
    partly_white_image = render_example("wren")
    partly_white_image[:400, :, :3] = 255
    png = encode_image(partly_white_image, "PNG", compress_level=1)
    alpha_reply, flattened_reply = query_local_judge("dinov2", png, [png, blind_image(partly_white_image)])
    assert alpha_reply.score > flattened_reply.score + 0.1


@pytest.mark.model
@parametrize_models
def test_photographed_subject_is_recognized_in_another_scene(model, shared_data):
    toy_paths, bear_paths = (
        list_images(shared_data / "characters/dreambooth" / name) for name in ("monster_toy", "bear_plushie")
    )
    reference, *candidates = (blind_image(read_image(path)) for path in (toy_paths[0], toy_paths[1], bear_paths[0]))
    assert [reply.answer for reply in query_local_judge(model, reference, candidates)] == ["same", "different"]


@pytest.mark.model
def test_head_detector_is_loaded_from_the_dinov2_judge_directory(tmp_path):
    panel = [Seat("a", "local/siglip"), Seat("b", "local/dinov2", folder=str(tmp_path))]
    with pytest.raises(InputError, match=r"has no model\.safetensors; copy that file of facebook/dinov2"):
        asyncio.run(LocalJudge(panel[0], load_controls()[:1], load_controls()[1:], panel).prepare())


@pytest.mark.slow
def test_constructor_imports_no_inference_library():
    script = (
        "import sys; from judgekit.judges.local.judge import LocalJudge, Seat;"
        "LocalJudge(Seat('s', 'local/siglip'), [b''], [b'']);"
        "print({'onnx', 'onnxruntime', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_prepare_reports_missing_images_and_weights(tmp_path):
    with pytest.raises(InputError, match="mine: needs a reference and at least one other character"):
        asyncio.run(LocalJudge(Seat("mine", "local/dinov2"), load_controls()[:1], []).prepare())
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        asyncio.run(
            LocalJudge(
                Seat("mine", "local/dinov2", folder=str(tmp_path)), load_controls()[:1], load_controls()[1:]
            ).prepare()
        )
