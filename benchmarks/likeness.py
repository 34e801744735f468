"""Measure how well the local judges rank variants, against a recorded panel.

python -m benchmarks.likeness [fitted | held-out]
"""

import sys

import numpy as np
from scipy.stats import spearmanr

from judgekit.vision.recognition.version import MODEL_NAMES
from judgekit.vision.recognition.viewer_model import VIEWER_WEIGHTS, estimate_percent_yes
from scripts.panel_samples import load_panel_samples
from tests.support.shared import SHARED_DATA

# The split was fixed before any label was read.
CHARACTERS_BY_SPLIT = {
    "fitted": ("wren", "orin", "toon_a", "pepper", "mayor"),
    "held-out": ("lucy", "saffron", "shichimi", "toon_b", "toon_c"),
}


def convert_to_impacts(samples, values):
    """Return `values`, one per sample, as points from 0 to 100 on the scale of each character's two controls."""
    by_role = {(sample.character, sample.role): value for sample, value in zip(samples, values, strict=True)}
    ceilings, floors = (
        np.array([by_role[sample.character, role] for sample in samples]) for role in ("known-same", "unrelated")
    )
    return np.clip(100 * (ceilings - values) / (ceilings - floors), 0, 100)


def measure_split(characters):
    """Print the agreement with the panel on the variants and stacks of `characters`. Controls are excluded."""
    samples = load_panel_samples(SHARED_DATA / "votes", characters)
    roles, names = np.array([(sample.role, sample.character) for sample in samples]).T
    is_tested, is_lone = np.isin(roles, ["variant", "stack"]), roles == "variant"
    panel_percents = np.array([sample.panel_percent_yes for sample in samples])
    panel_impacts = convert_to_impacts(samples, panel_percents)
    scores = np.array([[sample.scores[model] for sample in samples] for model in MODEL_NAMES])
    percents = np.array(
        [
            [estimate_percent_yes(sample.distances[model], VIEWER_WEIGHTS[model]) for sample in samples]
            for model in MODEL_NAMES
        ]
    )
    score_impacts, impacts = (
        np.mean([convert_to_impacts(samples, row) for row in rows], axis=0) for rows in (scores, percents)
    )
    print(f"{is_tested.sum()} images, {is_lone.sum()} of them lone variants")
    print(f"{'Spearman correlation':24} pooled  within   lone   by character: {', '.join(characters)}")
    for title, predicted, expected in [
        ("impact", impacts, panel_impacts),
        ("score, control-scaled", score_impacts, panel_impacts),
        ("percent_yes", percents.mean(axis=0), panel_percents),
        ("score", scores.mean(axis=0), panel_percents),
    ]:
        subsets = [is_tested, is_lone, *(is_tested & (names == name) for name in characters)]
        pooled, lone, *within = (spearmanr(predicted[subset], expected[subset]).statistic for subset in subsets)
        print(f"{title:24} {pooled:6.2f} {np.mean(within):7.2f} {lone:6.2f}   {np.round(within, 2)}")
    for title, predicted in [("impact", impacts), ("score, control-scaled", score_impacts)]:
        errors = (predicted - panel_impacts)[is_tested]
        print(
            f"error of {title}, in points: mean {errors.mean():+.1f}, RMS {np.sqrt(np.mean(errors**2)):.1f}, "
            f"95th percentile {np.percentile(np.abs(errors), 95):.1f}, maximum {np.abs(errors).max():.1f}"
        )


if __name__ == "__main__":
    for split in sys.argv[1:] or CHARACTERS_BY_SPLIT:
        print(f"\n{split}")
        measure_split(CHARACTERS_BY_SPLIT[split])
