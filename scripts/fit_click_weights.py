"""Fit the two logistic regressions that refine a part's mask after a click."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from judgekit.imaging.arrays import FloatArray
from judgekit.imaging.decoding import read_image
from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import list_images
from judgekit.vision.segmentation.interactive_segmentation import ClickSelection, FeatureWeights
from judgekit.vision.segmentation.prepared_image import PreparedImage
from scripts.command import EXISTING_DIRECTORY, ScriptCommand
from scripts.logistic_regression import fit_logistic_regression
from scripts.simulated_clicks import CLICK_COUNT, MIN_PART_FRACTION, choose_next_click

MIN_TRAINING_FRACTION = 0.004  # of the figure's area; smaller parts are skipped
# These weights select the clicked part.
INITIAL_WEIGHTS: tuple[FeatureWeights, FeatureWeights] = ({"always": 4, "other part": -8}, {"odds": 1})


@dataclass(frozen=True)
class ClickTask:
    """One part for the simulated user to select."""

    image: PreparedImage
    true_mask: NDArray[np.bool]  # at the image's working resolution
    initial_selection: NDArray[np.bool] | None  # the selection before the first click


@dataclass(frozen=True)
class SuperpixelSamples:
    """Regression samples from one click: one value per superpixel that the click could change."""

    features: dict[str, FloatArray]
    targets: FloatArray
    sample_weights: FloatArray


def load_click_tasks(directory: Path) -> Iterator[ClickTask]:
    """Yield two tasks per part in `directory`: from an empty selection, and from the nearest proposal."""
    pixels = read_image(directory / "image.png")
    masks = [read_image(path)[..., 0] > 127 for path in list_images(directory / "masks", recursive=True)]
    if not any(mask.any() for mask in masks) or any(mask.shape != pixels.shape[:2] for mask in masks):
        raise make_input_error("must contain non-empty masks of the same size as image.png", directory / "masks")
    image, figure_area = PreparedImage(pixels), np.logical_or.reduce(masks).sum()
    superpixels, part_labels = image.superpixels, image.part_labels
    for mask in masks:
        if mask.sum() > MIN_TRAINING_FRACTION * figure_area:
            true_mask = (image.transform.to_working_mask(mask.astype(np.float32)) > 0.5) & superpixels.foreground_mask
            intersections = np.bincount(part_labels, superpixels.compute_means(true_mask) * superpixels.areas_px)
            unions = np.bincount(part_labels, superpixels.areas_px) + true_mask.sum() - intersections
            yield ClickTask(image, true_mask, None)
            yield ClickTask(image, true_mask, part_labels == (intersections / unions).argmax())


def simulate_clicks(
    task: ClickTask, weights: tuple[FeatureWeights, FeatureWeights]
) -> Iterator[list[SuperpixelSamples]]:
    """Yield the samples of the region regression and of the boundary regression for each click on `task`."""
    superpixels, selection = task.image.superpixels, ClickSelection(task.image, task.initial_selection)
    # The lower bound keeps a very small part from dominating the loss.
    part_area = max(task.true_mask.sum(), MIN_PART_FRACTION * superpixels.areas_px.sum())
    for _ in range(CLICK_COUNT):
        if next_click := choose_next_click(task.true_mask, superpixels.to_pixel_mask(selection.selected_mask)):
            changeable = selection.selected_mask != next_click.add
            targets = superpixels.compute_means(task.true_mask == next_click.add)[changeable]
            # A false negative lowers the intersection over union more than a false positive.
            sample_weights = (0.6 + 0.4 * targets) * superpixels.areas_px[changeable] / part_area
            yield [
                SuperpixelSamples(
                    {name: values[changeable] for name, values in features.items()}, targets, sample_weights
                )
                for features in selection.apply_click(int(next_click.x), int(next_click.y), next_click.add, weights)
            ]


def fit_feature_weights(samples: Sequence[SuperpixelSamples]) -> FeatureWeights:
    """Return each feature's coefficient, rounded to two decimals."""
    if not samples:
        raise make_input_error("no part needed a click; add images with larger or more varied masks")
    coefficients = fit_logistic_regression(
        np.concatenate([np.column_stack(list(sample.features.values())) for sample in samples]),
        np.concatenate([sample.targets for sample in samples]),
        np.concatenate([sample.sample_weights for sample in samples]),
        l2_penalty=3e-4,
        iteration_count=8,
    )
    return dict(zip(samples[0].features, coefficients.round(2).tolist(), strict=True))


def fit_click_weights(tasks: Sequence[ClickTask]) -> tuple[FeatureWeights, FeatureWeights]:
    """Fit in three rounds, each on the clicks that the previous round's weights lead to."""
    weights = INITIAL_WEIGHTS
    region_samples: list[SuperpixelSamples] = []
    for round_index in range(3):
        clicks = [samples for task in tasks for samples in simulate_clicks(task, weights)]
        # The last round also reuses the second round's region samples.
        region_samples = (region_samples if round_index == 2 else []) + [region for region, _ in clicks]
        boundary_weights = fit_feature_weights([boundary for _, boundary in clicks]) if round_index else weights[1]
        weights = fit_feature_weights(region_samples), boundary_weights
    return weights


@click.command(cls=ScriptCommand)
@click.argument("directory", type=EXISTING_DIRECTORY)
def main(directory: Path) -> None:
    """Fit and print WEIGHTS for judgekit/vision/segmentation/interactive_segmentation.py.

    DIRECTORY has one subdirectory per figure, containing image.png and a masks/ directory with one white-on-black
    mask per part.
    """
    figure_directories = sorted(path.parent for path in directory.glob("*/image.png"))
    if not figure_directories:
        raise make_input_error("has no subdirectory that contains image.png", directory)
    tasks = [task for path in figure_directories for task in load_click_tasks(path)]
    click.echo(f"WEIGHTS: tuple[FeatureWeights, FeatureWeights] = {fit_click_weights(tasks)}")


if __name__ == "__main__":
    main()
