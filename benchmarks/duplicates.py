"""Measure how often a transformed copy is detected as a duplicate, and a tiny edit is not.

python -m benchmarks.duplicates DATA [--half 1]

DATA is the directory of shared test data. Half 0 of its images was used to develop the method; half 1 was held out.
"""

import argparse
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import flatten_alpha
from judgekit.records.filesystem import list_images
from tests.support.planted_drift import DUPLICATE_TRANSFORMS, is_detected_duplicate
from tests.support.shared import REPOSITORY_ROOT


def add_dot(pixels, rng):
    """Return a copy with a button-sized dot, 1/50 of the image wide, 60 levels from the color that it covers."""
    rows, columns = np.nonzero(flatten_alpha(pixels)[..., :3].min(axis=2) < 230)
    height, width = pixels.shape[:2]
    is_central = (abs(rows / height - 0.5) < 0.4) & (abs(columns / width - 0.5) < 0.4)
    index = rng.choice(np.flatnonzero(is_central))
    color = [level + (60 if level < 128 else -60) for level in pixels[rows[index], columns[index], :3].tolist()]
    radius = max(2, max(height, width) // 100)
    return cv2.circle(pixels.copy(), (int(columns[index]), int(rows[index])), radius, (*color, 255), -1)


def select_images(data_directory, half):
    directories = [data_directory / "characters" / name for name in ("kenney", "renpy", "peppercarrot", "dreambooth")]
    for directory in [*directories, data_directory / "generated" / "comfyui", REPOSITORY_ROOT / "protocols" / "pool"]:
        paths = list_images(directory, recursive=True)
        yield from paths[:: max(1, len(paths) // 10)][half:10:2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", type=int, default=1)
    options = parser.parse_args()
    detected_counts, accepted_counts, image_count, rng = Counter(), Counter(), 0, np.random.default_rng(options.half)
    for path in select_images(options.data, options.half):
        pixels, image_count = read_image(path), image_count + 1
        edited = add_dot(pixels, rng)
        missed = [
            name
            for name, transform in DUPLICATE_TRANSFORMS.items()
            if not is_detected_duplicate(pixels, transform(pixels))
        ]
        false_duplicates = [
            name for name, transform in DUPLICATE_TRANSFORMS.items() if is_detected_duplicate(pixels, transform(edited))
        ]
        detected_counts.update(DUPLICATE_TRANSFORMS.keys() - missed)
        accepted_counts.update(DUPLICATE_TRANSFORMS.keys() - false_duplicates)
        if missed or false_duplicates:
            label = f"{path.parent.name}/{path.name} {pixels.shape[1::-1]}"
            print(f"{label}: missed {missed}, false duplicates {false_duplicates}")
    for name in DUPLICATE_TRANSFORMS:
        detected, accepted = f"{detected_counts[name]} of {image_count}", f"{accepted_counts[name]} of {image_count}"
        print(f"{name:24} copies detected {detected}, edits accepted {accepted}")


if __name__ == "__main__":
    main()
