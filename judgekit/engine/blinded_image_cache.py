"""The cache of blinded images: each source is normalized to the canvas and stored once.

An image keeps the digest that it got when its source was first blinded. Votes are keyed by that digest, so they survive
a renamed file and a library that encodes differently.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from judgekit.blinding.normalization import MAX_IMAGE_BYTES, Canvas, crop_from_canvas, restore_transparency
from judgekit.engine.experiment_config import ExperimentConfig
from judgekit.engine.options import RunOptions
from judgekit.imaging.decoding import DecodedImage, decode_image_file, read_image_bytes, validate_image_header
from judgekit.imaging.transforms import Pixels, decode_image, get_size
from judgekit.records.errors import InputError, make_input_error
from judgekit.records.identifiers import compute_fingerprint, hash_content
from judgekit.records.progress import WarningCollector
from judgekit.records.trials import ImageRef
from judgekit.store.database import Store
from judgekit.store.history import image_digests
from judgekit.store.image_cache import BlindedImage, get_blinded_image, save_blinded_image
from judgekit.vision.duplicates import detector

BLINDING_CACHE_VERSION = 1  # increment when a source renders differently on the canvas; invalidates cached votes
_LARGE_IMAGE_PIXEL_COUNT = 6_000_000
_SIZE_LIMIT_FRACTION = 0.9  # of MAX_IMAGE_BYTES; leaves a margin for variants derived from an image
_large_image_lock = threading.RLock()


class _FileSummary(NamedTuple):
    """The properties of an image file that need no decoding."""

    size: tuple[int, int]  # upright width and height in pixels
    content_hash: str


class BlindedImageCache:
    """Blinds images for one canvas, and caches them in the store by source content."""

    def __init__(self, store: Store, canvas: Canvas, warnings: WarningCollector) -> None:
        self.store, self.canvas, self.warnings = store, canvas, warnings
        self._file_summaries: dict[tuple[Path, int, int], _FileSummary] = {}

    def blind_pixels(self, pixels: Pixels) -> BlindedImage:
        """Return the blinded image of `pixels`."""
        return self.blind_rendered([hash_content(np.ascontiguousarray(pixels).data), pixels.shape], lambda: pixels)

    def blind_rendered(self, source: object, render: Callable[[], Pixels]) -> BlindedImage:
        """Return the blinded result of `render`, which is called only on a cache miss.

        `source` is serializable data that covers every input of `render`.
        """
        blinded = self._validate_size(
            self._get_or_create(self._compute_key(source), lambda: DecodedImage(render(), [], False)), ""
        )
        return replace(blinded, picture=replace(blinded.picture, origin=compute_fingerprint(source)))

    def blind_file(self, path: Path) -> BlindedImage:
        """Return the blinded image of the file at `path`. Raises InputError if it is invalid or too large."""
        blinded = self._validate_size(self._get_or_create_from_file(path), path)
        if blinded.animated:
            self.warnings.add(f"{path.name} is an animation; its first frame is judged.")
        origin = self._summarize_file(path).content_hash
        return replace(blinded, picture=replace(blinded.picture, source=path.name, origin=origin))

    def get_file_key(self, path: Path) -> str:
        """Return the `key` of the result of `blind_file`, without decoding the file."""
        return self._compute_key(self._summarize_file(path).content_hash)

    def get_encoded_size(self, path: Path) -> int:
        """Return the size in bytes of the blinded image of `path`."""
        return self._get_stored_size(self._get_or_create_from_file(path))

    def has_key(self, key: str) -> bool:
        """Return whether the store has a blinded image for `key`."""
        return get_blinded_image(self.store, key) is not None

    def load_pixels(self, image: ImageRef, min_side_px: int | None = None) -> Pixels:
        """Return the pixels of `image` as the judges saw them, without the surrounding canvas."""
        return crop_from_canvas(
            self.store.read_image(image.image), image.box, self.canvas.size, min_side_px=min_side_px
        )

    def load_cutout(self, image: ImageRef) -> bytes:
        """Return `image` encoded with its source's transparency. For local models only."""
        opaque_image = self.store.read_image(image.image)
        return (
            restore_transparency(opaque_image, self.store.read_image(image.mask, ".png"))
            if image.mask
            else opaque_image
        )

    def is_near_duplicate(self, original: BlindedImage, candidate: BlindedImage) -> bool:
        """Return whether `candidate` is `original` re-saved, resized, moved, trimmed or mirrored."""
        duplicate_detector = detector.DuplicateDetector()
        self.find_duplicate(duplicate_detector, original)
        return self.find_duplicate(duplicate_detector, candidate) is not None

    def find_duplicate(self, duplicate_detector: detector.DuplicateDetector, blinded: BlindedImage) -> int | None:
        """Add `blinded` to `duplicate_detector`, and return the index of the earlier image it duplicates, or None."""
        image = blinded.picture
        return duplicate_detector.add_image(
            blinded.signature, lambda: decode_image(self.store.read_image(image.image)), image.side
        )

    def _summarize_file(self, path: Path) -> _FileSummary:
        """Check the header of `path` and hash its content, once for each version of the file."""
        try:
            status = path.stat()
        except OSError as error:
            raise make_input_error(f"cannot be read ({error.strerror})", path) from None
        if (version := (path, status.st_size, status.st_mtime_ns)) not in self._file_summaries:
            self._file_summaries[version] = _FileSummary(
                validate_image_header(path), hash_content(read_image_bytes(path))
            )
            image_digests.cache_file_hash(self.store, path, status, self._file_summaries[version].content_hash)
        return self._file_summaries[version]

    def _compute_key(self, source: object) -> str:
        return compute_fingerprint(source, self.canvas.cache_key, BLINDING_CACHE_VERSION)

    def _get_or_create(self, key: str, decode: Callable[[], DecodedImage]) -> BlindedImage:
        blinded = get_blinded_image(self.store, key)
        if not (blinded and blinded.signature_method == detector.CACHE_VERSION and self._has_files(blinded.picture)):
            blinded = self._create_blinded_image(key, decode(), blinded.picture.image if blinded else None)
            save_blinded_image(self.store, blinded)
        return blinded

    def _get_or_create_from_file(self, path: Path) -> BlindedImage:
        with get_large_image_lock(self._summarize_file(path).size):
            return self._get_or_create(self.get_file_key(path), lambda: decode_image_file(read_image_bytes(path), path))

    def _get_stored_size(self, blinded: BlindedImage) -> int:
        return self.store.get_image_path(blinded.picture.image).stat().st_size

    def _validate_size(self, blinded: BlindedImage, name: Path | str) -> BlindedImage:
        if self.canvas.is_large and self._get_stored_size(blinded) > MAX_IMAGE_BYTES:
            advice = "set a smaller `size` under [canvas]"
            raise make_input_error(f"is too detailed to send at {self.canvas.size} px; {advice}", name)
        return blinded

    def _create_blinded_image(self, key: str, decoded: DecodedImage, digest: str | None) -> BlindedImage:
        """Blind `decoded`. An existing `digest` is retained, so that the votes keyed by it stay valid."""
        canvas, size = self.canvas, get_size(decoded.pixels)
        placed, mask = canvas.place_image(decoded.pixels), canvas.encode_alpha_mask(decoded.pixels)
        if not (digest and self.store.get_image_path(digest).exists()):
            digest = self.store.save_image(canvas.encode_placed_image(placed), existing_digest=digest)
        image = ImageRef(digest, canvas.compute_image_box(size), removed=decoded.metadata_kinds, side=max(size))
        image = replace(image, mask=self.store.save_image(mask, ".png")) if mask else image
        return BlindedImage(
            image,
            detector.compute_packed_signature(placed, image.box),
            decoded.is_animated,
            key,
            detector.CACHE_VERSION,
        )

    def _has_files(self, image: ImageRef) -> bool:
        get_path = self.store.get_image_path
        return get_path(image.image).exists() and (not image.mask or get_path(image.mask, ".png").exists())


