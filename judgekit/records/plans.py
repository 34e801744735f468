"""The results of `plan` and `init`."""

from dataclasses import dataclass, field
from typing import Literal

from judgekit.records.drift_results import DriftStatus
from judgekit.records.serialization import ResultBase
from judgekit.records.trials import TrialRole


@dataclass(frozen=True)
class PlannedTrial:
    """One trial that a run would show.

    Attributes:
        made: The origin of the image, or what is still needed to obtain it.
        prompt: The prompt for an image generator, if the image needs one.
    """

    role: TrialRole
    variant: str
    description: str
    made: Literal["supplied", "built", "generated", "to-generate", "to-supply"]
    prompt: str | None = None
    drift: DriftStatus = "not-checked"
    drift_notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class PlannedJudge:
    """The expected usage of one judge.

    Attributes:
        calls: The least number of requests: what the run sends if every image is a sure pass.
        reused: The number of answers available from earlier runs.
        estimate_usd: The cost of `calls`; None if the price is unknown.
        missing_key: A warning, if the judge's API key is not set.
        max_calls: The number of requests if every vote takes the most replies to confirm.
        max_usd: The cost of `max_calls`; None if the price is unknown.
    """

    name: str
    model: str
    calls: int
    reused: int
    estimate_usd: float | None
    missing_key: str | None
    max_calls: int = 0
    max_usd: float | None = None


@dataclass(frozen=True)
class Plan(ResultBase):
    """The result of `plan`: what a run would show and cost.

    Attributes:
        character: The character's ledger id.
        generation_usd: The estimated cost of generating images; None if the price is unknown.
        estimate_usd: The least total cost; None if any price is unknown.
        notices: Warnings for the user.
        sheets: The paths of the contact sheets that were written.
        max_usd: The total cost if every vote takes the most replies to confirm; None if any price is unknown.
    """

    character: str
    name: str
    question: str
    judges: list[PlannedJudge]
    trials: list[PlannedTrial]
    generation_usd: float | None
    estimate_usd: float | None
    budget_usd: float | None
    notices: list[str]
    sheets: list[str]
    max_usd: float | None = None


@dataclass(frozen=True)
class ScaffoldResult(ResultBase):
    """The result of `init`.

    Attributes:
        protocol: The path of the protocol file.
        character: The path of the character file.
        screen: Whether the panel can only perform a likeness check.
        notices: Warnings for the user.
    """

    protocol: str
    character: str
    judges: list[str]
    screen: bool
    notices: list[str]
