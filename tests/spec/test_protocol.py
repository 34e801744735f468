from pathlib import Path

import pytest

from judgekit.records.errors import ErrorCollector
from judgekit.spec.protocol import parse_protocol
from judgekit.spec.validation import ConfigLocation


def parse_with_errors(name="Wren", judges=("openai/a", "openai/a"), **settings):
    character = {"name": name, "references": [__file__]}
    protocol, _ = parse_protocol(
        {"judges": list(judges), "character": character, **settings},
        ConfigLocation(Path("p.toml"), errors := ErrorCollector()),
    )
    return protocol, " ".join(str(issue) for issue in errors.issues if not issue.key.startswith("character"))


@pytest.mark.parametrize(
    ("name", "question"),
    [
        ("Wren", "Is this WREN?"),
        ("Wren Ashby", "Is that Ashby's face?"),
        ("red_fox", "Is this Fox?"),
        ("ミク", "これはミクですか"),
        ("Wren", "これはWrenですか"),
        ("Zoe\u0308", "Is it Zo\u00eb?"),
    ],
)
def test_question_containing_character_name_is_rejected(name, question):
    assert "question: holds the character's name" in parse_with_errors(name, question=question)[1]


@pytest.mark.parametrize(
    ("name", "question"),
    [
        ("Wren", "Same character, wrench aside?"),
        ("Red Knight", "Is it the same, ignoring a red tint?"),
        ("The Baker", "The same character?"),
        ("Character", "Is this the same character?"),
        ("C++ (old)", "Is this the same character?"),
    ],
)
def test_common_words_do_not_match_character_name(name, question):
    assert parse_with_errors(name, question=question)[1] == ""


@pytest.mark.parametrize(
    "judges",
    [
        ["local/siglip", "LOCAL/SigLIP", "openai/a"],
        [{"model": "local/dinov2", "name": "one"}, {"model": "local/dinov2", "name": "two"}],
        ["human/Ann", "human/ann"],
    ],
)
def test_duplicate_deterministic_or_human_judge_is_rejected(judges):
    assert "is on the panel twice" in parse_with_errors(judges=judges)[1]


def test_concurrency_defaults_by_provider_and_can_be_overridden():
    protocol, _ = parse_with_errors(judges=["ollama/a", {"model": "ollama/a", "concurrency": 5}, "gemini/a"])
    assert [judge.concurrency for judge in protocol.seats] == [2, 5, 8]
