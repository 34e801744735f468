"""Projects and stores that released versions wrote, from tests/store/released."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from judgekit.cli.main import judgekit as command
from tests.support import synthetic_character
from tests.support.shared import REPOSITORY_ROOT

DATABASE_PATH = Path("runs/judgekit.db")


@pytest.fixture
def output_from_262af41(tmp_path, monkeypatch, isolated_environment, server):
    """Unpack 262af41.zip into the working directory, and return what that commit printed, by command line."""
    shutil.unpack_archive(REPOSITORY_ROOT / "tests/store/released/262af41.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    server.decide_response = synthetic_character.make_judge_callback()
    return json.loads(Path("printed.json").read_text(encoding="utf-8"))


def invoke_json(command_line):
    """Run `command_line` with --json, and return its exit code and document in the format of printed.json."""
    result = CliRunner().invoke(command, [*command_line.split(), "--json"], catch_exceptions=False)
    return {"exit_code": result.exit_code, "document": json.loads(result.stdout)}


def drop_added_keys(actual, released):
    """Return the JSON value `actual` without the object keys, at any depth, that `released` does not have.

    The result equals `released` only if every released key keeps its value, and every array keeps its length and order.
    """
    if isinstance(actual, dict) and isinstance(released, dict):
        return {key: drop_added_keys(value, released[key]) for key, value in actual.items() if key in released}
    if isinstance(actual, list) and isinstance(released, list):
        return [*map(drop_added_keys, actual, released, strict=False), *actual[len(released) :]]
    return actual


def query_store(sql):
    """Return the rows of `sql`, as tuples, from the store in the working directory."""
    with closing(sqlite3.connect(DATABASE_PATH)) as database:
        return database.execute(sql).fetchall()


def read_tables(*table_names):
    """Return the rows of the named tables, or of all tables, as dictionaries in insertion order."""
    table_names = table_names or [name for (name,) in query_store("SELECT name FROM sqlite_master WHERE type='table'")]
    with closing(sqlite3.connect(DATABASE_PATH)) as database:
        database.row_factory = sqlite3.Row
        return {
            name: [dict(row) for row in database.execute(f"SELECT * FROM {name} ORDER BY rowid")]
            for name in table_names
        }