def get_large_image_lock(size: tuple[int, int]) -> AbstractContextManager[object]:
    """Return a shared lock if `size` (pixels) is large, else a no-op, since processing holds several copies."""
    return _large_image_lock if size[0] * size[1] > _LARGE_IMAGE_PIXEL_COUNT else nullcontext()


@contextmanager
def open_image_cache(
    config: ExperimentConfig, options: RunOptions, extra_paths: Iterable[Path] = ()
) -> Iterator[BlindedImageCache]:
    """Open the store, and yield a cache at the highest JPEG quality at which every image fits the size limit.

    `extra_paths` are images that will be judged although `config` does not list them.
    """
    canvas_config, character = config.protocol.canvas, config.character
    canvas = Canvas(canvas_config.size, canvas_config.background).with_reference(config.artwork.reference)
    variant_paths = (recipe.image for recipe in config.recipes if recipe.image)
    paths = [*character.unrelated_paths, *character.lookalikes, *variant_paths, *extra_paths]
    with Store(options.store_directory) as store:
        store.require_writable()
        warnings = WarningCollector(options.progress)
        for candidate_canvas in canvas.list_quality_levels():
            image_cache = BlindedImageCache(store, candidate_canvas, warnings)
            if not candidate_canvas.is_large or _fit_size_limit(image_cache, config.artwork.reference, paths):
                break
        yield image_cache


def _fit_size_limit(image_cache: BlindedImageCache, reference: Pixels, paths: Sequence[Path]) -> bool:
    """Return whether `reference` and every readable file encode to less than the size limit, with a margin."""
    canvas, max_bytes = image_cache.canvas, _SIZE_LIMIT_FRACTION * MAX_IMAGE_BYTES
    for path in paths:
        with suppress(InputError):  # reported later, when the file is blinded for its trial
            if image_cache.get_encoded_size(path) > max_bytes:
                return False
    return len(canvas.blind_image(reference)) <= max_bytes
