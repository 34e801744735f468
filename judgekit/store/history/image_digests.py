"""Digests of a character's current reference and regions.

They hash pixels, so re-saving a file makes nothing stale. They are cached by file hashes, which are cached by size and
timestamps, so artwork is decoded only after it changes.
"""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from judgekit.records.errors import ErrorCollector
from judgekit.records.filesystem import list_images
from judgekit.records.identifiers import compute_fingerprint, hash_content
from judgekit.store import digest_cache
from judgekit.store.database import Store
from judgekit.store.history import palettes

if TYPE_CHECKING:
    from judgekit.spec.character import Character
    from judgekit.variants.artwork import Artwork

CACHE_VERSION = 1  # increment when the same files would give different pixels or regions


def get_reference_digest(store: Store, character: Character) -> str:
    """Return the reference's pixel digest, cached if possible. Raises InputError if it is unreadable."""
    reference_only = _strip_to_reference(character)
    if cached_digest := digest_cache.get_artwork_digest(store, _compute_artwork_key(store, reference_only)):
        return cached_digest
    cache_reference_digest(store, artwork := _load_artwork(reference_only))
    return artwork.digest


def compute_region_digest(store: Store, character: Character, element: str) -> str:
    """Load the artwork, then cache and return the digest of the region of `element`."""
    return cache_region_digest(store, _load_artwork(character), element)


def cache_reference_digest(store: Store, artwork: Artwork) -> None:
    """Cache the reference digest of loaded `artwork`, unless its files changed after loading, and its palette."""
    palettes.cache_palette(store, artwork)
    reference_only = _strip_to_reference(artwork.character)
    if are_unmodified_since(get_artwork_files(reference_only).values(), artwork.opened_ns):
        digest_cache.save_artwork_digest(store, _compute_artwork_key(store, reference_only), artwork.digest)


def cache_region_digest(store: Store, artwork: Artwork, element: str) -> str:
    """Return the digest of the region of `element`, caching it unless the files changed after loading."""
    import numpy as np

    digest = hash_content(np.packbits(artwork.get_region_mask(element) > 0.5).tobytes())
    if are_unmodified_since(get_artwork_files(artwork.character).values(), artwork.opened_ns):
        digest_cache.save_artwork_digest(store, compute_region_keys(store, artwork.character)[element], digest)
    return digest


def compute_region_keys(store: Store, character: Character) -> dict[str, str]:
    """Return the cache key of each element's region digest, without decoding any image."""
    key = _compute_artwork_key(store, character)
    return {name: compute_fingerprint(key, name, element.layers) for name, element in character.elements.items()}


def get_artwork_files(character: Character) -> dict[str, Path]:
    """Return the character's image files by role. A layer's role includes its name, which sets its stack order."""
    files = {"reference": character.references[0]} if character.references else {}
    if (layers := character.layers) and layers.is_dir():
        files |= {f"layer {file.relative_to(layers).as_posix()}": file for file in list_images(layers, recursive=True)}
    elif layers:
        files["layers"] = layers
    return files | {
        f"mask {name}": element.region.mask
        for name, element in character.elements.items()
        if element.region and element.region.mask
    }


def are_unmodified_since(files: Iterable[Path], timestamp_ns: int) -> bool:
    """Return whether all `files` exist and last changed before `timestamp_ns`, so that data read then is current."""
    return all(file.exists() and file.stat().st_ctime_ns < timestamp_ns for file in files)


def format_file_signature(status: os.stat_result) -> str:
    """Return a string of the file's size and timestamps, which changes whenever the file does."""
    # Copying a file can restore an old mtime, but not an old ctime.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _strip_to_reference(character: Character) -> Character:
    return replace(character, elements={}, layers=None if character.references else character.layers)


def _load_artwork(character: Character) -> Artwork:
    from judgekit.variants.artwork import load_artwork

    errors = ErrorCollector()
    artwork = load_artwork(replace(character, location=replace(character.location, errors=errors)))
    if artwork is None:
        errors.raise_if_any()
    assert artwork
    return artwork


def _compute_artwork_key(store: Store, character: Character) -> str:
    # Each key covers all regions, because regions defined by similar colors partition their pixels.
    regions = {
        name: element.region.model_dump(mode="json", exclude={"mask"}, exclude_defaults=True)
        for name, element in character.elements.items()
        if element.region
    }
    return compute_fingerprint(
        CACHE_VERSION, regions, {role: hash_file(store, file) for role, file in get_artwork_files(character).items()}
    )


def get_pixel_digest(store: Store, file: Path) -> str:
    """Return the digest of the pixels in `file`, cached by its content hash. Raises InputError if it is unreadable."""
    key = compute_fingerprint(CACHE_VERSION, "pixels", hash_file(store, file))
    if (digest := digest_cache.get_artwork_digest(store, key)) is None:
        from judgekit.imaging.decoding import read_image

        digest_cache.save_artwork_digest(store, key, digest := hash_content(read_image(file).tobytes()))
    return digest


def cache_file_hash(store: Store, file: Path, status: os.stat_result, content_hash: str) -> None:
    """Save a digest that was computed elsewhere, for `hash_file`. `status` is from before the file was read."""
    digest_cache.save_file_hash(store, str(file.resolve()), format_file_signature(status), content_hash)


def hash_file(store: Store, file: Path) -> str:
    """Return the SHA-256 digest of `file`, cached by its size and timestamps."""
    with file.open("rb") as stream:
        path, signature = str(file.resolve()), format_file_signature(os.fstat(stream.fileno()))
        if (content_hash := digest_cache.get_file_hash(store, path, signature)) is None:
            content_hash = hashlib.file_digest(stream, "sha256").hexdigest()
            digest_cache.save_file_hash(store, path, signature, content_hash)
    return content_hash
