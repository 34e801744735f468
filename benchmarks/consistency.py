"""Measure how often an unmodified sprite is flagged or noted, and how often a 16% desaturation is noted.

python -m benchmarks.consistency [--set developed|aside] [--sprites DIRECTORY] [--misses]

The method was developed on the first set and fixed before the second was run. DIRECTORY has one subdirectory of
transparent sprites per character and outfit. Each sprite is compared with its character's first, never with itself.
"""

import argparse
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.drift import MIN_CHROMA, find_most_common_colors, select_by_hue
from judgekit.imaging.decoding import read_image
from judgekit.imaging.foreground import Figure, isolate_figure
from judgekit.imaging.transforms import compute_fitted_size, get_size, resize_image
from judgekit.records.consistency_results import WHOLE_FIGURE
from judgekit.records.filesystem import list_images
from judgekit.records.identifiers import compute_fingerprint, hash_content
from judgekit.vision.color.color_segmentation import select_region_by_color
from judgekit.vision.consistency.crops import crop_figure_and_regions
from judgekit.vision.consistency.deviations import build_configured_limits, build_deviation_notes
from judgekit.vision.consistency.mask_serialization import deserialize_part_masks, serialize_proposed_parts
from judgekit.vision.consistency.measurement import ReferenceSet
from judgekit.vision.inference.cache import get_cache_directory
from judgekit.vision.segmentation.proposals import CACHE_VERSION
from tests.support.planted_drift import (
    EXAMPLES_DIRECTORY,
    AnnotatedImage,
    desaturate_region,
    load_example,
    measure_mean_chroma,
    misalign_image,
    recompress_image,
    rotate_region_hue,
)
from tests.support.shared import SHARED_DATA

TOLERANCE = {"saturation": 0.1, "hue": 8, "lightness": 0.1}
ILLUMINANTS = [((1, 0.82, 0.62), 0), ((0.5, 0.58, 0.85), 0), ((0.7, 0.7, 0.7), (45, 30, 60)), ((0.9, 0.95, 0.85), 0)]
PATTERNS_BY_DATASET = {
    "developed": ["kenney/toon_*", "renpy/eileen/eileen_", "renpy/sylvie/sylvie_blue", "renpy/sylvie/sylvie_green"],
    "aside": [
        *("kenney/platformer_*", "kenney/alien_*", "renpy/lucy/lucy_", "renpy/lucy/old2009_"),
        *("renpy/sylvie/old2007_sylvie_", "renpy/sylvie/old2007_sylvie2_"),
    ],
}
MAX_POSE_COUNT = 4


def read_downscaled_image(path):
    """Return the image at `path`, at most 700 pixels on its longer side."""
    pixels = read_image(path)
    return resize_image(pixels, compute_fitted_size(get_size(pixels), min(700, max(get_size(pixels)))))


