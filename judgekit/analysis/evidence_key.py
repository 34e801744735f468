"""The key under which votes are aggregated: a reference and a question."""

import re
import unicodedata
from dataclasses import dataclass, field

# Punctuation that changes the meaning: a percent sign, an ampersand, and a sign or separator in a number.
_SIGNIFICANT_PUNCTUATION_PATTERN = re.compile(r"[%&]|(?<=\d)[.,:/-](?=\d)|(?<!\w)[.-](?=\d)")


@dataclass(frozen=True)
class EvidenceKey:
    """The reference and question of a run. Votes are aggregated only across equal keys.

    Two keys are equal if their questions differ only in punctuation, case or spacing.
    """

    reference_digest: str
    question: str = field(compare=False)
    normalized_question: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "normalized_question", normalize_question(self.question))


def normalize_question(question: str) -> str:
    """Return `question` case-folded, and without spacing or insignificant punctuation."""
    folded = unicodedata.normalize("NFKC", question).casefold()
    significant_indexes = {match.start() for match in _SIGNIFICANT_PUNCTUATION_PATTERN.finditer(folded)}
    return "".join(
        character
        for index, character in enumerate(folded)
        if index in significant_indexes or not unicodedata.category(character).startswith(("P", "Z", "Cc", "Cf"))
    )
