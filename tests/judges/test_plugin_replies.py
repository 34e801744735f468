"""Reclassification of non-votes in replies that a plugin builds without `read_answer`."""

import pytest

from judgekit.judges import registry
from judgekit.judges.base import BlindJudge
from judgekit.records.judging import Reply
from tests.support import synthetic_character
from tests.support.mock_server import RecordedCall
from tests.support.workspace import get_variant_trial


class PluginJudge(BlindJudge):
    def __init__(self, reason):
        self.reason = reason

    async def ask(self, reference, candidate, question):
        answer = synthetic_character.make_judge_callback(lambda appearance, call: "different")(
            call := RecordedCall("", "", {}, b"", [reference, candidate])
        )
        return Reply(answer, "" if synthetic_character.is_control_call(call) else self.reason)


@pytest.mark.parametrize(
    ("reason", "expected_answer"),
    [
        ("I cannot see the second image.", "refused"),
        ("Yes, this is the same character.", "unreadable"),
        ("I cannot see the belt.", "different"),
    ],
)
def test_plugin_reply_is_validated_before_it_is_stored(workspace, monkeypatch, reason, expected_answer):
    monkeypatch.setattr(type(registry.load_provider("anthropic")), "build", lambda *_, **__: PluginJudge(reason))
    assert get_variant_trial(workspace.run_protocol(), "belt.removed").votes[0].answer == expected_answer
