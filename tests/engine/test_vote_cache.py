"""Votes are reused across file renames, encoder changes and concurrent runs."""

import shutil
from pathlib import Path

import pytest

import judgekit
from judgekit.blinding.normalization import Canvas
from tests.support import synthetic_character
from tests.support.processes import start_run_process, wait_for_exit_code
from tests.support.workspace import ELEMENTS_TOML


def test_incomplete_run_resumes_after_files_are_renamed(workspace):
    workspace.write_numbered_variants(3)
    workspace.set_judge_rule(
        lambda features, call: "server_error" if features.marker_index == 1 and call.api == "messages" else "same"
    )
    assert workspace.run_protocol().status == "incomplete"
    spec = Path("character.toml")
    for old, new in (("art/1.png", "art/patch.png"), ("front.png", "hero.png"), ("stranger.png", "baker.png")):
        Path(old).rename(new)
        spec.write_text(spec.read_text().replace(old, new))
    workspace.pop_calls()
    workspace.set_judge_rule(lambda features, call: "same")
    assert (workspace.run_protocol().run, len(workspace.server.calls)) == (
        "toy-0001",
        2 + 2,
    )  # the vote, its sample and the closing controls


@pytest.mark.parametrize("delete_images", [False, True])
def test_changed_encoder_does_not_invalidate_votes(workspace, monkeypatch, delete_images):
    workspace.save_image("long.png", synthetic_character.draw_figure(long_hair=True))
    elements = f'{ELEMENTS_TOML}[elements.hair]\nvariants.long.image = "long.png"\n'
    workspace.write_character(elements)
    first = workspace.run_protocol()
    workspace.pop_calls()
    encode = Canvas.encode_placed_image
    monkeypatch.setattr(Canvas, "encode_placed_image", lambda canvas, placed: encode(canvas, placed) + b"\0")
    if delete_images:
        shutil.rmtree("runs/images")
    assert (workspace.run_protocol().run, workspace.server.calls) == (first.run, [])
    workspace.write_character(f'{elements}[elements.boots]\nlayers = ["boots"]')
    assert [judge.reused_votes for judge in workspace.run_protocol().judges] == [5, 5]


@pytest.mark.slow
def test_concurrent_runs_with_different_seeds_share_votes(workspace):
    workspace.server.delay_seconds = 0.2
    shutil.copy("protocol.toml", "seeded.toml")
    workspace.write_protocol("seed = 1")
    processes = [start_run_process(workspace), start_run_process(workspace, protocol="seeded.toml")]
    assert [wait_for_exit_code(process) for process in processes] == [0, 0]
    assert sum(not synthetic_character.is_control_call(call) for call in workspace.server.calls) == 2 * (3 + 1)
    assert len(judgekit.list_runs()) == 2


def test_transparency_is_stored_for_local_models_and_not_sent(workspace):
    result = workspace.run_protocol()
    assert Path(f"runs/images/{result.reference.mask}.png").exists()
    assert {image[:2] for call in workspace.server.calls for image in call.images} == {b"\xff\xd8"}  # JPEG
