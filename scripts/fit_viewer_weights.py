"""Fit the weights that convert a local judge's distances into `percent_yes`."""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
from scipy.optimize import least_squares

from judgekit.vision.recognition.version import MODEL_NAMES
from judgekit.vision.recognition.viewer_model import ViewerWeights, estimate_percent_yes
from scripts.command import EXISTING_DIRECTORY, ScriptCommand
from scripts.panel_samples import PanelSample, load_panel_samples

_ROBUST_LOSS_SCALE_POINTS = 10.0  # larger residuals count linearly; twice the standard deviation of a panel's reply


def fit_viewer_weights(samples: Sequence[PanelSample], model: str) -> ViewerWeights:
    """Return the non-negative weights of `model` that best predict the panel, by robust least squares."""

    def compute_residuals(values: Sequence[float]) -> list[float]:
        weights = ViewerWeights(*values)
        return [estimate_percent_yes(sample.distances[model], weights) - sample.panel_percent_yes for sample in samples]

    solution = least_squares(
        compute_residuals, [1.0, 1.0], bounds=(0, np.inf), loss="soft_l1", f_scale=_ROBUST_LOSS_SCALE_POINTS
    )
    return ViewerWeights(*(round(float(value), 2) for value in solution.x))


@click.command(cls=ScriptCommand)
@click.argument("directory", type=EXISTING_DIRECTORY)
@click.argument("characters", nargs=-1)
def main(directory: Path, characters: tuple[str, ...]) -> None:
    """Print VIEWER_WEIGHTS as Python source, fitted to CHARACTERS or to every character.

    DIRECTORY holds votes.tsv, with one reply per row and the columns character, reference, candidate, role and
    percent_yes. The images are CHARACTER/REFERENCE.jpg and CHARACTER/CANDIDATE.jpg.
    """
    samples = load_panel_samples(directory, characters)
    click.echo("VIEWER_WEIGHTS = {")
    for model in MODEL_NAMES:
        click.echo(f'    "{model}": {fit_viewer_weights(samples, model)},')
    click.echo("}")


if __name__ == "__main__":
    main()
