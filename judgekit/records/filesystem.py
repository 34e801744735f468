"""Size-limited reads, atomic writes and directory listings."""

import os
import re
import uuid
from pathlib import Path

from judgekit.records.errors import make_input_error

IMAGE_SUFFIXES = frozenset(
    {".png", ".apng", ".jpg", ".jpeg", ".jfif", ".webp", ".gif", ".bmp", ".tif", ".tiff"}
    | {".avif", ".avifs", ".heic", ".heif"}
)
LAYERED_SUFFIXES = frozenset({".psd", ".psb", ".ora", ".kra", ".ase", ".aseprite"})
_IGNORED_NAMES = frozenset({"__macosx", "@eadir", "@__thumb", "@recycle", "#recycle", "#snapshot", "$recycle.bin"})


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Return a file's contents. Raises InputError if it is unreadable or larger than `max_bytes`."""
    try:
        if path.stat().st_size > max_bytes:
            raise make_input_error(f"is larger than the limit of {max_bytes / 1e6:g} MB", path)
        if not path.is_file():
            raise make_input_error("is not a file", path)
        return path.read_bytes()
    except OSError as error:
        raise make_input_error(f"cannot be read ({error.strerror})", path) from None


def read_text(path: Path, max_bytes: int = 5_000_000) -> str:
    """Return a UTF-8 file's text without any byte order mark. Raises InputError if it is unreadable or too large."""
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise make_input_error("should be a text file, saved with the encoding UTF-8", path) from None


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path`, creating its parents. A crash or a full disk leaves the previous file intact."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        temporary_path.write_bytes(data)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def format_relative_path(path: Path, start: Path) -> str:
    """Return `path` relative to the directory `start`, with forward slashes.

    On Windows no relative path leads to another drive or network share, so the absolute path is returned instead.
    """
    try:
        result = os.path.relpath(path, start)
    except ValueError:
        result = os.path.abspath(path)  # noqa: PTH100 - Path.resolve would replace a mapped drive with its share
    return result.replace(os.path.sep, "/")


def get_natural_sort_key(name: Path | str) -> list[tuple[int, str]]:
    """Return a case-insensitive sort key that orders 2 before 10, as file managers do."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", str(name).casefold())]


def is_ignored_name(name: str) -> bool:
    """Return whether `name` is hidden, or is metadata from an archiver, a file server or a recycle bin."""
    return name.startswith(".") or name.casefold() in _IGNORED_NAMES


def list_images(directory: Path, *, recursive: bool = False) -> list[Path]:
    """Return the image files in `directory` in natural order, skipping ignored names."""
    paths = directory.rglob("*") if recursive else directory.iterdir()
    candidates = (path for path in paths if not any(map(is_ignored_name, path.relative_to(directory).parts)))
    return sorted(
        (path for path in candidates if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()),
        key=get_natural_sort_key,
    )
