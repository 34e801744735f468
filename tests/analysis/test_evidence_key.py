import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.analysis.evidence_key import EvidenceKey

WORDS = ["is", "this", "the", "same", "character"]
SEPARATORS = st.text(" \t\n\u00a0\u3000,.?!'\u2019\"-—¿。", max_size=3)


@given(st.lists(st.tuples(SEPARATORS, st.sampled_from([str.upper, str.title, str.lower])), min_size=5, max_size=5))
def test_punctuation_case_and_spacing_give_an_equal_key(edits):
    question = "".join(
        change_case(word) + separator for word, (separator, change_case) in zip(WORDS, edits, strict=True)
    )
    assert len({EvidenceKey("art", question), EvidenceKey("art", "Is this the same character?")}) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Is it her?", "Is it not her?"),
        ("Within 1.5 heads?", "Within 15 heads?"),
        ("At -10 degrees?", "At 10 degrees?"),
        ("At 10%?", "At 10?"),
        ("Is a > b?", "Is a < b?"),
        ("यह कमल है?", "यह कमला है?"),
    ],
)
def test_changed_meaning_gives_another_key(first, second):
    assert EvidenceKey("art", first) != EvidenceKey("art", second)
