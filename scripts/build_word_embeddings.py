"""Build the SigLIP text embeddings that name a figure's parts."""

import io
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from judgekit.records.filesystem import write_atomically
from judgekit.vision.inference.encoders import TextEncoder, normalize_vectors
from judgekit.vision.segmentation import zero_shot_labels
from scripts.command import ScriptCommand, add_output_option

PROMPT_TEMPLATES = ("{}", "a drawing of {}", "a cartoon character's {}")


def embed_phrases(phrases: Sequence[str]) -> NDArray[np.float16]:
    """Return one unit vector per phrase (phrases x 768): its mean embedding over `PROMPT_TEMPLATES`."""
    encoder = TextEncoder()
    embeddings = [
        encoder.embed_prompts([template.format(phrase) for template in PROMPT_TEMPLATES]) for phrase in phrases
    ]
    return normalize_vectors(np.mean(embeddings, axis=1)).astype(np.float16)


@click.command(cls=ScriptCommand)
@add_output_option(zero_shot_labels.EMBEDDINGS_PATH)
def main(output_path: Path) -> None:
    """Build words.npy from PHRASES in judgekit/vision/segmentation/zero_shot_labels.py."""
    np.save(buffer := io.BytesIO(), embed_phrases(zero_shot_labels.PHRASES))
    write_atomically(output_path, buffer.getvalue())


if __name__ == "__main__":
    main()
