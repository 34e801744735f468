"""Resolution of user-written paths, with either slash, any letter case, and composed or decomposed accents."""

import unicodedata
from fnmatch import fnmatchcase
from pathlib import Path

from judgekit.records.errors import format_suggestion
from judgekit.records.filesystem import IMAGE_SUFFIXES, get_natural_sort_key, list_images

BACKSLASH_HINT = "In double quotes a backslash starts an escape: write the path with / or in 'single quotes'."


def resolve_user_path(base_directory: Path, raw_path: str) -> Path:
    """Return the existing file or directory that `raw_path` names. Raises ValueError if it is missing or ambiguous."""
    matches = _find_matching_paths(base_directory, raw_path, allow_wildcards=False)
    if len(matches) > 1:
        raise ValueError(f"'{raw_path}' could be {' or '.join(repr(match.name) for match in matches)}")
    return matches[0]


def resolve_image_paths(base_directory: Path, raw_path: str) -> list[Path]:
    """Return the images that a file name, directory or glob pattern names. Raises ValueError if there are none."""
    images: list[Path] = []
    for match in _find_matching_paths(base_directory, raw_path, allow_wildcards=True):
        if match.is_dir():
            images += list_images(match)
        elif match.suffix.lower() in IMAGE_SUFFIXES or "*" not in raw_path:
            images.append(match)
    if not images:
        raise ValueError(f"'{raw_path}' holds no image")
    return images


def _find_matching_paths(base_directory: Path, raw_path: str, *, allow_wildcards: bool) -> list[Path]:
    if any(ord(character) < 32 for character in raw_path):
        raise ValueError(f"{raw_path!r} is not a path. {BACKSLASH_HINT}")
    if not raw_path.strip():
        raise ValueError("the path is empty")
    try:
        relative = Path(raw_path.strip().replace("\\", "/")).expanduser()
        if (base_directory / relative).exists():
            return [base_directory / relative]
        matches = [base_directory]
        for part in relative.parts:
            directories = matches
            matches = [
                match
                for directory in directories
                for match in _find_matching_children(directory, part, allow_wildcards)
            ]
            if not matches:
                sibling_names = [path.name for path in directories[0].iterdir()] if directories[0].is_dir() else []
                hint = "" if "*" in part else format_suggestion(part, sibling_names, list_choices=False)
                raise ValueError(f"'{raw_path}' was not found from the folder {base_directory.resolve().name}.{hint}")
    except (OSError, RuntimeError) as error:
        raise ValueError(f"'{raw_path}' cannot be read ({error})") from None
    return sorted(matches, key=get_natural_sort_key)


def _find_matching_children(directory: Path, name: str, allow_wildcards: bool) -> list[Path]:
    if (directory / name).exists():
        return [directory / name]
    if not directory.is_dir():
        return []
    pattern = _normalize_filename(name)
    children = ((path, _normalize_filename(path.name)) for path in directory.iterdir() if not path.name.startswith("."))
    return [
        path
        for path, normalized_name in children
        if normalized_name == pattern or (allow_wildcards and fnmatchcase(normalized_name, pattern))
    ]


def _normalize_filename(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
