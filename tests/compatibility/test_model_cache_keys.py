"""Keys and formats of the local models' stored results keep the values of commit 262af41. These tests load models."""

import io
import shutil

import numpy as np
import pytest

import judgekit
from tests.support.released_stores import query_store

pytestmark = pytest.mark.model


def test_embedding_and_check_keys_are_unchanged(output_from_262af41):
    shutil.rmtree("runs")
    judgekit.check("character.toml", "new/same0.png")
    embeddings = dict(query_store("SELECT key, data FROM descriptions"))
    assert {key[:16] for key in embeddings} == {
        "054d5a08f0aa5663",
        "15f0526046d2894d",
        "272997e6a44a3366",
        "2967269a86b9ffe7",
        "449107fce9de94d8",
        "512c402e8306ebae",
        "55ef4b7c688fd561",
        "65072225081dcbae",
        "804b82d0f3b4b38e",
        "a3bb7be0c4ad5cb1",
        "bcb5929bd8d42f49",
        "f0d23d2e688eb1ef",
        "feec9c71324404ac",
    }
    assert {" ".join(sorted(np.load(io.BytesIO(data)))) for data in embeddings.values()} == {
        "dinov2 found heads lab patches richness shares siglip",
        "masks names",
    }
    assert {key[:16] for (key,) in query_store("SELECT key FROM worked_out")} == {
        "0d2dcd9f11fe49a3",
        "5f30295cc0802337",
        "9ab3b43969d7c489",
        "da427e08ccc6b7a7",
    }


def test_local_judge_keys_are_unchanged(output_from_262af41):
    run_id = judgekit.run("protocol.toml", character="screened.toml", judges=["local/siglip", "local/dinov2"]).run
    assert run_id == "screened-0003"
    assert dict(query_store(f"SELECT name, key FROM seats WHERE run = '{run_id}'")) == {
        "local/dinov2": "268358819e115eeb4fe08f7e848ab9aeb97bbdd700a9f26529acb02db864f075",
        "local/siglip": "ea9c4197686b93a48dfe4cf37174b27bb238ca29cef4251b96b613cf49c8ee26",
    }


def test_an_unchanged_comparison_makes_no_call(output_from_262af41, server):
    """`compare` embeds its images on every run, so only its votes and the cast's embeddings are reused."""
    stored_keys = query_store("SELECT key FROM descriptions")
    expected = output_from_262af41["compare study.toml"]["document"]
    actual = judgekit.compare("study.toml").to_dict()
    assert (actual["panel"], server.calls) == (expected["panel"], [])
    assert [arm["identity"] for arm in actual["arms"]] == [arm["identity"] for arm in expected["arms"]]
    assert query_store("SELECT key FROM descriptions") == stored_keys
