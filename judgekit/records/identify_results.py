"""Result types of `identify`."""

from dataclasses import dataclass, field

from judgekit.records.check_results import CheckVerdict, ModelScore, UnreadableImage
from judgekit.records.consistency_results import DeviationNote
from judgekit.records.geometry import Box
from judgekit.records.serialization import ResultBase


@dataclass(frozen=True)
class IdentifiedFigure:
    """One figure that was identified as a member of the cast.

    Attributes:
        box: Left, top, right, bottom, in pixels.
        verdict: "same", or "boundary" if the identification is uncertain.
        notes: The ways in which the figure is off model.
        score: The local models' combined score, from 0 (another character) to 1.
        lenses: The score of each local model, by model name.
    """

    character: str
    box: Box
    verdict: CheckVerdict
    notes: list[DeviationNote]
    score: float
    lenses: dict[str, ModelScore]


@dataclass(frozen=True)
class IdentifiedImage:
    """The characters identified in one image.

    Attributes:
        size: The image's (width, height) in pixels.
        found: The figures, from left to right.
        missing: The characters that were expected but not found.
        unexpected: The characters that were found but not expected.
    """

    path: str
    size: tuple[int, int]
    found: list[IdentifiedFigure]
    missing: list[str] = field(default_factory=list)
    unexpected: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CastMember:
    """One character of the cast.

    Attributes:
        character: The id in its character file, or else the name of its directory.
        source: The path of that file or directory.
        references: The number of reference images.
    """

    character: str
    name: str
    source: str
    references: int


@dataclass(frozen=True)
class IdentifyResult(ResultBase):
    """The result of `identify`.

    Attributes:
        images: The results, in input order.
        expected: Whether the images were compared with a list of expected characters.
        notices: Warnings for the user.
        report: The path of the HTML report.
    """

    images: list[IdentifiedImage]
    cast: list[CastMember]
    expected: bool
    unreadable: list[UnreadableImage]
    notices: list[str]
    report: str

    @property
    def passed(self) -> bool:
        """Return whether every image was readable, with no missing or unexpected character."""
        return not self.unreadable and not any(image.missing or image.unexpected for image in self.images)
