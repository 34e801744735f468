"""Keys in the store keep the values that commit 262af41 computed. A changed key repeats paid calls.

Keys that depend on encoded image bytes are computed in the released store, which fixes those bytes. All others are
computed in an empty store.
"""

import shutil
from pathlib import Path

import pytest

import judgekit
from judgekit.judges.registry import get_provider
from judgekit.records.judging import Seat
from tests.support.mock_server.server import OPTIONAL_API_KEYS
from tests.support.released_stores import query_store

PROTOCOL_WITH_EACH_KIND = """
character = "screened.toml"
canvas.size = 256
judges = [
    { model = "openai/gpt-6.1-terra" },
    { model = "anthropic/claude-sonnet-5-6" },
    { model = "openai/gpt-6-luna", name = "tuned", effort = "low", max_tokens = 900 },
    { model = "gemini/gemini-3.8-flash" },
    { model = "openrouter/openai/gpt-6.1-terra" },
    { model = "ollama/qwen3-vl:8b-instruct" },
    { model = "command/chat" },
    { model = "human/Ada" },
]
"""


@pytest.fixture
def empty_store(output_from_262af41):
    shutil.rmtree("runs")


@pytest.mark.slow
def test_judge_key_of_each_provider_is_unchanged(empty_store, monkeypatch):
    program_path = Path("bin/judgekit-judge-chat").absolute()
    program_path.parent.mkdir()
    program_path.write_text("#!/bin/sh\necho yes\n")
    program_path.chmod(0o755)
    monkeypatch.setenv("PATH", str(program_path.parent), prepend=":")
    for name, key in OPTIONAL_API_KEYS.items():
        monkeypatch.setenv(name, key)
    Path("protocol.toml").write_text(PROTOCOL_WITH_EACH_KIND)
    judgekit.run("protocol.toml")
    assert dict(query_store("SELECT name, key FROM seats")) == {
        "anthropic/claude-sonnet-5-6": "35f97c2bdec9607fca0aeffb5819655ab539061dcd070bbcbc56ae641f03bf5f",
        "command/chat": "e41c6e9bd253ecba09cc820c0120a33cc5ad0d9e9ecb96aafffb2b35e9eb777e",
        "gemini/gemini-3.8-flash": "d1ae360c9a6f4a64462ed7dcc4dddca29adbf5ac6c9ed68f0d252243f6238886",
        "human/Ada": "human/Ada",
        "ollama/qwen3-vl:8b-instruct": "307f6ddb70ba1a5fd0d6345ff27e587b430d0e0af71cec00e2fe59311057c21e",
        "openai/gpt-6.1-terra": "de7b83596238645fc917bde5cfce852daf789b33f139bdd8d5cde24921b7178b",
        "openrouter/openai/gpt-6.1-terra": "e556433a7bcef2bb3d5b87e94563a49f72338decbcfd9a9bee73cffe792b6d50",
        "tuned": "7d8430ace0ce4edfd492a4fbde5a80e8cb1b76ba70a02f934af1a8d5badfec79",
    }


def test_judge_identity_includes_base_url():
    judge_config = Seat(
        "own", "openai/qwen3-vl", base_url="https://example.invalid/v1", api_key_env="OWN_KEY", concurrency=3
    )
    assert get_provider(judge_config).identity(judge_config) == {
        "base_url": "https://example.invalid/v1",
        "effort": None,
        "max_tokens": None,
        "model": "openai/qwen3-vl",
        "version": 1,
    }


@pytest.mark.slow
def test_experiment_and_source_keys_are_unchanged(empty_store):
    character_path = Path("character.toml")
    character_path.write_text(character_path.read_text().replace('variants.patched = { edit = "Patch the coat." }', ""))
    judgekit.run("protocol.toml")
    judgekit.core("protocol.toml")
    assert dict(query_store("SELECT kind, fingerprint FROM runs")) == {
        "core": "5f02b2797bd559b1ef84d49b175eb784d25f67fef59cad4cfde49591bd64176d",
        "run": "ee46c19e76a1544e1825245c179eabfb1892ef8fcc3bedb1ce74992d43b6e95f",
    }
    source_keys = query_store(
        """SELECT t.variant, b.key FROM trials t JOIN blinded_files b ON b.picture ->> 'image' = t.picture ->> 'image'
        WHERE t.variant IN ('hairstyle.long', 'belt.removed', 'unrelated')"""
    )
    assert dict(source_keys) == {
        "belt.removed": "f158636303268afc3cc0fd31b566c406652baecef29cae8033115293a670eff2",
        "hairstyle.long": "54565c2f16db7c230187d95ee6f97e5aaf39cb01063eb563c722d5cbb85dd706",
        "unrelated": "bd0994d5b63c3b831944ab8fe39e3a8623fcb0df4722544d1b4ab81adda3235c",
    }
    origins = query_store(
        "SELECT variant, picture ->> 'origin' FROM trials WHERE variant IN ('hairstyle.long', 'belt.removed')"
    )
    assert dict(origins) == {
        "belt.removed": "4169eabe55bd34f3e3d102c41866c86dc8c9005161272cfd35e27c335d61cd92",
        "hairstyle.long": "a6db8f8f8c94f372914e0d39cfd907a59cb0fb8ef9140ed26426b762c0ab1ccd",
    }


