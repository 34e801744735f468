"""Rebuild the generated parts of docs/commands.md and docs/api.md from the help texts and docstrings."""

import ast
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import judgekit
from judgekit.cli.main import judgekit as command_group
from scripts.command import PROJECT_ROOT

MARKER = "<!-- Generated below this line by `make docs`. -->\n"
LINE_WIDTH = 110


def render_command_reference() -> str:
    """Return a Markdown section with the `--help` text of each command, without the options that all share."""
    sections = []
    for name, command in command_group.commands.items():
        context = click.Context(command, info_name=f"judgekit {name}", terminal_width=LINE_WIDTH)
        lines = [line for line in command.get_help(context).splitlines() if not re.search("--help|--verbose", line)]
        sections.append("\n".join(["", f"### {name}", "", "```text", *lines, "```", ""]))
    return "".join(sections)


def render_api_reference() -> str:
    """Return a Markdown section with the declaration and docstring of each name in `judgekit.__all__`."""
    members = [getattr(judgekit, name) for name in judgekit.__all__]
    functions = [_render_member(member, _format_signature) for member in members if inspect.isfunction(member)]
    classes = [_render_member(member, _format_class_source) for member in members if inspect.isclass(member)]
    return "".join(["\n## Functions\n", *functions, "\n## Classes\n", *classes])


def render_page(path: Path) -> str:
    """Return the page at `path` with everything after MARKER generated again."""
    return path.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER + GENERATORS[path]()


def _render_member(member: Any, format_declaration: Callable[[Any], str]) -> str:
    return f"\n### {member.__name__}\n\n{inspect.getdoc(member)}\n\n```python\n{format_declaration(member)}\n```\n"


def _format_signature(function: Any) -> str:
    """Return the signature as written in the source, so that annotations keep their aliases."""
    source = inspect.getsource(function)
    (node,) = ast.parse(source).body
    assert isinstance(node, ast.FunctionDef)
    return "\n".join(source.splitlines()[node.lineno - 1 : node.body[0].lineno - 1]) + " ..."


def _format_class_source(class_: Any) -> str:
    """Return the class header, its fields with their comments, and its public methods' signatures and summaries."""
    source = inspect.getsource(class_)
    (node,) = ast.parse(source).body
    assert isinstance(node, ast.ClassDef)
    source_lines = source.splitlines()
    lines = [source_lines[node.lineno - 1]]
    for child in node.body:
        if isinstance(child, ast.AnnAssign):
            lines += source_lines[child.lineno - 1 : child.end_lineno]
        elif isinstance(child, ast.FunctionDef) and not child.name.startswith("_"):
            lines += [f"    @{ast.unparse(decorator)}" for decorator in child.decorator_list]
            lines += source_lines[child.lineno - 1 : child.body[0].end_lineno]
    return "\n".join(lines)


GENERATORS = {
    PROJECT_ROOT / "docs" / "commands.md": render_command_reference,
    PROJECT_ROOT / "docs" / "api.md": render_api_reference,
}


def main() -> None:
    """Rewrite each page in GENERATORS."""
    for path in GENERATORS:
        path.write_text(render_page(path), encoding="utf-8")


if __name__ == "__main__":
    main()
