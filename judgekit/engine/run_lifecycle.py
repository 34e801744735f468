"""Matching of an experiment to its run: an incomplete run to resume, a finished run, or a new one."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

from judgekit.engine.additional_controls import build_added_controls
from judgekit.engine.blinded_image_cache import BlindedImageCache
from judgekit.engine.concurrency import acquire_file_lock
from judgekit.engine.controls import ControlSet
from judgekit.engine.experiment_config import ExperimentConfig
from judgekit.engine.options import RunOptions
from judgekit.engine.runner import Engine
from judgekit.engine.trial_builder import PendingTrial, compute_regions_digest
from judgekit.engine.vote_cache import compute_judge_key
from judgekit.judges.registry import get_provider
from judgekit.records.identifiers import compute_fingerprint
from judgekit.records.results import RunKind
from judgekit.records.serialization import to_builtins
from judgekit.records.trials import Trial
from judgekit.store import runs
from judgekit.store.database import Store, get_utc_timestamp
from judgekit.store.history.character_identity import register_character
from judgekit.store.history.control_results import get_control_failures
from judgekit.store.history.definition_reader import read_definitions


def register_run_character(config: ExperimentConfig, image_cache: BlindedImageCache) -> None:
    """Register the experiment's character in the store, and add any warning about its name."""
    if warning := register_character(image_cache.store, config.artwork):
        image_cache.warnings.add(warning)


@asynccontextmanager
async def open_run(
    config: ExperimentConfig,
    image_cache: BlindedImageCache,
    controls: ControlSet,
    options: RunOptions,
    kind: RunKind,
    identity: object,
    subject: str = "",
    *,
    pending_trials: Sequence[PendingTrial] = (),
) -> AsyncIterator[Engine]:
    """Resume this experiment's run or start one, and yield its engine while holding the run's locks.

    `identity` is serializable data on whatever else defines the experiment. If `pending_trials` lists all its trials, a
    0.1.0 run, which has no fingerprint, is matched by its images.
    """
    store, protocol, report_progress = image_cache.store, config.protocol, image_cache.warnings.progress.note
    register_run_character(config, image_cache)
    judge_keys = {judge_config.name: compute_judge_key(judge_config, controls) for judge_config in protocol.seats}
    new_run = _build_new_run(config, image_cache, controls, kind, subject, [identity, judge_keys], fresh=options.fresh)
    async with AsyncExitStack() as locks:
        report_same_run = partial(report_progress, "The same experiment is already running; waiting for its answers.")
        waited = await locks.enter_async_context(
            acquire_file_lock(store.get_lock_path(new_run.fingerprint), report_same_run)
        )
        # A run with another seed or spec may have identical requests, which must be paid for only once.
        for key, name in sorted(
            (judge_keys[judge_config.name], judge_config.name)
            for judge_config in protocol.seats
            if get_provider(judge_config).repeatable
        ):
            report_busy_judge = partial(
                report_progress, f"Another run is asking {name} about this character; waiting for its answers."
            )
            lock_name = compute_fingerprint(key, protocol.question, controls.reference.picture.image)
            await locks.enter_async_context(acquire_file_lock(store.get_lock_path(lock_name), report_busy_judge))
        if pending_trials and (legacy_run_id := _find_legacy_run_id(store, new_run, judge_keys, pending_trials)):
            runs.update_run(store, legacy_run_id, fingerprint=new_run.fingerprint)
        run = runs.get_run(
            store, _find_resumable_run_id(store, new_run, waited) or _create_run(store, new_run, config, judge_keys)
        )
        definitions, _ = read_definitions(store, config.character)
        runs.update_run(store, run.id, touched=get_utc_timestamp(), definitions=definitions)
        for judge_config in protocol.seats:
            runs.update_run_judge(store, run.id, judge_config.name, stopped=None)
        failures = {} if run.status == "valid" else get_control_failures(store, run.character, before_run_id=run.id)
        controls = replace(controls, added_controls=await build_added_controls(config, image_cache, controls, failures))
        engine = Engine(config, image_cache, controls, run, use_batch=options.use_batch)
        try:
            yield engine
        finally:
            await engine.close()


