"""`percent_yes` is requested, parsed, validated and stored."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.judges.replies import parse_reply_text, validate_reply
from judgekit.records.judging import Reply
from tests.support import synthetic_character
from tests.support.workspace import get_variant_trial


def parse_json_reply(answer, percent_yes, certainty="sure"):
    fields = {"answer": answer, "certainty": certainty, "percent_yes": percent_yes, "reason": "The hair."}
    return parse_reply_text(json.dumps(fields))


@pytest.mark.parametrize("value", [85, 85.0, "85", " 85% ", "85 percent", "85/100", "85 out of 100", "about 85"])
def test_json_value_is_parsed(value):
    assert parse_json_reply("yes", value) == Reply("same", "The hair.", percent_yes=85)


@pytest.mark.parametrize(
    "value", [101, -1, 10**400, math.nan, math.inf, "1e999", "high", "", "80-90", None, True, [85], {"a": 1}, 0.85]
)
def test_invalid_json_value_is_dropped_and_the_vote_kept(value):
    assert parse_json_reply("yes", value) == Reply("same", "The hair.")


@pytest.mark.parametrize(
    ("text", "is_sure", "percent_yes"),
    [
        ("Yes, sure, 85%. The hair.", True, 85),
        ("Yes, unsure, 62. The hair.", False, 62),
        ("Yes, 62%, unsure. The hair.", False, 62),
        ("Yes (85%). The hair.", True, 85),
        ("Yes (unsure, 62.5%). The hair.", False, 62.5),
        ("Yes. The hair. Percent yes: 85%", True, 85),
        ("Yes. percent_yes=85 The hair.", True, 85),
        ("**Answer:** yes\n**Certainty:** unsure\n**percent_yes:** 62\n**Reason:** The hair.", False, 62),
        ("Answer: yes\npercent_yes: 85 out of 100\nReason: The hair.", True, 85),
        ("Answer: yes\npercent_yes: 850\nReason: The hair.", True, None),
        ("Answer: yes\npercent_yes: NaN\nReason: The hair.", True, None),
    ],
)
def test_plain_text_value_is_parsed(text, is_sure, percent_yes):
    assert parse_reply_text(text) == Reply("same", "The hair.", sure=is_sure, percent_yes=percent_yes)


@pytest.mark.parametrize("reason", ["20% of the coat is red.", "The hair is 16% duller.", "2 braids match."])
def test_number_in_a_reason_is_not_percent_yes(reason):
    assert parse_reply_text(f"Yes. {reason}") == Reply("same", reason)


@given(st.sampled_from(["yes", "no"]), st.integers(0, 100))
def test_answer_and_percent_must_agree(answer, percent_agreeing):
    percent_yes = percent_agreeing if answer == "yes" else 100 - percent_agreeing
    for reply in (parse_json_reply(answer, percent_yes), parse_reply_text(f"{answer}, sure, {percent_yes}%. A hat.")):
        if percent_agreeing < 35:
            assert (reply.answer, reply.percent_yes) == ("unreadable", None)
        else:
            expected_answer = "same" if answer == "yes" else "different"
            assert (reply.answer, reply.percent_yes) == (expected_answer, percent_yes)
            assert reply.sure == (percent_agreeing >= 50)


def test_any_duplicate_value_can_contradict_the_answer():
    assert parse_reply_text('{"answer": "yes", "percent_yes": 90, "percent_yes": 5}').answer == "unreadable"


@pytest.mark.parametrize("percent_yes", [math.nan, math.inf, -1, 101, "many"])
def test_invalid_value_from_a_plugin_is_dropped(percent_yes):
    assert validate_reply(Reply("same", percent_yes=percent_yes)) == Reply("same")


def test_reply_with_a_score_is_not_checked_for_contradiction():
    reply = Reply("same", score=0.4, percent_yes=20)
    assert validate_reply(reply) == reply


def test_remote_judges_are_asked_for_percent_yes_and_it_is_stored(workspace, server):
    server.decide_response = synthetic_character.make_judge_callback(lambda features, call: 71)
    votes = get_variant_trial(workspace.run_protocol(), "belt.removed").votes
    assert [(vote.answer, vote.sure, vote.percent_yes) for vote in votes] == [("same", False, 71)] * 2
    assert all('"percent_yes" is how many of 100' in call.text for call in server.calls)
