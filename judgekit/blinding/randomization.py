"""Seeded random choices: the image order, the unrelated control and the reframing of the reference."""

import random
from collections.abc import Container, Iterator, Sequence
from itertools import count

import numpy as np

from judgekit.blinding.normalization import is_pixel_art
from judgekit.imaging.transforms import Pixels, compute_fitted_size, get_size, resize_image


def assign_blind_ids[T](items: Sequence[T], seed: int) -> dict[str, T]:
    """Shuffle `items` and return them by neutral, sequential id."""
    return dict(zip(generate_unused_ids(()), shuffle_items(items, seed), strict=False))


def shuffle_items[T](items: Sequence[T], seed: int, previous_count: int = 0) -> list[T]:
    """Return `items` in the order for one round, which follows `previous_count` images of earlier rounds."""
    return random.Random(f"order {seed} {previous_count}").sample(items, len(items))


def generate_unused_ids(used_ids: Container[str]) -> Iterator[str]:
    """Yield "0001", "0002" and so on, skipping `used_ids`."""
    return (blind_id for number in count(1) if (blind_id := f"{number:04d}") not in used_ids)


def choose_unrelated_control[T](controls: Sequence[T], seed: int) -> T:
    """Return the control that `seed` selects."""
    return random.Random(f"unrelated {seed}").choice(controls)


def reframe_reference(reference: Pixels, seed: int | str, canvas_size: int) -> Pixels:
    """Return the reference at 80% to 88% of the canvas and off center: the same character in different pixels."""
    rng = random.Random(f"reframe {seed}")
    width, height = compute_fitted_size(get_size(reference), round(canvas_size * rng.uniform(0.8, 0.88)))
    left, top = rng.randint(0, canvas_size - width), rng.randint(0, canvas_size - height)
    frame = np.zeros((canvas_size, canvas_size, 4), np.uint8)
    use_nearest_neighbor = width > reference.shape[1] and is_pixel_art(reference)
    frame[top : top + height, left : left + width] = resize_image(
        reference, (width, height), use_nearest_neighbor=use_nearest_neighbor
    )
    return frame
