"""Result types of `sweep` and `core`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from judgekit.records.trials import ImpactInterval

ColorAxis = Literal["saturation", "hue", "lightness"]


@dataclass(frozen=True)
class ThresholdBracket:
    """The interval in which one judge stops being sure of the character, in one direction.

    Amounts are in signed percent (degrees for hue).

    Attributes:
        same_to: The largest shift up to which the judge answered "same" and was sure.
        different_from: The shift from which it answered "different"; None if it never did within the range.
        confirmed: Whether new votes at the ends of the interval agreed.
        monotonic: False if the judge clearly answered "same" beyond the threshold.
        calls: The number of answers that the search used.
        contradictions: The amounts with an answer that contradicts the interval.
        unsure: The amounts that the judge passed without confidence. `same_to` stops before them.
        doubt_from: The shift from which it was unsure or answered "different". None if there is none within the range,
            and in a sweep by 0.2.0 or earlier.
    """

    judge: str
    same_to: float
    different_from: float | None
    confirmed: bool
    monotonic: bool
    calls: int
    contradictions: list[float] = field(default_factory=list)
    unsure: list[float] = field(default_factory=list)
    doubt_from: float | None = None

    @property
    def far_end(self) -> float | None:
        """Return the shift from which the judge no longer passed, or None."""
        return self.different_from if self.doubt_from is None else self.doubt_from


def find_first_doubt(brackets: Iterable[ThresholdBracket]) -> float | None:
    """Return the smallest shift from which one of the judges of `brackets` no longer passed, or None."""
    return min((bracket.far_end for bracket in brackets if bracket.far_end is not None), key=abs, default=None)


@dataclass(frozen=True)
class Tolerance:
    """The panel's recognition threshold for one element's color, along one axis in one direction.

    Amounts are in signed percent (degrees for hue), and colors are "#rrggbb".

    Attributes:
        limit: The end of the range that was searched.
        same_to: The shift up to which every judge answered "same" and was sure.
        different_from: The shift from which every judge answered "different"; None if there is none.
        summary: A description for the user: "same down to -12%, split from -12% to -19%, different beyond".
        same_color: The color at `same_to`.
        different_color: The color at `different_from`.
        brackets: The interval of each judge.
        filmstrip: (amount, trial id) pairs, in order of distance from the reference.
        screen: Whether this was a likeness check: fewer than two judges read the question.
        weak_control: Whether the run had a weak control; see `RunResult.weak_control`.
        at: When it was measured, as an ISO 8601 timestamp.
        stale: Whether the reference, the question or the element's region has changed since.
        failed_before: Its judges that had failed a control in an earlier run.
        doubt_from: The smallest shift from which a judge was unsure or answered "different"; None if there is none.
        dissents: The votes that contradict the range that the sweep measured. In the ledger, `same_to` is then reduced
            to exclude them.
    """

    element: str
    axis: ColorAxis
    limit: float
    same_to: float
    different_from: float | None
    summary: str
    reference_color: str
    same_color: str
    different_color: str | None
    brackets: list[ThresholdBracket]
    filmstrip: list[tuple[float, str]]
    run: str = ""
    screen: bool = False
    weak_control: bool = False
    at: str = ""
    stale: bool = False
    failed_before: list[str] = field(default_factory=list)
    doubt_from: float | None = None
    dissents: list[str] = field(default_factory=list)

    @property
    def is_confirmed(self) -> bool:
        """Return whether two or more judges have a bracket, and every bracket is confirmed."""
        return len(self.brackets) >= 2 and all(bracket.confirmed for bracket in self.brackets)

    @property
    def is_enforceable(self) -> bool:
        """Return whether new artwork may be flagged for exceeding this tolerance."""
        return not (self.screen or self.stale)


@dataclass(frozen=True)
class CombinationCost:
    """The impact of one combination of changes that `core` judged.

    Attributes:
        elements: The elements that were changed together.
        trial: The id of the trial that showed them.
        impact: The points of `percent_yes` that it lost, from 0 to 100.
        impact_interval: Its 95% interval.
    """

    elements: list[str]
    trial: str
    impact: float
    impact_interval: ImpactInterval


@dataclass(frozen=True)
class CoreResult:
    """The result of the search for the elements that can be removed together.

    Attributes:
        candidates: The elements that passed when changed alone.
        held: The elements that were left in place because of a decision.
        can_go: A largest set whose combined change was judged "same", with every judge sure.
        can_go_trial: The id of the trial that showed `can_go`.
        breaks: A smallest set whose combined change broke recognition; empty if none did.
        breaks_trial: The id of the trial that showed `breaks`.
        make_next: The variants that the user should combine in one image for the search to continue.
        failed_stacks: The stacks in the character file that were judged "different".
        doubted: A smallest set whose combined change left a judge unsure; empty if none did, or `breaks` is the limit.
        doubted_trial: The id of the trial that showed `doubted`.
        combinations: Every combination that was judged, lowest impact first.
    """

    summary: str
    candidates: list[str]
    held: list[str]
    can_go: list[str]
    can_go_trial: str | None
    breaks: list[str]
    breaks_trial: str | None
    contradictions: list[str] = field(default_factory=list)
    make_next: list[str] = field(default_factory=list)
    failed_stacks: list[str] = field(default_factory=list)
    doubted: list[str] = field(default_factory=list)
    doubted_trial: str | None = None
    combinations: list[CombinationCost] = field(default_factory=list)

    @property
    def result_trial_ids(self) -> list[str]:
        """Return the ids of the trials that showed `can_go`, `doubted` and `breaks`."""
        return [trial_id for trial_id in (self.can_go_trial, self.doubted_trial, self.breaks_trial) if trial_id]

    def get_trial_role(self, trial_id: str) -> str:
        """Return which result the trial with `trial_id` shows, as a phrase for the user; empty if none."""
        roles = {self.breaks_trial: "a step too far", self.doubted_trial: "the limit", self.can_go_trial: "the core"}
        return roles.get(trial_id, "")
