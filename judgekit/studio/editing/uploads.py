"""Validation and storage of uploaded files. They are saved unmodified under safe names, and overwrite nothing."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path, PureWindowsPath

from judgekit.imaging.decoding import MAX_FILE_BYTES, decode_image_file
from judgekit.imaging.transforms import Pixels
from judgekit.records.errors import ErrorCollector, make_input_error
from judgekit.records.filesystem import IMAGE_SUFFIXES, LAYERED_SUFFIXES, list_images, write_atomically
from judgekit.records.identifiers import slugify
from judgekit.studio.editing.views import UploadedFile

NEW_ART_DIRECTORY = "new_art"


def is_layered(upload: UploadedFile) -> bool:
    """Return whether the upload's suffix is that of a layered format."""
    return PureWindowsPath(upload.name).suffix.lower() in LAYERED_SUFFIXES


def decode_upload(upload: UploadedFile) -> Pixels:
    """Decode an uploaded flat image. Raises `InputError` if it is layered, too large or not decodable."""
    if is_layered(upload):
        raise make_input_error("is a layered file, but a flat picture goes here; export it as a PNG", upload.name)
    if len(upload.data) > MAX_FILE_BYTES:
        raise make_input_error(f"is larger than the limit of {MAX_FILE_BYTES / 1e6:g} MB", upload.name)
    return decode_image_file(upload.data, upload.name).pixels


def sanitize_file_name(upload: UploadedFile) -> str:
    """Return a safe file name for `upload`.

    An unknown suffix becomes ".png" so that directory listings include the file; decoding detects the real format from
    the content.
    """
    path = PureWindowsPath(upload.name)
    suffix = path.suffix.lower() if path.suffix.lower() in IMAGE_SUFFIXES | LAYERED_SUFFIXES else ".png"
    return (slugify(path.stem, "_")[:60] or "picture") + suffix


def save_unique_file(base_directory: Path, subdirectory: str, name: str, data: bytes) -> tuple[Path, bool]:
    """Save `data` as `name`, numbered if that is taken, and return the path and whether the file is new.

    A file with identical content is reused. Raises `InputError` if `subdirectory` resolves outside `base_directory`.
    """
    if not (base_directory / subdirectory).resolve().is_relative_to(base_directory.resolve()):
        raise make_input_error(
            "is a link to another place, and the studio writes only inside its folder", base_directory / subdirectory
        )
    preferred_path = base_directory / subdirectory / name
    candidates = (
        preferred_path.with_stem(f"{preferred_path.stem}_{number}") if number > 1 else preferred_path
        for number in count(1)
    )
    path = next(
        candidate
        for candidate in candidates
        if not candidate.exists(follow_symlinks=False) or (candidate.is_file() and candidate.read_bytes() == data)
    )
    if is_new := not path.exists():
        write_atomically(path, data)
    return path, is_new


def save_new_art(root_directory: Path, uploads: Sequence[UploadedFile]) -> list[Path]:
    """Save `uploads` in the new art directory and return their paths. Saves none if any cannot be decoded."""
    errors = ErrorCollector()
    for upload in uploads:
        with errors.capture_errors():
            decode_upload(upload)
    errors.raise_if_any()
    return list(
        dict.fromkeys(
            save_unique_file(root_directory, NEW_ART_DIRECTORY, sanitize_file_name(upload), upload.data)[0]
            for upload in uploads
        )
    )


def list_new_art(root_directory: Path) -> list[Path]:
    """Return the images in the new art directory, excluding links that resolve outside `root_directory`."""
    directory = root_directory / NEW_ART_DIRECTORY
    return (
        [file for file in list_images(directory) if file.resolve().is_relative_to(root_directory.resolve())]
        if directory.is_dir()
        else []
    )
