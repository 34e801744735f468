"""Trials, their images and their votes."""

from dataclasses import dataclass, field
from typing import Literal

from judgekit.records.drift_results import DriftInspection, DriftStatus
from judgekit.records.geometry import Box
from judgekit.records.judging import VOTE_ANSWERS, Answer

TrialRole = Literal["variant", "stack", "unrelated", "known-same", "lookalike"]
ChangeKind = Literal["removed", "replaced", "color"]
Verdict = Literal["same", "different", "boundary", "incomplete", "undecided"]
type ImpactInterval = tuple[float, float]  # the 95% interval of an impact: low, high

EXPECTED_CONTROL_ANSWERS: dict[TrialRole, Answer] = {"unrelated": "different", "known-same": "same"}


@dataclass(frozen=True)
class Vote:
    """One judge's vote on one trial, or one of the replies that the vote combines.

    Attributes:
        repeat: 0 for the first answer, and higher for repeated ones.
        counted: Whether the judge qualified on its controls.
        reused: Whether the answer was cached from an earlier run.
        score: A local judge's score, from 0 at its floor to 1 at its ceiling.
        sure: Whether the judge was confident.
        retracted: Whether it was retracted. Its run still shows it, but the ledger does not count it.
        run: The run that it came from. Set in the ledger, where an image's votes can come from several runs.
        percent_yes: How many of 100 careful viewers would answer yes, by the judge's estimate.
        impact: The points of `percent_yes` lost, where the judge's known-same control is 0 and its unrelated one 100.
        reply_count: The number of replies that the vote combines.
        confirmed: Whether the replies suffice at the noise that the judge has shown.
        coarse: Whether `percent_yes` was derived from the answer and certainty, because the judge gave none.
        control_floor: The judge's `percent_yes` on the unrelated control; None without an `impact`.
        control_ceiling: Its `percent_yes` on the known-same control.
        reply_deviation: The sample standard deviation of `percent_yes` over the combined replies.
    """

    judge: str
    answer: Answer
    reason: str = ""
    repeat: int = 0
    counted: bool = True
    reused: bool = False
    score: float | None = None
    sure: bool = True
    retracted: bool = False
    run: str = ""
    percent_yes: float | None = None
    impact: float | None = None
    reply_count: int = 1
    confirmed: bool = True
    coarse: bool = False
    control_floor: float | None = None
    control_ceiling: float | None = None
    reply_deviation: float = 0.0

    @property
    def is_counted_vote(self) -> bool:
        """Return whether this is a "same" or "different" answer from a qualified judge."""
        return self.counted and self.answer in VOTE_ANSWERS


@dataclass(frozen=True)
class ImageRef:
    """A reference to a blinded image in the store, and to its source.

    Attributes:
        image: The content hash of the exact bytes that were sent.
        box: The position of the source image on the canvas: left, top, right, bottom in pixels.
        source: The user's file name, if the image came from a file.
        removed: The kinds of metadata that were removed from the file.
        side: The longer side in pixels, before the image was placed on the canvas.
        mask: The stored alpha channel, if the image had transparency.
        origin: Identifies the same source on a different canvas; empty in older stores.
    """

    image: str
    box: Box
    source: str = ""
    removed: list[str] = field(default_factory=list)
    side: int = 1024
    mask: str = ""
    origin: str = ""

    @property
    def identity(self) -> str:
        """Return the key by which votes on this image are aggregated."""
        return self.origin or self.image


@dataclass(frozen=True)
class Trial:
    """One image shown to the judges beside the reference, with its votes and verdict.

    Attributes:
        variant: A variant's name ("hairstyle.short"), a stack's name, or a control's label.
        elements: The elements that were changed intentionally.
        locks: The variant that this trial rebuilds with corrected colors.
        locked_colors: The elements whose color was corrected.
        inspection: The drift measurements of the image.
        drift: Whether anything else changed unintentionally.
        votes: Each judge's vote, which combines its replies. On a control or in a sweep, its first reply.
        repeats: The replies after each judge's first.
        unsteady: Whether a counted judge gave both answers.
        unsure: Whether it passed with a vote unsure, or failed with a vote unconfirmed or none sure.
        passed_over: Whether a sweep needed fewer than two judges' answers here, so that no verdict is missing.
        impact: The mean impact of the counted votes, from 0 to 100; None for a control, or without votes.
        impact_interval: Its 95% interval.
        replies: Every individual reply: each judge's first, and then `repeats`.
    """

    id: str
    role: TrialRole
    variant: str
    picture: ImageRef
    elements: list[str] = field(default_factory=list)
    change: ChangeKind | None = None
    description: str = ""
    locks: str | None = None
    locked_colors: list[str] = field(default_factory=list)
    inspection: DriftInspection = field(default_factory=DriftInspection)
    drift: DriftStatus = "not-checked"
    verdict: Verdict = "incomplete"
    votes: list[Vote] = field(default_factory=list)
    repeats: list[Vote] = field(default_factory=list)
    unsteady: bool = False
    unsure: bool = False
    passed_over: bool = False
    impact: float | None = None
    impact_interval: ImpactInterval | None = None
    replies: list[Vote] = field(default_factory=list)

    @property
    def is_tested(self) -> bool:
        """Return whether this is a variant or a stack, as opposed to a control or a lookalike."""
        return self.role in ("variant", "stack")
