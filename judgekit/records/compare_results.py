"""Result types of `compare`."""

from dataclasses import dataclass
from typing import Literal

from judgekit.records.check_results import Escalation
from judgekit.records.results import Proportion
from judgekit.records.serialization import ResultBase
from judgekit.records.trials import Verdict


@dataclass(frozen=True)
class ArmImage:
    """The result for one image of an arm.

    Attributes:
        verdict: The panel's verdict.
        similarity: The local models' score, from 0 (another character) to 1.
        near_copy: Whether the image largely reproduces a reference, mirrored or not.
        face: The SFace cosine similarity with the references, for a character with `faces`.
    """

    path: str
    prompt: str | None
    verdict: Verdict
    similarity: float
    near_copy: bool
    face: float | None = None


@dataclass(frozen=True)
class FaceSummary:
    """The face comparisons of one arm.

    Attributes:
        found: The number of images in which a face was found.
        same: How many of those pass the SFace threshold.
        cosine: The mean cosine similarity of the faces found; None if there were none.
    """

    found: int
    same: int
    cosine: float | None


@dataclass(frozen=True)
class PromptAdherence:
    """How closely an arm's images follow their prompts, as image-text cosine similarities.

    Attributes:
        own: The mean similarity of each image with its prompt.
        mismatched: The mean similarity of the same images with the arm's other prompts.
        lift: `own` minus `mismatched`.
        low: The lower bound of the 95% interval of `lift`; None for a single image.
        high: The upper bound of that interval.
    """

    own: float
    mismatched: float
    lift: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class ArmResult:
    """The metrics of one arm (one generator configuration) of a study.

    Attributes:
        identity: The images judged "same", among those with a verdict.
        similarity: The local models' mean score, from 0 (another character) to 1.
        cosine: The raw mean cosine similarity with the references; compare it with the study's floor and ceiling.
        adherence: None if the arm has no prompts.
        rigidity: The mean cosine similarity among the arm's images; None for a single image.
        variety: 1 minus the rigidity of the images that show the character; None if there are fewer than two.
        faces: The face comparisons, for a character with `faces`.
    """

    name: str
    generator: str
    base_model: str
    identity: Proportion
    similarity: float
    cosine: float
    adherence: PromptAdherence | None
    rigidity: float | None
    copies_reference: bool
    pictures: list[ArmImage]
    variety: float | None = None
    faces: FaceSummary | None = None


@dataclass(frozen=True)
class ArmFlag:
    """A warning about the arms named in `arms`, explained in `text`."""

    kind: Literal["copies-reference", "repeats-itself", "ignores-prompts", "shared-base-model", "other-face"]
    arms: list[str]
    text: str


@dataclass(frozen=True)
class ArmDisagreement:
    """Two arms that different metrics rank in opposite orders.

    Attributes:
        first_leads: The metrics on which the first arm is better.
        second_leads: The metrics on which the second arm is better.
    """

    arms: tuple[str, str]
    first_leads: list[str]
    second_leads: list[str]


@dataclass(frozen=True)
class StudyResult(ResultBase):
    """The result of `compare`.

    Attributes:
        character: The character's ledger id.
        panel: The run in which the judges voted on the images.
        floor: The mean cosine similarity between other characters and the references.
        ceiling: The mean cosine similarity among the references, which is also their rigidity.
        arms: The arms in the study file's order, since no single metric ranks them.
        notices: Warnings for the user.
        report: The path of the HTML report.
    """

    character: str
    name: str
    judges: list[str]
    panel: Escalation
    floor: float
    ceiling: float
    arms: list[ArmResult]
    flags: list[ArmFlag]
    disagreements: list[ArmDisagreement]
    notices: list[str]
    report: str
