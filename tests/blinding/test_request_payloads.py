"""Requests to judges contain only pixels: no names, descriptions or metadata."""

import base64
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin
from skimage.color import deltaE_ciede2000, rgb2lab

from judgekit.blinding.normalization import Canvas
from judgekit.imaging.decoding import read_image
from judgekit.judges.base import BlindJudge
from judgekit.judges.local.provider import LocalKind
from judgekit.records.filesystem import list_images
from judgekit.records.judging import Reply
from tests.support import synthetic_character
from tests.support.workspace import CLAUDE, GPT, get_variant_trial

MARKER = "ZQXMARK"
EXPECTED_JPEG_SEGMENTS = ["APP0"]  # only the JFIF header


def build_marked_metadata():
    text, exif = PngImagePlugin.PngInfo(), Image.Exif()
    text.add_text("parameters", MARKER)
    text.add_itxt("XML:com.adobe.xmp", f"<x:xmpmeta>{MARKER}</x:xmpmeta>")
    exif[0x010E] = MARKER
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace("sRGB bu".encode("utf-16-be"), MARKER.encode("utf-16-be"))
    assert MARKER.encode("utf-16-be") in profile
    return {"pnginfo": text, "exif": exif, "icc_profile": profile, "xmp": MARKER.encode(), "comment": MARKER}


def strip_candidate_images(call):
    body = call.body
    for image in call.images[1:]:
        body = body.replace(base64.b64encode(image), b"")
    return body


@pytest.mark.parametrize("batch", [False, True])
def test_requests_contain_no_names_or_metadata(workspace, batch):
    white = Image.new("RGBA", (256, 256), "white")
    images = {
        "ref.png": synthetic_character.draw_figure(),
        "a.png": synthetic_character.draw_figure(marker_index=1),
        "b.jpg": synthetic_character.draw_figure(marker_index=8),
        "c.webp": synthetic_character.draw_unrelated_character(),
    }
    for name, image in images.items():
        workspace.save_image(
            f"{MARKER}/{MARKER}{name}", Image.alpha_composite(white, image).convert("RGB"), **build_marked_metadata()
        )
    workspace.write_character(
        f"""[elements.{MARKER}]
        description = "{MARKER}"
        keep = "{MARKER}"
        variants.{MARKER}a = {{ image = "{MARKER}/{MARKER}a.png", description = "{MARKER}" }}
        variants.{MARKER}b = {{ image = "{MARKER}/{MARKER}b.jpg" }}""",
        f'references = ["{MARKER}/*ref.png"]\ncontrols = ["{MARKER}/*c.webp"]',
        MARKER,
    )
    custom_judge = f'[[judges]]\nname = "{MARKER}"\nmodel = "openai/own"\nbase_url = "{workspace.server.url}/v1"'
    workspace.write_protocol(judges=(GPT, CLAUDE), tables=custom_judge)
    result = workspace.run_protocol(batch=batch)
    assert result.status == "valid" and len(workspace.server.calls) == 3 * (2 + 2 + 1 + 2)
    assert {"EXIF", "XMP", "ICC profile", "text chunks"} <= set(
        get_variant_trial(result, f"{MARKER}.{MARKER}a").picture.removed
    )
    for call in workspace.server.calls:
        payload = b"".join([call.body, str(call.headers).encode(), *call.images]).lower()
        assert not any(MARKER.lower().encode(codec) in payload for codec in ("ascii", "utf-16-be"))
        decoded_images = [Image.open(io.BytesIO(image)) for image in call.images]
        assert [(image.size, [name for name, _ in image.applist]) for image in decoded_images] == [
            ((256, 256), EXPECTED_JPEG_SEGMENTS)
        ] * 2
    for api in ("responses", "messages", "chat"):
        live_calls = [call for call in workspace.server.calls if call.api == api and not call.is_batched]
        assert len({strip_candidate_images(call) for call in live_calls}) == 1
        # some servers reject chunked requests
        assert all("transfer-encoding" not in call.headers for call in live_calls)
        assert len({str(sorted({**call.headers, "content-length": ""}.items())) for call in live_calls}) == 1


