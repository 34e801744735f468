"""Collect human labels for calibration: from the rating page, and from people's votes in runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

from judgekit.blinding.randomization import assign_blind_ids
from judgekit.engine.blinded_image_cache import BlindedImageCache
from judgekit.engine.concurrency import map_in_threads, run_sync
from judgekit.engine.experiment_config import ExperimentConfig
from judgekit.engine.options import RunOptions
from judgekit.engine.run_lifecycle import register_run_character
from judgekit.records.check_results import DEFAULT_POPULATION, POPULATION_DESCRIPTIONS, Label, Population
from judgekit.records.errors import make_input_error
from judgekit.records.formatting import join_names
from judgekit.records.trials import ImageRef
from judgekit.report.rating import Rating, RatingForm
from judgekit.spec.labels import LabeledImage
from judgekit.store import checks, runs
from judgekit.store.checks import StoredLabel
from judgekit.store.database import Store
from judgekit.store.history.run_results import read_run_result
from judgekit.workflows.detection.character_resolution import load_character_by_name, open_local_experiment


def label_in_browser(
    name: str,
    files: Sequence[Path],
    population: Population | None,
    rater_name: str,
    options: RunOptions,
    on_ready: Callable[[str], None],
    port: int,
    *,
    again: bool = False,
) -> None:
    """Serve `files` for labeling, blinded and shuffled as in a run, and store each answer immediately.

    Images that `rater_name` has labeled already need an answer only with `again`. `on_ready` receives the page's URL.
    """
    from judgekit.report.rating_app import serve_rating

    rater_name = rater_name.strip().removeprefix("human/").casefold()
    if not rater_name:
        raise make_input_error("needs the person's name", "--as")
    with open_local_experiment(load_character_by_name(name, options.store_directory), options) as (config, image_cache):
        register_run_character(config, image_cache)
        store = image_cache.store
        character_id = config.character.id
        reference_digest = config.artwork.digest
        images = _select_images_to_label(files, config, image_cache)
        existing_labels = {
            label.image: label
            for label in checks.get_labels(store, character_id, reference_digest)
            if label.who == rater_name
        }
        if population:
            existing_labels |= _move_to_population(
                [label for label in existing_labels.values() if label.image in images], population, image_cache
            )
        labels, default_population = {}, population or DEFAULT_POPULATION
        for blind_id, image in assign_blind_ids(list(images.values()), config.protocol.seed).items():
            empty_label = StoredLabel(
                character_id, reference_digest, default_population, image.image, rater_name, image.source, None
            )
            label = existing_labels.get(image.image, empty_label)
            labels[blind_id] = replace(label, answer=None) if again else label
        if any(label.answer is None for label in labels.values()):
            reference = image_cache.canvas.blind_image(config.artwork.reference)
            serve_rating(LabelingBackend(store, config.protocol.question, reference, labels), on_ready, port)
        elif labels:
            image_cache.warnings.add(
                "These pictures are labelled already. To correct a label, name its file and add --again."
            )


def _move_to_population(
    labels: Sequence[StoredLabel], population: Population, image_cache: BlindedImageCache
) -> dict[str, StoredLabel]:
    moved = {label.image: replace(label, population=population) for label in labels if label.population != population}
    for label in moved.values():
        checks.save_label(image_cache.store, label)
    if names := join_names(label.name for label in moved.values()):
        image_cache.warnings.add(
            f"As --population asks, earlier labels now count among {POPULATION_DESCRIPTIONS[population]}: {names}."
        )
    return moved


def _select_images_to_label(
    files: Sequence[Path], config: ExperimentConfig, image_cache: BlindedImageCache
) -> dict[str, ImageRef]:
    """Return the blinded images by digest, except references and controls, whose labels calibration ignores."""
    gallery_paths = [*config.character.references, *config.character.controls]
    images = [blinded.picture for blinded in run_sync(map_in_threads(image_cache.blind_file, [*gallery_paths, *files]))]
    gallery_digests = {
        image.image
        for image in (image_cache.blind_pixels(config.artwork.reference).picture, *images[: len(gallery_paths)])
    }
    if skipped_names := [image.source for image in images[len(gallery_paths) :] if image.image in gallery_digests]:
        image_cache.warnings.add(
            f"Not asked about, being the character's references or controls: {join_names(skipped_names)}."
        )
    return {image.image: image for image in images if image.image not in gallery_digests}


@dataclass(frozen=True)
class LabelingBackend:
    """Rating page backend that stores answers as labels. `labels` is keyed by blind ID."""

    store: Store
    question: str
    reference: bytes
    labels: dict[str, StoredLabel]

    def get_form(self) -> RatingForm:
        """Return the images and the answers so far."""
        images: dict[str, Callable[[], bytes]] = {
            blind_id: partial(self.store.read_image, label.image) for blind_id, label in self.labels.items()
        }
        answers = {
            blind_id: Rating(label.answer, label.sure) for blind_id, label in self.labels.items() if label.answer
        }
        return RatingForm("labels", self.question, lambda: self.reference, images, answers, True)

    def record_familiarity(self, _: bool) -> None:
        """Do nothing: familiarity affects only a run's findings, and is not asked here."""

    def record_answer(self, blind_id: str, rating: Rating | None) -> None:
        """Store the answer for `blind_id`, or clear it if `rating` is None."""
        answer, is_confident = (rating.answer, rating.sure) if rating else (None, True)
        self.labels[blind_id] = replace(self.labels[blind_id], answer=answer, sure=is_confident)
        checks.save_label(self.store, self.labels[blind_id])

    def finish_rating(self) -> None:
        """Do nothing, since each answer is stored immediately."""


def load_stored_labels(config: ExperimentConfig, image_cache: BlindedImageCache) -> list[LabeledImage]:
    """Return the confident labels for the current reference, including qualified raters' votes in runs."""
    store = image_cache.store
    character_id = config.character.id
    reference_digest = config.artwork.digest
    get_image_path = store.get_image_path
    labels = [
        LabeledImage(get_image_path(label.image), label.name, label.answer, label.population)
        for label in checks.get_labels(store, character_id, reference_digest)
        if label.answer and label.sure
    ]
    for run_id in checks.list_human_rated_run_ids(store, character_id, reference_digest):
        run, result = runs.get_run(store, run_id), read_run_result(store, run_id)
        if run.kind == "compare":
            continue  # its arms may be of either population
        # A check records its population. Any other run's variants were made from the reference.
        population = next(
            (name for name in POPULATION_DESCRIPTIONS if run.kind == "check" and name == run.subject),
            DEFAULT_POPULATION,
        )
        qualified_raters = {judge.name for judge in result.judges if judge.is_person and judge.qualified}
        labels += [
            LabeledImage(get_image_path(trial.picture.image), f"{trial.variant} in {run_id}", label, population)
            for trial in result.trials
            if trial.is_tested
            for label in get_args(Label)
            if any(vote.judge in qualified_raters and vote.answer == label and vote.sure for vote in trial.votes)
        ]
    return labels
