"""Measure drift detection: recall for a 16% saturation loss, false positives, and the accuracy of the color lock.

Layered art has ground-truth regions. In flat art, drift is applied with a paint program's "select by hue", while the
detector gets judgekit's region for that color, as it would from a user's `region = { color = ... }`.
"""

import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

import cv2
import numpy as np

from judgekit.blinding.normalization import Canvas
from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import flatten_alpha
from judgekit.vision.color.color_segmentation import select_region_by_color
from judgekit.vision.color.drift import DriftDetector
from judgekit.vision.duplicates.detector import compute_packed_signature, find_duplicates
from tests.support.planted_drift import (
    EXAMPLES_DIRECTORY,
    AnnotatedImage,
    apply_blinding,
    build_annotated_image,
    desaturate_region,
    load_example,
    measure_mean_chroma,
    misalign_image,
    recompress_image,
    rotate_region_hue,
    scale_image,
)
from tests.support.shared import SHARED_DATA

MIN_CHROMA = 10  # a gray has no saturation to lose
CHARACTERS_DIRECTORY = SHARED_DATA / "characters"
COLUMNS = {
    "Desaturation detected": ("detected", True),
    "False positives": ("clean", "drifted"),
    "Clean, but not checked": ("clean", "not-checked"),
    "Hue rotation detected": ("hue rotated", "drifted"),
    "Hue rotation reported clean": ("hue rotated", "clean"),
    "Region within 3% after lock": ("locked", True),
    "Drifted pixels within 3%": ("locked in drift mask", True),
}


@dataclass
class BenchmarkCase:
    """A reference, its monitored regions, and the candidates to compare with it."""

    group: str
    name: str
    reference: np.ndarray
    regions: dict
    candidates: list  # of (kind, AnnotatedImage)
    colors: dict  # RGB by name, for the regions that were selected by color


def build_layered_case(group, name, reference, elements, others):
    unaligned = [("unaligned", annotated) for annotated in (*others, misalign_image(others[-1]))]
    regions = {element: reference.masks[element] for element in elements}
    return BenchmarkCase(group, name, reference.pixels, regions, [("aligned", reference), *unaligned], {})


def generate_paper_doll_cases():
    def render_doll(hair, torso, legs, body):
        files = {"body": f"0_body/{body}", "eyes": "1_eyes/eyes_blue", "legs": f"2_legs/pants_{legs}_pants_female"}
        files |= {"feet": "3_feet/shoes_brown_shoes_female", "torso": f"4_torso/{torso}", "hair": f"6_hair/{hair}"}
        return build_annotated_image(
            [(key, read_image(SHARED_DATA / f"layered/lpc/front/{file}.png")) for key, file in files.items()]
        )

    styles = ["long", "page", "pixie", "ponytail", "princess", "bunches"]
    outfits = {
        "redhead": ("tunics_teal_tunic", "magenta", "light"),
        "blonde": ("tunics_maroon_tunic", "teal", "tanned"),
        "blue": ("tunics_brown_tunic", "red", "dark"),
        "raven": ("dress_female_dress_w_sash_female", "white", "light"),
    }
    for index, (color, outfit) in enumerate(outfits.items()):
        first, *others = (render_doll(f"{style}_{color}", *outfit) for style in styles[index:] + styles[:index])
        yield build_layered_case("layered", f"lpc {color}", first, ["hair", "torso"], others)


def generate_layered_cases():
    for name, styles in {"wren": ["braids", "ponytail"], "orin": ["curls", "topknot"]}.items():
        yield build_layered_case(
            "layered", name, load_example(name), ["hair", "costume"], [load_example(name, style) for style in styles]
        )
    for outfit in ("dress", "jeans"):
        parts = {"body": "base", "outfit": f"outfit_{outfit}"}
        annotated = build_annotated_image(
            [(key, read_image(SHARED_DATA / f"layered/augustina/augustina_{part}.png")) for key, part in parts.items()]
        )
        yield build_layered_case(
            "layered", f"augustina {outfit}", annotated, list(parts), [misalign_image(annotated, -5, 0.9)]
        )
    yield from generate_paper_doll_cases()


