"""The `run` command: change each element alone, and judge the variants blind among controls."""

import asyncio
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from judgekit.engine import generation
from judgekit.engine.blinded_image_cache import BlindedImageCache, open_image_cache
from judgekit.engine.budget import Budget, sum_image_costs
from judgekit.engine.concurrency import map_in_threads
from judgekit.engine.controls import ControlSet, select_controls
from judgekit.engine.drift_inspection import DriftInspector
from judgekit.engine.duplicate_validation import DuplicateValidator, validate_controls
from judgekit.engine.experiment_config import ExperimentConfig, read_experiment_config
from judgekit.engine.options import RunOptions
from judgekit.engine.run_lifecycle import open_run, register_run_character
from judgekit.engine.runner import Engine
from judgekit.engine.trial_builder import (
    PendingTrial,
    build_deferred_trials,
    build_pending_trials,
    compute_regions_digest,
)
from judgekit.judges.registry import get_provider
from judgekit.records.drift_results import DriftInspection
from judgekit.records.errors import format_suggestion, make_input_error
from judgekit.records.formatting import join_names
from judgekit.records.results import RunResult
from judgekit.records.trials import Trial
from judgekit.report.previews import PreviewCache
from judgekit.store.image_cache import get_unsettled_generation_costs
from judgekit.variants.gamut import RegionSample
from judgekit.variants.recipes import Recipe
from judgekit.workflows.report_refresh import publish_report_if_stale

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrialSet:
    """The controls and variants of a run, and the recipes that have no image yet."""

    controls: ControlSet
    variants: list[PendingTrial]
    generation_jobs: list[generation.GenerationJob]
    missing_recipes: list[Recipe]
    is_complete: bool  # False if the generator stopped early and can resume
    validator: DuplicateValidator  # holds the prepared variants, and validates the deferred ones

    @property
    def pending_trials(self) -> list[PendingTrial]:
        """Return the variants, followed by the controls."""
        return [*self.variants, *self.controls.pending_trials]

    @property
    def missing_elements(self) -> list[str]:
        """Return the element of each variant that has no image."""
        return [recipe.elements[0] for recipe in self.missing_recipes if recipe.role == "variant"]


async def run_experiment(path: Path, options: RunOptions, regenerate: Collection[str] = ()) -> RunResult:
    """Run or resume the protocol at `path`, and write its report. `regenerate` names variants to generate again."""
    config = read_experiment_config(path, options)
    with open_image_cache(config, options) as image_cache:
        trial_set = await build_trial_set(
            config, image_cache, generate=True, regenerate=regenerate, defer_decoding=not options.use_batch
        )
        pending_trials = trial_set.pending_trials
        previews = PreviewCache(image_cache.store.read_image)
        run_context = open_run(
            config,
            image_cache,
            trial_set.controls,
            options,
            "run",
            build_run_identity(trial_set),
            pending_trials=pending_trials,
        )
        async with run_context as engine:
            engine.on_inspected = lambda image, reference: previews.prepare_thumbnail(image.image, reference)
            await judge_with_color_locks(engine, pending_trials, trial_set.validator)
            unrendered_elements = [*trial_set.missing_elements, *engine.inspector.unchanged_elements]
            return publish_report_if_stale(
                image_cache.store,
                await engine.finish_run(all_proposed=trial_set.is_complete, unrendered_elements=unrendered_elements),
                previews,
            )


async def build_trial_set(
    config: ExperimentConfig,
    image_cache: BlindedImageCache,
    *,
    generate: bool,
    regenerate: Collection[str] = (),
    defer_decoding: bool = False,
) -> TrialSet:
    """Build the controls and variants. Raises InputError.

    All input is validated before the generator is called, and the generated images before any judge is. With
    `defer_decoding` and nothing to generate, a large set of supplied images is left for the engine to prepare.
    """
    generated_recipes = [recipe for recipe in config.recipes if recipe.edits]
    generated_names = [recipe.name for recipe in generated_recipes]
    for name in regenerate:
        if name not in generated_names:
            config.errors.add(
                f"no generated variant is named '{name}'.{format_suggestion(name, generated_names)}", "--regenerate"
            )
    if not (config.recipes or config.errors.issues):
        config.character.location.child("elements").add_error(
            "has no variant to judge; give an element an `image` or layers"
        )
    if any(recipe.changes_layers for recipe in config.recipes) and not config.artwork.layers_match_reference:
        config.character.location.child("layers").add_error(
            "do not add up to the first reference, so a variant made from them would differ from it in more than "
            "one element. Leave `references` out, or put an export of these layers first."
        )
    jobs = await generation.plan_generation_jobs(config, generated_recipes)
    if generate:
        register_run_character(config, image_cache)
        generation.require_generator_api_key(config, image_cache, jobs, regenerate)
    recipes = [recipe for recipe in config.recipes if not recipe.edits]
    controls, variants, validator = await _prepare_trials(
        config, image_cache, recipes, defer_images=defer_decoding and not generated_recipes
    )
    _warn_about_chroma_loss(config, image_cache)
    _warn_about_mixed_panel(config, image_cache)
    spent_usd = sum_image_costs(get_unsettled_generation_costs(image_cache.store, config.character.id))
    is_complete = not generate or await generation.generate_images(
        config, image_cache, jobs, Budget(config.protocol.budget_usd, spent_usd), regenerate
    )
    variants += await generation.build_generated_trials(config, image_cache, jobs, controls, variants)
    config.errors.raise_if_any()
    built_names = {pending_trial.trial.variant for pending_trial in variants}
    variants = [
        pending_trial
        for pending_trial in variants
        if pending_trial.trial.locks is None or pending_trial.trial.locks in built_names
    ]
    if generate and not variants:
        raise make_input_error(
            " ".join(["has no picture to judge.", *image_cache.warnings.messages]), config.character.location.file
        )
    judged_names = {pending_trial.trial.variant for pending_trial in variants}
    missing_recipes = [recipe for recipe in config.recipes if recipe.name not in judged_names]
    return TrialSet(controls, variants, jobs, missing_recipes, is_complete, validator)


