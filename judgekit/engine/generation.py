"""Variants that an image model makes, kept by content so that a rerun pays nothing."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from judgekit.engine.blinded_image_cache import BlindedImageCache
from judgekit.engine.budget import Budget, sum_image_costs
from judgekit.engine.concurrency import acquire_file_lock, gather_tasks, map_in_threads
from judgekit.engine.controls import ControlSet
from judgekit.engine.duplicate_validation import DuplicateValidator
from judgekit.engine.experiment_config import ExperimentConfig
from judgekit.engine.trial_builder import PendingTrial, build_pending_trials
from judgekit.imaging.decoding import decode_image_file
from judgekit.imaging.transforms import Mask, Pixels, encode_image, flatten_alpha, get_size
from judgekit.providers.api_keys import describe_api_key_error
from judgekit.providers.generators import (
    GenerationError,
    create_generator,
    get_generator_identity,
    get_image_price,
    validate_generator_config,
)
from judgekit.records.errors import InputError
from judgekit.records.formatting import format_usd
from judgekit.records.identifiers import compute_fingerprint, hash_content
from judgekit.records.judging import GeneratorConfig, SeatStopped
from judgekit.records.results import sum_costs_usd
from judgekit.store.database import Store
from judgekit.store.image_cache import list_generated_images, save_generated_image
from judgekit.variants.prompts import build_edit_mask, build_edit_prompt, mask_to_rgba, restore_outside_mask
from judgekit.variants.recipes import Recipe

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GenerationJob:
    recipe: Recipe
    prompt: str
    cache_key: str


async def plan_generation_jobs(design: ExperimentConfig, recipes: Sequence[Recipe]) -> list[GenerationJob]:
    """Checks the generator and the masks; calls no one."""
    generator, settings = design.protocol.generator, None
    if generator and recipes:
        with design.errors.capture_errors(design.protocol.location.file, "generator"):
            validate_generator_config(generator)
            settings = get_generator_identity(generator)

    def plan(recipe: Recipe) -> GenerationJob | None:
        with design.errors.capture_errors(recipe.location.file, recipe.location.key):
            prompt = build_edit_prompt(recipe, design.character)
            inputs = [hash_content(part.tobytes()) for part in _inputs(design, recipe) if part is not None]
            return GenerationJob(recipe, prompt, compute_fingerprint(settings, prompt, inputs))
        return None

    return [job for job in await map_in_threads(plan, recipes) if job]


def require_generator_api_key(
    design: ExperimentConfig, blinder: BlindedImageCache, jobs: Sequence[GenerationJob], again: Collection[str] = ()
) -> None:
    generator = design.protocol.generator
    if generator and select_pending_jobs(blinder.store, jobs, again) and (message := describe_api_key_error(generator)):
        design.protocol.location.child("generator").add_error(message)


def select_pending_jobs(
    store: Store, jobs: Sequence[GenerationJob], again: Collection[str] = ()
) -> list[GenerationJob]:
    return [job for job in jobs if job.recipe.name in again or not find_generated_image(store, job)]


def find_generated_image(store: Store, job: GenerationJob) -> Path | None:
    paths = [store.get_image_path(image, ".png") for image in list_generated_images(store, job.cache_key)]
    return paths[-1] if paths and paths[-1].exists() else None


async def generate_images(
    design: ExperimentConfig,
    blinder: BlindedImageCache,
    jobs: Sequence[GenerationJob],
    budget: Budget,
    again: Collection[str] = (),
) -> bool:
    """A job that fails costs that variant alone. Returns False if the generator or the budget stopped the rest."""
    settings = design.protocol.generator
    if settings is None:
        for job in jobs:
            blinder.warnings.add(
                f"{job.recipe.name} was not judged: it needs an image model, or a picture of your own."
            )
    elif select_pending_jobs(blinder.store, jobs, again):
        waiting = "Another run is generating this character's pictures; waiting for it."
        async with acquire_file_lock(
            blinder.store.get_lock_path(f"generate-{design.character.id}"),
            lambda: blinder.warnings.progress.note(waiting),
        ):
            return await _generate_all(
                design, blinder, settings, select_pending_jobs(blinder.store, jobs, again), budget
            )
    return True


async def build_generated_trials(
    design: ExperimentConfig,
    blinder: BlindedImageCache,
    jobs: Sequence[GenerationJob],
    controls: ControlSet,
    others: Sequence[PendingTrial] = (),
) -> list[PendingTrial]:
    """The stored pictures, less those in which the edit did not take."""
    paths = {job.recipe.name: path for job in jobs if (path := find_generated_image(blinder.store, job))}
    if not paths:
        return []
    entries = await build_pending_trials(
        design, blinder, [job.recipe for job in jobs if job.recipe.name in paths], paths
    )
    validator, distinct = DuplicateValidator(blinder, controls.reference), []
    for entry in others:
        validator.check_duplicate(entry)
    for entry in entries:
        if reason := validator.check_duplicate(entry):
            name = entry.trial.variant
            blinder.warnings.add(f"{name} was not judged: it {reason}. Try again with --regenerate {name}.")
        else:
            distinct.append(entry)
    return distinct


async def _generate_all(
    design: ExperimentConfig,
    blinder: BlindedImageCache,
    settings: GeneratorConfig,
    jobs: list[GenerationJob],
    budget: Budget,
) -> bool:
    generator, price, waiting = create_generator(settings), get_image_price(settings), iter(jobs)
    most = sum_image_costs([price])
    stopped: list[SeatStopped] = []
    logger.info("Generating %d images with %s", len(jobs), settings.model)
    blinder.warnings.progress.note(
        f"Generating {len(jobs)} with {settings.model}; cost {format_usd(sum_costs_usd([price] * len(jobs)))}."
    )
    blinder.warnings.progress.expect("Generating", len(jobs))

    async def make(job: GenerationJob) -> None:
        if stopped:
            raise stopped[0]
        base, area = await asyncio.to_thread(_inputs, design, job.recipe)
        mask = None if area is None else encode_image(mask_to_rgba(area), "PNG")
        seed = int(
            compute_fingerprint(
                design.protocol.seed, job.cache_key, len(list_generated_images(blinder.store, job.cache_key))
            )[:8],
            16,
        )
        await budget.reserve_amount(most)
        logger.debug("%s: sending image edit request for %s", settings.model, job.recipe.name)
        cost: float | None = 0.0
        try:
            made = await generator.edit_image(encode_image(base, "PNG"), job.prompt, mask, seed)
            cost = price
        except GenerationError:
            cost = price  # it may have been made and billed, and only been of no use to us
            raise
        finally:
            budget.settle_reservation(most, cost)
        pixels = flatten_alpha(
            decode_image_file(made, "the generator's picture").pixels, design.protocol.canvas.background
        )
        png = encode_image(pixels if area is None else restore_outside_mask(area, base, pixels), "PNG")
        about = {"character": design.character.id, "variant": job.recipe.name, "prompt": job.prompt}
        save_generated_image(blinder.store, png, key=job.cache_key, cost_usd=price, model=settings.model, **about)

    async def work() -> None:
        for job in waiting:
            try:
                await make(job)
            except (GenerationError, SeatStopped, InputError) as failure:
                stopped.extend([failure] if isinstance(failure, SeatStopped) else [])
                blinder.warnings.add(f"{job.recipe.name} could not be generated: {failure}")
            blinder.warnings.progress.advance("Generating")

    try:
        await gather_tasks(work() for _ in range(settings.concurrency))
    finally:
        await generator.close()
    return not stopped


def _inputs(design: ExperimentConfig, recipe: Recipe) -> tuple[Pixels, Mask | None]:
    base = flatten_alpha(design.artwork.render_recipe(recipe), design.protocol.canvas.background)
    return base, build_edit_mask(recipe, get_size(base))
