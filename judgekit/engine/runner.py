"""The engine: numbers trials, prepares and validates their images, dispatches requests and inspects drift.

Every step is idempotent, so an interrupted experiment resumes by running again from the start.
"""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace

from judgekit.analysis.verdicts import QualificationStatus, has_quorum
from judgekit.blinding.randomization import generate_unused_ids, shuffle_items
from judgekit.engine import follow_ups
from judgekit.engine.blinded_image_cache import BlindedImageCache
from judgekit.engine.concurrency import gather_tasks, map_in_order, map_in_threads
from judgekit.engine.controls import ControlSet
from judgekit.engine.dispatch import RequestDispatcher
from judgekit.engine.drift_inspection import DriftInspector
from judgekit.engine.duplicate_validation import DuplicateValidator
from judgekit.engine.experiment_config import ExperimentConfig
from judgekit.engine.judge_pool import JudgePool
from judgekit.engine.trial_builder import PendingTrial, build_pending_trial
from judgekit.engine.vote_cache import VoteCache
from judgekit.judges.registry import get_provider
from judgekit.records.judging import Seat
from judgekit.records.results import RunResult
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS, ImageRef, Trial
from judgekit.spec.protocol import ProtocolConfig
from judgekit.store import runs, votes
from judgekit.store.history.control_results import compute_qualifications
from judgekit.store.history.judge_replies import group_replies_by_judge
from judgekit.store.history.run_results import finalize_run
from judgekit.store.image_cache import assign_generation_costs
from judgekit.store.votes import JudgeRequest, RecordedResponse

logger = logging.getLogger(__name__)


