"""A panel's recorded `percent_yes` on each image, with the local models' features of the same image."""

import csv
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from judgekit.imaging.decoding import read_image
from judgekit.records.errors import make_input_error
from judgekit.vision.recognition.classifier import IdentityClassifier
from judgekit.vision.recognition.embedding import FigureEmbedding
from judgekit.vision.recognition.version import MODEL_NAMES
from judgekit.vision.recognition.viewer_model import FigureDistances, compute_figure_distances
from scripts.recognition_trials import compute_cached_embedding, embed_control_pool

VOTES_FILE_NAME = "votes.tsv"
_REQUIRED_COLUMNS = ("character", "reference", "candidate", "role", "percent_yes")


@dataclass(frozen=True)
class PanelSample:
    """One candidate image, compared with one reference."""

    character: str
    role: str  # "variant", "stack", "lookalike", "known-same" or "unrelated"
    panel_percent_yes: float  # the mean over the panel's replies
    distances: dict[str, FigureDistances]  # by local model
    scores: dict[str, float]  # the classifier's, by local model; the benchmark's baseline


def load_panel_samples(directory: Path, characters: Collection[str] = ()) -> list[PanelSample]:
    """Return a sample for each image of `characters` that has a `percent_yes`. The default is every character."""
    percents = _read_percents(directory / VOTES_FILE_NAME)
    if missing := set(characters) - {character for character, *_ in percents}:
        raise make_input_error(f"{VOTES_FILE_NAME} has no percent_yes for {', '.join(sorted(missing))}")
    samples = []
    for (character, reference_name, candidate_name, role), values in percents.items():
        if characters and character not in characters:
            continue
        reference, candidate = (_embed_image(directory / character, name) for name in (reference_name, candidate_name))
        classifier = IdentityClassifier({character: [reference]}, embed_control_pool())
        scores = {model: classifier.predict_with_model(candidate, character, model).score for model in MODEL_NAMES}
        distances = {model: compute_figure_distances(candidate, reference, model) for model in MODEL_NAMES}
        samples.append(PanelSample(character, role, fmean(values), distances, scores))
    return samples


def _read_percents(path: Path) -> dict[tuple[str, str, str, str], list[float]]:
    """Return the `percent_yes` values by character, reference, candidate and role."""
    percents = defaultdict(list)
    lines = path.read_text(encoding="utf-8").splitlines() if path.is_file() else []
    for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
        if all(map(row.get, _REQUIRED_COLUMNS)):
            key = row["character"], row["reference"], row["candidate"], row["role"]
            percents[key].append(float(row["percent_yes"]))
    if not percents:
        raise make_input_error(f"{path} needs at least one row with the columns {', '.join(_REQUIRED_COLUMNS)}")
    return percents


def _embed_image(directory: Path, name: str) -> FigureEmbedding:
    return compute_cached_embedding(read_image(directory / f"{name}.jpg"))
