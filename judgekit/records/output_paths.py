"""Writing to user-specified paths, overwriting only earlier output of the same command."""

import re
from collections.abc import Mapping
from pathlib import Path

from judgekit.records.errors import ErrorCollector, make_input_error
from judgekit.records.filesystem import write_atomically
from judgekit.records.identifiers import hash_content

# HTML pages identify their generator in a meta tag. Other formats cannot, so their directory has a manifest.
_GENERATOR_TAG_PATTERN = re.compile(rb'<meta name="generator" content="judgekit ([\w-]+)">')
_LEGACY_TITLE_SUFFIX = " · judgekit</title>".encode()  # pages from version 0.1 have no generator tag
_HEAD_BYTES = 4096
MANIFEST_FILENAME = ".judgekit-written"


def require_replaceable(path: Path, page_kind: str) -> None:
    """Raise InputError unless `path` is absent, empty, or an earlier page of `page_kind`.

    `page_kind` is the value that the page's template sets. Call this before slow work, to fail early.
    """
    if not path.exists():
        return
    if not path.is_file():
        raise make_input_error("is not a file; name the file to write, such as page.html", path)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    generator_tag = _GENERATOR_TAG_PATTERN.search(head)
    if head and not (generator_tag[1].decode() == page_kind if generator_tag else _LEGACY_TITLE_SUFFIX in head):
        raise make_input_error(
            f"is not an earlier {page_kind} page of judgekit's, so it was left alone. Choose another name", path
        )


def write_page(path: Path, page: bytes) -> None:
    """Write an HTML page atomically. Raises InputError if that would overwrite anything but a page of its kind."""
    generator_tag = _GENERATOR_TAG_PATTERN.search(page, endpos=_HEAD_BYTES)
    assert generator_tag, "page has no generator meta tag; its template must extend base.html.j2"
    require_replaceable(path, generator_tag[1].decode())
    write_atomically(path, page)


def write_output_directory(
    output_directory: Path, files: Mapping[str, bytes], *, is_managed: bool = False
) -> list[Path]:
    """Write `files`, delete unmodified earlier output that is not among them, and return the written paths.

    Raises InputError, and writes nothing, if a file would replace one that the user created or edited. If `is_managed`
    and the directory has no manifest, existing files are treated as earlier output.
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise make_input_error("is a file; name a folder to write into", output_directory)
    manifest_path = output_directory / MANIFEST_FILENAME
    previous_entries = (
        set(manifest_path.read_text(encoding="utf-8", errors="replace").splitlines())
        if manifest_path.exists()
        else None
    )

    def is_replaceable(name: str) -> bool:
        if not (path := output_directory / name).is_file():
            return not path.exists()
        data = path.read_bytes()
        return data == files.get(name) or (
            is_managed if previous_entries is None else _format_manifest_entry(name, data) in previous_entries
        )

    errors = ErrorCollector()
    for name in (name for name in files if not is_replaceable(name)):
        errors.add("is not judgekit's, or was edited since. Move it, or choose another folder", output_directory / name)
    errors.raise_if_any()
    entries = {_format_manifest_entry(name, data) for name, data in files.items()}
    # List old and new entries during the write, so that after a crash every file is still recognized as output.
    write_atomically(manifest_path, "\n".join(sorted(entries | (previous_entries or set()))).encode())
    for name, data in files.items():
        write_atomically(output_directory / name, data)
    for name in {entry.partition("  ")[2] for entry in previous_entries or ()} - set(files):
        if name == Path(name).name and (output_directory / name).is_file() and is_replaceable(name):
            (output_directory / name).unlink()
    write_atomically(manifest_path, "\n".join(sorted(entries)).encode())
    return [output_directory / name for name in files]


def _format_manifest_entry(name: str, data: bytes) -> str:
    return f"{hash_content(data)}  {name}"
