"""The trials of a run in review order, each with its reasons for review."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from judgekit.records.formatting import join_names
from judgekit.records.results import RunResult
from judgekit.records.trials import EXPECTED_CONTROL_ANSWERS, Trial
from judgekit.report.display_labels import describe_doubt, format_verdict, is_unsure
from judgekit.store.location import find_store_directory

_VERDICT_ORDER = ("boundary", "different", "undecided", "incomplete", "same")


@dataclass(frozen=True)
class ColorLockPair:
    """A drifted trial, its color-locked rebuild, and what their verdicts imply."""

    supplied: Trial
    locked: Trial
    explanation: str


@dataclass(frozen=True)
class ReviewCase:
    """One trial as the review viewer presents it."""

    trial: Trial
    concerns: list[str]  # the reasons why a person should review it; empty if there are none
    color_lock: ColorLockPair | None

    @property
    def is_control(self) -> bool:
        """Return whether the trial is a control or a lookalike rather than a tested image."""
        return not self.trial.is_tested


def build_review_cases(result: RunResult) -> list[ReviewCase]:
    """Return one case for each trial, with the cases that have concerns first."""
    trials_by_variant = {trial.variant: trial for trial in result.trials}
    color_locks = {}
    for locked in result.trials:
        if locked.locks and (supplied := trials_by_variant.get(locked.locks)):
            color_locks[supplied.id] = color_locks[locked.id] = ColorLockPair(
                supplied, locked, _explain_color_lock(supplied, locked)
            )
    cases = [
        ReviewCase(trial, _list_concerns(trial, result, color_locks.get(trial.id)), color_locks.get(trial.id))
        for trial in result.trials
    ]
    return sorted(
        cases,
        key=lambda case: (
            *(not case.concerns, case.is_control, case.trial.passed_over),
            *(_VERDICT_ORDER.index(case.trial.verdict), case.trial.variant),
        ),
    )


def _list_concerns(trial: Trial, result: RunResult, color_lock: ColorLockPair | None) -> list[str]:
    if expected_answer := EXPECTED_CONTROL_ANSWERS.get(trial.role):
        failed_judges = [vote.judge for vote in trial.votes if vote.answer != expected_answer]
        return [f"This control was not passed by {join_names(failed_judges)}"] if failed_judges else []
    if trial.role == "lookalike":
        accepting_judges = [vote.judge for vote in trial.votes if vote.counted and vote.answer == "same"]
        return [f"A lookalike was accepted by {join_names(accepting_judges)}"] if accepting_judges else []
    if result.status == "invalid" or trial.passed_over:
        return []
    concerns = []
    # Unsure votes are the expected result in a sweep, and on an element that carries identity.
    is_doubt_expected = result.kind == "sweep" or any(
        finding.carries_identity and trial.variant in finding.changes for finding in result.measured
    )
    if trial.verdict == "boundary" or (is_unsure(trial) and not is_doubt_expected):
        concerns.append(describe_doubt(trial).capitalize())
    if trial.verdict == "undecided":
        concerns.append("Too few votes for a verdict")
    if trial.unsteady:
        concerns.append("Unsteady: a judge changed its answer when asked again")
    if trial.drift == "drifted" and trial.verdict in ("different", "boundary"):
        drifted_elements = join_names(trial.inspection.drifted_elements) or "something else"
        concerns.append(f"It did not pass, but {drifted_elements} had moved too")
    if concerns and color_lock and color_lock.supplied is trial:
        concerns[-1] += f"; its rebuild with colors locked counts instead ({format_verdict(color_lock.locked).lower()})"
    proportions = trial.inspection.proportions
    if proportions and (moved_limbs := [limb.name for limb in proportions.limbs if limb.moved]):
        concerns.append(f"Body proportions moved: {join_names(moved_limbs)}")
    return concerns


def _explain_color_lock(supplied: Trial, locked: Trial) -> str:
    colors = join_names(locked.locked_colors) or "the color"
    if {supplied.verdict, locked.verdict} & {"incomplete", "undecided"}:
        return f"Rebuilt with {colors} locked to the reference. The two pictures do not both have a verdict."
    before, after = (
        "in doubt" if describe_doubt(trial) else {"same": "passed", "different": "failed"}[trial.verdict]
        for trial in (supplied, locked)
    )
    conclusion = {
        ("failed", "passed"): "so the color is the likely cause",
        ("in doubt", "passed"): "so the color may have caused the doubt",
        ("passed", "passed"): "so the shift did no harm",
        ("failed", "failed"): "so the color alone does not explain it",
    }.get((before, after), "so the color's part is unclear")
    return f"{before.capitalize()} as supplied, {after} with {colors} locked, {conclusion}."


def build_store_arguments(result: RunResult) -> list[str]:
    """Return the `--runs` arguments that select this run's store; none for the default store."""
    store_directory = Path(result.database).parent
    return [] if store_directory.resolve() == find_store_directory().resolve() else ["--runs", str(store_directory)]


class DecideCommand:
    """Formats `judgekit decide` for a POSIX shell, in parts, so that decide.js can insert the choice and reason."""

    def __init__(self, result: RunResult) -> None:
        self._character, self._run, self._store_arguments = result.character, result.run, build_store_arguments(result)

    def format_parts(self, element: str, reason: str, trial_id: str) -> tuple[str, str, str]:
        """Return the text before `--keep --why`, the quoted `reason`, and the text after it."""
        positional_arguments, trailing_arguments = (
            [self._character, element],
            ["--trial", f"{self._run}/{trial_id}", *self._store_arguments],
        )
        if any(name.startswith("-") for name in positional_arguments):
            positional_arguments, trailing_arguments = [], [*trailing_arguments, "--", *positional_arguments]
        return (
            shlex.join(["judgekit", "decide", *positional_arguments]),
            shlex.quote(reason),
            shlex.join(trailing_arguments),
        )
