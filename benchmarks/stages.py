"""Each feature through the command line, small and large: python -m benchmarks.stages

Whole processes with a cold store, and the local models already downloaded and built.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.measure import JUDGEKIT_EXECUTABLE, measure_process
from judgekit.imaging.recolor import shift_color
from judgekit.variants.layers.loader import read_layers
from tests.support.shared import REPOSITORY_ROOT

DEMO_PROTOCOL = REPOSITORY_ROOT / "protocols" / "demo.toml"
VARIANT_COUNT = 200
HAIR_REGION_TOML = 'elements.hair_color.region = { layers = ["hair", "hair_back"] }\n'


def write_characters(directory):
    """Wren with 200 color shifts, 200 stacks of layer changes, and 200 supplied pictures whose hair has faded."""
    shutil.copytree(REPOSITORY_ROOT / "protocols" / "wren", directory, dirs_exist_ok=True)
    header_toml = 'name = "Wren"\nlayers = "layers"\n' + HAIR_REGION_TOML
    shifts = (f"{{ hue = {n % 20 * 17 + 15}, lightness = {n // 20 * -0.05} }}" for n in range(VARIANT_COUNT))
    (directory / "shifts.toml").write_text(
        header_toml + "".join(f"elements.hair_color.variants.v{n} = {s}\n" for n, s in enumerate(shifts))
    )

    parts = ["belt", "buttons", "satchel", "hands", "face", "hair_back", "body"]
    elements_toml = "".join(f'elements.{part}.layers = ["{part}"]\n' for part in parts)
    elements_toml += 'elements.coat.variants.removed.swap.costume = "alt/raincoat.png"\n'
    subsets = [[p for bit, p in enumerate([*parts, "coat"]) if n >> bit & 1] for n in range(256) if n.bit_count() > 1]
    stacks = (
        f"stacks.s{n}.of = {[f'{part}.removed' for part in subset]}\n"
        for n, subset in enumerate(subsets[: VARIANT_COUNT - 8])
    )
    (directory / "layered.toml").write_text(header_toml + elements_toml + "".join(stacks))

    layers = read_layers(directory / "layers")
    faded = shift_color(
        layers.render_image(),
        layers.compute_visible_mask([layers.find_layer_id("hair"), layers.find_layer_id("hair_back")]),
        saturation=-0.2,
    )
    for n in range(VARIANT_COUNT):
        image = Image.fromarray(faded)
        left, upper = 40 + n % 8 * 24, 300 + n // 8 * 24
        image.paste((40, 40, 40, 255), (left, upper, left + 20, upper + 20))
        image.save(directory / f"{n}.png", compress_level=1)
    (directory / "faded.toml").write_text(
        header_toml + "".join(f'elements.e.variants.v{n}.image = "{n}.png"\n' for n in range(VARIANT_COUNT))
    )


def main(directory):
    write_characters(directory)
    measure_process(JUDGEKIT_EXECUTABLE, "run", DEMO_PROTOCOL, "--runs", "warm", cwd=directory)
    from_python = f"import judgekit; judgekit.run({str(DEMO_PROTOCOL)!r}, runs='python')"
    jobs = {
        "`plan`, the demo's 8 variants": [JUDGEKIT_EXECUTABLE, "plan", DEMO_PROTOCOL],
        "`run`, the demo with local judges": [JUDGEKIT_EXECUTABLE, "run", DEMO_PROTOCOL, "--runs", "demo"],
        "the same through `judgekit.run`": [sys.executable, "-c", from_python],
        "`sweep`, the demo's hair saturation": [
            JUDGEKIT_EXECUTABLE,
            "sweep",
            DEMO_PROTOCOL,
            "hair_color",
            "--axis",
            "saturation",
            "--runs",
            "sweep",
        ],
        "`core`, the demo after its run": [JUDGEKIT_EXECUTABLE, "core", DEMO_PROTOCOL, "--runs", "demo"],
        "`plan`, 200 from layers": [JUDGEKIT_EXECUTABLE, "plan", DEMO_PROTOCOL, "--character", "layered.toml"],
        "`plan`, 200 color shifts": [JUDGEKIT_EXECUTABLE, "plan", DEMO_PROTOCOL, "--character", "shifts.toml"],
        "`plan`, 200 drifted pictures, each locked": [
            JUDGEKIT_EXECUTABLE,
            "plan",
            DEMO_PROTOCOL,
            "--character",
            "faded.toml",
        ],
        "`run`, 200 color shifts with local judges": [
            JUDGEKIT_EXECUTABLE,
            "run",
            DEMO_PROTOCOL,
            "--character",
            "shifts.toml",
            "--runs",
            "many",
        ],
        "`report` of that run": [JUDGEKIT_EXECUTABLE, "report", "--runs", "many"],
        "`export` of that run": [JUDGEKIT_EXECUTABLE, "export", "--runs", "many"],
    }
    print("| Job | Time | Peak memory |\n|---|---|---|")
    for name, command in jobs.items():
        measurement = measure_process(*command, cwd=directory)
        print(f"| {name} | {measurement.seconds:.1f} s | {measurement.peak_mb:.0f} MB |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
