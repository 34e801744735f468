"""Selection of the reader for a layered file or directory."""

import struct
import zipfile
import zlib
from importlib import import_module
from pathlib import Path

from PIL import Image

from judgekit.records.errors import make_input_error
from judgekit.variants.layers.limits import DocumentLimits
from judgekit.variants.layers.stack import LayerStack

_READER_BY_SUFFIX = {
    ".psd": "psd",
    ".psb": "psd",
    ".ora": "ora",
    ".kra": "krita",
    ".ase": "aseprite",
    ".aseprite": "aseprite",
}
_CORRUPT_FILE_ERRORS = (
    *(OSError, ValueError, TypeError, LookupError, AssertionError, AttributeError, RuntimeError, SyntaxError),
    *(EOFError, ArithmeticError, struct.error, zlib.error, zipfile.BadZipFile, Image.DecompressionBombError),
)


def read_layers(path: Path) -> LayerStack:
    """Read a layered file or a directory of images. Raises InputError if it is missing, corrupt or too large."""
    reader_name = "directory" if path.is_dir() else _READER_BY_SUFFIX.get(path.suffix.lower())
    if not path.exists():
        raise make_input_error("does not exist", path)
    if not reader_name:
        raise make_input_error(f"is not a folder of images or a layered file ({', '.join(_READER_BY_SUFFIX)})", path)
    # Imported on demand, because each reader loads its own third-party library.
    reader = import_module(f"judgekit.variants.layers.formats.{reader_name}")
    try:
        return LayerStack(path, reader.read_document(DocumentLimits(path)))
    except _CORRUPT_FILE_ERRORS as error:
        raise make_input_error(f"cannot be read as layers ({error}); export it again", path) from None