def load_characters(dataset, directory):
    """Yield each character's name and images, with the reference first."""
    groups = [list_images(subdirectory) for subdirectory in sorted(directory.iterdir())] if directory else []
    for pattern in () if directory else PATTERNS_BY_DATASET[dataset]:
        matches = sorted((SHARED_DATA / "characters").glob(pattern.removesuffix("*") + "*"))
        groups += [list_images(subdirectory) for subdirectory in matches] if matches[0].is_dir() else [matches]
    for paths in groups:
        first, *rest = sorted(paths, key=lambda path: path.stem not in ("idle", "front"))
        yield (
            f"{first.parent.name}/{first.stem}",
            [read_downscaled_image(path) for path in (first, *rest[:: len(rest) // MAX_POSE_COUNT + 1])],
        )
    if dataset == "developed" and not directory:
        for name in ("wren", "orin"):
            yield (
                name,
                [
                    load_example(name).pixels,
                    *map(read_downscaled_image, list_images(EXAMPLES_DIRECTORY / name / "poses")),
                ],
            )


def simulate_illuminant(pixels, illuminant):
    """Return the figure under `illuminant` after JPEG compression, isolated with its true mask."""
    gain, offset = illuminant
    illuminated = np.dstack([(pixels[..., :3] * gain + offset).clip(0, 255).astype(np.uint8), pixels[..., 3]])
    figure = isolate_figure(recompress_image(illuminated), pixels[..., 3] / np.float32(255))
    return Figure(figure.pixels, figure.mask, "mask")


def segment_parts_cached(figure_pixels):
    """Return the proposed part masks, cached on disk because segmentation dominates the run time."""
    cache_path = (
        get_cache_directory()
        / f"benchmark-{compute_fingerprint(CACHE_VERSION, hash_content(figure_pixels.tobytes()))}.npz"
    )
    if not cache_path.exists():
        cache_path.write_bytes(serialize_proposed_parts(figure_pixels))
    return deserialize_part_masks(cache_path.read_bytes())


def run_trials(images):
    """Yield (condition, region mode, metric, outcome, case, notes) for each sprite and edit."""
    reference, *sprites = images
    colors = {f"part{index}": color for index, color in enumerate(find_most_common_colors(reference))}
    figure, regions = crop_figure_and_regions(
        reference, {name: select_region_by_color(reference, color) for name, color in colors.items()}
    )
    limits = [limit for name in colors for limit in build_configured_limits(name, TOLERANCE)]
    reference_sets = {
        "declared": ReferenceSet([figure], regions, segment_parts_cached),
        "none": ReferenceSet([figure], {}, segment_parts_cached),
    }
    for index, pixels in enumerate(sprites):
        transforms = {
            "as drawn": isolate_figure,
            "mirrored, tilted, JPEG": lambda image: isolate_figure(
                recompress_image(misalign_image(AnnotatedImage(image)).pixels)
            ),
            "in colored light": partial(simulate_illuminant, illuminant=ILLUMINANTS[index % len(ILLUMINANTS)]),
        }
        edits = []
        for color_index, (name, color) in enumerate(colors.items()):
            mask = select_by_hue(pixels, color)
            if mask.sum() > 0.02 * np.count_nonzero(pixels[..., 3]) and measure_mean_chroma(pixels, mask) >= MIN_CHROMA:
                method = ("hsv", "chroma")[(index + color_index) % 2]
                edits.append(
                    (f"{name} {method}", desaturate_region(pixels, mask, method), rotate_region_hue(pixels, mask))
                )
        for condition, transform in transforms.items():
            unmodified, edited = (
                transform(pixels),
                [(case, transform(desaturated), transform(hue_rotated)) for case, desaturated, hue_rotated in edits],
            )
            for region_mode, reference_set in reference_sets.items():
                notes = build_deviation_notes(reference_set.measure_figure(unmodified, str), limits)
                if region_mode == "declared":
                    yield (
                        condition,
                        region_mode,
                        "Untouched, flagged",
                        any(note.flagged for note in notes),
                        index,
                        notes,
                    )
                yield (
                    condition,
                    region_mode,
                    "Untouched, noted",
                    any(note.part != WHOLE_FIGURE for note in notes),
                    index,
                    notes,
                )
                for case, desaturated, hue_rotated in edited:
                    notes = build_deviation_notes(reference_set.measure_figure(desaturated, str), limits)
                    part_notes = [note for note in notes if region_mode == "none" or note.part == case.split()[0]]
                    yield (
                        condition,
                        region_mode,
                        "Loss noted",
                        any("duller" in note.text for note in part_notes),
                        f"{index} {case}",
                        notes,
                    )
                    if region_mode == "declared":
                        yield (
                            condition,
                            region_mode,
                            "Loss flagged",
                            any(note.flagged for note in part_notes),
                            f"{index} {case}",
                            notes,
                        )
                        notes = build_deviation_notes(reference_set.measure_figure(hue_rotated, str), limits)
                        yield (
                            condition,
                            region_mode,
                            "New hue flagged",
                            any(note.flagged for note in notes),
                            f"{index} {case}",
                            notes,
                        )


def main():
    """Print the results as a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=PATTERNS_BY_DATASET, default="aside")
    parser.add_argument("--sprites", type=Path)
    parser.add_argument("--misses", action="store_true")
    arguments = parser.parse_args()
    columns = ["Untouched, flagged", "Untouched, noted", "Loss noted", "Loss flagged", "New hue flagged"]
    rows = defaultdict(lambda: defaultdict(list))
    for name, images in load_characters(arguments.set, arguments.sprites):
        for condition, region_mode, metric, outcome, case, notes in run_trials(images):
            rows[condition, region_mode][metric].append(outcome)
            if arguments.misses and outcome == metric.startswith("Untouched"):
                print(
                    metric,
                    condition,
                    region_mode,
                    name,
                    case,
                    *(f"{note.part}: {note.text}" for note in notes),
                    sep=" | ",
                )
    print("| Sprite | Regions |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 2) + "|")
    for (condition, region_mode), row in rows.items():
        cells = [f"{sum(row[column])}/{len(row[column])}" if row[column] else "" for column in columns]
        print("|", " | ".join([condition, region_mode, *cells]), "|")


if __name__ == "__main__":
    main()