def _build_new_run(
    config: ExperimentConfig,
    image_cache: BlindedImageCache,
    controls: ControlSet,
    kind: RunKind,
    subject: str,
    identity: object,
    *,
    fresh: bool,
) -> runs.NewRun:
    """Build the run's record. Its fingerprint covers declared fields and file contents, but no file name."""
    protocol, character = config.protocol, config.character
    elements = {name: element.description for name, element in character.elements.items()}
    fingerprint = compute_fingerprint(
        [kind, subject, to_builtins(identity), character.id, character.name, elements],
        [protocol.question, protocol.seed, protocol.repeats],
        [controls.reference.key, sorted(map(image_cache.get_file_key, character.unrelated_paths))],
        sorted(pending_trial.source_key for pending_trial in controls.lookalikes),
        compute_regions_digest(
            {name: element.region for name, element in character.elements.items() if element.region}
        ),
    )
    instruction = next(filter(None, (get_provider(judge_config).instruction for judge_config in protocol.seats)), "")
    return runs.NewRun(
        character.id,
        character.name,
        kind,
        subject,
        protocol.question,
        protocol.seed,
        to_builtins(
            {
                "protocol": protocol.to_resolved_dict(),
                "character": character.to_resolved_dict(),
                "instruction": instruction,
            }
        ),
        elements,
        controls.reference.picture,
        config.artwork.digest,
        controls.is_from_pool,
        fingerprint,
        fresh,
    )


def _create_run(store: Store, new_run: runs.NewRun, config: ExperimentConfig, judge_keys: Mapping[str, str]) -> str:
    with store.transaction():
        run_id = runs.create_run(store, new_run)
        for judge_config in config.protocol.seats:
            provider = get_provider(judge_config)
            runs.add_run_judge(
                store,
                run_id,
                judge_config,
                judge_keys[judge_config.name],
                reads_question=provider.reads_question,
                is_person=provider.is_person,
            )
    return run_id


def _find_resumable_run_id(store: Store, new_run: runs.NewRun, waited: bool) -> str | None:
    match = runs.find_run_by_fingerprint(store, new_run.fingerprint)
    if match is None:
        return None
    run, superseded = match
    if new_run.fresh and not run.fresh:
        return None
    finished_and_current = run.status == "valid" and not (new_run.fresh or superseded)
    return run.id if waited or run.status == "incomplete" or finished_and_current else None


def _find_legacy_run_id(
    store: Store, new_run: runs.NewRun, judge_keys: Mapping[str, str], pending_trials: Sequence[PendingTrial]
) -> str | None:
    """Return the id of the 0.1.0 run that has these settings, judges and images, if there is one.

    A migration cannot compute its fingerprint, which hashes mask files and unused controls that the store cannot
    identify. A run with a color lock has one more trial and never matches: its lock may have repainted the change.
    """

    def get_settings(run: runs.NewRun) -> object:
        regions = {name: element["region"] for name, element in run.spec["character"]["elements"].items()}
        method = run.question, run.seed, run.spec["protocol"]["repeats"]
        return run.name, run.subject, run.elements, run.reference.image, method, regions

    def fingerprint_trials(trials: Sequence[Trial]) -> object:
        return sorted(compute_fingerprint(t.role, t.variant, t.elements, t.change, t.picture.image) for t in trials)

    legacy_run = runs.find_run_without_fingerprint(store, new_run.character, new_run.kind)
    if legacy_run is None or get_settings(legacy_run) != get_settings(new_run):
        return None
    protocol_judge_names = {judge["name"] for judge in legacy_run.spec["protocol"]["seats"]}
    has_same_panel = judge_keys == {
        j.name: j.key for j in runs.get_run_judges(store, legacy_run.id) if j.name in protocol_judge_names
    }
    has_same_images = fingerprint_trials(runs.get_trials(store, legacy_run.id)) == fingerprint_trials(
        [pending_trial.trial for pending_trial in pending_trials]
    )
    return legacy_run.id if has_same_panel and has_same_images else None
