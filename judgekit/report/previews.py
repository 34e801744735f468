"""A cache of downscaled copies of the blinded images."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from judgekit.report.rendering import compile_report_templates

MAX_SMALL_RUN_TRIALS = 30  # up to this many trials, a report embeds every image at high resolution


class ThumbnailLimit(NamedTuple):
    """The maximum side length and encoded size of a thumbnail."""

    size_px: int
    max_bytes: int


def get_thumbnail_limit(trial_count: int) -> ThumbnailLimit:
    """Return the thumbnail limit for a report of `trial_count` trials.

    There are few tiers, so that a prepared thumbnail stays valid when a run gains some trials.
    """
    if trial_count <= 60:
        return ThumbnailLimit(512, 60_000)
    return ThumbnailLimit(256, 18_000) if trial_count <= 400 else ThumbnailLimit(128, 4_000)


class PreviewCache:
    """A thread-safe thumbnail cache. `read_image` returns the blinded JPEG for a content hash."""

    def __init__(self, read_image: Callable[[str], bytes]) -> None:
        self.get_original = read_image
        self.get_downscaled = cache(self._downscale)

    def prepare_thumbnail(self, image_hash: str, trial_count: int) -> None:
        """Precompute what a report of `trial_count` trials needs for this image."""
        compile_report_templates()
        if trial_count > MAX_SMALL_RUN_TRIALS:
            self.get_thumbnail(image_hash, trial_count)

    def get_thumbnail(self, image_hash: str, trial_count: int) -> bytes:
        """Return the JPEG thumbnail for a report of `trial_count` trials."""
        return self.get_downscaled(image_hash, get_thumbnail_limit(trial_count))

    def _downscale(self, image_hash: str, limit: ThumbnailLimit) -> bytes:
        from judgekit.imaging.thumbnails import encode_thumbnail
        from judgekit.imaging.transforms import decode_image

        return encode_thumbnail(decode_image(self.get_original(image_hash), min_side_px=limit.size_px), *limit)
