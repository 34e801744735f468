"""Measure how often the local models are confidently wrong, and how often they are uncertain.

python -m benchmarks.accuracy [characters | controls | scenes]
python -m benchmarks.accuracy characters DATASET        # a subdirectory for each character, of OUTFIT_N.png
python -m benchmarks.accuracy scenes CHARACTERS SCENES  # SCENES holds labels.csv: image, character, clear
"""

import csv
import random
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from judgekit.blinding.randomization import reframe_reference
from judgekit.imaging.decoding import read_image
from judgekit.records.filesystem import list_images
from judgekit.vision.recognition.classifier import IdentityClassifier
from judgekit.vision.recognition.version import MODEL_NAMES
from scripts.recognition_trials import (
    DISTRACTOR_DIRECTORY_NAME,
    SCORER,
    TrialSettings,
    compute_cached_embedding,
    embed_control_pool,
    generate_trials,
    load_identities,
    memoize_similarity_features,
)
from tests.support import flat_art
from tests.support.shared import SHARED_DATA

CHARACTERS_DIRECTORY = SHARED_DATA / "characters"
SETTINGS_BY_TITLE = {
    "three references and some of the cast": TrialSettings(3, 4, 3),
    "one reference alone": TrialSettings(1, 0),
}


def get_default_outfit(path):
    """Return the one outfit name of a dataset whose file names have no outfit."""
    return ""


def load_datasets():
    """Return identities by dataset. Those marked "seen" informed the method's design; none was used for fitting."""
    kenney = load_identities(CHARACTERS_DIRECTORY / "kenney", get_default_outfit)
    toons = {name: outfits for name, outfits in kenney.items() if name.startswith("toon")}
    renpy = load_identities(CHARACTERS_DIRECTORY / "renpy", include=lambda path: not path.name.startswith("old"))
    painted = load_identities(CHARACTERS_DIRECTORY / "peppercarrot", get_default_outfit)
    generated = load_identities(SHARED_DATA / "generated/comfyui", get_default_outfit)
    distractors = [group[0] for outfits in (*renpy.values(), *painted.values()) for group in outfits.values()]
    dolls = flat_art.make_paper_dolls(SHARED_DATA)
    return {
        "kenney, toons": toons,
        "dreambooth": load_identities(CHARACTERS_DIRECTORY / "dreambooth", get_default_outfit),
        "paper dolls in three outfits": {
            name: {outfit: [*map(compute_cached_embedding, views)] for outfit, views in outfits.items()}
            for name, outfits in dolls.items()
        },
        "generated": generated | {DISTRACTOR_DIRECTORY_NAME: {"": distractors}},
        "peppercarrot (seen)": painted,
        "renpy (seen)": renpy,
        "renpy with other artists' drawings (seen)": load_identities(CHARACTERS_DIRECTORY / "renpy"),
        "kenney, the rest (seen)": {name: outfits for name, outfits in kenney.items() if name not in toons},
        "kenney, all": kenney,
    }


def compute_error_rates(trials):
    """Return the percentages falsely rejected, falsely accepted and uncertain, with both classes weighted equally."""
    rows = []
    for trial in trials:
        positives, negatives = (
            np.array([trial.classifier.verify_character(figure, trial.character).verdict for figure in group])
            for group in (trial.positive_queries, trial.negative_queries)
        )
        uncertain = (positives == "boundary").mean() + (negatives == "boundary").mean()
        rows.append([(positives == "different").mean(), (negatives == "same").mean(), uncertain])
    return 50 * np.mean(rows, axis=0)


def measure_characters(directory=None):
    """Print verification error rates on `directory`, or on the standard datasets."""
    datasets = {directory: load_identities(Path(directory))} if directory else load_datasets()
    for title, settings in SETTINGS_BY_TITLE.items():
        print(f"\n{title:44} wrong (rejected + accepted)  unsure")
        for name, identities in datasets.items():
            rejected, accepted, uncertain = compute_error_rates(generate_trials(identities, settings, round_count=8))
            print(f"{name:44} {rejected + accepted:4.1f}% ({rejected:4.1f} + {accepted:4.1f}) {uncertain:13.1f}%")


