"""judgekit against tuned Inspect AI on one job: python -m benchmarks.speed [--peer INSPECT] [--variants N]

Supplied 1024 px PNG variants of about 1.5 MB; an OpenAI and an Anthropic judge with 32 connections each; a loopback
server that answers after 0.5 s; whole process, cold store. The two take turns, and the median counts.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import urllib.request
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.measure import JUDGEKIT_EXECUTABLE, get_directory_size_mb, measure_process
from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import flatten_alpha
from judgekit.variants.layers.loader import read_layers
from tests.support.shared import REPOSITORY_ROOT

MODELS = ("openai/gpt-6.1-terra", "anthropic/claude-sonnet-5-6")


def write_job(directory, count):
    """Wren with the grain of a generated image, and a different badge on each variant."""
    wren = REPOSITORY_ROOT / "protocols" / "wren"
    figure = flatten_alpha(read_layers(wren / "layers").render_image(), (226, 232, 240))[..., :3].copy()

    def save_with_noise(path, seed, pixels):
        rng = np.random.default_rng(seed)
        grain = rng.normal(0, 2.6, (1024, 1024, 1)) + rng.normal(0, 0.35, (1024, 1024, 3))
        Image.fromarray(np.clip(pixels + grain, 0, 255).round().astype(np.uint8)).save(path)

    def save_variant(index):
        rng, pixels = np.random.default_rng([1, index]), figure.copy()
        for _ in range(3):
            center = int(rng.integers(380, 640)), int(rng.integers(520, 900))
            cv2.circle(pixels, center, int(rng.integers(14, 30)), rng.integers(0, 256, 3).tolist(), -1)
        save_with_noise(directory / "variants" / f"{index:04d}.png", index + 1, pixels)

    (directory / "variants").mkdir(parents=True)
    save_with_noise(directory / "reference.png", 0, figure)
    Image.fromarray(read_image(REPOSITORY_ROOT / "protocols" / "orin" / "others" / "baker.png")).save(
        directory / "other.png"
    )
    with ThreadPoolExecutor() as pool:
        list(pool.map(save_variant, range(count)))
    judges_toml = "".join(f'[[judges]]\nmodel = "{model}"\nconcurrency = 32\n' for model in MODELS)
    variants = "".join(
        f'elements.part{n % 20}.variants.v{n} = {{ image = "variants/{n:04d}.png" }}\n' for n in range(count)
    )
    character = 'name = "Bench"\nreferences = ["reference.png"]\ncontrols = ["other.png"]\n'
    (directory / "protocol.toml").write_text(f"{judges_toml}[character]\n{character}{variants}")


@contextmanager
def start_benchmark_server():
    command = [sys.executable, "-m", "tests.support.mock_server", "--delay", "0.5"]
    with subprocess.Popen(command, cwd=REPOSITORY_ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def build_provider_environment(url):
    return {
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_BASE_URL": url,
        "OPENAI_API_KEY": "k-1",
        "ANTHROPIC_API_KEY": "k-2",
    }


def compare_tools(directory, url, options):
    env = build_provider_environment(url)
    shutil.copy(Path(__file__).with_name("inspect_task.py"), directory)
    judgekit_command = [JUDGEKIT_EXECUTABLE, "run", "protocol.toml", "--json", "--runs", "out"]
    commands = {"judgekit": judgekit_command}
    if options.peer:
        tuned = ["--max-connections", 32, "--no-log-images", "--no-log-realtime", "--display", "none"]
        job = [
            "eval",
            "inspect_task.py",
            "-T",
            f"directory={directory}",
            "--model",
            ",".join(MODELS),
            "--log-dir",
            "out",
        ]
        commands = {"Inspect AI, tuned": [Path(options.peer).absolute(), *job, *tuned], **commands}

    def get_call_count():
        with urllib.request.urlopen(f"{url}/stats") as response:
            return sum(json.load(response).values())

    rounds, medians = {name: [] for name in commands}, {}
    for _ in range(options.rounds):
        for name, command in commands.items():
            shutil.rmtree(directory / "out", ignore_errors=True)
            previous_call_count, result = get_call_count(), measure_process(*command, cwd=directory, env=env)
            calls = get_call_count() - previous_call_count
            assert calls >= 2 * options.variants, f"{name} made only {calls} calls"
            rounds[name].append(result.seconds)
            medians[name] = statistics.median(rounds[name])
            print(
                f"{name:18} {result.seconds:6.2f} s  {result.cpu_seconds:6.1f} s of CPU  "
                f"{result.peak_mb:5.0f} MB of memory  "
                f"{get_directory_size_mb(directory / 'out'):4.0f} MB on disk  {calls} calls",
                flush=True,
            )
    print("Medians: " + ", ".join(f"{name} {seconds:.2f} s" for name, seconds in medians.items()))
    if options.peer:
        print(f"judgekit is {medians['Inspect AI, tuned'] / medians['judgekit']:.2f} times as fast")
    for label, command in {
        "unchanged rerun": judgekit_command,
        "show": [JUDGEKIT_EXECUTABLE, "show", "--runs", "out"],
        "--help": [JUDGEKIT_EXECUTABLE, "--help"],
    }.items():
        seconds = statistics.median(measure_process(*command, cwd=directory, env=env).seconds for _ in range(3))
        print(f"{label}: {seconds:.2f} s")
    print(f"report.html: {next(directory.glob('out/*/report.html')).stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="the `inspect` program; without it judgekit runs alone")
    parser.add_argument("--variants", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="make the job in this directory, or reuse the one in it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory, start_benchmark_server() as url:
        directory = (options.keep or Path(temporary_directory)).absolute()
        if not (directory / "protocol.toml").exists():
            with ProcessPoolExecutor(1) as executor:  # a child's peak memory starts from its parent's
                executor.submit(write_job, directory, options.variants).result()
        print(
            f"{options.variants} variants of {get_directory_size_mb(directory / 'variants') / options.variants:.2f} MB"
        )
        compare_tools(directory, url, options)