def test_generation_key_is_unchanged(empty_store):
    judgekit.make_variants("protocol.toml")
    assert dict(query_store("SELECT variant, key FROM generated")) == {
        "coat.patched": "8aceac0975b9c7f357f9d58559fac51830c139fcaf465b1f8e1065493086e5ba"
    }


@pytest.mark.slow
def test_reference_and_region_digests_are_unchanged(empty_store):
    for element in ("belt", "boots", "hair_color"):  # regions from layers, a mask and a color
        judgekit.sweep("protocol.toml", element, axes=["lightness"])
    assert dict(query_store("SELECT subject, outcome ->> 'region' FROM runs")) == {
        "belt": "c17f46d79c6f8889ae1e612a9b04bb9aa2352447ae870ff547a197ff65132f9e",
        "boots": "29f9672456cedc06e4f512ca15dd29eb35d9785e077a815b8f9ffda29625ad7a",
        "hair_color": "970d79f65e3ba6ce934c611769c9b98cbe152ee7b43a710cb2a0e24e5d8f139d",
    }
    assert dict(query_store("SELECT subject, fingerprint FROM runs")) == {
        "belt": "76207f70b47c2c9e6a46b5cdd50c8c03e6c648bc4a7e18bb96927ca811d6da34",
        "boots": "38ee9ca549e7e463c928f97d2707de5b400b5035416f73b3db22e7bd28554746",
        "hair_color": "0bfeb7b66ee320c87e65f3e6ab54266193e3d8b1f1b62082c21ece06461d3c1c",
    }
    assert dict(query_store("SELECT id, reference_digest FROM characters")) == {
        "toy": "3b49ae10aa1ffa2e390faf4004886aa101070ce59975859228d6bbc782bd0906"
    }
    assert {key for (key,) in query_store("SELECT key FROM art_digests")} >= {  # the cache also holds newer kinds
        "4f8bf1bb12b02532380f8fbd756ba212d71d7cc15d0f4c0acb7e09c76e15606f",
        "73fcd710ab68e1b451d28ed4e862ceac32330f42c8b81cd0dfc08f3bbcd996fd",
        "c58f1424dfb096d360a40a2e04aa5945524b9bf9decb400643c264563ee0cf68",
        "e002274bc8f962d1d95d8fce88ead424497ed131007a00b694fb91d44e0d74a7",
    }


def test_vote_keys_are_unchanged(output_from_262af41):
    run_id = judgekit.run("protocol.toml", fresh=True).run
    vote_keys = query_store(
        f"""SELECT t.variant, r.key FROM replies r JOIN trials t ON (t.run, t.id) = (r.run, r.trial)
        WHERE r.run = '{run_id}' AND r.repeat = 0 AND r.judge = 'openai/gpt-6.1-terra'"""
    )
    assert dict(vote_keys) == {
        "badge.removed": "c196148b887eaeb42e9d1ecd87147aea36578b9fa42ad72c566a9347c07f50d6",
        "belt.removed": "5cd8a1717c3b2ff0cdd581c4f81ee7ab04d46173aff47e1edcd13df4b25be9d1",
        "boots.dark": "7f046cc3cbe349a940c350eba91adff0b834419e0b00a57521f76eedd8fbec4c",
        "coat.patched": "8eb6bdc7c973f078729b43ec0b2a034330d0c3bc40fb1c31003d98231229e129",
        "hair_color.dull": "d1a62310bf1141e85db591ef356ee29f7a3bf9d15496a1d4ff2121efb570c80a",
        "hairstyle.long": "6f0eb954392baea5a8fe6dd6692034fe6b6ebed3a5e2b277ef5282bc96035c77",
        "hairstyle.long (color locked)": "a75ad049f40a78e9da73fb4e0fc94ad9d7fdf4bf060870e84efd63e221a53005",
        "known-same": "c604ef05fcbc5281e77feaf995a6c3d6b5bed7d6a8fd14d1f7ae0f78ac8c17ba",
        "plain": "e90a889db5232576de7b70c852473b0e6ee6859f8c28e0d77587eb038436b84a",
        "unrelated": "f3060afce1de5f80be129adeab4dcd2c81afc2dc4b7e419523b964749ed473c0",
    }
