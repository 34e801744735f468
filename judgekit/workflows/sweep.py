"""The `sweep` command: find how far an element's color can shift before each judge doubts the character."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from judgekit.analysis import doubt_search, threshold_search
from judgekit.analysis.doubt_search import ProbeReply
from judgekit.engine.blinded_image_cache import BlindedImageCache, open_image_cache
from judgekit.engine.duplicate_validation import prepare_controls
from judgekit.engine.experiment_config import ExperimentConfig, read_experiment_config
from judgekit.engine.options import RunOptions
from judgekit.engine.run_lifecycle import open_run
from judgekit.engine.runner import Engine
from judgekit.engine.trial_builder import build_pending_trials
from judgekit.imaging.color import to_hex
from judgekit.records.errors import format_suggestion, make_input_error
from judgekit.records.formatting import format_axis_amount
from judgekit.records.judging import VOTE_ANSWERS
from judgekit.records.results import RunResult
from judgekit.records.search_results import ColorAxis, Tolerance, find_first_doubt
from judgekit.store.database import load_records
from judgekit.store.history import image_digests
from judgekit.store.votes import JudgeRequest, RecordedResponse
from judgekit.variants.gamut import MAX_SHIFT_BY_AXIS, GamutRange, RegionSample, shift_hex_color, to_shift_arguments
from judgekit.variants.recipes import ColorShiftStep, Recipe
from judgekit.vision.color.dominant_color import find_dominant_color
from judgekit.workflows.report_refresh import publish_report_if_stale


@dataclass
class _SweepDirection:
    """The search state for one sign of one color axis. Distances are in degrees for hue, and otherwise in percent."""

    element: str
    axis: ColorAxis
    sign: int
    gamut_range: GamutRange
    histories: dict[str, list[ProbeReply]] = field(default_factory=dict)  # by judge
    trial_ids: dict[int, str] = field(default_factory=dict)  # by distance

    def record_response(self, judge: str, distance: int, response: RecordedResponse) -> None:
        is_same = response.answer == "same" if response.answer in VOTE_ANSWERS else None
        self.histories[judge].append(ProbeReply(distance, is_same, response.is_confident))

    def select_next_probe(self, judge: str) -> int | None:
        return doubt_search.select_next_probe(
            self.histories.setdefault(judge, []), self.gamut_range.max_distance, self.gamut_range.min_distance
        )

    def build_shift(self, amount: float) -> ColorShiftStep:
        return ColorShiftStep(self.element, **to_shift_arguments(self.axis, amount))

    def build_recipe(self, config: ExperimentConfig, distance: int) -> Recipe:
        shift = self.build_shift(self.sign * distance)
        name = f"{self.element}.{self.axis}{self.sign * distance:+d}"
        location = config.character.location.child("elements", self.element)
        return Recipe(name, location, [self.element], change="color", description=str(shift), shifts=(shift,))

    def compute_tolerance(self, sample: RegionSample, reference_color: str) -> Tolerance:
        max_distance = self.gamut_range.max_distance
        limit = self.sign * self.gamut_range.max_distance
        brackets = [
            doubt_search.compute_bracket(judge, history, max_distance, self.sign, self.gamut_range.min_distance)
            for judge, history in self.histories.items()
            if any(reply.is_same is not None for reply in history)
        ]
        same_to, different_from, summary = (
            threshold_search.compute_panel_threshold(brackets, self.axis, limit)
            if len(brackets) >= 2
            else (0, None, "not measured: fewer than two judges would answer")
        )
        far_end = different_from or find_first_doubt(bracket for bracket in brackets if bracket.unsure)
        chroma_loss = sample.describe_chroma_loss(self.build_shift(far_end)) if far_end else ""
        return Tolerance(
            self.element,
            self.axis,
            limit,
            same_to,
            different_from,
            f"{summary}; {chroma_loss}" if chroma_loss else summary,
            reference_color,
            shift_hex_color(reference_color, self.axis, same_to),
            None if different_from is None else shift_hex_color(reference_color, self.axis, different_from),
            brackets,
            [(self.sign * distance, trial_id) for distance, trial_id in sorted(self.trial_ids.items())],
        )


async def sweep_element_color(path: Path, element: str, axes: Sequence[ColorAxis], options: RunOptions) -> RunResult:
    """Search both directions of each of `axes` (default: all), and return the run with its tolerances."""
    config = read_experiment_config(path, options)
    with open_image_cache(config, options) as image_cache:
        config.require_model_judges("sweep")
        with config.errors.capture_errors(config.character.location.file, f"elements.{element}"):
            sample = _sample_region(config, element)
        controls = await prepare_controls(config, image_cache)
        directions = _build_directions(config, image_cache, element, axes or list(MAX_SHIFT_BY_AXIS), sample)
        region_digest = image_digests.cache_region_digest(image_cache.store, config.artwork, element)
        identity = [
            region_digest,
            [
                [direction.axis, direction.sign, direction.gamut_range.min_distance, direction.gamut_range.max_distance]
                for direction in directions
            ],
        ]
        async with open_run(config, image_cache, controls, options, "sweep", identity, element) as engine:
            engine.report_max_cost(
                sum(doubt_search.get_max_calls(direction.gamut_range.max_distance) for direction in directions)
            )
            await engine.judge_trials(controls.pending_trials)
            # A finished sweep is not replayed: a newer search method would choose other probes, and pay for them.
            tolerances = load_records(Tolerance, engine.run.outcome.get("tolerances", []))
            if not tolerances and await _run_searches(engine, directions):
                dominant_color = find_dominant_color(config.artwork.reference, config.artwork.get_region_mask(element))
                tolerances = [direction.compute_tolerance(sample, to_hex(dominant_color)) for direction in directions]
            return publish_report_if_stale(
                image_cache.store,
                await engine.finish_run(all_proposed=bool(tolerances), tolerances=tolerances, region=region_digest),
            )


def _sample_region(config: ExperimentConfig, element: str) -> RegionSample:
    elements = config.character.elements
    if element not in elements:
        raise make_input_error(f"there is no such element.{format_suggestion(element, elements)}")
    if not (elements[element].region or elements[element].layers):
        raise make_input_error("needs a `region` or `layers`, so that its color can be moved")
    return RegionSample(config.artwork.reference, config.artwork.get_region_mask(element))


def _build_directions(
    config: ExperimentConfig,
    image_cache: BlindedImageCache,
    element: str,
    axes: Sequence[ColorAxis],
    sample: RegionSample,
) -> list[_SweepDirection]:
    directions = []
    for axis in dict.fromkeys(axes):
        for sign, direction_label in ((-1, "down"), (1, "up")):
            gamut_range = sample.compute_gamut_range(axis, sign, threshold_search.GRID_STEP)
            if gamut_range is None:
                image_cache.warnings.add(
                    f"The {axis} of {element} cannot visibly go {direction_label} on a monitor, "
                    f"so that was not searched."
                )
                continue
            if gamut_range.max_distance < MAX_SHIFT_BY_AXIS[axis]:
                image_cache.warnings.add(
                    f"A monitor can show the {axis} of {element} only {direction_label} to "
                    f"{format_axis_amount(sign * gamut_range.max_distance, axis)}."
                )
            directions.append(_SweepDirection(element, axis, sign, gamut_range))
    if not directions:
        raise make_input_error(
            " ".join(image_cache.warnings.messages), config.character.location.file, f"elements.{element}"
        )
    return directions


async def _run_searches(engine: Engine, directions: list[_SweepDirection]) -> bool:
    """Advance all judges and directions one round at a time, and return whether every search finished."""
    judges = engine.get_qualified_judges()
    is_finished = bool(judges)
    while probes := [
        (direction, judge, distance)
        for direction in directions
        for judge in judges
        if (distance := direction.select_next_probe(judge))
    ]:
        new_probes = {
            direction.build_recipe(engine.config, distance).name: (direction, distance)
            for direction, _, distance in probes
            if distance not in direction.trial_ids
        }
        pending_trials = await build_pending_trials(
            engine.config,
            engine.image_cache,
            [direction.build_recipe(engine.config, distance) for direction, distance in new_probes.values()],
        )
        engine.config.errors.raise_if_any()
        trials_by_id = engine.add_trials(pending_trials)
        for (direction, distance), trial_id in zip(new_probes.values(), trials_by_id, strict=True):
            direction.trial_ids[distance] = trial_id
        requests = [
            JudgeRequest(
                direction.trial_ids[distance],
                judge,
                sum(reply.distance == distance for reply in direction.histories[judge]),
            )
            for direction, judge, distance in probes
        ]
        responses = await engine.run_round(requests, trials_by_id)
        for (direction, judge, distance), request in zip(probes, requests, strict=True):
            if responses[request].is_final:
                direction.record_response(judge, distance, responses[request])
            else:
                judges, is_finished = [other for other in judges if other != judge], False
    return is_finished
