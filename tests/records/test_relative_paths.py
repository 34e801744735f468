"""Paths that are written into users' files and the store."""

import ntpath
import posixpath
from pathlib import PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import pytest

from judgekit.records import filesystem


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (r"C:\art\mika.png", "../art/mika.png"),
        (r"c:\project\mika.png", "mika.png"),
        (r"D:\art\mika.png", "D:/art/mika.png"),
        (r"\\server\share\mika.png", "//server/share/mika.png"),
    ],
)
def test_windows_path_is_absolute_only_across_drives(monkeypatch, path, expected):
    monkeypatch.setattr(filesystem, "os", SimpleNamespace(path=ntpath))
    assert filesystem.format_relative_path(PureWindowsPath(path), PureWindowsPath(r"C:\project")) == expected


def test_posix_path_keeps_backslashes_in_file_names(monkeypatch):
    monkeypatch.setattr(filesystem, "os", SimpleNamespace(path=posixpath))
    assert (
        filesystem.format_relative_path(PurePosixPath("/art/a\\b.png"), PurePosixPath("/project")) == "../art/a\\b.png"
    )
