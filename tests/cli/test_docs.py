"""The docs match the product: generated references, links, examples and option names."""

import inspect
import re
import tomllib

import pytest

import judgekit
from judgekit.cli.main import judgekit as group
from judgekit.spec import character, protocol
from scripts import build_reference_docs
from tests.support.shared import REPOSITORY_ROOT

PAGES = [
    REPOSITORY_ROOT / "README.md",
    REPOSITORY_ROOT / "CONTRIBUTING.md",
    *sorted((REPOSITORY_ROOT / "docs").glob("*.md")),
]
COMMANDS_PAGE = REPOSITORY_ROOT / "docs" / "commands.md"


def read_page(page):
    return page.read_text(encoding="utf-8")


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read_page(page), re.DOTALL)


@pytest.mark.parametrize("path", build_reference_docs.GENERATORS, ids=lambda path: path.name)
def test_generated_reference_is_current(path):
    assert read_page(path) == build_reference_docs.render_page(path), "run `make docs`"


def test_every_function_and_key_is_documented():
    functions = [name for name in judgekit.__all__ if inspect.isfunction(getattr(judgekit, name))]
    assert [name for name in functions if f"`{name}(" not in read_page(COMMANDS_PAGE)] == []
    assert all(inspect.signature(getattr(judgekit, name)).parameters for name in functions)  # as a notebook's help does
    tables = (
        character._CharacterTable,
        character.Element,
        character.Variant,
        character.Stack,
        protocol._ProtocolTable,
        protocol._JudgeTable,
    )
    words = set(
        re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", read_page(REPOSITORY_ROOT / "docs" / "files.md"))))
    )
    assert {key for table in tables for key in table.model_fields} <= words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_examples_and_options_are_valid(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", read_page(linked))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    assert all(tomllib.loads(block) for block in find_code_blocks(page, "toml"))
    for name, rest in re.findall(r"(?m)^judgekit (\w+)([^#\n]*)", "".join(find_code_blocks(page, "sh"))):
        assert set(re.findall(r"--[\w-]+", rest)) <= {flag for p in group.commands[name].params for flag in p.opts}


def test_the_python_example_runs(workspace, capsys):
    (example,) = find_code_blocks(COMMANDS_PAGE, "python")
    exec(example, {})
    assert "belt droppable" in capsys.readouterr().out