def measure_controls():
    """Print accuracy on controls, with each identity's first image as its reference and as the others' negative."""
    correct, totals = Counter(), Counter()
    for directory in sorted(path for path in CHARACTERS_DIRECTORY.iterdir() if path.is_dir()):
        first_images = [read_image(list_images(path)[0]) for path in sorted(directory.iterdir()) if path.is_dir()]
        embeddings = [*map(compute_cached_embedding, first_images)]
        for pixels, reference in zip(first_images, embeddings, strict=True):
            cases = [("reframed", compute_cached_embedding(reframe_reference(pixels, 0, 1024)), "same")]
            cases += [("bundled stranger", other, "different") for other in embed_control_pool()]
            cases += [("stranger in its style", other, "different") for other in embeddings if other is not reference]
            for kind, figure, expected in cases:
                classifier = IdentityClassifier(
                    {"": [reference]}, [other for other in embed_control_pool() if other is not figure]
                )
                for model in MODEL_NAMES:
                    totals[kind, model] += 1
                    correct[kind, model] += classifier.predict_with_model(figure, "", model).vote == expected
    print("\nright answers on a run's controls, with one reference")
    for key in totals:
        print(*key, f"{correct[key]}/{totals[key]}")


def count_detections(detected, rows):
    """Return the true positive, false positive and false negative counts, ignoring appearances labelled unclear."""
    clear, unclear = (
        {row["character"] for row in rows if row["clear"] == value} - {"other"} for value in ("yes", "no")
    )
    return np.array([len(detected & clear), len(detected - clear - unclear), len(clear - detected)])


def measure_scenes(reference_directory=CHARACTERS_DIRECTORY / "peppercarrot", directory=SHARED_DATA / "scenes"):
    """Print the accuracy and CPU time of finding characters in the labelled scenes of `directory`."""
    identities = {
        name: outfits[""] for name, outfits in load_identities(Path(reference_directory), get_default_outfit).items()
    }
    sampled_references = {
        name: random.Random(name).sample(references, min(3, len(references))) for name, references in identities.items()
    }
    classifiers = {
        "all references": IdentityClassifier(identities, embed_control_pool()),
        "three references": IdentityClassifier(sampled_references, embed_control_pool()),
    }
    with Path(directory, "labels.csv").open(newline="") as file:
        labels = list(csv.DictReader(file))
    counts, seconds = {}, []
    for path in list_images(Path(directory)):
        rows = [row for row in labels if row["image"] == path.name]
        for title, classifier in classifiers.items():
            start_time = time.thread_time()
            predictions = [match.prediction for match in SCORER.find_characters(read_image(path), classifier)]
            seconds += [time.thread_time() - start_time] * (classifier.references_by_character is identities)
            for criterion, verdicts in (("sure", ["same"]), ("with guesses", ["same", "boundary"])):
                result = count_detections(
                    {prediction.character for prediction in predictions if prediction.verdict in verdicts}, rows
                )
                for subset in (path.name.partition("_")[0], "all"):
                    counts[title, criterion, subset] = counts.get((title, criterion, subset), 0) + result
    print("\nwho is present: right, wrong, missed")
    for key, (correct, wrong, missed) in sorted(counts.items()):
        f1_score = 2 * correct / (2 * correct + wrong + missed)
        print(f"{', '.join(key):44} {correct:3} {wrong:3} {missed:3}   F1 {f1_score:.2f}")
    print(f"processor seconds a scene: {np.mean(seconds):.1f} on average, {max(seconds):.1f} at most")


if __name__ == "__main__":
    benchmarks = {"characters": measure_characters, "controls": measure_controls, "scenes": measure_scenes}
    with memoize_similarity_features():
        for benchmark_name in sys.argv[1:2] or benchmarks:
            benchmarks[benchmark_name](*sys.argv[2:])
