"""Reader for a directory of images, stacked in natural name order. Subdirectories are groups."""

from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from judgekit.imaging.decoding import read_image, validate_image_header
from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import get_natural_sort_key, is_ignored_name, list_images
from judgekit.variants.layers.banded_buffer import BandedBuffer
from judgekit.variants.layers.limits import DocumentLimits
from judgekit.variants.layers.tree import PASS_THROUGH, Layer, LayeredDocument, Layers, validate_layer_size


def read_document(limits: DocumentLimits) -> LayeredDocument:
    """Read the directory at `limits.path`. Raises InputError if it has no images or their sizes differ."""
    files = list(_walk_image_files(limits.path, 0, limits))
    if not files:
        raise make_input_error("has no images in it", limits.path)
    size = validate_image_header(files[0])
    limits.count_layers(count=0, pixels=len(files) * size[0] * size[1])
    return LayeredDocument(size, _read_layers(limits.path, limits.path, size))


def _walk_image_files(directory: Path, depth: int, limits: DocumentLimits) -> Iterator[Path]:
    for entry in _list_entries(directory):
        limits.count_layers(depth)
        yield from _walk_image_files(entry, depth + 1, limits) if entry.is_dir() else [entry]


def _read_layers(directory: Path, root: Path, size: tuple[int, int]) -> Layers:
    def read_layer(entry: Path) -> Layer:
        layer_id = entry.relative_to(root).as_posix()
        if entry.is_dir():
            return Layer(layer_id, children=_read_layers(entry, root, size), blend_mode=PASS_THROUGH)
        pixels = read_image(entry)
        validate_layer_size(pixels, size, entry)
        return Layer(layer_id, BandedBuffer.from_image(Image.fromarray(pixels), (0, 0), size))

    return tuple(map(read_layer, _list_entries(directory)))


def _list_entries(directory: Path) -> list[Path]:
    groups = [path for path in directory.iterdir() if path.is_dir() and not is_ignored_name(path.name)]
    return sorted(
        [*groups, *list_images(directory)],
        key=lambda path: (get_natural_sort_key(path.name if path.is_dir() else path.stem), path.name),
    )
