"""A temporary project directory with the synthetic character, judged by the mock server."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

import judgekit
from judgekit.cli.main import judgekit as command
from tests.support import synthetic_character
from tests.support.mock_server.fixtures import server  # noqa: F401
from tests.support.shared import REPOSITORY_ROOT

GPT, CLAUDE = "openai/gpt-6.1-terra", "anthropic/claude-sonnet-5-6"
LAYERED_HEADER_TOML = """
layers = "layers"
controls = ["stranger.png"]
"""
ELEMENTS_TOML = """
[elements.belt]
layers = ["belt"]
[elements.badge]
layers = ["badge"]
[elements.hair_color]
region = { layers = ["hair"] }
variants.dull = { saturation = -0.3 }
"""


class Workspace:
    """A project directory with a character and a protocol, and the mock server that judges it."""

    def __init__(self, directory, server):  # noqa: F811
        self.directory, self.server = directory, server
        server.decide_response = synthetic_character.make_judge_callback()
        for name, image in synthetic_character.draw_layers().items():
            self.save_image(f"layers/{name}.png", image)
        self.save_image("front.png", synthetic_character.draw_figure())
        self.save_image("stranger.png", synthetic_character.draw_unrelated_character())
        self.write_character()
        self.write_protocol()

    def save_image(self, name, image, **options):
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(self.directory / name, **options)

    def write_character(self, elements=ELEMENTS_TOML, header=LAYERED_HEADER_TOML, name="Toy"):
        (self.directory / "character.toml").write_text(
            f"name = {json.dumps(name)}\n{header}\n{elements}", encoding="utf-8"
        )

    def write_flat_character(self, elements, header=""):
        """Write a character whose reference is front.png rather than layers."""
        self.write_character(elements, f'references = ["front.png"]\ncontrols = ["stranger.png"]\n{header}')

    def write_numbered_variants(self, count):
        """Write a flat character with `count` elements, e0, e1 and so on, each with one supplied variant."""
        for index in range(count):
            self.save_image(f"art/{index}.png", synthetic_character.draw_figure(marker_index=index))
        self.write_flat_character(
            "".join(f'elements.e{index}.variants.v = {{ image = "art/{index}.png" }}\n' for index in range(count))
        )

    def write_protocol(self, header="", judges=(GPT, CLAUDE), judge_settings="", tables=""):
        judge_tables = "".join(f'[[judges]]\nmodel = "{model}"\n{judge_settings}\n' for model in judges)
        text = f'character = "character.toml"\n{header}\n{judge_tables}[canvas]\nsize = 256\n{tables}'
        (self.directory / "protocol.toml").write_text(text, encoding="utf-8")

    def set_judge_rule(self, rule):
        """Make the mock judges answer `rule(features, call)` on everything but the controls."""
        self.server.decide_response = synthetic_character.make_judge_callback(rule)

    def run_protocol(self, **options):
        return judgekit.run("protocol.toml", **options)

    def get_input_errors(self, api_function=judgekit.run, **options):
        """Assert that `api_function` raises InputError before any judge call, and return the message."""
        with pytest.raises(judgekit.InputError) as raised:
            api_function("protocol.toml", **options)
        assert not self.server.calls
        return str(raised.value)

    def invoke_cli(self, *arguments):
        return CliRunner().invoke(command, list(arguments), catch_exceptions=False)

    def query_store(self, sql):
        with closing(sqlite3.connect(self.directory / "runs" / "judgekit.db")) as database:
            return database.execute(sql).fetchall()

    def pop_calls(self):
        """Return the mock server's calls, and clear them."""
        calls = list(self.server.calls)
        self.server.calls.clear()
        return calls


@pytest.fixture
def workspace(tmp_path, monkeypatch, isolated_environment, server):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    return Workspace(Path(), server)


def get_findings_by_element(result):
    return {finding.element: finding.finding for finding in result.measured}


def get_verdicts_by_variant(result):
    return {trial.variant: trial.verdict for trial in result.trials if trial.role in ("variant", "stack")}


def get_variant_trial(result, variant):
    return next(trial for trial in result.trials if trial.variant == variant)


@pytest.fixture
def output_from_af3ddfe(tmp_path, monkeypatch, isolated_environment, server):  # noqa: F811
    """Unpack the project that commit af3ddfe wrote, and return what that commit read from its store."""
    shutil.unpack_archive(REPOSITORY_ROOT / "tests/store/released/af3ddfe.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    server.decide_response = synthetic_character.make_judge_callback()
    return json.loads(Path("as_read_then.json").read_text(encoding="utf-8"))
