"""The `core` command: search for the largest set of elements that pass alone and can also change together."""

from collections.abc import Sequence
from pathlib import Path

from judgekit.analysis import subset_search
from judgekit.analysis.findings import compute_findings, pair_with_rebuilds
from judgekit.analysis.ledgers import select_current_decisions
from judgekit.analysis.verdicts import compute_verdict
from judgekit.engine import generation
from judgekit.engine.blinded_image_cache import open_image_cache
from judgekit.engine.experiment_config import read_experiment_config
from judgekit.engine.options import RunOptions
from judgekit.engine.run_lifecycle import open_run, register_run_character
from judgekit.engine.runner import Engine
from judgekit.engine.trial_builder import build_pending_trials
from judgekit.records.judging import VOTE_ANSWERS
from judgekit.records.ledger_entries import PASSING_FINDINGS
from judgekit.records.results import RunResult
from judgekit.records.search_results import CoreResult
from judgekit.records.trials import Trial
from judgekit.report.display_labels import format_inline_label
from judgekit.store import runs
from judgekit.store.database import load_record
from judgekit.store.history.character_history import CharacterHistory
from judgekit.store.history.judge_replies import get_final_answer
from judgekit.store.ledgers import get_decision_history
from judgekit.store.votes import JudgeRequest
from judgekit.variants.recipes import Recipe, combine_recipes, describe_recipe_conflict
from judgekit.workflows.report_refresh import publish_report_if_stale
from judgekit.workflows.run import TrialSet, build_run_identity, build_trial_set, judge_with_color_locks


async def find_identity_core(path: Path, options: RunOptions, *, hold_kept: bool = False) -> RunResult:
    """Judge each variant, then search the combinations, and return the run.

    With `hold_kept`, elements with a "keep" decision stay unchanged.
    """
    config = read_experiment_config(path, options)
    with open_image_cache(config, options) as image_cache:
        config.require_model_judges("core")
        trial_set = await build_trial_set(config, image_cache, generate=True)
        register_run_character(config, image_cache)
        decisions = select_current_decisions(get_decision_history(image_cache.store, config.character.id))
        held_elements = sorted(decision.element for decision in decisions if hold_kept and decision.decision == "keep")
        async with open_run(
            config, image_cache, trial_set.controls, options, "core", [build_run_identity(trial_set), held_elements]
        ) as engine:
            engine.report_max_cost(
                len(trial_set.pending_trials) + subset_search.get_max_rounds(len(config.character.elements))
            )
            await judge_with_color_locks(engine, trial_set.pending_trials)  # reuses the cached votes of `run`
            unrendered_elements = [*trial_set.missing_elements, *engine.inspector.unchanged_elements]
            search = _CoreSearch(engine, trial_set, held_elements, unrendered_elements)
            core_result = (search.get_stored_result() or await search.run_search()) if trial_set.is_complete else None
            return publish_report_if_stale(
                image_cache.store,
                await engine.finish_run(
                    all_proposed=core_result is not None, unrendered_elements=unrendered_elements, core=core_result
                ),
            )


