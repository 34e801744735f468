import re
import shutil
import subprocess
import sys

import pytest

from judgekit.judges.registry import list_providers, load_provider, select_default_judges
from tests.support.shared import REPOSITORY_ROOT
from tests.support.workspace import get_verdicts_by_variant

PLUGIN_PYPROJECT = """
[project]
name = "tiny"
version = "1"
[project.entry-points."judgekit.judges"]
tiny = "tiny:Tiny"
broken = "tiny:Absent"
openai = "tiny:Tiny"
[tool.setuptools]
py-modules = ["tiny"]
"""
PLUGIN_MODEL_SOURCE = """
from tests.support.mock_server import RecordedCall, judge_by_colors

async def our_model_says_same(model, reference, candidate, question):
    return judge_by_colors(RecordedCall("", model, {}, b"", [reference, candidate])) == "same"
"""


@pytest.fixture
def empty_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("GEMINI_API_KEY", "OPENROUTER_API_KEY", "OLLAMA_HOST"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("keys", "commands", "expected_prefixes"),
    [
        ("", "", "local/siglip local/dinov2"),
        ("GEMINI", "", "gemini/ gemini/"),
        ("OPENAI ANTHROPIC GEMINI", "a", "openai/ anthropic/"),
        ("OPENROUTER", "", "openrouter/openai/ openrouter/anthropic/"),
        ("OPENAI OPENROUTER", "", "openai/ openrouter/anthropic/"),
        ("ANTHROPIC", "a", "anthropic/ command/a"),
        ("", "b a", "command/a command/b"),
    ],
)
def test_default_judges_have_different_vendors_if_possible(
    empty_environment, monkeypatch, tmp_path, keys, commands, expected_prefixes
):
    for key in keys.split():
        monkeypatch.setenv(f"{key}_API_KEY", "secret")
    for name in commands.split():
        (tmp_path / f"judgekit-judge-{name}").touch(0o755)
    (tmp_path / "judgekit-judge-not-executable").touch(0o644)
    assert all(
        model.startswith(prefix)
        for model, prefix in zip(select_default_judges(), expected_prefixes.split(), strict=True)
    )


def test_list_providers_reports_availability_and_setup_instructions(empty_environment, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "secret")
    providers = list_providers()
    assert {provider.kind for provider in providers if provider.is_available} == {"gemini", "local", "human"}
    assert all(
        provider.how_to_get and provider.terms and provider.models for provider in providers
    ) and "secret" not in str(providers)


def test_list_providers_imports_no_slow_dependency():
    code = (
        "import sys; from judgekit.judges.registry import list_providers; list_providers();"
        "assert not {'httpx2', 'genai_prices', 'numpy', 'pydantic', 'PIL'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_documented_plugin_registers_a_provider(workspace, tmp_path, monkeypatch, request):
    (source_directory := tmp_path / "source").mkdir()
    (source_directory / "pyproject.toml").write_text(PLUGIN_PYPROJECT)
    documentation = (REPOSITORY_ROOT / "docs" / "custom-judges.md").read_text()
    example = re.search(r"```python\n(.*?)```", documentation, re.DOTALL)[1]
    (source_directory / "tiny.py").write_text(example.replace("HouseKind", "Tiny") + PLUGIN_MODEL_SOURCE)
    build_script = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build_script], cwd=source_directory, check=True, capture_output=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    monkeypatch.syspath_prepend(tmp_path / "site")
    request.addfinalizer(load_provider.cache_clear)

    workspace.write_character('[elements.badge]\nlayers = ["badge"]')
    workspace.write_protocol(judges=["tiny/one", "tiny/two"], judge_settings='effort = "low"')
    assert "a tiny judge takes no effort" in workspace.get_input_errors()
    workspace.write_protocol(judges=["broken/one", "tiny/two"])
    assert "could not be loaded from tiny:Absent" in workspace.get_input_errors()
    providers = {provider.kind: provider for provider in list_providers()}
    assert (providers["openai"].title, providers["tiny"].is_available, providers["broken"].is_available) == (
        "OpenAI",
        True,
        False,
    )
    workspace.write_protocol(judges=["tiny/one", "tiny/two"])
    assert get_verdicts_by_variant(workspace.run_protocol()) == {"badge.removed": "same"}