@pytest.mark.slow
def test_prompts_embedded_in_generated_files_are_not_sent(workspace, shared_data):
    files = list_images(shared_data / "generated", recursive=True)
    files_by_content = {Canvas(16).blind_image(read_image(file)): file for file in files if Image.open(file).width > 1}
    variant_files = [*files_by_content.values(), next(file for file in files if Image.open(file).width == 1)]
    workspace.write_flat_character(
        "".join(f"elements.e.variants.v{index}.image = '{file}'\n" for index, file in enumerate(variant_files))
    )
    assert workspace.run_protocol().status == "valid"
    for call in workspace.server.calls:
        assert [name for name, _ in Image.open(io.BytesIO(call.images[1])).applist] == EXPECTED_JPEG_SEGMENTS
        assert call.images[1].endswith(b"\xff\xd9")
    assert len({strip_candidate_images(call) for call in workspace.server.calls}) == 2
    for file in files:
        assert Image.open(io.BytesIO(Canvas(128).blind_image(read_image(file)))).info.keys() <= {
            "jfif",
            "jfif_version",
            "jfif_unit",
            "jfif_density",
        }


def test_prompt_in_lowest_alpha_bit_is_removed(shared_data, tmp_path):
    stealth_path = shared_data / "generated/metadata/automatic1111/automatic1111_stealth.png"
    assert Image.open(stealth_path).getchannel("A").getextrema() == (254, 255)
    Image.open(stealth_path).convert("RGB").save(tmp_path / "without_alpha.png")
    assert Canvas().blind_image(read_image(stealth_path)) == Canvas().blind_image(
        read_image(tmp_path / "without_alpha.png")
    )


@pytest.mark.parametrize(
    "name",
    [
        "characters/renpy/sylvie/sylvie_blue_normal.png",
        "generated/comfyui/chroma_example.png",
        "characters/dreambooth/can/00.jpg",
    ],
)
def test_blinding_preserves_colors(shared_data, name):
    original = Image.open(shared_data / name).convert("RGBA")
    left, top, right, bottom = box = Canvas().compute_image_box(original.size)
    flattened = Image.alpha_composite(Image.new("RGBA", original.size, "white"), original).convert("RGB")
    expected = flattened.resize((right - left, bottom - top), Image.Resampling.LANCZOS)
    blinded = Image.open(io.BytesIO(Canvas().blind_image(read_image(shared_data / name)))).crop(box)
    assert deltaE_ciede2000(*(rgb2lab(np.asarray(image)[::3, ::3]) for image in (expected, blinded))).mean() < 1


def test_aligned_images_stay_aligned_on_canvas():
    complete, without_boots = (
        Canvas(512).place_image(np.asarray(synthetic_character.draw_figure(without=removed_layers)))
        for removed_layers in ([], ["boots"])
    )
    assert np.array_equal(complete[:440], without_boots[:440]) and not np.array_equal(complete, without_boots)


def test_local_judge_is_not_calibrated_on_its_controls(workspace, monkeypatch):
    calibration_images, judged_images = [], []

    class RecordingJudge(BlindJudge):
        def __init__(self, config, references, negatives, panel):
            calibration_images.extend([*references, *negatives])

        async def ask(self, reference, candidate, question):
            judged_images.append(candidate)
            return Reply("same")

    monkeypatch.setattr(LocalKind, "build", RecordingJudge)
    Path("copy.png").write_bytes(Path("stranger.png").read_bytes())
    workspace.write_character(header='layers = "layers"\ncontrols = ["stranger.png", "copy.png"]')
    workspace.run_protocol(judges=["local/siglip", "local/dinov2"])
    assert (
        len(set(judged_images)) == 2
        and len(set(calibration_images)) >= 9
        and not set(judged_images) & set(calibration_images)
    )


def test_variant_is_upscaled_with_reference_filter():
    few_colors = np.array(synthetic_character.draw_figure())
    many_colors = few_colors.copy()
    many_colors[135:159, 140:164, :3] = np.random.default_rng(0).integers(0, 256, (24, 24, 3))
    for reference in (few_colors, many_colors):
        canvas = Canvas().with_reference(reference)
        assert np.array_equal(canvas.place_image(few_colors)[:500], canvas.place_image(many_colors)[:500])
