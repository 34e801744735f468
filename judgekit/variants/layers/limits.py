"""Resource limits for layered files, which each reader checks before it decodes any layer."""

import zipfile
from pathlib import Path
from typing import IO, BinaryIO
from xml.etree import ElementTree

from PIL import Image

from judgekit.imaging.decoding import MAX_FILE_BYTES, decode_image_file, validate_image_size
from judgekit.records.errors import InputError, make_input_error
from judgekit.records.filesystem import read_bytes
from judgekit.variants.layers.banded_buffer import BandedBuffer

MAX_LAYERS = 1000  # groups included
MAX_DEPTH = 16
MAX_TOTAL_PIXELS = 4_000_000_000
MAX_DOCUMENT_BYTES = 1_000_000_000
MAX_XML_BYTES = 2_000_000


class DocumentLimits:
    """Running totals for the document at `path`. Each method raises InputError if a limit is exceeded."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._layer_count = self._pixel_count = 0

    def open_file(self) -> BinaryIO:
        """Open the document for binary reading, after checking its type and size."""
        if not (self.path.is_file() and self.path.stat().st_size <= MAX_DOCUMENT_BYTES):
            read_bytes(self.path, MAX_DOCUMENT_BYTES)  # raises the specific error without reading the file
        return self.path.open("rb")

    def validate_canvas_size(self, width: int, height: int) -> tuple[int, int]:
        """Return (width, height), after checking that the canvas is neither empty nor too large."""
        if min(width, height) < 1:
            raise make_input_error("has an empty canvas", self.path)
        validate_image_size((width, height), self.path)
        return width, height

    def count_layers(self, depth: int = 0, count: int = 1, pixels: int = 0) -> None:
        """Add `count` layers at nesting level `depth`, and `pixels` pixels, to the totals."""
        self._layer_count += count
        self._pixel_count += pixels
        for amount, limit, unit in (
            (self._layer_count, MAX_LAYERS, "layers and groups"),
            (depth, MAX_DEPTH, "groups inside one another"),
            (self._pixel_count, MAX_TOTAL_PIXELS, "pixels in all its layers"),
        ):
            if amount > limit:
                raise make_input_error(f"has more than the limit of {limit:,} {unit}", self.path)


class DocumentArchive:
    """A size-limited reader for the ZIP archives of OpenRaster and Krita files."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._zip_file, self._path = zipfile.ZipFile(file), path
        self.member_names = self._zip_file.namelist()

    def validate_total_size(self, names: list[str]) -> None:
        """Raise InputError if the members in `names` are too large in total when decompressed."""
        if sum(self._zip_file.getinfo(name).file_size for name in names) > 2 * MAX_DOCUMENT_BYTES:
            raise make_input_error(f"unpacks to more than the limit of {2 * MAX_DOCUMENT_BYTES / 1e6:g} MB", self._path)

    def open_member(self, name: str, max_bytes: int = MAX_FILE_BYTES) -> IO[bytes]:
        """Open a member. Raises InputError if it exceeds `max_bytes` or uses an unsupported compression method."""
        entry = self._zip_file.getinfo(name)
        if entry.file_size > max_bytes:
            raise make_input_error(f"unpacks to more than the limit of {max_bytes / 1e6:g} MB", self._path, name)
        # Other compression methods decompress without a size bound.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise make_input_error("is packed in a way that its format does not allow", self._path, name)
        return self._zip_file.open(entry)

    def read_member(self, name: str, max_bytes: int = MAX_FILE_BYTES) -> bytes:
        """Return the contents of a member, with the checks of `open_member`."""
        with self.open_member(name, max_bytes) as member:
            return member.read(max_bytes)

    def read_xml(self, name: str) -> ElementTree.Element:
        """Parse an XML member and return its root element."""
        return ElementTree.fromstring(self.read_member(name, MAX_XML_BYTES))

    def read_stored_composite(self, size: tuple[int, int]) -> BandedBuffer | None:
        """Return the merged image, or None if it is missing, unreadable or a placeholder of another `size`."""
        if "mergedimage.png" not in self.member_names:
            return None
        try:
            image = Image.fromarray(decode_image_file(self.read_member("mergedimage.png"), self._path).pixels)
        except InputError:
            return None
        return BandedBuffer.from_image(image, (0, 0), size) if image.size == size else None
