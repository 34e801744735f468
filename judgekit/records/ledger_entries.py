"""The entries of the two ledgers, and their history."""

from dataclasses import dataclass, field
from typing import Literal

from judgekit.records.drift_results import DriftStatus
from judgekit.records.search_results import Tolerance
from judgekit.records.serialization import ResultBase
from judgekit.records.trials import ChangeKind, ImageRef, ImpactInterval, Verdict, Vote

FindingName = Literal[
    "essential",
    "detected",
    "boundary",
    "implicated",
    "confounded",
    "untested",
    "not-detected",
    "tolerant",
    "droppable",
]

IDENTITY_IMPACT = 10  # points; twice the standard deviation of one reply's `percent_yes`
PASSING_FINDINGS: tuple[FindingName, ...] = ("not-detected", "tolerant", "droppable")


@dataclass(frozen=True)
class Evidence:
    """One image that supports a finding, with the votes that count for it.

    Attributes:
        run: The latest run that showed this image.
        trial: The trial's id in that run.
        locks: The variant that this image rebuilds with corrected colors.
        unsure: Whether it passed although a judge was unsure.
        screen: Whether this was a likeness check: fewer than two qualified judges read the question.
        retired: Whether the variant is no longer in the character file. It still counts.
    """

    variant: str
    run: str
    trial: str
    picture: ImageRef
    verdict: Verdict
    votes: list[Vote]
    change: ChangeKind | None = None
    description: str = ""
    drift: DriftStatus = "not-checked"
    locks: str | None = None
    unsure: bool = False
    screen: bool = False
    retired: bool = False
    impact: float | None = None
    impact_interval: ImpactInterval | None = None


@dataclass(frozen=True)
class Finding:
    """What the votes show about one element.

    Attributes:
        finding: The classification, such as "essential" or "droppable".
        changes: The variants that were tested.
        trials: The ids of the trials in `run`. `evidence` covers all runs.
        drift: Whether other elements changed unintentionally.
        weak_control: Whether a supporting run had a weak control; see `RunResult.weak_control`.
        screen: Whether this was a likeness check: fewer than two qualified judges read the question.
        stale: Whether the reference, the question, the element's region or a variant's recipe has changed since.
        retired: Whether the element is no longer in the character file.
        failed_before: Its judges that had failed a control in an earlier run.
        impact: The impact of its strongest unconfounded variant, from 0 to 100; None if it has none.
        impact_interval: Its 95% interval.
        rank: Its position by impact, where 1 has the most; None if it is not comparable with the others.
    """

    element: str
    finding: FindingName
    changes: list[str]
    trials: list[str]
    drift: DriftStatus
    weak_control: bool = False
    screen: bool = False
    run: str = ""
    at: str = ""
    stale: bool = False
    retired: bool = False
    failed_before: list[str] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    impact: float | None = None
    impact_interval: ImpactInterval | None = None
    rank: int | None = None

    @property
    def carries_identity(self) -> bool:
        """Return whether a panel's finding is `boundary` with its whole impact interval above IDENTITY_IMPACT."""
        is_above = self.impact_interval is not None and self.impact_interval[0] > IDENTITY_IMPACT
        return self.finding == "boundary" and is_above and not self.screen

    @property
    def strongest_evidence(self) -> Evidence | None:
        """Return the image that the element's impact comes from."""
        matches = (
            item
            for item in self.evidence
            if item.variant in self.changes
            and (item.impact, item.impact_interval) == (self.impact, self.impact_interval)
        )
        return None if self.impact is None else next(matches, None)


@dataclass(frozen=True)
class StackFinding:
    """The verdict on one stack of changes. Fields shared with `Finding` have the same meaning.

    Attributes:
        elements: The elements that the stack changes.
        retired: Whether the stack, or a variant that `core` put in it, is no longer in the character file.
        unsure: Whether it passed although a judge was unsure.
    """

    stack: str
    elements: list[str]
    verdict: Verdict
    trials: list[str]
    drift: DriftStatus
    weak_control: bool = False
    screen: bool = False
    run: str = ""
    at: str = ""
    stale: bool = False
    retired: bool = False
    unsure: bool = False
    failed_before: list[str] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    impact: float | None = None
    impact_interval: ImpactInterval | None = None


@dataclass(frozen=True)
class LedgerDifference:
    """A difference between one run's result and the ledger, which aggregates all runs.

    Attributes:
        subject: The name of an element or a stack.
        here: The finding, or the stack's verdict, in this run.
        ledger: The finding or verdict in the ledger.
        why: The explanation, in complete sentences.
        evidence: The ledger's evidence.
        carries_identity: `Finding.carries_identity` of the ledger's finding.
    """

    subject: str
    is_stack: bool
    here: str
    ledger: str
    why: str
    evidence: list[Evidence] = field(default_factory=list)
    carries_identity: bool = False


@dataclass(frozen=True)
class LedgerRevision:
    """One change to the measured ledger.

    Attributes:
        subject: The name of an element or a stack.
        before: The previous finding, or stack verdict; None for the first entry.
        after: The new finding or verdict.
        why: The explanation, in complete sentences.
        judges: The judges whose votes were added or removed.
        run: The run that caused the change; empty for a retraction.
    """

    subject: str
    is_stack: bool
    before: str | None
    after: str
    why: str
    judges: list[str]
    run: str
    at: str


@dataclass(frozen=True)
class Retraction(ResultBase):
    """The removal of votes on one image, or behind a tolerance, from the ledger.

    Attributes:
        variant: The name of the variant or stack, or a label for the tolerance.
        judge: The judge whose votes were retracted; None for all judges.
        why: The user's reason.
        who: The person who retracted them.
        votes: The number of votes that were removed.
        run: With `trial`, identifies the image if it was selected by its trial.
        tolerance: ELEMENT or ELEMENT.AXIS if tolerances were retracted.
    """

    variant: str
    judge: str | None
    why: str
    who: str = ""
    at: str = ""
    votes: int = 0
    run: str = ""
    trial: str = ""
    tolerance: str = ""


@dataclass(frozen=True)
class Decision(ResultBase):
    """A person's decision to keep or drop an element, recorded separately from the measured findings.

    Attributes:
        why: The person's reason.
        who: The person who decided.
        run: With `trial` and `variant`, identifies the image on which the decision was based, if any.
    """

    element: str
    decision: Literal["keep", "drop"]
    why: str
    who: str = ""
    at: str = ""
    run: str = ""
    trial: str = ""
    variant: str = ""


@dataclass(frozen=True)
class Ledger(ResultBase):
    """A character's measured findings and human decisions, over all runs.

    Each history is ordered oldest first, and includes the current entries.

    Attributes:
        character: The character's ledger id.
        question: The current question.
        revisions: The changes to the findings, and whose votes caused them.
    """

    character: str
    measured: list[Finding]
    stacks: list[StackFinding]
    tolerances: list[Tolerance]
    decisions: list[Decision]
    measured_history: list[Finding]
    decision_history: list[Decision]
    name: str = ""
    question: str = ""
    stack_history: list[StackFinding] = field(default_factory=list)
    revisions: list[LedgerRevision] = field(default_factory=list)
    retractions: list[Retraction] = field(default_factory=list)
