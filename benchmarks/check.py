"""Benchmark `judgekit check` against the same two models in transformers, each as a whole process.

python -m benchmarks.check PYTHON_WITH_TRANSFORMERS [--pictures 1000]
"""

import argparse
import json
import os
import random
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.measure import JUDGEKIT_EXECUTABLE, measure_process
from judgekit.records.filesystem import list_images
from tests.support.shared import REPOSITORY_ROOT, SHARED_DATA

IMAGE_SIZE_PX = 1024
# Pairs of batch size and thread count. Torch's default of one thread a physical core may not be its fastest.
PEER_SETTINGS = [(batch, threads) for batch in (1, 8, 32) for threads in {os.cpu_count(), os.cpu_count() // 2 or 1}]
TUNING_IMAGE_COUNT = 32


def write_images(output_directory, count):
    """Write `count` distinct PNG files, each a figure on a plain background, and return their paths."""
    rng = random.Random(0)
    sources = [
        path for name in ("kenney", "renpy") for path in list_images(SHARED_DATA / "characters" / name, recursive=True)
    ]
    output_directory.mkdir()
    for index in range(count):
        figure = Image.open(rng.choice(sources)).convert("RGBA")
        scale = IMAGE_SIZE_PX * rng.uniform(0.8, 1) / max(figure.size)
        figure = figure.resize((round(figure.width * scale), round(figure.height * scale)), Image.Resampling.BICUBIC)
        image = Image.new("RGB", (IMAGE_SIZE_PX, IMAGE_SIZE_PX), tuple(rng.randint(200, 255) for _ in range(3)))
        image.paste(
            figure,
            (rng.randint(0, IMAGE_SIZE_PX - figure.width), rng.randint(0, IMAGE_SIZE_PX - figure.height)),
            figure,
        )
        image.save(output_directory / f"{index:04d}.png", compress_level=3)
    return list_images(output_directory)


def main():
    """Run both programs on the same images, and print a Markdown table of time and memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", help="a Python that has torch and transformers")
    parser.add_argument("--pictures", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        images = write_images(directory / "art", arguments.pictures)
        reference = REPOSITORY_ROOT / "protocols/wren/poses/waving.png"
        (directory / "character.toml").write_text(f"name = 'Wren'\nreferences = ['{reference}']\n")

        def measure_judgekit(paths, store_directory):
            measurement = measure_process(
                JUDGEKIT_EXECUTABLE,
                "check",
                "character.toml",
                *paths,
                "--json",
                "--runs",
                store_directory,
                cwd=directory,
                expected_exit_codes=(0, 1),
            )
            assert len(json.loads(measurement.output)["images"]) == len(paths)
            return measurement

        def measure_peer(paths, setting):
            measurement = measure_process(
                arguments.peer, Path(__file__).with_name("check_peer.py"), *setting, reference, *paths
            )
            assert len(json.loads(measurement.output)) == len(paths)
            return measurement

        # Warm up, so that model downloads and builds are not timed, and select the peer's fastest setting.
        measure_judgekit(images[:1], "warm")
        measure_peer(images[:1], PEER_SETTINGS[0])
        best_setting = min(
            PEER_SETTINGS, key=lambda setting: measure_peer(images[:TUNING_IMAGE_COUNT], setting).seconds
        )
        subset = images[: len(images) // 10 or 1]
        peer_run, first_run = measure_peer(images, best_setting), measure_judgekit(images, "runs")
        rows = {
            f"transformers, batches of {best_setting[0]}, threads {best_setting[1]}": peer_run,
            "judgekit check": first_run,
            "judgekit check, second pass": measure_judgekit(images, "runs"),
            f"judgekit check, {len(subset)} pictures": measure_judgekit(subset, "fewer"),
        }
        print(f"| {len(images):,} pictures | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
        for name, row in rows.items():
            print(f"| {name} | {row.seconds:.1f} | {row.cpu_seconds:.1f} | {row.peak_mb:.0f} |")
        report_mb = Path(directory, json.loads(first_run.output)["report"]).stat().st_size / 1e6
        speedup = peer_run.seconds / first_run.seconds
        cpu_speedup = peer_run.cpu_seconds / first_run.cpu_seconds
        print(f"\n{speedup:.2f} times as fast ({cpu_speedup:.2f} by CPU). The gallery is {report_mb:.1f} MB.")


if __name__ == "__main__":
    main()