async def _prepare_trials(
    config: ExperimentConfig, image_cache: BlindedImageCache, recipes: Sequence[Recipe], *, defer_images: bool
) -> tuple[ControlSet, list[PendingTrial], DuplicateValidator]:
    """Return the controls, the pending trials in recipe order, and their duplicate validator. Raises InputError."""
    controls, deferred = await asyncio.gather(
        select_controls(config, image_cache),
        build_deferred_trials(config, image_cache, recipes if defer_images else []),
    )
    # A copy of the reference or of a control has been decoded by now.
    trials_by_name = {
        name: pending_trial
        for name, pending_trial in deferred.items()
        if not image_cache.has_key(pending_trial.source_key)
    }
    deferred_recipes = [recipe for recipe in recipes if recipe.name in trials_by_name]
    validator = validate_controls(image_cache, controls) if controls else None

    async def prepare_recipes(selected: Sequence[Recipe]) -> None:
        prepared = await build_pending_trials(config, image_cache, selected)
        trials_by_name.update((pending_trial.trial.variant, pending_trial) for pending_trial in prepared)
        if validator:
            validator.validate_trials(prepared)

    logger.info("Preparing %d variants, of which %d are deferred", len(recipes), len(deferred_recipes))
    await prepare_recipes([recipe for recipe in recipes if recipe.name not in trials_by_name])
    if config.errors.issues:
        await prepare_recipes(deferred_recipes)  # so that the error names every invalid image
    config.errors.raise_if_any()
    assert controls and validator
    return controls, [trials_by_name[recipe.name] for recipe in recipes if recipe.name in trials_by_name], validator


def _warn_about_mixed_panel(config: ExperimentConfig, image_cache: BlindedImageCache) -> None:
    judge_configs = config.protocol.seats
    likeness_judges = [
        judge_config.name for judge_config in judge_configs if not get_provider(judge_config).reads_question
    ]
    if likeness_judges and len(judge_configs) - len(likeness_judges) > 1:
        image_cache.warnings.add(
            f"Take {join_names(likeness_judges)} off the list of judges, unless a likeness check may split the panel: "
            "any dissent makes a boundary case, and stays in the ledger."
        )


def _warn_about_chroma_loss(config: ExperimentConfig, image_cache: BlindedImageCache) -> None:
    artwork = config.artwork
    get_sample = cache(lambda element: RegionSample(artwork.reference, artwork.get_region_mask(element)))
    for recipe in config.recipes:
        if (
            recipe.role == "variant"
            and recipe.shifts
            and (chroma_loss := get_sample(recipe.elements[0]).describe_chroma_loss(recipe.shifts[0]))
        ):
            image_cache.warnings.add(f"In {recipe.name}, {chroma_loss}.")


def build_run_identity(trial_set: TrialSet) -> object:
    """Return the values that identify a run for resuming. They do not depend on whether an image has been decoded."""

    def build_trial_identity(pending_trial: PendingTrial) -> object:
        trial = pending_trial.trial
        regions_digest = compute_regions_digest(pending_trial.recipe.regions if pending_trial.recipe else {})
        change = trial.elements, trial.change, trial.description, trial.locks, trial.locked_colors
        return pending_trial.trial_key, change, pending_trial.source_key, pending_trial.proportions, regions_digest

    return [build_trial_identity(pending_trial) for pending_trial in trial_set.variants], len(trial_set.missing_recipes)


async def judge_with_color_locks(
    engine: Engine, pending_trials: Sequence[PendingTrial], validator: DuplicateValidator | None = None
) -> None:
    """Judge `pending_trials`, then a color-locked rebuild of each variant in which a watched color drifted."""
    judged_trials = await engine.judge_trials(pending_trials, validator)
    existing_by_variant = {trial.locks: trial for trial in engine.trials.values() if trial.locks}
    inspections = [engine.trials[trial_id].inspection for trial_id in judged_trials]
    if color_locked_trials := await build_color_locked_trials(
        engine.inspector, list(judged_trials.values()), inspections, existing_by_variant
    ):
        logger.info("%s: judging %d color-locked variants", engine.run.id, len(color_locked_trials))
        await engine.judge_trials(color_locked_trials)


async def build_color_locked_trials(
    inspector: DriftInspector,
    pending_trials: Sequence[PendingTrial],
    inspections: Sequence[DriftInspection],
    existing_by_variant: Mapping[str, Trial],
) -> list[PendingTrial]:
    """Return one color-locked trial for each drifted variant, reusing `existing_by_variant` on resume."""

    def lock_colors(pair: tuple[PendingTrial, list[str]]) -> PendingTrial | None:
        pending_trial, colors = pair
        stored = existing_by_variant.get(pending_trial.trial.variant)
        return (
            replace(pending_trial, trial=stored)
            if stored
            else inspector.build_color_locked_trial(pending_trial, colors)
        )

    rebuilt_variants = {pending_trial.trial.locks for pending_trial in pending_trials}
    drifted = [
        (pending_trial, inspection.drifted_elements)
        for pending_trial, inspection in zip(pending_trials, inspections, strict=True)
        if inspection.drift == "drifted"
        and not pending_trial.trial.locks
        and pending_trial.trial.variant not in rebuilt_variants
    ]
    return [pending_trial for pending_trial in await map_in_threads(lock_colors, drifted) if pending_trial]
