"""The `plan` command and `run --no-judge`: build a run's trials and estimate its cost without any vote."""

import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from judgekit.engine import follow_ups, generation
from judgekit.engine.blinded_image_cache import BlindedImageCache, open_image_cache
from judgekit.engine.concurrency import map_in_threads
from judgekit.engine.drift_inspection import DriftInspector
from judgekit.engine.experiment_config import ExperimentConfig, read_experiment_config
from judgekit.engine.options import RunOptions
from judgekit.engine.runner import get_repeat_count
from judgekit.engine.trial_builder import PendingTrial
from judgekit.engine.vote_cache import VoteCache, compute_judge_key
from judgekit.imaging.transforms import Pixels, flatten_alpha
from judgekit.judges.registry import get_provider
from judgekit.providers.generators import get_image_price
from judgekit.records.drift_results import DriftInspection
from judgekit.records.filesystem import write_atomically
from judgekit.records.formatting import format_usd
from judgekit.records.identifiers import normalize_judge_name
from judgekit.records.judging import Seat
from judgekit.records.plans import Plan, PlannedJudge, PlannedTrial
from judgekit.records.results import LIKENESS_ONLY_WARNING, sum_costs_usd
from judgekit.records.trials import ImageRef
from judgekit.report.contact_sheet import render_contact_sheet_png, render_region_overlay
from judgekit.store.history.character_identity import apply_stored_id
from judgekit.store.history.control_results import get_control_failures
from judgekit.store.location import DATABASE_FILENAME
from judgekit.store.votes import compute_vote_key
from judgekit.workflows.run import TrialSet, build_color_locked_trials, build_trial_set

IMAGES_PER_SHEET = 48
_SHEET_IMAGE_SIZE_PX = 512
_BASE_CONTROL_COUNT = 2  # one known-same and one unrelated control


async def plan_run(
    path: Path, options: RunOptions, *, sheet: bool = False, generate: bool = False, regenerate: Collection[str] = ()
) -> Plan:
    """Return the trials and estimated cost of the protocol at `path`.

    `sheet` writes contact sheets. `generate` calls the image generator, and `regenerate` names the variants to generate
    again. Without `generate`, no store is created.
    """
    config = read_experiment_config(path, options, require_credentials=False)
    with tempfile.TemporaryDirectory() as temporary_directory:
        uses_store = generate or (options.store_directory / DATABASE_FILENAME).exists()
        with open_image_cache(
            config, options if uses_store else replace(options, store_directory=Path(temporary_directory))
        ) as image_cache:
            apply_stored_id(image_cache.store, config.artwork)
            trial_set = await build_trial_set(config, image_cache, generate=generate, regenerate=regenerate)
            inspector = DriftInspector(config.artwork, image_cache, trial_set.controls.reference)
            inspections = await map_in_threads(inspector.inspect_trial, trial_set.variants)
            color_locked_trials = await build_color_locked_trials(inspector, trial_set.variants, inspections, {})
            trial_set = replace(trial_set, variants=[*trial_set.variants, *color_locked_trials])
            inspections += await map_in_threads(
                inspector.inspect_trial, [*color_locked_trials, *trial_set.controls.pending_trials]
            )
            trials = [_build_planned_trial(*pair) for pair in zip(trial_set.pending_trials, inspections, strict=True)]
            sheet_paths = (
                _write_contact_sheets(config, image_cache, trial_set, trials, options.store_directory / "sheets")
                if sheet
                else []
            )
            return _build_plan(config, image_cache, options, trial_set, trials, sheet_paths)


def _build_planned_trial(pending_trial: PendingTrial, inspection: DriftInspection) -> PlannedTrial:
    recipe, trial = pending_trial.recipe, pending_trial.trial
    notes = [
        f"{'hint, ' * measurement.hint}{measurement.element}: {measurement.summary}"
        for measurement in inspection.readings
        if measurement.drift == "drifted" and not measurement.intended
    ]
    return PlannedTrial(
        trial.role,
        trial.variant,
        trial.description or trial.picture.source,
        "generated" if recipe and recipe.edits else "supplied" if trial.picture.source else "built",
        drift=inspection.drift,
        drift_notes=notes,
    )


