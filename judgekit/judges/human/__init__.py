"""The provider of human judges, who answer asynchronously on the rating page."""

from collections.abc import Sequence
from typing import override

from judgekit.judges.base import BlindJudge, JudgeKind
from judgekit.records.judging import Seat


class HumanKind(JudgeKind):
    """The provider of `human/NAME` judges."""

    settings = frozenset({"concurrency"})
    is_person = True
    repeatable = False  # a person would remember the previous answer

    title = "A person"
    terms = "Free. They see the pictures, without their names."
    how_to_get = "Ask someone who has not seen your variants. They answer on a page, through `judgekit rate --as NAME`."
    examples = ("human/NAME",)

    @override
    def is_available(self) -> bool:
        return True

    @override
    def build(
        self, seat: Seat, references: Sequence[bytes] = (), others: Sequence[bytes] = (), panel: Sequence[Seat] = ()
    ) -> BlindJudge:
        raise TypeError(f"{seat.name} is a person, and answers through `judgekit rate`")