class _CoreSearch:
    """The state of one subset search, which builds and judges one combination of variants at a time."""

    def __init__(
        self, engine: Engine, trial_set: TrialSet, held_elements: list[str], unrendered_elements: list[str]
    ) -> None:
        self._engine = engine
        self._config = engine.config
        self._image_cache = engine.image_cache
        self._held_elements = held_elements
        self._recipes = {
            pending_trial.trial.variant: pending_trial.recipe
            for pending_trial in trial_set.variants
            if pending_trial.recipe
        }
        character_history = CharacterHistory(self._image_cache.store, engine.run.character)
        vote_counts = character_history.get_vote_counts(runs.get_run(character_history.store, engine.run.id))
        self._retracted_reply_ids = character_history.retracted_reply_ids
        has_later_retraction = any(row.retraction.at > engine.run.started for row in character_history.retractions)
        self._retracted_combinations = [
            trial.elements
            for trial in vote_counts.trials
            if has_later_retraction and any(vote.retracted for vote in (*trial.votes, *trial.repeats))
        ]
        self._variant_trials = [
            trial for trial in vote_counts.trials if (trial.locks or trial.variant) in self._recipes
        ]
        run_findings = compute_findings(
            self._config.character.elements, self._variant_trials, vote_counts.question_readers, unrendered_elements
        )
        # An element that failed in an earlier run does not pass, whatever its current variants are.
        failing_elements = character_history.get_failing_elements(vote_counts)
        findings_by_element = {row.element: failing_elements.get(row.element, row.finding) for row in run_findings}
        passing_elements = [element for element, finding in findings_by_element.items() if finding in PASSING_FINDINGS]
        self._recipes_by_element = {
            element: self._select_representative_recipe(element)
            for element in passing_elements
            if element not in held_elements
        }
        self._trial_ids_by_subset: dict[frozenset[str], str] = {}
        self._exclusions = [
            f"{element} ({format_inline_label(finding)})"
            for element, finding in findings_by_element.items()
            if element not in passing_elements
        ]
        self._is_generator_stopped = False

    async def run_search(self) -> CoreResult | None:
        """Return the search result, or None if a vote or a generated image is still pending."""
        if not self._engine.get_qualified_judges() or any(
            trial_id.verdict == "incomplete" for trial_id in self._variant_trials
        ):
            return None
        elements, requested_variants = list(self._recipes_by_element), []
        history: list[tuple[frozenset[str], subset_search.RoundVerdict]] = []
        while subset := subset_search.select_next_subset(elements, history):
            recipes = [self._recipes_by_element[element] for element in elements if element in subset]
            trial_id = self._trial_ids_by_subset.get(subset) or await self._get_combination_trial_id(recipes)
            if self._is_generator_stopped:
                return None
            if trial_id is None:
                requested_variants = [recipe.name for recipe in recipes]
                break
            self._trial_ids_by_subset[subset] = trial_id
            verdict = await self._judge_trial(trial_id, sum(tested_subset == subset for tested_subset, _ in history))
            if verdict == "incomplete":
                return None
            history.append((subset, verdict))
        search_result = subset_search.summarize_subset_search(elements, history)
        sentences = [
            search_result.summary if history or not requested_variants else "Finished pictures cannot be combined.",
            *(
                self._describe_color_only_change(self._recipes_by_element[element])
                for element in search_result.removable_elements
            ),
            _format_image_request(requested_variants, [self._recipes[name].elements[0] for name in requested_variants]),
            f"Left as they are, since they did not pass alone: {', '.join(self._exclusions)}." * bool(self._exclusions),
        ]
        return CoreResult(
            " ".join(filter(None, sentences)),
            elements,
            self._held_elements,
            search_result.removable_elements,
            self._trial_ids_by_subset.get(frozenset(search_result.removable_elements)),
            search_result.breaking_elements,
            self._trial_ids_by_subset.get(frozenset(search_result.breaking_elements)),
            search_result.contradictions,
            requested_variants,
            doubted=search_result.doubted_elements,
            doubted_trial=self._trial_ids_by_subset.get(frozenset(search_result.doubted_elements)),
        )

    def get_stored_result(self) -> CoreResult | None:
        """Return the run's finished result, unless its candidates have changed or lost a vote since it started.

        A finished search is not replayed: a newer search method would choose other combinations, and pay for them.
        """
        if not (stored := self._engine.run.outcome.get("core")):
            return None
        result = load_record(CoreResult, stored)
        has_retraction = any(set(elements) <= set(result.candidates) for elements in self._retracted_combinations)
        return result if result.candidates == list(self._recipes_by_element) and not has_retraction else None

    @staticmethod
    def _describe_color_only_change(recipe: Recipe) -> str:
        if recipe.change != "color":
            return ""
        return f"For {recipe.elements[0]}, only this much was tried: {recipe.description or recipe.name}."

    def _select_representative_recipe(self, element: str) -> Recipe:
        """Select the variant that represents `element`, preferring combinable, drift-free and larger changes."""
        element_trials = [
            trial
            for trial, _ in pair_with_rebuilds(self._variant_trials)
            if trial.role == "variant" and trial.elements == [element]
        ]

        def get_sort_key(trial: Trial) -> tuple[bool, bool, bool, bool, int]:
            recipe = self._recipes[trial.variant]
            change_rank = ("removed", "replaced", "color").index(trial.change or "replaced")
            is_retracted = any(vote.retracted for vote in trial.votes)
            return is_retracted, bool(recipe.image), trial.drift == "drifted", bool(recipe.edits), change_rank

        return self._recipes[min(element_trials, key=get_sort_key).variant]

    async def _get_combination_trial_id(self, recipes: Sequence[Recipe]) -> str | None:
        """Return the ID of the trial that combines `recipes`, built on demand; None if the user must supply it."""
        elements = {recipe.elements[0] for recipe in recipes}
        if len(recipes) == 1:
            return self._get_counted_trial_id(recipes[0].name)
        if describe_recipe_conflict(recipes):
            supplied_stacks = (
                recipe
                for recipe in self._recipes.values()
                if recipe.role == "stack" and recipe.image and not recipe.rebuilds
            )
            return next(
                (
                    self._get_counted_trial_id(stack.name)
                    for stack in supplied_stacks
                    if set(stack.elements) == elements
                ),
                None,
            )
        recipe = combine_recipes(
            " + ".join(recipe.name for recipe in recipes), self._config.character.location, recipes
        )
        if recipe.edits:
            jobs = await generation.plan_generation_jobs(self._config, [recipe])
            self._is_generator_stopped = not await generation.generate_images(
                self._config, self._image_cache, jobs, self._engine.budget
            )
            pending_trials = await generation.build_generated_trials(
                self._config, self._image_cache, jobs, self._engine.controls
            )
        else:
            pending_trials = await build_pending_trials(self._config, self._image_cache, [recipe])
        self._config.errors.raise_if_any()
        await judge_with_color_locks(self._engine, pending_trials)
        return self._get_counted_trial_id(recipe.name) if pending_trials else None

    def _get_counted_trial_id(self, variant: str) -> str:
        pairs = pair_with_rebuilds(list(self._engine.trials.values()))
        return next(counted_trial.id for original, counted_trial in pairs if original.variant == variant)

    async def _judge_trial(self, trial_id: str, repeat: int) -> subset_search.RoundVerdict:
        """Return the verdict of round `repeat`, whose votes add to earlier rounds. Judges that refused are skipped."""
        first_responses = self._engine.get_responses()
        judges = [
            judge
            for judge in self._engine.get_qualified_judges()
            if get_final_answer(first_responses[JudgeRequest(trial_id, judge)]) != "refused"
        ]
        responses = await self._engine.run_round([JudgeRequest(trial_id, judge, repeat) for judge in judges], {})
        responses_by_judge = {judge: responses[JudgeRequest(trial_id, judge, repeat)] for judge in judges}
        responses_by_judge = {
            judge: response
            for judge, response in responses_by_judge.items()
            if response.reply_id not in self._retracted_reply_ids
        }
        verdict = compute_verdict(
            {judge: get_final_answer(response) for judge, response in responses_by_judge.items()},
            self._engine.get_qualifications(),
        )
        return subset_search.classify_round(
            verdict,
            [response.is_confident for response in responses_by_judge.values() if response.answer in VOTE_ANSWERS],
        )


def _format_image_request(variants: list[str], elements: list[str]) -> str:
    if not variants:
        return ""
    changes = ", ".join(f'"{element}"' for element in elements)
    return (
        f"Make this picture next: {' + '.join(variants)} together. "
        f"Add it as a stack with your `image` and changes = [{changes}], then run this again."
    )