def _build_plan(
    config: ExperimentConfig,
    image_cache: BlindedImageCache,
    options: RunOptions,
    trial_set: TrialSet,
    trials: list[PlannedTrial],
    sheet_paths: list[str],
) -> Plan:
    protocol, generator = config.protocol, config.protocol.generator
    pending_jobs = generation.select_pending_jobs(image_cache.store, trial_set.generation_jobs)
    ungenerated_trials = [
        PlannedTrial(
            job.recipe.role,
            job.recipe.name,
            job.recipe.description,
            "to-generate" if generator else "to-supply",
            job.prompt,
        )
        for job in pending_jobs
    ]
    planned_judges = [
        _estimate_judge_cost(
            config, image_cache, options, trial_set, judge_config, len(pending_jobs) if generator else 0
        )
        for judge_config in protocol.seats
    ]
    generation_usd = sum_costs_usd([get_image_price(generator)] * len(pending_jobs)) if generator else 0.0
    estimate_usd = sum_costs_usd([generation_usd, *(judge.estimate_usd for judge in planned_judges)])
    notices = [
        *image_cache.warnings.messages,
        *dict.fromkeys(judge.missing_key for judge in planned_judges if judge.missing_key),
    ]
    if sum(get_provider(judge_config).reads_question for judge_config in protocol.seats) < 2:
        notices.append(LIKENESS_ONLY_WARNING)
    if estimate_usd and protocol.budget_usd is not None and estimate_usd > protocol.budget_usd:
        notices.append(
            f"The estimate is over budget_usd: the run would stop, incomplete, at {format_usd(protocol.budget_usd)}."
        )
    character = config.character
    return Plan(
        character.id,
        character.name,
        protocol.question,
        planned_judges,
        trials + ungenerated_trials,
        generation_usd,
        estimate_usd,
        protocol.budget_usd,
        notices,
        sheet_paths,
        max_usd=sum_costs_usd([generation_usd, *(judge.max_usd for judge in planned_judges)]),
    )


def _estimate_judge_cost(
    config: ExperimentConfig,
    image_cache: BlindedImageCache,
    options: RunOptions,
    trial_set: TrialSet,
    judge_config: Seat,
    ungenerated_count: int,
) -> PlannedJudge:
    protocol, controls = config.protocol, trial_set.controls
    judged_trials = [*trial_set.variants, *controls.lookalikes]
    requests = [
        (pending_trial, repeat)
        for pending_trial in judged_trials
        for repeat in range(get_repeat_count(protocol, judge_config, pending_trial.trial))
    ]
    key_prefix = compute_judge_key(judge_config, controls), protocol.question, controls.reference.picture.image
    keys = [
        compute_vote_key(*key_prefix, pending_trial.trial.picture.image, repeat) for pending_trial, repeat in requests
    ]
    provider = get_provider(judge_config)
    vote_cache = VoteCache(image_cache.store)
    due_requests = [
        request
        for request, key in zip(requests, keys, strict=True)
        if options.fresh or not vote_cache.find_reply_id(key, judge_config)
    ]
    reused_count = len(requests) - len(due_requests)
    added_control_count = len(
        get_control_failures(image_cache.store, config.character.id).get(normalize_judge_name(judge_config.model), ())
    )
    call_count = max_call_count = (
        _BASE_CONTROL_COUNT
        + added_control_count
        + len(due_requests)
        + ungenerated_count * (protocol.repeats if provider.repeatable else 1)
    )
    if provider.repeatable:
        new_image_count = sum(item.trial.is_tested and not repeat for item, repeat in due_requests)
        call_count += follow_ups.count_min_follow_ups(new_image_count + ungenerated_count, protocol.repeats)
        max_call_count += follow_ups.count_max_follow_ups(len(trial_set.variants) + ungenerated_count, protocol.repeats)
    estimate_usd, max_usd = (
        provider.estimate(judge_config, count, protocol.canvas.size, batch=options.use_batch)
        for count in (call_count, max_call_count)
    )
    return PlannedJudge(
        judge_config.name,
        judge_config.model,
        call_count,
        reused_count,
        estimate_usd,
        provider.missing(judge_config),
        max_call_count,
        max_usd,
    )


def _write_contact_sheets(
    config: ExperimentConfig,
    image_cache: BlindedImageCache,
    trial_set: TrialSet,
    trials: list[PlannedTrial],
    output_directory: Path,
) -> list[str]:
    artwork = config.artwork
    reference = flatten_alpha(artwork.reference, image_cache.canvas.background)
    shifted_elements = [shift.element for recipe in config.recipes for shift in recipe.shifts]
    cells: list[tuple[str, str, Pixels | ImageRef]] = [("reference", config.character.name, reference)]
    for element in dict.fromkeys([*artwork.regions, *shifted_elements]):
        cells.append((element, "region", render_region_overlay(reference, artwork.get_region_mask(element))))
    for pending_trial, trial in zip(trial_set.pending_trials, trials, strict=True):
        cells.append(
            (
                trial.variant,
                "; ".join(filter(None, [trial.description, *trial.drift_notes])),
                pending_trial.trial.picture,
            )
        )
    paths = []
    for page_number, start in enumerate(range(0, len(cells), IMAGES_PER_SHEET), 1):
        page = [
            (
                title,
                caption,
                image_cache.load_pixels(image, _SHEET_IMAGE_SIZE_PX) if isinstance(image, ImageRef) else image,
            )
            for title, caption, image in cells[start : start + IMAGES_PER_SHEET]
        ]
        paths.append(output_directory / f"{config.character.id}-{page_number}.png")
        write_atomically(paths[-1], render_contact_sheet_png(page))
    return [path.as_posix() for path in paths]
