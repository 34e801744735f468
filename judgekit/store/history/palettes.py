"""Color samples of references, which tell a redrawn character from another one that took over its file."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from judgekit.store import digest_cache
from judgekit.store.database import Store

if TYPE_CHECKING:
    from judgekit.imaging.transforms import Pixels
    from judgekit.variants.artwork import Artwork

type Palette = Sequence[Sequence[int]]  # RGB samples of the figure, 0 to 255

_GRID_SIZE_PX = 64
_SAMPLE_COUNT = 128
_COLOR_TOLERANCE_LEVELS = 24  # per 8-bit channel
# Below this, two references show different characters. It is low enough that a character in another outfit, at 0.35,
# stays the same; see "Character identity" in docs/ledger.md.
MIN_SHARED_FRACTION = 0.3


def sample_palette(pixels: Pixels) -> Palette:
    """Return evenly spaced colors of the figure in the RGBA `pixels`, without a transparent or plain background."""
    import numpy as np

    rows, columns = (np.linspace(0, length - 1, _GRID_SIZE_PX).astype(int) for length in pixels.shape[:2])
    grid = pixels[np.ix_(rows, columns)].astype(int)
    colors, is_figure = grid[..., :3], grid[..., 3] > 127
    if is_figure.all():
        background = np.median(np.concatenate([colors[0], colors[-1], colors[:, 0], colors[:, -1]]), axis=0)
        is_figure = np.abs(colors - background).max(axis=2) > _COLOR_TOLERANCE_LEVELS
    figure = colors[is_figure]
    return list(figure[np.linspace(0, len(figure) - 1, min(len(figure), _SAMPLE_COUNT)).astype(int)].tolist())


def compute_shared_fraction(first: Palette, second: Palette) -> float:
    """Return the fraction of one palette's samples that occur in the other, in the direction where it is lower."""

    def compute_coverage(samples: Palette, others: Palette) -> float:
        return sum(
            any(
                all(abs(a - b) <= _COLOR_TOLERANCE_LEVELS for a, b in zip(sample, other, strict=True))
                for other in others
            )
            for sample in samples
        ) / len(samples)

    return min(compute_coverage(first, second), compute_coverage(second, first))


def cache_palette(store: Store, artwork: Artwork) -> None:
    """Store the palette of the reference of `artwork`, unless it is stored already."""
    if digest_cache.get_artwork_digest(store, key := _format_key(artwork.digest)) is None:
        digest_cache.save_artwork_digest(store, key, json.dumps(sample_palette(artwork.reference)))


def are_unrelated(store: Store, first_digest: str, second_digest: str) -> bool:
    """Return whether two references share too few colors to show one character; False if a palette is unknown."""
    first, second = (
        json.loads(digest_cache.get_artwork_digest(store, _format_key(digest)) or "[]")
        for digest in (first_digest, second_digest)
    )
    return bool(first and second) and compute_shared_fraction(first, second) < MIN_SHARED_FRACTION


def _format_key(reference_digest: str) -> str:
    return f"palette {reference_digest}"
