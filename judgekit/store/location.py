"""Discovery of the store directory when the user names none."""

import os
import sys
from os import PathLike
from pathlib import Path

DEFAULT_DIRECTORY_NAME = "runs"
DATABASE_FILENAME = "judgekit.db"


def find_store_directory(start_directory: Path = Path()) -> Path:
    """Return the nearest store at or above `start_directory`, or else the path of a new one in `start_directory`.

    The result is relative if `start_directory` is. As in git's repository discovery, the search stops at a file system
    boundary, and skips an ancestor's store that belongs to another user.
    """
    local_directory = start_directory / DEFAULT_DIRECTORY_NAME
    if (local_directory / DATABASE_FILENAME).is_file():
        return local_directory
    resolved = start_directory.resolve()
    start_status = resolved.stat()
    trusted_owners = {start_status.st_uid, os.getuid() if hasattr(os, "getuid") else start_status.st_uid}
    for ancestor in resolved.parents:
        if ancestor.stat().st_dev != start_status.st_dev:
            break
        candidate = ancestor / DEFAULT_DIRECTORY_NAME
        if (candidate / DATABASE_FILENAME).is_file() and candidate.stat().st_uid in trusted_owners:
            return candidate if start_directory.is_absolute() else Path(os.path.relpath(candidate))
    return local_directory


def resolve_store_directory(runs: str | PathLike[str] | None, start_directory: Path = Path()) -> Path:
    """Return `runs` as given or, if None, the discovered store. One outside `start_directory` is named on stderr."""
    if runs is not None:
        return Path(runs)
    store_directory = find_store_directory(start_directory)
    if store_directory.parent != start_directory:
        sys.stderr.write(f"Using the store in {os.path.relpath(store_directory)}. Name another with --runs.\n")
    return store_directory
