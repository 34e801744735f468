"""Fit the weights that combine similarity features into the log-odds that a figure is a given character."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from judgekit.imaging.arrays import FloatArray
from judgekit.records.errors import make_input_error
from judgekit.vision.recognition import logistic_model
from judgekit.vision.recognition.embedding import FigureEmbedding
from judgekit.vision.recognition.logistic_model import LogisticWeights, PairFeatures
from judgekit.vision.recognition.similarity_features import FEATURE_NAMES, compute_similarity_features
from scripts.command import EXISTING_DIRECTORY, ScriptCommand
from scripts.recognition_trials import (
    DISTRACTOR_DIRECTORY_NAME,
    Identities,
    TrialSettings,
    generate_trials,
    load_identities,
    memoize_similarity_features,
)

FEATURES_BY_MODEL = {
    "both": FEATURE_NAMES,
    "siglip": ("siglip whole", "siglip head", "palette", "contrasts"),
    "dinov2": ("dinov2 whole", "head parts", "part colors", "palette", "contrasts"),
}
TRIAL_SETTINGS = [TrialSettings(*counts) for counts in ((1, 0, 1), (3, 0, 1), (1, 4, 1), (3, 4, 1), (3, 20, 3))]
PAINTED_THRESHOLD = 0.6  # a dataset whose paintedness exceeds this counts as painted
# Painted art may also be transparent, so each painted dataset is repeated as transparent with this relative weight.
TRANSPARENT_COPY_WEIGHT = 0.25


@dataclass(frozen=True)
class WeightedDataset:
    """The identities of one art style, and their weight in the loss."""

    identities: Identities
    weight: float

    def list_images(self) -> list[tuple[str, FigureEmbedding]]:
        """Return every image with the name of its identity."""
        return [
            (name, image) for name, outfits in self.identities.items() for group in outfits.values() for image in group
        ]

    def copy_as_transparent(self) -> WeightedDataset:
        """Return a down-weighted copy whose figures are marked as segmented by their alpha channel."""
        identities = {
            name: {outfit: [replace(image, found="alpha") for image in group] for outfit, group in outfits.items()}
            for name, outfits in self.identities.items()
        }
        return WeightedDataset(identities, self.weight * TRANSPARENT_COPY_WEIGHT)


@dataclass(frozen=True)
class QuerySample:
    """One image compared with one character."""

    pair_features: PairFeatures
    paintedness: float
    is_same: bool
    weight: float


def compute_log_loss(log_odds: FloatArray, is_same: NDArray[np.bool], sample_weights: FloatArray) -> float:
    """Return the weighted mean logistic loss."""
    return float(sample_weights @ (np.logaddexp(0, log_odds) - is_same * log_odds) / sample_weights.sum())


def compare_image_pairs(dataset: WeightedDataset) -> tuple[FloatArray, NDArray[np.bool], FloatArray]:
    """Return the features (pairs x features), labels and class-balanced weights of all pairs of images in `dataset`.

    The features are centered, because only their order within one style matters.
    """
    images = dataset.list_images()
    names = [name for name, _ in images]
    pairs = [
        (first, second)
        for first, second in itertools.combinations(images, 2)
        if not first[0] == second[0] == DISTRACTOR_DIRECTORY_NAME
    ]
    feature_rows = np.array([compute_similarity_features(first[1], second[1]) for first, second in pairs])
    is_same = np.array([first[0] == second[0] for first, second in pairs])
    weights = np.where(is_same, [1 / names.count(first[0]) for first, _ in pairs], 1)
    weights /= np.where(is_same, weights[is_same].sum(), weights[~is_same].sum())
    return feature_rows - np.average(feature_rows, axis=0, weights=weights), is_same, dataset.weight * weights


def fit_similarity_weights(datasets: Sequence[WeightedDataset]) -> dict[str, tuple[float, ...]]:
    """Return, for each model, non-negative weights in the order of `FEATURE_NAMES` that sum to 1."""
    feature_rows, is_same, sample_weights = map(np.concatenate, zip(*map(compare_image_pairs, datasets), strict=True))
    deviations = np.sqrt(np.average(feature_rows**2, axis=0, weights=sample_weights))

    def compute_loss(parameters: FloatArray) -> float:
        coefficients, intercept = parameters[:-1], parameters[-1]
        loss = compute_log_loss(feature_rows / deviations @ coefficients + intercept, is_same, sample_weights)
        return loss + float(1e-3 * coefficients @ coefficients)

    weights_by_model = {}
    for model, enabled_features in FEATURES_BY_MODEL.items():
        bounds = [*((0, None if feature in enabled_features else 0) for feature in FEATURE_NAMES), (None, None)]
        weights = minimize(compute_loss, np.zeros(len(bounds)), bounds=bounds).x[:-1] / deviations
        weights_by_model[model] = tuple((weights / weights.sum()).round(3).tolist())
    return weights_by_model


def generate_query_samples(dataset: WeightedDataset) -> Iterator[QuerySample]:
    """Yield the queries of every trial. A trial's positive and negative queries have the same total weight."""
    trials = [trial for settings in TRIAL_SETTINGS for trial in generate_trials(dataset.identities, settings, 3)]
    for trial in trials:
        paintedness = logistic_model.compute_paintedness(trial.classifier.references_by_character[trial.character])
        for is_same, queries in ((True, trial.positive_queries), (False, trial.negative_queries)):
            for query in queries:
                pair_features = trial.classifier.compute_pair_features(query, trial.character)
                yield QuerySample(pair_features, paintedness, is_same, dataset.weight / len(queries) / len(trials))


