"""The callable judges of one run, with their workers, cost estimate and shared budget."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from judgekit.engine.blinded_image_cache import BlindedImageCache
from judgekit.engine.budget import Budget, CostReservation, sum_image_costs
from judgekit.engine.concurrency import gather_tasks, map_in_threads
from judgekit.engine.controls import ControlSet
from judgekit.engine.judge_worker import JudgeWorker, RequestQueue, create_closed_queue, iterate_queue
from judgekit.engine.vote_cache import compute_judge_key
from judgekit.judges.batch_journal import get_submitted_keys
from judgekit.judges.registry import get_provider
from judgekit.records.formatting import format_count, format_usd
from judgekit.records.judging import Seat, SeatStopped
from judgekit.records.results import sum_costs_usd
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS, Trial
from judgekit.spec.protocol import ProtocolConfig
from judgekit.store import runs, votes
from judgekit.store.image_cache import assign_generation_costs, get_generation_costs
from judgekit.store.votes import JudgeRequest

logger = logging.getLogger(__name__)


class JudgePool:
    """Builds the run's callable judges on first use, and serves their queues within one budget."""

    def __init__(
        self,
        protocol: ProtocolConfig,
        image_cache: BlindedImageCache,
        controls: ControlSet,
        run: runs.StoredRun,
        trials: Mapping[str, Trial],
        *,
        use_batch: bool,
    ) -> None:
        self.judge_keys = {
            judge_config.name: compute_judge_key(judge_config, controls) for judge_config in protocol.seats
        }
        self.judge_configs = {
            judge_config.name: judge_config
            for judge_config in protocol.seats
            if not get_provider(judge_config).is_person
        }
        # A finished run makes no call, even if it predates confirmation.
        is_finished = run.status == "valid" or run.valid_since is not None
        self.confirming_judges = [
            name for name, config in self.judge_configs.items() if get_provider(config).repeatable and not is_finished
        ]
        self.confirms_votes = run.kind != "sweep"  # a sweep confirms its own thresholds
        self.use_batch, self.repeats = use_batch, protocol.repeats
        self.run, self.trials = run, trials
        self._protocol, self._image_cache, self._controls = protocol, image_cache, controls
        self.store, self.progress = image_cache.store, image_cache.warnings.progress
        self._usage_totals = votes.get_usage_totals(self.store, run.id)
        self._workers: dict[str, JudgeWorker] = {}
        self._has_reported_estimate = run.status == "valid"
        self.budget = Budget(protocol.budget_usd, self._compute_committed_usd())

    def can_send(self, request: JudgeRequest) -> bool:
        """Return whether the judge is callable and not stopped, and this process has not yet sent `request` live."""
        worker = self._workers.get(request.judge)
        return request.judge in self.judge_configs and not (
            worker and (worker.fatal_error or request in worker.sent_requests)
        )

    def uses_batches(self, name: str) -> bool:
        """Return whether the run submits batches, or judge `name` has one from an earlier process to collect."""
        return self.use_batch or bool(votes.BatchJournal(self.store, self.run.id, name).entries())

    def create_queues(self, requests: Iterable[JudgeRequest]) -> dict[str, RequestQueue]:
        """Return a closed queue for each judge that has a sendable request among `requests`."""
        sendable = list(filter(self.can_send, requests))
        by_judge = {name: [request for request in sendable if request.judge == name] for name in self.judge_configs}
        return {
            name: create_closed_queue(judge_requests) for name, judge_requests in by_judge.items() if judge_requests
        }

    async def serve_queues(self, queues: Mapping[str, RequestQueue], *, is_qualified: bool) -> None:
        """Send each judge its queue's requests until the queue is shut down. Batches require `is_qualified`."""

        async def serve_queue(worker: JudgeWorker) -> None:
            queue = queues[worker.judge_config.name]
            if is_qualified:
                worker.judge.proven()
                if self.uses_batches(worker.judge_config.name):
                    queue = create_closed_queue(
                        await self._send_batches(worker, [request async for request in iterate_queue(queue)])
                    )
            await worker.send_live_requests(queue)
            self._report_fatal_error(worker)

        await gather_tasks(
            serve_queue(worker) for worker in await self._prepare_workers(list(queues)) if not worker.fatal_error
        )

    async def collect_earlier_batches(self) -> None:
        """Collect earlier runs' outstanding batches, which can hold this run's requests after an edit to the spec."""
        for run_id, name in [] if self.run.fresh else votes.find_earlier_batches(self.store, self.run.id):
            self.progress.note(f"{name}: collecting the batch of {run_id}, so as not to pay twice.")
            trials = {trial.id: trial for trial in runs.get_trials(self.store, run_id)}
            pending_requests = [
                request
                for request, response in votes.get_recorded_responses(self.store, run_id).items()
                if request.judge == name and not response.is_final
            ]
            self.progress.expect(name, len(pending_requests))
            [worker] = await self._prepare_workers([name])
            earlier_worker = replace(worker, run=runs.get_run(self.store, run_id), trials=trials, budget=Budget(None))
            await earlier_worker.collect_batches(pending_requests)

    def report_cost_estimate(self, call_counts: Mapping[str, int], prefix: str = "") -> None:
        """Report, once, the estimated cost of `call_counts` per judge. `prefix` precedes the count in the message."""
        size_px = self._protocol.canvas.size
        costs = {
            name: get_provider(judge_config).estimate(judge_config, call_counts[name], size_px, batch=self.use_batch)
            for name, judge_config in self.judge_configs.items()
            if call_counts.get(name)
        }
        if (paid_judges := [name for name, cost in costs.items() if cost != 0]) and not self._has_reported_estimate:
            self._has_reported_estimate = True
            cost, call_count = sum_costs_usd(costs.values()), sum(call_counts[name] for name in paid_judges)
            self.progress.note(f"Estimated cost of {prefix}{format_count(call_count, 'call')}: {format_usd(cost)}.")
            if not self._usage_totals:
                runs.update_run(self.store, self.run.id, estimate_usd=cost)

    async def close(self) -> None:
        """Close every judge that was built."""
        for worker in self._workers.values():
            await worker.judge.close()

    async def _send_batches(self, worker: JudgeWorker, requests: list[JudgeRequest]) -> list[JudgeRequest]:
        """Collect outstanding batches, submit new ones if the run uses them, and return the requests to send live."""
        judge_config, remaining = worker.judge_config, await worker.collect_batches(requests)
        # Closing controls alone are not worth a batch, which can take a day.
        has_images = any(self.trials[request.trial].role not in EXPECTED_CONTROL_ANSWERS for request in remaining)
        if has_images and self.use_batch and get_provider(judge_config).can_batch(judge_config):
            self.progress.note(f"{judge_config.name}: waiting for its batch. You may stop, and run this again later.")
            return await worker.send_batch_requests(remaining)
        return remaining

    def _report_fatal_error(self, worker: JudgeWorker) -> None:
        if worker.fatal_error:
            runs.update_run_judge(self.store, self.run.id, worker.judge_config.name, stopped=str(worker.fatal_error))
            self.progress.note(f"{worker.judge_config.name} stopped: {worker.fatal_error}")

    async def _prepare_workers(self, names: Sequence[str]) -> list[JudgeWorker]:
        """Build all the workers before any request is sent, so that a failed model download costs nothing."""
        for name in names:
            if name not in self._workers:
                await self._build_worker(self.judge_configs[name])
        return [self._workers[name] for name in names]

    async def _build_worker(self, judge_config: Seat) -> None:
        logger.info("%s: preparing judge, concurrency %d", judge_config.name, judge_config.concurrency)
        provider, controls = get_provider(judge_config), self._controls
        references = await map_in_threads(
            self._image_cache.load_cutout, controls.calibration_references if provider.calibrates else []
        )
        negatives = await map_in_threads(
            self._image_cache.load_cutout, controls.calibration_negatives if provider.calibrates else []
        )
        judge = provider.build(judge_config, references, negatives, self._protocol.seats)
        live_reservation, batch_reservation = (
            self._build_reservation(judge_config, batch=False),
            self._build_reservation(judge_config, batch=True),
        )
        worker = self._workers[judge_config.name] = JudgeWorker(
            self._image_cache,
            self.run,
            self.trials,
            judge_config,
            self.judge_keys[judge_config.name],
            judge,
            self.budget,
            live_reservation,
            batch_reservation,
        )
        await asyncio.to_thread(judge.warm)
        try:
            await judge.prepare()
        except SeatStopped as error:
            worker.fatal_error = error
            self._report_fatal_error(worker)

    def _build_reservation(self, judge_config: Seat, *, batch: bool) -> CostReservation:
        protocol = self._protocol
        if protocol.budget_usd is None:
            return CostReservation(0.0)
        reservation = CostReservation(
            get_provider(judge_config).most_per_call(judge_config, protocol.canvas.size, protocol.question, batch=batch)
        )
        if usage := self._usage_totals.get(judge_config.name):
            reservation.observe_cost(usage.max_call_cost_usd)
        return reservation

    def _compute_committed_usd(self) -> float:
        """Return the run's spending so far, with outstanding batches at their maximum cost."""
        store, run = self.store, self.run
        assign_generation_costs(store, run.character, run.kind, run.id)
        committed_usd = sum_image_costs(get_generation_costs(store, run.id))
        for name, judge_config in self.judge_configs.items():
            if usage := self._usage_totals.get(name):
                committed_usd += (
                    usage.priced_usd
                    + usage.unpriced_calls * self._build_reservation(judge_config, batch=False).max_cost_usd
                )
            if submitted_keys := get_submitted_keys(votes.BatchJournal(store, run.id, name)):
                committed_usd += len(submitted_keys) * self._build_reservation(judge_config, batch=True).max_cost_usd
        return committed_usd
