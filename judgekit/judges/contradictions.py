"""Detection of an English reason that asserts the opposite of its reply's answer.

A reason often concedes a point ("the outfit matches, but ..."), so only a statement about the whole character counts.
"""

import re
from typing import Literal

from judgekit.records.judging import Answer

_SUBJECT = r"(?:(?:anime|cartoon|fictional|design and) )?"
_SUBJECT += r"(?:character|person|people|individual|girl|boy|wom[ae]n|m[ae]n|guy)s?"
# The subject must end its noun phrase: "the same character design" and "a different man's hat" describe a part.
_NOUN_END = (
    r"(?=\s*(?:$|[(\"]|-\s)|\s(?:as|from|than|to|in|on|at|with|without|who|that|and|or|here|altogether|entirely|overall|"
    r"despite|because|since|just|only|merely|again|shown|drawn|seen|wearing|recolou?red|appears?|is|are)\b)"
)
_INTENSIFIER = r"(?:(?:\w+ly|quite|very|still|both|all|indeed) ){0,2}"
_WHOLE = (
    rf"(?:^|\b(?:and|that) )(?:they|these|those|the two|both|(?:the|these|both)(?: two)? {_SUBJECT}|"
    r"(?:the|these|both)(?: two)? (?:images|pictures))"
)
_WHOLE_IS = rf"{_WHOLE}(?: are|'re| is| look| appear| seem)(?: to be)? {_INTENSIFIER}"
_IT_IS = rf"^(?:(?:this|it)(?: is|'s) )?{_INTENSIFIER}"
_NOT = r"(?:\bnot|n't|\bcannot|\bno longer|\bnever)"
_LINK = r"(?: (?:be|appear|seem|look|read|show|depict|to|like|as|of|at all|even|\w+ly))*"
_SAME_SUBJECT = rf"(?:(?:the )?(?:exact |very )?same|(?:an? )?identical) {_SUBJECT}{_NOUN_END}"

_DIFFERENT_CLAIM = re.compile(
    "|".join(
        (
            rf"\b(?:different|another|distinct|separate|unrelated|a new)(?: (?:and )?unrelated)? {_SUBJECT}{_NOUN_END}",
            rf"\b(?:someone|somebody) (?:else|{_INTENSIFIER}different)\b(?!')",
            rf"{_NOT}{_LINK} {_SAME_SUBJECT}",
            rf"{_NOT}{_LINK} (?:the reference(?:'s)? {_SUBJECT}|her|him)$",
            rf"{_WHOLE_IS}(?:different|unrelated|nothing alike|not (?:the same|a match|alike))(?: at all)?$",
            rf"{_WHOLE} (?:aren't the same|(?:do not|don't) match|(?:have|share) nothing in common)(?: at all)?$",
            rf"{_IT_IS}(?:(?:not a|no) match|not the same|different)$|\bno resemblance\b",
            r"^(?:this|it|s?he) (?:does not|doesn't) match the reference$",
            rf"^i (?:do not|don't) (?:think|believe) (?:that )?(?:this is|it is|it's|the(?:y|se) are) {_SAME_SUBJECT}",
        )
    )
)
_SAME_CLAIM = re.compile(
    "|".join(
        (
            rf"\b{_SAME_SUBJECT}",
            r"\bone and the same\b|^(?:this|it|s?he) matches the reference$",
            rf"{_IT_IS}(?:the same|a match)$",
            rf"{_WHOLE_IS}(?:identical|the same|a match)$",
            rf"{_WHOLE} match(?: \w+ly)?$",
            rf"(?:\bis|'s) {_INTENSIFIER}(?:the reference(?:'s)? {_SUBJECT}|her|him)$",
        )
    )
)
_CLAUSE_BOUNDARY = re.compile(
    r"\s*(?:[.,;:!\n\u2013\u2014]|\b(?:but|yet|so|however)\b|(?=\b(?:(?:al)?though|while)\b))\s*"
)
_NEGATION = re.compile(
    r"n't\b|\b(?:not|no|never|cannot|nothing|neither|nor|without|hardly|than|instead of|unlike|far from|short of|"
    r"too \w+(?: \w+)? (?:to|for)|rules? out|prevents?|loses?|fails? to|doubt|unlikely)\b"
)
_NEW_PREDICATE = re.compile(r"\band (?:(?:this|it|s?he|they|these)\b|is |are )")  # ends the scope of a negation
_QUALIFIER = re.compile(
    r"\?|\b(?:might|may|could|would|maybe|perhaps|possibl[ey]|arguably|almost|nearly|some|if|whether|unless|"
    r"at first|at a glance|superficially|technically|mistaken?|otherwise)\b|^(?:(?:al)?though|while)\b"
)
# A match that is followed by an exception is a concession: "The pictures are identical, except for the face."
_EXCEPTION = re.compile(r"\b(?:but|yet|however|(?:al)?though|except|apart from|aside from|other than)\b")
_STATED_ANSWER = re.compile(
    r"(?:\A|[.!;]\s+|\n|\b(?:answer is|answer:|say|so|therefore|actually,?|wait,?) )"
    r"(yes|yeah|yep|no|nope)[ \t]*(?:[.,!;:\n\u2013\u2014]|-\s|\Z|(?<= )(?:they|it|this|these|s?he)\b)"
)


def classify_contradiction(answer: Answer, reason: str) -> Literal["asserted", "qualified"] | None:
    """Return "asserted" if `reason` states the opposite of `answer`, "qualified" if it only allows it, or None."""
    # Collapse whitespace, which a model can emit without end and which would make the search quadratic.
    reason = "\n".join(" ".join(line.split()) for line in reason.lower().splitlines() if line.strip())
    if any(word.startswith("y") != (answer == "same") for word in _STATED_ANSWER.findall(reason)):
        return "asserted"
    opposite_claim = _DIFFERENT_CLAIM if answer == "same" else _SAME_CLAIM
    is_qualified = False
    for clause in _CLAUSE_BOUNDARY.split(reason):
        claim = opposite_claim.search(clause)
        if claim and not _NEGATION.search(_NEW_PREDICATE.split(clause[: claim.start()])[-1]):
            is_concession = not re.search(rf"\b{_SUBJECT}\b", claim[0]) and _EXCEPTION.search(reason)
            if not (is_concession or _QUALIFIER.search(clause)):
                return "asserted"
            is_qualified = True
    return "qualified" if is_qualified else None
