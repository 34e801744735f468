"""A reply whose reason asserts the opposite of its answer is not a vote."""

import json
import time

import pytest

from judgekit.judges.replies import parse_reply_text, validate_reply
from judgekit.records.judging import Reply
from tests.support.recorded_replies import read_recorded_replies

ANSWER_BY_WORD = {"yes": "same", "no": "different"}
DIFFERENT_CLAIMS = [
    *("No, these are different characters.", "No.", "Nope - other eyes.", "The hair differs, so no."),
    *("The face differs. The answer is no.", "This is not the same character.", "It isn\u2019t the same person."),
    *("They are clearly two distinct individuals.", "A completely different character.", "This is someone else."),
    *("The second picture shows another character entirely.", "They are not the same.", "They don't match."),
    *("The characters are completely different.", "It doesn't appear to be the same girl.", "Not a match."),
    *("The coat matches, but this is a **different** person.", "These cannot be the same character."),
    *("The two have nothing in common.", "It is not her.", "An unrelated character with no glasses."),
    *("She bears no resemblance to the reference.", "It is no longer the same character.", "They're different."),
    *("This is not the reference character.", "The images do not depict the same character."),
    "The face is not alike and this is a different character.",
    *("No they are not", "It does not match the reference.", "Not the same.", "It's a new character."),
    *("The two images show different anime characters.", "I don't think this is the same character."),
]
SAME_CLAIMS = [
    *("Yes, this is the same character.", "Yes.", "Same character, other pose.", "It's clearly the same person."),
    *("Both pictures show the same girl in a new coat.", "They are identical.", "The characters match."),
    *("The hair differs, but it is still the same character.", "They are one and the same.", "It is definitely her."),
    *("I would say yes.", "The two are the same.", "The same character with no hat."),
    "She has no hat and is the same character.",
    *("Clearly the same.", "It matches the reference.", "Yes they are", "Despite the hair it is the same character."),
]
CONSISTENT_REPLIES = [
    *(("yes", reason) for reason in ("No glasses, but the same face.", "No doubt about it.", "No change at all.")),
    ("yes", "A new outfit, not a different character."),
    ("yes", "It reads as a recolor rather than a different character."),
    ("yes", "The hair is not enough to make her someone else."),
    ("yes", "Nothing suggests a different person."),
    ("yes", "The same face in a different character pose."),
    ("yes", "She wears someone else's coat."),
    ("yes", "The colors are different, and the coat is not the same."),
    ("no", "The same character design style, with another face."),
    ("no", "The face is too different to be the same character."),
    ("no", "I don't think this is the same person."),
    ("no", "The coat is the same, and the boots are identical."),
    ("yes", "Same character with a different figure and pose."),
    ("yes", "It keeps her distinct identity."),
    ("no", "Same figure and pose, but another face."),
    ("no", "Her eyes, yes, but nothing else."),
]
QUALIFIED_REPLIES = [
    ("yes", "Look at the boots: they are different, but the face is hers."),
    ("yes", "Some viewers would see a different character."),
    ("yes", "A different person at first glance, but the face matches."),
    ("no", "It could be the same character in disguise."),
    ("no", "The pictures are identical, except for the face."),
]


def parse_json_reply(answer, reason, **fields):
    return parse_reply_text(json.dumps({"answer": answer, "reason": reason, **fields}))


@pytest.mark.parametrize(
    ("answer", "reason"),
    [*(("yes", reason) for reason in DIFFERENT_CLAIMS), *(("no", reason) for reason in SAME_CLAIMS)],
)
def test_opposite_claim_is_unreadable(answer, reason):
    replies = [
        parse_json_reply(answer, reason),
        parse_json_reply(answer, reason, certainty="unsure"),
        parse_reply_text(f"{answer}. {reason}"),
        validate_reply(Reply(ANSWER_BY_WORD[answer], reason)),
    ]
    assert [reply.answer for reply in replies] == ["unreadable"] * 4


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        *(("no", reason) for reason in DIFFERENT_CLAIMS),
        *(("yes", reason) for reason in SAME_CLAIMS),
        *CONSISTENT_REPLIES,
    ],
)
def test_consistent_reason_is_a_sure_vote(answer, reason):
    assert parse_json_reply(answer, reason) == Reply(ANSWER_BY_WORD[answer], reason)


@pytest.mark.parametrize(("answer", "reason"), QUALIFIED_REPLIES)
def test_qualified_opposite_claim_is_an_unsure_vote(answer, reason):
    assert parse_json_reply(answer, reason) == Reply(ANSWER_BY_WORD[answer], reason, sure=False)


@pytest.mark.parametrize("filler", [" ", "\t", " \n", "really "])
def test_degenerate_repetition_is_parsed_in_linear_time(filler):
    started_seconds = time.process_time()
    assert parse_reply_text(f"Yes. The{filler * (12_000 // len(filler))}face.").answer == "same"
    assert time.process_time() - started_seconds < 2  # quadratic backtracking takes over 10 s


def test_every_recorded_reply_is_parsed_unchanged(shared_data):
    rows = read_recorded_replies(shared_data)
    assert len(rows) == 408
    for row in rows:
        answer, reason, percent_yes = row["answer"], row["reason"], row["percent_yes"]
        expected = Reply(ANSWER_BY_WORD[answer], reason, sure=row["certainty"] == "sure", percent_yes=percent_yes)
        assert parse_json_reply(answer, reason, certainty=row["certainty"], percent_yes=percent_yes) == expected
        assert validate_reply(expected) == expected
