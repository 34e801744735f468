"""Each command on art of 4000 x 6000 pixels: python -m benchmarks.large_art [--keep DIRECTORY]

Wren, enlarged, as a transparent reference with two supplied variants and a color shift; and as a directory of layers.
The judges are the loopback server's.
"""

import argparse
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image, ImageDraw

from benchmarks.measure import JUDGEKIT_EXECUTABLE, measure_process
from benchmarks.speed import MODELS, build_provider_environment, start_benchmark_server
from tests.support.shared import REPOSITORY_ROOT

IMAGE_SIZE_PX = 4000, 6000
WREN_DIRECTORY = REPOSITORY_ROOT / "protocols/wren"
FLAT_CHARACTER_TOML = """name = "Flat"
references = ["front.png"]
[elements.badge]
variants.red.image = "red.png"
variants.green.image = "green.png"
[elements.hair_color]
region.mask = "hair.png"
variants.dull.saturation = -0.3
[elements.coat_color]
region.color = "#24365a"
variants.light.lightness = 0.3
"""


def load_enlarged_image(path):
    image = Image.open(path).convert("RGBA")
    return image.crop((image.width // 6, 0, image.width * 5 // 6, image.height)).resize(
        IMAGE_SIZE_PX, Image.Resampling.BICUBIC
    )


def write_job(directory):
    (directory / "layers").mkdir(parents=True)
    front, layers = Image.new("RGBA", IMAGE_SIZE_PX), sorted((WREN_DIRECTORY / "layers").glob("*.png"))
    for path in layers:
        layer = load_enlarged_image(path)
        layer.save(directory / "layers" / path.name, compress_level=1)
        front.alpha_composite(layer)
    front.save(directory / "front.png", compress_level=1)
    shutil.copy(
        [path for path in sorted(directory.glob("layers/*")) if "hair" in path.name][-1], directory / "hair.png"
    )
    for color in ("red", "green"):
        variant = front.copy()
        ImageDraw.Draw(variant).ellipse((1800, 3000, 2200, 3400), color)
        variant.save(directory / f"{color}.png", compress_level=1)
    elements_toml = "".join(f'elements.e{n}.layers = ["{path.stem}"]\n' for n, path in enumerate(layers[-3:]))
    (directory / "layered.toml").write_text(f'name = "Layered"\nlayers = "layers"\n{elements_toml}')
    (directory / "flat.toml").write_text(FLAT_CHARACTER_TOML)
    (directory / "protocol.toml").write_text(f'character = "flat.toml"\njudges = {list(MODELS)}\n')


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="make the job in this directory, or reuse the one in it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory, start_benchmark_server() as url:
        directory = (options.keep or Path(temporary_directory)).absolute()
        if not (directory / "protocol.toml").exists():
            with ProcessPoolExecutor(1) as executor:  # a child's peak memory starts from its parent's
                executor.submit(write_job, directory).result()
        shutil.rmtree(directory / "runs", ignore_errors=True)
        for command in (
            "run protocol.toml",
            "run protocol.toml --character layered.toml",
            "ledger flat",
            "ledger flat.toml",
            "ledger layered",
            "show",
            "runs",
            "decide flat badge --keep --why Ours",
        ):
            result = measure_process(
                JUDGEKIT_EXECUTABLE, *command.split(), cwd=directory, env=build_provider_environment(url)
            )
            print(
                f"{command:45} {result.seconds:6.2f} s  {result.cpu_seconds:6.2f} s of CPU  {result.peak_mb:5.0f} MB",
                flush=True,
            )
