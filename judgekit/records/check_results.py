"""Result types of `check` and `calibrate`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from judgekit.records.consistency_results import DeviationNote
from judgekit.records.drift_results import DriftMeasurement
from judgekit.records.geometry import Box
from judgekit.records.results import RunStatus
from judgekit.records.serialization import ResultBase
from judgekit.records.trials import Vote

Population = Literal["with-reference", "without-reference"]
Label = Literal["same", "different"]
CheckVerdict = Literal["same", "different", "boundary"]
# Left, top, right, bottom: in pixels, or in fractions of the image if none is over 1.
BoxCoordinates = tuple[float, float, float, float]

DEFAULT_POPULATION: Population = "with-reference"
POPULATION_DESCRIPTIONS: dict[Population, str] = {
    "with-reference": "pictures made with a reference",
    "without-reference": "pictures made without a reference",
}
FACE_COSINE_THRESHOLD = 0.363  # the threshold published with SFace
NOT_ISOLATED = "not possible"


@dataclass(frozen=True)
class CheckTarget:
    """One character to check in one image.

    Attributes:
        box: The area to check; None for the whole image.
        character: A character's name or file; empty for the character that the command was given.
    """

    path: Path
    box: BoxCoordinates | None = None
    mask: Path | None = None
    character: str = ""


@dataclass(frozen=True)
class ModelScore:
    """One local model's score for a figure.

    Attributes:
        score: From 0 (another character) to 1 (the same character).
        threshold: The score that separates "different" from "same".
        sure: Whether the model is confident in `answer`.
    """

    score: float
    threshold: float
    answer: Label
    reason: str = ""
    sure: bool = True


@dataclass(frozen=True)
class FaceMatch:
    """The SFace comparison of a photoreal character's face with the references.

    Attributes:
        cosine: The cosine similarity; None if no face was found.
        box: The face's bounding box in pixels; None if no face was found.
        threshold: The cosine above which two faces count as the same.
    """

    cosine: float | None
    box: Box | None
    threshold: float = FACE_COSINE_THRESHOLD


@dataclass(frozen=True)
class Detection:
    """One figure in an image, scored as one character at the built-in thresholds.

    Attributes:
        lenses: The score of each local model, by model name.
        isolated: How the figure was separated from its background; see `CheckedImage`.
        thumbnail: The content hash of its thumbnail in the store.
    """

    character: str
    box: Box
    verdict: CheckVerdict
    score: float
    reason: str
    lenses: dict[str, ModelScore]
    isolated: str
    thumbnail: str
    face: FaceMatch | None = None


@dataclass(frozen=True)
class ImageDetections:
    """All figures detected in one image.

    Attributes:
        size: The image's (width, height) in pixels.
        preview: A preview of the whole image, for `identify`.
    """

    figures: list[Detection]
    size: tuple[int, int]
    animated: bool
    preview: str | None = None


@dataclass(frozen=True)
class CheckedImage:
    """The result of checking one character in one image.

    Attributes:
        verdict: Whether the image shows the character.
        box: The box that the user gave, or else where the character was found: left, top, right, bottom in pixels.
        score: The local models' combined score, from 0 (another character) to 1.
        lenses: The score of each local model, by model name.
        isolated: How the figure was separated from its background: "alpha", "mask", "plain background", "estimated" or
            "not possible".
        reasons: Why the verdict is not "same".
        notes: The ways in which the figure is off model.
        flagged: Whether any note is flagged.
        colors: The color measurements against the reference.
        outside_tolerance: The elements whose color is outside its tolerance.
        box_given: Whether the user gave `box`.
        face: The face comparison, for a character with `faces`.
        votes: The votes of the protocol's judges, if the image was escalated to them.
    """

    path: str
    verdict: CheckVerdict
    character: str
    box: Box
    score: float
    lenses: dict[str, ModelScore]
    isolated: str
    reasons: list[str]
    notes: list[DeviationNote]
    flagged: bool
    colors: list[DriftMeasurement]
    outside_tolerance: list[str]
    box_given: bool = False
    face: FaceMatch | None = None
    votes: list[Vote] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Return whether the verdict is "same" and no note is flagged."""
        return self.verdict == "same" and not self.flagged


@dataclass(frozen=True)
class UnreadableImage:
    """An input that could not be processed, with the reason in `message`."""

    path: str
    message: str


@dataclass(frozen=True)
class Escalation:
    """The run in which a protocol's judges voted on the images that were sent to them.

    Attributes:
        run: The run's id.
        report: The path of the run's report.
        cost_usd: None if any price is unknown.
        remedies: What to do about each judge that is not counted or has unanswered trials, by judge name.
    """

    run: str
    status: RunStatus
    report: str
    cost_usd: float | None
    remedies: dict[str, str]


@dataclass(frozen=True)
class CheckCriteria:
    """The thresholds and tolerances that were applied to one character's images.

    Attributes:
        character: The character's ledger id.
        calibration: The calibration that was used; None for the built-in thresholds.
        referral: The run that judged the uncertain images, if there was one.
    """

    character: str
    name: str
    calibration: str | None
    summary: str
    tolerances: list[str]
    referral: Escalation | None = None


@dataclass(frozen=True)
class CheckResult(ResultBase):
    """The result of `check`.

    Attributes:
        images: The results, in input order.
        counts: The number of images with each verdict.
        population: Whether the images were treated as made with or without a reference.
        characters: The criteria for each character that was checked.
        notices: Warnings for the user.
        report: The path of the HTML report.
    """

    images: list[CheckedImage]
    counts: dict[CheckVerdict, int]
    unreadable: list[UnreadableImage]
    population: Population
    characters: list[CheckCriteria]
    notices: list[str]
    report: str

    @property
    def passed(self) -> bool:
        """Return whether every image was readable and passed."""
        return not self.unreadable and all(image.passed for image in self.images)


@dataclass(frozen=True)
class ThresholdFit:
    """One model's threshold, fitted to labeled images.

    Attributes:
        same: The scores of the images labeled "same", ascending.
        different: The scores of the images labeled "different", ascending.
        overlap: The range of scores that both labels reach; None if they are separated.
        in_overlap: The number of images in that range.
        error: The cross-validated balanced error: the mean of the error rates on the two labels.
    """

    model: str
    threshold: float
    same: list[float]
    different: list[float]
    overlap: tuple[float, float] | None
    in_overlap: int
    error: float


@dataclass(frozen=True)
class Calibration:
    """The thresholds fitted for one character and one population.

    Attributes:
        at: When it was made, as an ISO 8601 timestamp.
        source: The labels file.
        same: The number of images labeled "same".
        different: The number of images labeled "different".
        error: The cross-validated balanced error of the models together. A boundary verdict is half an error.
        built_in_error: The same measure for the built-in thresholds.
        missed: The images whose verdict did not match their label when held out, with that label.
    """

    id: str
    population: Population
    at: str
    source: str
    same: int
    different: int
    fits: list[ThresholdFit]
    error: float
    built_in_error: float
    missed: dict[str, Label]


@dataclass(frozen=True)
class CalibrationResult(ResultBase):
    """The result of `calibrate`.

    Attributes:
        character: The character's ledger id.
        notices: Warnings for the user.
        report: The path of the HTML report.
    """

    character: str
    name: str
    calibrations: list[Calibration]
    notices: list[str]
    report: str
