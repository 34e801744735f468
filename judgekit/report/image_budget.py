"""Selection of each embedded image's resolution, so that a report stays small enough to send."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from markupsafe import Markup

from judgekit.imaging.thumbnails import encode_thumbnail
from judgekit.imaging.transforms import Pixels, decode_image
from judgekit.records.identifiers import hash_content
from judgekit.records.results import RunResult
from judgekit.records.trials import ImageRef, Trial
from judgekit.report.embedded_images import ImageCopy
from judgekit.report.previews import MAX_SMALL_RUN_TRIALS, PreviewCache, ThumbnailLimit
from judgekit.report.rendering import to_data_url
from judgekit.vision.color.difference_map import render_difference_map

# In base64 this is 10 MB. A report of 200 variants must stay under 15 MB, with its difference maps and text.
IMAGE_BUDGET_BYTES = 7_500_000
MAX_EXACT_IMAGE_BYTES = 1_000_000
MAX_HIGH_RESOLUTION_IMAGES = 250
# A large run spends the whole budget on thumbnails, and still needs high resolution for its priority trials.
MIN_HIGH_RESOLUTION_BUDGET_BYTES = 4_000_000
# Difference maps are the slowest part of a report to render, so only the first three are large.
DIFFERENCE_MAP_LIMITS = [ThumbnailLimit(512, 45_000)] * 3 + [ThumbnailLimit(256, 18_000)] * MAX_SMALL_RUN_TRIALS
MAX_LARGE_RUN_DIFFERENCE_MAPS = 12


def select_image_copies(
    result: RunResult, priority_trials: list[Trial], previews: PreviewCache
) -> dict[str, ImageCopy]:
    """Return the copy to embed for each image hash.

    `priority_trials`, and all trials of a small run, get high-resolution copies. The rest get thumbnails.
    """
    hashes = dict.fromkeys(trial.picture.image for trial in result.trials)
    reference_hash = result.reference.image
    high_resolution_hashes = [trial.picture.image for trial in priority_trials[:MAX_HIGH_RESOLUTION_IMAGES]] or list(
        hashes
    )[:1]
    high_resolution_hashes = [
        image_hash for image_hash in dict.fromkeys(high_resolution_hashes) if image_hash != reference_hash
    ]
    copies: dict[str, ImageCopy] = {}

    def add_copy(image_hash: str, jpeg: bytes, is_exact: bool) -> int:
        copies[image_hash] = ImageCopy(to_data_url(jpeg), is_exact)
        return len(jpeg)

    def add_copy_within_limit(image_hash: str, max_bytes: int) -> int:
        original = previews.get_original(image_hash)
        if len(original) <= max_bytes:
            return add_copy(image_hash, original, hash_content(original) == image_hash)
        return add_copy(
            image_hash,
            previews.get_downscaled(image_hash, ThumbnailLimit(1024 if max_bytes > 100_000 else 512, max_bytes)),
            False,
        )

    remaining_bytes = IMAGE_BUDGET_BYTES - add_copy_within_limit(reference_hash, MAX_EXACT_IMAGE_BYTES)
    thumbnail_hashes = [
        image_hash for image_hash in hashes if image_hash != reference_hash and image_hash not in high_resolution_hashes
    ]
    if len(hashes) <= MAX_SMALL_RUN_TRIALS:
        high_resolution_hashes, thumbnail_hashes = high_resolution_hashes + thumbnail_hashes, []
    remaining_bytes -= sum(
        add_copy(image_hash, previews.get_thumbnail(image_hash, len(result.trials)), False)
        for image_hash in thumbnail_hashes
    )
    remaining_bytes = max(remaining_bytes, MIN_HIGH_RESOLUTION_BUDGET_BYTES)
    for index, image_hash in enumerate(high_resolution_hashes):
        # The first image is also the example in the blinding section, which should be the exact file.
        remaining_bytes -= add_copy_within_limit(
            image_hash,
            min(remaining_bytes // (len(high_resolution_hashes) - index), MAX_EXACT_IMAGE_BYTES)
            if index
            else MAX_EXACT_IMAGE_BYTES,
        )
    return copies


def render_difference_maps(reference: ImageRef, trials: list[Trial], previews: PreviewCache) -> dict[str, Markup]:
    """Return difference maps as data URLs by trial id, for the first `trials` that are aligned with `reference`."""

    @cache
    def load_pixels(image_hash: str, size_px: int) -> Pixels:
        return decode_image(previews.get_original(image_hash), min_side_px=size_px)

    is_small_run = len(trials) <= MAX_SMALL_RUN_TRIALS
    aligned_trials = [
        candidate
        for candidate in trials
        if candidate.inspection.aligned and (is_small_run or candidate.verdict != "same" or candidate.unsteady)
    ]
    limits = DIFFERENCE_MAP_LIMITS if is_small_run else DIFFERENCE_MAP_LIMITS[:MAX_LARGE_RUN_DIFFERENCE_MAPS]

    def render_map(trial: Trial, limit: ThumbnailLimit) -> tuple[str, Markup]:
        difference_map = render_difference_map(
            load_pixels(reference.image, limit.size_px), load_pixels(trial.picture.image, limit.size_px)
        )
        return trial.id, to_data_url(encode_thumbnail(difference_map, *limit))

    with ThreadPoolExecutor(os.cpu_count()) as executor:
        return dict(executor.map(render_map, aligned_trials, limits))