class Engine:
    """Executes the rounds of one run. Every round of every command goes through `run_round`."""

    def __init__(
        self,
        config: ExperimentConfig,
        image_cache: BlindedImageCache,
        controls: ControlSet,
        run: runs.StoredRun,
        *,
        use_batch: bool,
    ) -> None:
        self.config, self.image_cache, self.controls, self.run = config, image_cache, controls, run
        self.inspector = DriftInspector(config.artwork, image_cache, controls.reference)
        # Called on a worker thread after each drift inspection.
        self.on_inspected: Callable[[ImageRef, int], None] = lambda image, trial_count: None
        self.judge_configs = {judge_config.name: judge_config for judge_config in config.protocol.seats}
        self.trials = {trial.id: trial for trial in runs.get_trials(image_cache.store, run.id)}
        self._store, self._progress = image_cache.store, image_cache.warnings.progress
        self._pool = JudgePool(config.protocol, image_cache, controls, run, self.trials, use_batch=use_batch)
        self._vote_cache = VoteCache(self._store)
        self.budget = self._pool.budget

    async def judge_trials(
        self, pending_trials: Sequence[PendingTrial], validator: DuplicateValidator | None = None
    ) -> dict[str, PendingTrial]:
        """Query every judge on `pending_trials`, and return them prepared, by trial id, in their order.

        `validator` checks the deferred trials for duplicates, and has already seen the others.
        """
        has_controls = any(pending_trial.trial.role in EXPECTED_CONTROL_ANSWERS for pending_trial in pending_trials)
        trials_by_id = self.add_trials(
            [*pending_trials, *(added.pending_trial for added in self.controls.added_controls if has_controls)]
        )
        await self.run_round(self.build_requests(trials_by_id), trials_by_id, validator)
        return dict(list(trials_by_id.items())[: len(pending_trials)])

    def add_trials(self, pending_trials: Sequence[PendingTrial]) -> dict[str, PendingTrial]:
        """Number one round's trials in shuffled order, store the prepared ones, and return all by trial id."""
        trials_by_id = dict(zip(self._assign_trial_ids(pending_trials), pending_trials, strict=True))
        self._store_trials(
            {
                trial_id: pending_trial
                for trial_id, pending_trial in trials_by_id.items()
                if not pending_trial.is_deferred
            }
        )
        return trials_by_id

    def build_requests(self, pending_trials: Mapping[str, PendingTrial]) -> list[JudgeRequest]:
        """Return a request per trial id, judge and repeat; an added control only for the judges that must pass it."""
        judges_by_control = {added.pending_trial.trial_key: added.judge_names for added in self.controls.added_controls}
        return [
            JudgeRequest(trial_id, judge_config.name, repeat)
            for trial_id, pending_trial in sorted(pending_trials.items())
            for judge_config in self.judge_configs.values()
            if judge_config.name in judges_by_control.get(pending_trial.trial_key, self.judge_configs)
            for repeat in range(get_repeat_count(self.config.protocol, judge_config, pending_trial.trial))
        ]

    async def run_round(
        self,
        requests: Sequence[JudgeRequest],
        pending_trials: dict[str, PendingTrial],
        validator: DuplicateValidator | None = None,
    ) -> dict[JudgeRequest, RecordedResponse]:
        """Dispatch `requests` while `pending_trials` are prepared and inspected; return all the run's responses.

        `pending_trials` is the result of `add_trials`, or empty for requests on earlier trials. Its deferred items are
        replaced in place as they are prepared. Raises InputError, naming every invalid image, once requests in flight
        complete.
        """
        logger.info(
            "%s: starting a round of %d requests and %d trials", self.run.id, len(requests), len(pending_trials)
        )
        await self._pool.collect_earlier_batches()
        is_opening_round = any(item.trial.role in EXPECTED_CONTROL_ANSWERS for item in pending_trials.values())
        dispatcher = RequestDispatcher(
            self._pool, self._vote_cache, self._select_judges, list(pending_trials) if is_opening_round else []
        )
        deferred: dict[str, list[JudgeRequest]] = defaultdict(list)
        for request in requests:
            if request.trial in pending_trials and pending_trials[request.trial].is_deferred:
                deferred[request.trial].append(request)
        dispatcher.submit_requests(request for request in requests if request.trial not in deferred)

        async def process_images() -> None:
            await self._prepare_deferred(pending_trials, deferred, validator, dispatcher)
            dispatcher.close()
            # Inspection comes last because no request waits for it, so it overlaps the final requests.
            if not self.config.errors.issues:
                await self.inspect_trials(pending_trials)

        deferred_counts = Counter(request.judge for request in requests if request.trial in deferred)
        await gather_tasks([dispatcher.dispatch_requests(deferred_counts), process_images()])
        self.config.errors.raise_if_any()
        return self.get_responses()

    def get_responses(self) -> dict[JudgeRequest, RecordedResponse]:
        """Return every request of the run with its latest response."""
        return votes.get_recorded_responses(self._store, self.run.id)

    async def inspect_trials(self, pending_trials: Mapping[str, PendingTrial]) -> None:
        """Measure and store the drift of each of `pending_trials` that has no stored inspection."""

        def inspect_trial(trial_id: str) -> None:
            trial, inspection = self.trials[trial_id], self.inspector.inspect_trial(pending_trials[trial_id])
            runs.save_inspection(self._store, self.run.id, trial_id, inspection)
            self.trials[trial_id] = replace(trial, inspection=inspection, drift=inspection.drift)
            self.on_inspected(trial.picture, len(self.trials))

        uninspected = runs.get_uninspected_trial_ids(self._store, self.run.id)
        trial_ids = [trial_id for trial_id in pending_trials if trial_id in uninspected]
        logger.info("%s: inspecting %d images for drift", self.run.id, len(trial_ids))
        await map_in_threads(inspect_trial, trial_ids[:1])  # the first also prepares the reference
        await map_in_threads(inspect_trial, trial_ids[1:])

    def get_qualifications(self) -> dict[str, QualificationStatus]:
        """Return each judge's qualification status, by name."""
        return compute_qualifications(self.judge_configs, self.trials.values(), self.get_responses())

    def get_qualified_judges(self) -> list[str]:
        """Return the names of the qualified judges; empty if the run has no quorum."""
        return self._select_judges("qualified")

    def report_max_cost(self, calls_per_judge: int) -> None:
        """Report an upper bound on the cost of a search, whose length is not known in advance."""
        call_counts = dict.fromkeys(self.judge_configs, calls_per_judge + len(self.controls.pending_trials))
        for name in self._pool.confirming_judges:
            call_counts[name] += follow_ups.count_max_follow_ups(calls_per_judge if self._pool.confirms_votes else 0, 1)
        self._pool.report_cost_estimate(call_counts, "at most ")

    async def finish_run(
        self, *, all_proposed: bool = True, unrendered_elements: Sequence[str] = (), **outcome: object
    ) -> RunResult:
        """Send any closing controls, store the run's warnings and `outcome`, finalize it, and return its result."""
        await self._send_closing_controls()
        assign_generation_costs(self._store, self.run.character, self.run.kind, self.run.id)
        warnings = self.image_cache.warnings.messages
        state = {
            "all_proposed": all_proposed,
            "unmade": list(unrendered_elements),
            "notices": warnings,
            "outcome": outcome,
        }
        runs.update_run(self._store, self.run.id, **state)
        result = finalize_run(self._store, self.run.id)
        logger.info("%s: finished with status %s", self.run.id, result.status)
        return result

    async def close(self) -> None:
        """Close the judges."""
        await self._pool.close()

    async def _send_closing_controls(self) -> None:
        """Ask the controls again of each model that has judged an image since it last answered them."""
        judges = [name for name in self.get_qualified_judges() if name in self._pool.confirming_judges]
        ordered_requests = votes.list_requests(self._store, self.run.id)
        panel = group_replies_by_judge(judges, self.trials.values(), self.get_responses()).values()
        requests = [
            request
            for replies in panel
            if follow_ups.needs_closing_controls(replies, ordered_requests)
            for request in follow_ups.select_closing_requests(replies)
        ]
        if requests and not any(replies.is_interrupted for replies in panel):
            await self.run_round(requests, {})

    def _select_judges(self, status: QualificationStatus) -> list[str]:
        """Return the judges whose qualification is `status`; none if the run can no longer be valid."""
        qualifications = self.get_qualifications()
        return [
            name for name, actual in qualifications.items() if actual == status and has_quorum(qualifications.values())
        ]

    def _assign_trial_ids(self, pending_trials: Sequence[PendingTrial]) -> list[str]:
        """Return an id for each trial. A partly stored round resumes with the ids that it would have had."""
        ids = {(trial.role, trial.variant): trial.id for trial in self.trials.values()}
        trial_keys, unused_ids = (
            [pending_trial.trial_key for pending_trial in pending_trials],
            generate_unused_ids(self.trials),
        )
        for trial_key in shuffle_items(trial_keys, self.run.seed, len(ids.keys() - set(trial_keys))):
            ids[trial_key] = ids.get(trial_key) or next(unused_ids)
        return [ids[trial_key] for trial_key in trial_keys]

    def _store_trials(self, pending_trials: Mapping[str, PendingTrial]) -> None:
        new_trials = {
            trial_id: replace(pending_trial.trial, id=trial_id)
            for trial_id, pending_trial in pending_trials.items()
            if trial_id not in self.trials
        }
        runs.add_trials(self._store, self.run.id, new_trials.values())
        self.trials |= new_trials

    async def _prepare_deferred(
        self,
        pending_trials: dict[str, PendingTrial],
        requests_by_trial: Mapping[str, list[JudgeRequest]],
        validator: DuplicateValidator | None,
        dispatcher: RequestDispatcher,
    ) -> None:
        """Prepare each deferred trial on a worker thread, validate it, and submit its requests.

        An invalid image aborts the dispatch. The remaining images are still validated, so that the error names all.
        """

        def prepare_trial(trial_id: str) -> tuple[str, PendingTrial | None]:
            recipe = pending_trials[trial_id].recipe
            assert recipe
            return trial_id, build_pending_trial(self.config, self.image_cache, recipe)

        self._progress.expect("Blinding", len(requests_by_trial))
        async with aclosing(map_in_order(prepare_trial, requests_by_trial)) as prepared:
            async for trial_id, pending_trial in prepared:
                if pending_trial and validator:
                    await asyncio.to_thread(validator.validate_trials, [pending_trial])
                if pending_trial and not self.config.errors.issues:
                    pending_trials[trial_id] = pending_trial
                    self._store_trials({trial_id: pending_trial})
                    dispatcher.submit_requests(requests_by_trial[trial_id])
                else:
                    dispatcher.abort()


def get_repeat_count(protocol: ProtocolConfig, judge_config: Seat, trial: Trial) -> int:
    """Return how many replies the judge gives on `trial` before any confirmation.

    Local models are deterministic and people remember their answers, so both vote once.
    """
    return protocol.repeats if get_provider(judge_config).repeatable and trial.is_tested else 1
