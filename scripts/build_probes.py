"""Train the linear probes that classify DINOv2 patches as head and as figure."""

import io
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from judgekit.imaging.arrays import Embeddings
from judgekit.imaging.decoding import read_image
from judgekit.imaging.transforms import Pixels
from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import list_images, write_atomically
from judgekit.vision.inference.encoders import ImageEncoder
from judgekit.vision.recognition.probes import PROBES_PATH
from scripts.command import EXISTING_DIRECTORY, ScriptCommand, add_output_option
from scripts.logistic_regression import fit_logistic_regression
from scripts.probe_samples import (
    FigureLabeller,
    LabelledFigure,
    PatchSamples,
    composite_figure,
    extract_figure_samples,
    generate_head_samples,
)

L2_PENALTY = 1e-5  # on the mean loss; gives coefficients of about the same norm as the shipped probes'
NEWTON_ITERATION_COUNT = 10


def fit_probe(samples: Sequence[PatchSamples]) -> Embeddings:
    """Return 384 coefficients followed by the intercept. Every image in `samples` has the same total weight."""
    embeddings = np.concatenate([sample.embeddings for sample in samples])
    return fit_logistic_regression(
        np.column_stack([embeddings, np.ones(len(embeddings))]),
        np.concatenate([sample.targets for sample in samples]),
        np.concatenate([np.full(len(sample.targets), 1 / len(sample.targets)) for sample in samples]),
        l2_penalty=L2_PENALTY,
        iteration_count=NEWTON_ITERATION_COUNT,
    ).astype(np.float32)


def train_probes(
    figures: Sequence[LabelledFigure], backgrounds: Sequence[Pixels], seed: int
) -> tuple[Embeddings, Embeddings]:
    """Return the head probe and the figure probe. `seed` selects each figure's background and position on it."""
    if not any(labelled.face_box for labelled in figures):
        raise make_input_error("no face was detected in any image; add images of characters")
    if not backgrounds:
        raise make_input_error("no image has a background region without figures; add scenes or background images")
    encoder, rng = ImageEncoder("dinov2"), np.random.default_rng(seed)
    head_samples: list[PatchSamples] = []
    figure_samples: list[PatchSamples] = []
    for labelled in figures:
        if labelled.face_box:
            head_samples += generate_head_samples(encoder, labelled.figure, labelled.face_box)
        if labelled.scene_crop:
            figure_samples.append(extract_figure_samples(encoder, *labelled.scene_crop))
        composite = composite_figure(labelled.figure, backgrounds[int(rng.integers(len(backgrounds)))], rng)
        figure_samples.append(extract_figure_samples(encoder, *composite))
    return fit_probe(head_samples), fit_probe(figure_samples)


@click.command(cls=ScriptCommand)
@click.argument("directory", type=EXISTING_DIRECTORY)
@add_output_option(PROBES_PATH)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Seed for the composites.")
def main(directory: Path, output_path: Path, seed: int) -> None:
    """Train probes.npz on the images under DIRECTORY. The images need no labels.

    Include single figures on a transparent or plain background, and scenes. OWL-ViT labels the faces, SAM 2.1
    segments the figures in scenes, and every figure is also composited on a background region from a scene.

    After replacing the shipped file, refit the recognition weights and increment CACHE_VERSION in
    judgekit/vision/recognition/version.py.
    """
    image_paths = list_images(directory, recursive=True)
    if not image_paths:
        raise make_input_error("contains no images", directory)
    labeller = FigureLabeller()
    labels = [labeller.label_image(read_image(path)) for path in image_paths]
    figures = [figure for image_figures, _ in labels for figure in image_figures]
    backgrounds = [background for _, image_backgrounds in labels for background in image_backgrounds]
    head_probe, figure_probe = train_probes(figures, backgrounds, seed)
    np.savez(buffer := io.BytesIO(), head=head_probe, figure=figure_probe)
    write_atomically(output_path, buffer.getvalue())
    click.echo(f"Wrote {output_path}: {len(figures)} figures and {len(backgrounds)} background regions.")


if __name__ == "__main__":
    main()
