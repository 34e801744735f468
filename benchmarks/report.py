"""Measure a report's CPU time to write, file size, and time until it is interactive in Chromium."""

import tempfile
import time
from pathlib import Path

import cv2

from judgekit.report.page import write_run_report
from judgekit.report.previews import PreviewCache
from tests.report.factories import IMAGES_BY_HASH, make_large_run, make_noise_jpeg, register_unique_copy, render_wren
from tests.support.browser import DESKTOP_VIEWPORT, launch_chromium

CASES = (
    ("20 variants, 2 split", 20, "art", 10),
    ("200 variants, 20 split", 200, "art", 10),
    ("200 variants, all split", 200, "art", 1),
    ("200 variants of noise, all split", 200, "noise", 1),
    ("2,000 variants, 200 split", 2000, "art", 10),
)


def measure_cpu_seconds(result, previews, path):
    """Return the CPU time of writing the report of `result` to `path`."""
    start_time = time.process_time()
    write_run_report(result, previews, path)
    return time.process_time() - start_time


def measure_seconds_until_interactive(browser, path):
    """Return the time from opening `path` until the second case is displayed after one key press."""
    page = browser.new_page(viewport=DESKTOP_VIEWPORT)
    page.goto(path.as_uri(), wait_until="domcontentloaded")
    page.keyboard.press("ArrowRight")
    milliseconds = page.evaluate("document.querySelector('.current .after img').decode().then(() => performance.now())")
    page.close()
    return milliseconds / 1000


def main():
    """Print the measurements for each of `CASES`."""
    cv2.setNumThreads(1)
    jpegs = {"art": IMAGES_BY_HASH[render_wren("belt", desaturation=0.3).image], "noise": make_noise_jpeg()}
    with tempfile.TemporaryDirectory() as directory, launch_chromium() as browser:
        path = Path(directory, "report.html")
        for name, trial_count, kind, boundary_interval in CASES:
            result = make_large_run(
                trial_count, lambda number, jpeg=jpegs[kind]: register_unique_copy(jpeg, number), boundary_interval
            )
            previews = PreviewCache(IMAGES_BY_HASH.__getitem__)
            for trial in result.trials:
                previews.prepare_thumbnail(trial.picture.image, trial_count)
            warm_seconds, cold_seconds = (
                measure_cpu_seconds(result, cache, path)
                for cache in (previews, PreviewCache(IMAGES_BY_HASH.__getitem__))
            )
            print(
                f"{name}: {path.stat().st_size / 1e6:.1f} MB, {warm_seconds:.2f} s of CPU prepared, "
                f"{cold_seconds:.2f} s not, "
                f"usable in {min(measure_seconds_until_interactive(browser, path) for _ in range(3)):.2f} s"
            )


if __name__ == "__main__":
    main()