def to_hsv(pixels):
    return cv2.cvtColor(pixels[..., :3].astype(np.float32) / 255, cv2.COLOR_RGB2HSV)


def select_by_hue(pixels, color):
    (hue, saturation, value), target = cv2.split(to_hsv(pixels)), to_hsv(np.array([[color]]))[0, 0]
    is_similar = (
        (abs((hue - target[0] + 180) % 360 - 180) < 18) & (abs(saturation - target[1]) < 0.2) & (saturation > 0.1)
    )
    return (is_similar & (abs(value - target[2]) < 0.35) & (pixels[..., 3] > 0)).astype(np.float32)


def find_most_common_colors(pixels, count=2):
    available, (_, saturation, value) = pixels[..., 3] == 255, cv2.split(to_hsv(pixels))
    available &= saturation * value > 0.12
    for _ in range(count):
        if available.sum() < 0.04 * (pixels[..., 3] == 255).sum():
            return
        bins = (pixels[available][:, :3] >> 4) @ [256, 16, 1]
        color = tuple(
            int(level) for level in np.median(pixels[available][bins == np.bincount(bins).argmax(), :3], axis=0)
        )
        available &= select_by_hue(pixels, color) == 0
        yield color


def build_flat_case(group, name, reference, others, kind="unaligned"):
    colors = {str(color): color for color in find_most_common_colors(reference)}
    first, *rest = (
        AnnotatedImage(pixels, {key: select_by_hue(pixels, color) for key, color in colors.items()})
        for pixels in (reference, *others)
    )
    regions = {key: select_region_by_color(reference, color) for key, color in colors.items()}
    candidates = [("aligned", first), ("unaligned", misalign_image(first)), *((kind, annotated) for annotated in rest)]
    return BenchmarkCase(group, name, reference, regions, candidates, colors)


