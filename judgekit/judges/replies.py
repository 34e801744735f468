"""Parsing of a judge's reply text. An ambiguous reply is not a vote, since a retry costs less than a wrong vote."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from judgekit.judges import refusal_patterns
from judgekit.judges.contradictions import classify_contradiction
from judgekit.judges.percent_yes import extract_percent_fields, parse_percent_yes
from judgekit.records.judging import VOTE_ANSWERS, Answer, Reply

# Points of `percent_yes` on the answer's side: two mid-scale standard deviations of one reply below 50.
MIN_PERCENT_AGREEING = 35

_ANSWER_BY_WORD: dict[str, Answer] = {
    "yes": "same",
    "same": "same",
    "no": "different",
    "different": "different",
    "unable": "refused",
}
_CONFIDENT_VALUES = {"sure", "certain", "confident", "high", "true"}
_MAX_REPLY_CHARS = 20_000
_MAX_JSON_PARSE_ATTEMPTS = 50  # the number of opening braces that are tried as the start of an object

_INVISIBLE_CHARACTERS = re.compile(
    r"[\ufeff\u200b-\u200f\u2060\u00ad]|\x1b\[[\d;?]*[A-Za-z]"
)  # includes ANSI escape codes
# The delimiters of reasoning that a server leaves in the reply text: most open models' tags, and Gemma's channel.
_REASONING_START = re.compile(r"<think>|<\|channel>")
_REASONING_END = re.compile(r"</think>|<channel\|>")
_MARKUP = re.compile(r"```(?:json)?|[*_`#>\"“”]", re.IGNORECASE)
# The word must stand alone: "No idea" and "Yes or no" are not answers.
_LEADING_ANSWER = re.compile(
    r"(?:(?:final )?answer\s*(?::|is)\s*)?(yes|no|same|different|unable)"
    r"(?:[ \t]*(?:[.,!:;\n\u2013\u2014]|-\s|(?=\((?:(?:un)?sure[,)]|\d+%\))))|\s*$)",
    re.IGNORECASE,
)
_CERTAINTY = re.compile(r"\bcertainty\s*:\s*(\w+)[.,;]?|\A\(?((?:un)?sure)(?:\)[.,:]?|[.,;:\n]|\Z)", re.IGNORECASE)
_STANDALONE_ANSWER = re.compile(r"\b(yes|no)[ \t]*(?:[.,!;\n]|$)", re.IGNORECASE)
_DECODER = json.JSONDecoder(object_pairs_hook=list, strict=False)


class ParsedAnswer(NamedTuple):
    """An answer, the judge's reason for it, and whether the judge is confident."""

    answer: Answer
    reason: str
    sure: bool = True


def read_answer(text: str) -> ParsedAnswer:
    """Return the three fields of `parse_reply_text(text)` that plugins unpack."""
    reply = parse_reply_text(text)
    return ParsedAnswer(reply.answer, reply.reason, reply.sure)


def parse_reply_text(text: str) -> Reply:
    """Parse `text` as the requested JSON object, or as plain text if it contains no such object.

    Sets the reply's `answer`, `reason`, `sure` and `percent_yes`.
    """
    text = _INVISIBLE_CHARACTERS.sub("", text)
    if not text.lstrip().startswith("{"):
        text = _REASONING_END.split(text)[-1]
    if len(text := text.strip()) > _MAX_REPLY_CHARS:
        return Reply("unreadable", "The reply is far too long.")
    if _REASONING_START.search(text.partition("{")[0]):
        return Reply("unreadable", "The model did not finish thinking.")
    fields, surrounding_text = _extract_answer_fields(text)
    return (
        _parse_json_answer(fields, _strip_markup(surrounding_text), text)
        if fields
        else _parse_text_answer(_strip_markup(text))
    )


def validate_reply(reply: Reply) -> Reply:
    """Apply the parser's rules to `reply`, which a plugin may have built without the parser.

    A vote becomes "refused" if its reason reports a missing image or a refusal, and "unreadable" if it contradicts
    itself. A `percent_yes` that is not a number from 0 to 100 becomes None.
    """
    if reply.percent_yes is not None and not (
        isinstance(reply.percent_yes, int | float) and 0 <= reply.percent_yes <= 100
    ):
        reply = replace(reply, percent_yes=None)
    if reply.answer not in VOTE_ANSWERS or reply.score is not None:  # a score is thresholded, and has no free text
        return reply
    if _classify_non_vote(None, _strip_markup(reply.reason)):
        return replace(reply, answer="refused", percent_yes=None)
    return _check_consistency(reply)


def _check_consistency(vote: Reply) -> Reply:
    """Return `vote` as unreadable if its reason or `percent_yes` contradicts it, or as unsure if either disagrees."""
    contradiction = classify_contradiction(vote.answer, _strip_markup(vote.reason))
    percent_agreeing = 100.0
    if vote.percent_yes is not None:
        percent_agreeing = vote.percent_yes if vote.answer == "same" else 100 - vote.percent_yes
    if contradiction == "asserted" or percent_agreeing < MIN_PERCENT_AGREEING:
        answer_word = "yes" if vote.answer == "same" else "no"
        percent_text = "" if vote.percent_yes is None else f", percent_yes {vote.percent_yes:g}"
        reason = f"The reply contradicts itself (answer {answer_word}{percent_text}). {vote.reason}"
        return replace(vote, answer="unreadable", reason=reason.strip(), sure=True, percent_yes=None)
    return replace(vote, sure=False) if contradiction or percent_agreeing < 50 else vote


