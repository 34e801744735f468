"""The result of a run, as returned to Python, printed as JSON and shown in the report."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from judgekit.records.drift_results import MetricDisagreement
from judgekit.records.ledger_entries import (
    Decision,
    Finding,
    LedgerDifference,
    Retraction,
    StackFinding,
)
from judgekit.records.search_results import CoreResult, Tolerance
from judgekit.records.serialization import ResultBase
from judgekit.records.trials import ImageRef, Trial

RunKind = Literal["run", "sweep", "core", "check", "compare"]
RunStatus = Literal["valid", "invalid", "incomplete"]
Disqualification = Literal["closing-control", "chance-agreement", "model-changed"]

LIKENESS_ONLY_WARNING = (
    "This was a likeness check: it measures how alike two pictures look, not whether it is still the same character, "
    "so it cannot say what must stay or can change. That takes a panel of two judges that read the question: people "
    "(judgekit rate --as NAME), or models (set OPENAI_API_KEY and ANTHROPIC_API_KEY, and add "
    "--judge openai/gpt-6.1-terra --judge anthropic/claude-sonnet-5-6)."
)


@dataclass(frozen=True)
class Proportion:
    """`count` out of `total`, with the 95% Wilson interval of that fraction from `low` to `high`."""

    count: int
    total: int
    low: float
    high: float


@dataclass(frozen=True)
class JudgeSummary:
    """One judge's qualification, behavior and cost in a run.

    Attributes:
        qualified: Whether it passed its controls, so that its votes count.
        controls_passed: The number of controls that it passed, out of `controls_asked`.
        waiting: Whether it has not yet answered a control.
        reads_question: False for a judge that only measures likeness.
        said_same: Its "same" votes, among its votes on variants and stacks.
        steady: Its repeats that matched its first answer.
        failures: The number of unreadable replies and errors.
        answered_as: The model names that the provider reported.
        cost_usd: None if the price is unknown.
        stopped: If the judge stopped early, the reason and how to fix it.
        knew_character: Whether a human rater already knew the character; None for a model.
        controls_asked: The number of controls that it was given: two, plus one for each that it failed before.
        failed_before: The number of controls that it failed in earlier runs on this character.
        abstained: Whether it failed to qualify only because its replies to a control were unreadable.
        disqualification: Why it does not qualify although it passed the opening controls: it failed one at the end,
            its repeated replies agreed no better than chance, or a model that answered no control gave its votes.
    """

    name: str
    model: str
    qualified: bool
    controls_passed: int
    waiting: bool
    reads_question: bool
    said_same: Proportion
    steady: Proportion
    refusals: int = 0
    failures: int = 0
    answered_as: list[str] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    reused_votes: int = 0
    stopped: str | None = None
    knew_character: bool | None = None
    is_person: bool = False
    controls_asked: int = 2
    failed_before: int = 0
    abstained: bool = False
    disqualification: Disqualification | None = None


@dataclass(frozen=True)
class Agreement:
    """Agreement among qualified judges on variants and stacks. A statistic is None where it is undefined.

    Attributes:
        unanimous: The trials on which all judges agreed.
        raw: The mean fraction of pairs of judges that agreed.
        alpha: Krippendorff's alpha.
        ac1: Gwet's AC1.
    """

    unanimous: Proportion
    raw: float | None
    alpha: float | None
    ac1: float | None


@dataclass(frozen=True)
class RunResult(ResultBase):
    """The complete result of one run.

    Attributes:
        run: The run's id.
        character: The character's ledger id, as `judgekit decide` takes it.
        name: The character's display name.
        database: The path of the store's database.
        report: The path of the HTML report.
        elements: The description of each element, by name.
        measured: The findings: empty in an invalid run, and provisional in an incomplete one.
        decisions: The current decision for each element.
        screen: Whether this was a likeness check: fewer than two qualified judges read the question.
        weak_control: Why the controls are a weak test, if they are: a judge accepted a lookalike, or the only
            control came from the bundled pool.
        instruction: The fixed text that models receive before the question.
        notices: Warnings for the user.
        invalid_attempts: Earlier invalid runs of this character.
        lens_notes: Rankings on which the color metrics disagree with each other or with the judges.
        cost_usd: None if any price is unknown.
        tolerances: The results of a sweep.
        core: The result of a core search.
        ledger_differs: The findings on which the ledger differs from this run.
        retractions: Each retraction, once for each trial of this run that it affects, with that `run` and `trial`.
    """

    run: str
    kind: RunKind
    status: RunStatus
    character: str
    name: str
    question: str
    seed: int
    started: str
    database: str
    report: str
    reference: ImageRef
    elements: dict[str, str]
    judges: list[JudgeSummary]
    trials: list[Trial]
    measured: list[Finding]
    stacks: list[StackFinding]
    decisions: list[Decision]
    agreement: Agreement
    screen: bool
    weak_control: str | None = None
    instruction: str = ""
    notices: list[str] = field(default_factory=list)
    invalid_attempts: list[str] = field(default_factory=list)
    lens_notes: list[MetricDisagreement] = field(default_factory=list)
    estimate_usd: float | None = None
    cost_usd: float | None = None
    tolerances: list[Tolerance] = field(default_factory=list)
    core: CoreResult | None = None
    ledger_differs: list[LedgerDifference] = field(default_factory=list)
    retractions: list[Retraction] = field(default_factory=list)


@dataclass(frozen=True)
class RunSummary(ResultBase):
    """One row in the list of runs. `run` is the run's id, and `trials` is the number of its trials."""

    run: str
    character: str
    kind: RunKind
    status: RunStatus
    started: str
    trials: int


def sum_costs_usd(costs: Iterable[float | None]) -> float | None:
    """Return the sum of `costs`, or None if any of them is unknown."""
    all_costs = list(costs)
    return None if None in all_costs else sum(cost or 0.0 for cost in all_costs)
