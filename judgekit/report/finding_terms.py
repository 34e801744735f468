"""The one set of words for findings, used on every page and in the terminal."""

from typing import NamedTuple

from judgekit.records.ledger_entries import Finding

CARRIES_IDENTITY = "carries-identity"  # the display term of a `boundary` finding with `Finding.carries_identity`


class FindingTerm(NamedTuple):
    """How a finding is displayed. `style` is a CSS class, and `meaning` is a lowercase phrase."""

    label: str
    style: str
    meaning: str
    next_step: str


# By the finding's name in JSON, or CARRIES_IDENTITY.
FINDING_TERMS = {
    "essential": FindingTerm(
        "Must stay", "different", "with it changed, the judges saw someone else", "Keep it as it is in new art."
    ),
    CARRIES_IDENTITY: FindingTerm(
        "Carries identity",
        "identity",
        "with it changed, the judges expect clearly fewer viewers to recognize the character",
        "Keep it recognizable in new art.",
    ),
    "detected": FindingTerm(
        "Change noticed",
        "warn",
        "a likeness check noticed the change; only a panel can say whether it matters",
        "Ask two people or models whether it is still the same character.",
    ),
    "boundary": FindingTerm(
        "In doubt", "split", "the judges disagreed, or were unsure", "Look at the picture, and decide."
    ),
    "implicated": FindingTerm(
        "Likely cause",
        "different",
        "a picture did not clearly pass while this color was off, and passed with the color put back",
        "Hold this color steady in new art.",
    ),
    "confounded": FindingTerm(
        "Unclear test",
        "warn",
        "a variant did not clearly pass, but something else had changed in it too",
        "Make the variant again with nothing else changed.",
    ),
    "untested": FindingTerm(
        "Not tested",
        "none",
        "no verdict yet on changing it alone",
        "Give it a variant that changes nothing else, and run again.",
    ),
    "not-detected": FindingTerm(
        "Nothing noticed",
        "faint",
        "a likeness check noticed nothing; only a panel can say whether it can go",
        "Ask two people or models before you rely on this.",
    ),
    "tolerant": FindingTerm(
        "Color can shift",
        "same",
        "still recognized with the color shifts that were tried",
        "Stay within the shifts that were tried; a sweep finds the limit.",
    ),
    "droppable": FindingTerm(
        "Can change",
        "same",
        "still recognized with it removed or replaced",
        "You may change it, or decide to keep it anyway.",
    ),
}


def get_finding_term(finding: Finding) -> str:
    """Return the key of `finding` in FINDING_TERMS."""
    return CARRIES_IDENTITY if finding.carries_identity else finding.finding
