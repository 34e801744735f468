"""Check that the local models produce the same embeddings as the transformers library.

python -m benchmarks.embeddings PYTHON_WITH_TRANSFORMERS
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import measure_process
from judgekit.imaging.decoding import read_image
from judgekit.imaging.foreground import isolate_figure
from judgekit.records.filesystem import list_images
from judgekit.vision.inference.encoders import ImageEncoder, TextEncoder, normalize_vectors
from tests.support.shared import REPOSITORY_ROOT, SHARED_DATA

MODEL_NAMES = ("siglip", "dinov2")
REFERENCE_SCRIPT = REPOSITORY_ROOT / "tests/vision/inference/transformers_encoders.py"
PROMPTS = ["A red-haired girl, waving!", "a photo of a dog on a beach", "an old wizard reads by candlelight " * 20]


def compare_embeddings(python_path, paths, temporary_directory):
    """Print each model's minimum and mean cosine similarity to the embeddings that transformers computes."""
    encoders = {model: ImageEncoder(model) for model in MODEL_NAMES}
    squares = [encoders["siglip"].preprocess_image(isolate_figure(read_image(path)).pixels) for path in paths]
    np.savez(temporary_directory / "inputs.npz", squares=squares, prompts=PROMPTS)
    measure_process(
        python_path,
        REFERENCE_SCRIPT,
        temporary_directory / "inputs.npz",
        temporary_directory / "expected.npz",
        env={"OMP_WAIT_POLICY": "passive"},
    )
    expected = np.load(temporary_directory / "expected.npz")
    actual = {
        model: np.array([encoder.encode_square(square)[0] for square in squares]) for model, encoder in encoders.items()
    }
    for name, vectors in (actual | {"text": TextEncoder().embed_prompts(PROMPTS)}).items():
        cosines = np.vecdot(vectors, normalize_vectors(expected[name]))
        print(f"{name}: lowest cosine {cosines.min():.5f}, mean {cosines.mean():.5f}, of {len(cosines)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        compare_embeddings(sys.argv[1], list_images(SHARED_DATA / "characters", recursive=True)[::6], Path(directory))
