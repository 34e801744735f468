"""Selection of the current tolerances, and their reduction to exclude every shift that a judge doubted."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from judgekit.analysis.threshold_search import CONFIRMING_VOTE_MARGIN
from judgekit.records.formatting import format_axis_amount, join_names
from judgekit.records.identifiers import normalize_judge_name
from judgekit.records.search_results import ColorAxis, Tolerance
from judgekit.records.trials import Vote

type Direction = tuple[str, ColorAxis, bool]  # element, axis, and whether the shift is positive


@dataclass(frozen=True)
class ShiftVote:
    """A qualified judge's vote on a color shift of one element.

    Attributes:
        amounts: The nonzero shift on each axis, in signed percent (degrees for hue).
        run: The id of the run that the vote came from.
        passed_to: The shift up to which the judge passed in the same sweep; None outside a sweep.
    """

    element: str
    amounts: Mapping[ColorAxis, float]
    vote: Vote
    run: str
    reads_question: bool = True
    passed_to: float | None = None

    @property
    def is_pass(self) -> bool:
        """Return whether the vote is a sure "same"."""
        return self.vote.answer == "same" and self.vote.sure


def get_direction(tolerance: Tolerance) -> Direction:
    """Return the key under which tolerances replace each other."""
    return tolerance.element, tolerance.axis, tolerance.limit > 0


def select_current_tolerances(history: Sequence[Tolerance]) -> list[Tolerance]:
    """Return the best tolerance per direction in `history`, which is oldest first.

    Current outranks stale, then a panel a likeness check, then confirmed unconfirmed. The latest wins a tie.
    """

    def get_rank(tolerance: Tolerance) -> tuple[bool, bool, bool]:
        return tolerance.stale, tolerance.screen, not tolerance.is_confirmed

    best: dict[Direction, Tolerance] = {}
    for new in history:
        if get_rank(new) <= get_rank(best.setdefault(get_direction(new), new)):
            best[get_direction(new)] = new
    return list(best.values())


def select_sweep_dissents(replies: Sequence[ShiftVote], tolerances: Iterable[Tolerance]) -> list[ShiftVote]:
    """Return those of the sweeps' `replies` that are dissents and not isolated errors. `tolerances` are the sweeps'.

    A judge's replies on one shift are pooled over all sweeps. Its doubts must lead by CONFIRMING_VOTE_MARGIN, or at
    least tie at the far end of one of its brackets.
    """

    def make_key(judge: str, element: str, amounts: Mapping[ColorAxis, float]) -> tuple[object, ...]:
        return normalize_judge_name(judge), element, *amounts.items()

    keys = [make_key(reply.vote.judge, reply.element, reply.amounts) for reply in replies]
    margins = Counter[tuple[object, ...]]()
    for key, reply in zip(keys, replies, strict=True):
        margins[key] += 1 if reply.is_pass else -1
    far_ends = {
        make_key(bracket.judge, tolerance.element, {tolerance.axis: bracket.far_end})
        for tolerance in tolerances
        for bracket in tolerance.brackets
        if bracket.far_end is not None
    }
    return [
        reply
        for key, reply in zip(keys, replies, strict=True)
        if not reply.is_pass and margins[key] <= (0 if key in far_ends else -CONFIRMING_VOTE_MARGIN)
    ]


def apply_dissents(
    tolerances: Sequence[Tolerance], votes: Sequence[ShiftVote], shift_color: Callable[[str, ColorAxis, float], str]
) -> list[Tolerance]:
    """Return `tolerances`, one per direction, each reduced to exclude the `votes` inside it that are no pass.

    A vote on a shift along several axes counts against each, if all of them are inside their tolerances. A judge that
    does not read the question counts only against a likeness check. `shift_color(hex_color, axis, amount)` computes the
    new `same_color`.
    """
    current = {get_direction(tolerance): tolerance for tolerance in tolerances if not tolerance.stale}
    dissents: dict[Direction, list[ShiftVote]] = {}
    for vote in (vote for vote in votes if not vote.is_pass):
        distances = {(vote.element, axis, amount > 0): abs(amount) for axis, amount in vote.amounts.items()}
        if all(key in current and distance <= abs(current[key].same_to) for key, distance in distances.items()):
            for key in (key for key in distances if vote.reads_question or current[key].screen):
                dissents.setdefault(key, []).append(vote)
    return [
        _reduce_tolerance(tolerance, dissents[key], shift_color)
        if (key := get_direction(tolerance)) in dissents
        else tolerance
        for tolerance in tolerances
    ]


def _reduce_tolerance(
    tolerance: Tolerance, dissents: Sequence[ShiftVote], shift_color: Callable[[str, ColorAxis, float], str]
) -> Tolerance:
    """Return `tolerance` ending on its last judged shift before `dissents`, and within their judges' own brackets."""
    axis = tolerance.axis
    dissents = sorted(dissents, key=lambda dissent: (abs(dissent.amounts[axis]), dissent.vote.judge, dissent.run))
    doubt_from = dissents[0].amounts[axis]
    max_distance = min(abs(d.amounts[axis] if d.passed_to is None else d.passed_to) for d in dissents)
    same_to = max(
        (amount for amount, _ in tolerance.filmstrip if abs(amount) < abs(doubt_from) and abs(amount) <= max_distance),
        key=abs,
        default=0.0,
    )
    descriptions: dict[str, str] = {}  # of each judge's nearest dissent
    for dissent in dissents:
        descriptions.setdefault(dissent.vote.judge, _describe_dissent(dissent))
    return replace(
        tolerance,
        same_to=same_to,
        same_color=shift_color(tolerance.reference_color, axis, same_to),
        doubt_from=doubt_from,
        dissents=list(descriptions.values()),
        summary=f"reduced from {format_axis_amount(tolerance.same_to, axis)} to "
        f"{format_axis_amount(same_to, axis)}, because {join_names(descriptions.values())}",
    )


def _describe_dissent(dissent: ShiftVote) -> str:
    answer = "was unsure" if dissent.vote.answer == "same" else "said different"
    shift = " with ".join(f"{axis} {format_axis_amount(amount, axis)}" for axis, amount in dissent.amounts.items())
    return f"{dissent.vote.judge} {answer} at {shift} in {dissent.run}"