def generate_flat_cases():
    for directory in sorted(path for path in (CHARACTERS_DIRECTORY / "kenney").iterdir() if path.is_dir()):
        first = next(path for stem in ("idle", "front") if (path := directory / f"{stem}.png").exists())
        poses = [read_image(path) for path in sorted(directory.glob("*.png")) if path != first]
        yield build_flat_case("flat", directory.name, read_image(first), poses[:: len(poses) // 4 + 1])
    for name in ("wren", "orin"):
        poses = [read_image(path) for path in sorted((EXAMPLES_DIRECTORY / name / "poses").glob("*.png"))]
        yield build_flat_case("flat", f"{name} poses", load_example(name).pixels, poses)
    for prefix in (
        "eileen",
        "lucy",
        "old2009_lucy",
        "sylvie_blue",
        "sylvie_green",
        "old2007_sylvie",
        "old2007_sylvie2",
    ):
        first, *others = (read_image(path) for path in sorted(CHARACTERS_DIRECTORY.glob(f"renpy/*/{prefix}_*.png")))
        yield build_flat_case(
            "shaded", prefix, first, [misalign_image(AnnotatedImage(other), -4, 0.9).pixels for other in others]
        )


def generate_scene_cases():
    """Yield pairs under different lighting. Their colors really differ, so they have no ground truth."""
    for group, source in {"painted": "peppercarrot", "photographs": "dreambooth"}.items():
        for directory in sorted(path for path in (CHARACTERS_DIRECTORY / source).iterdir() if path.is_dir()):
            first, second = (read_image(path) for path in sorted(directory.iterdir())[:2])
            yield build_flat_case(group, directory.name, first, [second], "other light")


def run_case(benchmark_case):
    """Yield (candidate kind, metric, outcome, description) for each measurement."""
    detector = DriftDetector(apply_blinding(benchmark_case.reference), benchmark_case.regions)
    for index, (kind, annotated) in enumerate(benchmark_case.candidates):
        visible_names = [name for name in benchmark_case.regions if (annotated.masks[name] > 0.9).any()]
        clean = {
            "unchanged": annotated.pixels,
            "JPEG": recompress_image(annotated.pixels),
            "resized": scale_image(annotated.pixels, 0.75),
        }
        for transform_name, pixels in clean.items():
            blinded, start_time = apply_blinding(pixels), time.process_time()
            measurements = detector.measure_drift(blinded, []).readings
            yield kind, "ms", (time.process_time() - start_time) * 1000, ""
            for measurement in measurements:
                yield (
                    kind,
                    "clean",
                    measurement.drift,
                    f"{index} {measurement.element} {transform_name}: {measurement.summary}",
                )
        for name in visible_names:
            drift_mask = annotated.masks[name]
            if measure_mean_chroma(annotated.pixels, drift_mask) < MIN_CHROMA:
                continue
            rotated = measure_element(detector, name, rotate_region_hue(annotated.pixels, drift_mask))
            yield kind, "hue rotated", rotated.drift, f"{index} {name}: {rotated.summary}"
            region = (
                select_region_by_color(annotated.pixels, benchmark_case.colors[name])
                if benchmark_case.colors
                else drift_mask
            )
            for method in ("hsv", "chroma"):
                pixels = desaturate_region(annotated.pixels, drift_mask, method)
                measurement = measure_element(detector, name, pixels)
                description = f"{index} {name} {method}: {measurement.summary}"
                is_detected = "duller" in measurement.summary
                yield kind, "detected", is_detected, description
                if is_detected and kind != "other light":
                    locked, _ = detector.lock_colors(flatten_alpha(pixels), [name])
                    for metric, mask in {"locked": region, "locked in drift mask": drift_mask}.items():
                        error = measure_mean_chroma(locked, mask) / measure_mean_chroma(annotated.pixels, mask) - 1
                        yield kind, metric, abs(error) <= 0.03, f"{description} {error:+.3f}"


def measure_element(detector, name, pixels):
    return next(
        measurement
        for measurement in detector.measure_drift(apply_blinding(pixels), []).readings
        if measurement.element == name
    )


def format_rate(outcomes, expected):
    count = Counter(outcomes)[expected]
    return f"{count}/{len(outcomes)} ({count / len(outcomes):.1%})" if outcomes else "-"


def time_duplicate_detection(count=2000):
    """Time duplicate detection on `count` variants of one image, each with a different 10 px mark."""
    canvas_pixels = Canvas().place_image(load_example("wren").pixels)
    rng, signatures, signature_seconds = np.random.default_rng(0), [], 0
    for top, left in rng.integers(100, 900, (count, 2)):
        marked = canvas_pixels.copy()
        marked[top : top + 10, left : left + 10, :3] ^= rng.integers(64, 256, 3, np.uint8)
        start_time = time.process_time()
        signatures.append(compute_packed_signature(marked))
        signature_seconds += time.process_time() - start_time
    loaded_indexes, start_time = [], time.process_time()
    find_duplicates(signatures, lambda index: loaded_indexes.append(index) or canvas_pixels, [1024] * count)
    print(f"{count} marked variants: {signature_seconds / count * 1000:.1f} ms a signature, ", end="")
    print(f"{time.process_time() - start_time:.2f} s to compare them, {len(loaded_indexes)} images loaded")


def main(show_misses):
    cv2.setNumThreads(1)
    table = defaultdict(lambda: defaultdict(list))
    for generate_cases in (generate_layered_cases, generate_flat_cases, generate_scene_cases):
        for benchmark_case in generate_cases():
            for kind, metric, outcome, description in run_case(benchmark_case):
                for group in (benchmark_case.group, "~all"):
                    table[kind, group][metric].append(outcome)
                expected = {"clean": "clean", "hue rotated": "drifted"}.get(metric, True)
                if show_misses and kind != "other light" and metric != "ms" and outcome != expected:
                    print(metric, kind, benchmark_case.name, description, file=sys.stderr)
    print("| Images | Art |", " | ".join(COLUMNS), "| ms |")
    print("|---" * (len(COLUMNS) + 3) + "|")
    for (kind, group), row in sorted(table.items()):
        cells = (format_rate(row[metric], expected) for metric, expected in COLUMNS.values())
        print("|", " | ".join([kind, group.lstrip("~"), *cells, f"{np.median(row['ms']):.1f}"]), "|")
    time_duplicate_detection()


if __name__ == "__main__":
    main("--misses" in sys.argv)
