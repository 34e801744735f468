import os
from pathlib import Path

import pytest

import judgekit
from judgekit.store.database import Store
from judgekit.store.location import find_store_directory, resolve_store_directory


def create_store(directory):
    with Store(directory / "runs"):
        return directory / "runs"


@pytest.fixture
def subdirectory(tmp_path, monkeypatch):
    """Change to a directory two levels below `tmp_path`, and return it."""
    (directory := tmp_path / "art" / "drafts").mkdir(parents=True)
    monkeypatch.chdir(directory)
    return directory


def test_nearest_store_is_selected(tmp_path, subdirectory):
    assert find_store_directory() == Path("runs")
    for directory, expected in [(tmp_path, "../../runs"), (subdirectory.parent, "../runs"), (subdirectory, "runs")]:
        create_store(directory)
        assert find_store_directory() == Path(expected)


def test_runs_directory_without_database_is_skipped(tmp_path, subdirectory):
    for directory in (subdirectory, subdirectory.parent):
        (directory / "runs").mkdir()
        (directory / "runs" / "events.log").touch()
    assert find_store_directory() == Path("runs")
    store_directory = create_store(tmp_path)
    assert find_store_directory(subdirectory) == store_directory


@pytest.mark.parametrize(("field_index", "relative_path"), [(2, "."), (4, "runs")], ids=["st_dev", "st_uid"])
def test_store_on_another_device_or_of_another_user_is_skipped(
    tmp_path, subdirectory, monkeypatch, field_index, relative_path
):
    create_store(tmp_path)
    get_status = Path.stat

    def get_altered_status(path, **options):
        fields = list(get_status(path, **options))
        fields[field_index] += path == tmp_path / relative_path
        return os.stat_result(fields)

    monkeypatch.setattr(Path, "stat", get_altered_status)
    assert find_store_directory() == Path("runs")


def test_only_a_discovered_ancestor_store_is_named_on_stderr(tmp_path, subdirectory, capsys):
    store_directory = create_store(tmp_path)
    assert resolve_store_directory("runs") == Path("runs")
    assert resolve_store_directory(None, tmp_path) == store_directory
    assert capsys.readouterr().err == ""
    assert resolve_store_directory(None) == Path("../../runs")
    assert capsys.readouterr().err.startswith("Using the store in ../../runs.")


def test_commands_and_functions_in_a_subdirectory_use_the_existing_store(workspace, monkeypatch):
    first = workspace.run_protocol()
    workspace.pop_calls()
    monkeypatch.chdir("layers")
    assert judgekit.run("../protocol.toml").run == first.run and not workspace.server.calls
    assert [summary.run for summary in judgekit.list_runs()] == [first.run]
    assert judgekit.list_runs(runs="runs") == []
    cli_result = workspace.invoke_cli("retract", "Toy", "belt.removed", "--why", "The export was broken.")
    assert (cli_result.exit_code, cli_result.stderr.count("Using the store in ../runs.")) == (0, 1)
    assert not Path("runs").exists()