def fit_style_weights(
    feature_weights_by_style: Sequence[tuple[float, ...]], samples: Sequence[QuerySample]
) -> tuple[list[LogisticWeights], float]:
    """Return the flat and the painted style's weights, fitted jointly, and their loss."""
    paintedness = np.array([sample.paintedness for sample in samples])
    is_same = np.array([sample.is_same for sample in samples])
    sample_weights = np.array([sample.weight for sample in samples])
    rows = [
        [logistic_model.compute_similarities(sample.pair_features, style) for sample in samples]
        for style in feature_weights_by_style
    ]
    similarities = np.ascontiguousarray(np.array(rows).mT)  # styles x 4 x samples
    if np.isnan(similarities[:, 3]).all():
        raise make_input_error("no character has three distinct images in one outfit; add images")

    def unpack_weights(parameters: FloatArray) -> list[LogisticWeights]:
        styles = zip(feature_weights_by_style, np.split(parameters, 2), strict=True)
        return [LogisticWeights(feature_weights, *values.tolist()) for feature_weights, values in styles]

    def compute_loss(parameters: FloatArray) -> float:
        log_odds, _ = logistic_model.compute_log_odds(similarities, paintedness, unpack_weights(parameters))
        return compute_log_loss(log_odds, is_same, sample_weights)

    initial = np.concatenate([[10, -3, -2, np.nanmedian(style[3]), -7 * np.mean(style[0])] for style in similarities])
    baseline_ranges = [np.nanpercentile(style[3], [10, 90]) for style in similarities]
    bounds = [
        bound for baseline in baseline_ranges for bound in ((0, None), (None, 0), (None, 0), baseline, (None, None))
    ]
    result = minimize(compute_loss, initial, bounds=bounds)
    return unpack_weights(result.x.round(2)), result.fun


def load_dataset(directory: Path, weight: float) -> WeightedDataset:
    """Load `directory`. Raise `InputError` unless it has both same-identity and different-identity pairs."""
    dataset = WeightedDataset(load_identities(directory), weight)
    names = [name for name, _ in dataset.list_images() if name != DISTRACTOR_DIRECTORY_NAME]
    if len(dataset.identities) < 2 or len(names) == len(set(names)):
        raise make_input_error(
            "must have subdirectories for at least two characters, one with two or more images", directory
        )
    return dataset


@click.command(cls=ScriptCommand)
@click.argument("directory", type=EXISTING_DIRECTORY)
@click.option(
    "--weight",
    "weight_options",
    type=(str, click.FloatRange(min=0, min_open=True)),
    multiple=True,
    metavar="DATASET WEIGHT",
    help="Weight of one dataset in the loss (default 1). Repeatable.",
)
def main(directory: Path, weight_options: Sequence[tuple[str, float]]) -> None:
    """Fit and print the entries of WEIGHTS for judgekit/vision/recognition/logistic_model.py.

    DIRECTORY contains DATASET/CHARACTER/OUTFIT_N.png, with one art style per dataset, and at least one flat and one
    painted dataset. For a comic, use the episode as the outfit. Do not include the accuracy benchmark's images.
    """
    dataset_weights = {path.name: 1.0 for path in sorted(directory.iterdir()) if path.is_dir()} | dict(weight_options)
    flat: list[WeightedDataset] = []
    painted: list[WeightedDataset] = []
    for name, weight in dataset_weights.items():
        dataset = load_dataset(directory / name, weight)
        is_painted = (
            logistic_model.compute_paintedness([image for _, image in dataset.list_images()]) > PAINTED_THRESHOLD
        )
        (painted if is_painted else flat).append(dataset)
    if not (flat and painted):
        raise make_input_error(
            f"needs both styles, but has {len(flat)} flat and {len(painted)} painted datasets", directory
        )
    datasets = [*flat, *painted, *(dataset.copy_as_transparent() for dataset in painted)]
    with memoize_similarity_features():
        samples = [sample for dataset in datasets for sample in generate_query_samples(dataset)]
    flat_weights, painted_weights = fit_similarity_weights(flat), fit_similarity_weights(painted)
    for model in FEATURES_BY_MODEL:
        styles, loss = fit_style_weights([flat_weights[model], painted_weights[model]], samples)
        rows = [f"    {LogisticWeights.__name__}{astuple(style)}," for style in styles]
        click.echo("\n".join([f'"{model}": (', *rows, f"),  # loss {loss:.3f}"]))


if __name__ == "__main__":
    main()