def _build_vote(answer: Answer, reason: str, is_confident: bool, percent_values: Iterable[object]) -> Reply:
    """Return the checked vote. Of several valid `percent_values`, the one least consistent with `answer` is used."""
    percents = [percent for value in percent_values if (percent := parse_percent_yes(value)) is not None]
    percent_yes = (min if answer == "same" else max)(percents, default=None)
    return _check_consistency(Reply(answer, reason, sure=is_confident, percent_yes=percent_yes))


def _extract_answer_fields(text: str) -> tuple[list[tuple[str, Any]], str]:
    """Return the fields of every JSON object in `text` that has an "answer" key, and the text outside them."""
    fields, surrounding_text, offset = [], "", 0
    for _ in range(_MAX_JSON_PARSE_ATTEMPTS):
        if (start := text.find("{", offset)) < 0:
            break
        try:
            pairs, end = _DECODER.raw_decode(text, start)
        except ValueError, RecursionError:
            pairs, end = [], start + 1
        pairs = [(_normalize_word(name), value) for name, value in pairs]
        if any(name == "answer" for name, _ in pairs):
            fields += pairs
            surrounding_text += f"{text[offset:start]}\n"
        else:
            surrounding_text += text[offset:end]
        offset = end
    return fields, surrounding_text + text[offset:]


def _parse_json_answer(fields: list[tuple[str, Any]], surrounding_text: str, text: str) -> Reply:
    answers = {_ANSWER_BY_WORD.get(_normalize_word(value)) for name, value in fields if name == "answer"}
    certainties = {_normalize_word(value) for name, value in fields if name == "certainty" and value is not None}
    reason = next((value for name, value in fields if name == "reason" and isinstance(value, str)), "")
    answer = answers.pop()
    if answers or not answer:
        return Reply("unreadable", text)
    explanation = f"{_strip_markup(reason)}\n{surrounding_text}"
    if non_vote := _classify_non_vote(answer, explanation):
        return Reply(non_vote, reason or surrounding_text or "The judge was unable to answer.")
    if _contradicts_answer(answer, surrounding_text) or (
        refusal_patterns.CANNOT_DECIDE_PATTERN.search(explanation) and certainties <= _CONFIDENT_VALUES
    ):
        return Reply("unreadable", text)
    doubt_match = refusal_patterns.DOUBT_PATTERN.search(explanation) or refusal_patterns.HEDGE_PATTERN.search(
        surrounding_text
    )
    percent_values = (value for name, value in fields if re.fullmatch(r"percent[ -]?yes", name))
    return _build_vote(answer, reason, certainties <= _CONFIDENT_VALUES and not doubt_match, percent_values)


def _parse_text_answer(text: str) -> Reply:
    answer_match = _LEADING_ANSWER.match(text)
    answer = _ANSWER_BY_WORD[answer_match[1].lower()] if answer_match else None
    if non_vote := _classify_non_vote(answer, text):
        return Reply(non_vote, text)
    if not answer_match or not answer:
        return Reply("unreadable", text or "The reply is empty.")
    percent_values, reason = extract_percent_fields(text[answer_match.end() :])
    certainties = {(labeled or unlabeled).lower() for labeled, unlabeled in _CERTAINTY.findall(reason)}
    reason = _CERTAINTY.sub("", reason).strip()
    is_confident = certainties <= _CONFIDENT_VALUES
    if (is_confident and refusal_patterns.HEDGE_PATTERN.search(reason)) or _contradicts_answer(answer, reason):
        return Reply("unreadable", text)
    return _build_vote(answer, re.sub(r"(?i)^reason\s*:\s*", "", reason), is_confident, percent_values)


def _classify_non_vote(answer: Answer | None, text: str) -> Answer | None:
    """Return "unreadable" (retried) if `text` reports a missing image, "refused" (final) for a refusal, or None."""
    if refusal_patterns.CANNOT_SEE_PATTERN.search(text):
        return "unreadable"
    return "refused" if answer == "refused" or refusal_patterns.REFUSAL_PATTERN.search(text) else None


def _contradicts_answer(answer: Answer, text: str) -> bool:
    return classify_contradiction(answer, text) == "asserted" or any(
        _ANSWER_BY_WORD[word.lower()] != answer for word in _STANDALONE_ANSWER.findall(text)
    )


def _strip_markup(text: str) -> str:
    return _MARKUP.sub("", _INVISIBLE_CHARACTERS.sub("", text)).replace("\u2019", "'").strip()


def _normalize_word(value: object) -> str:
    return _strip_markup(str(value)).strip(" .!'").lower()
