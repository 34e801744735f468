import csv
import random
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.analysis import confirmation
from judgekit.analysis.confirmation import MAX_REPLIES_PER_VOTE, RequiredLead, combine_replies, count_missing_replies
from judgekit.analysis.verdicts import compute_closing_status
from judgekit.records.trials import Vote

NOISELESS_LEAD = RequiredLead(same=1, different=2)
REPLY_LETTERS = st.text("YYNNyn", min_size=1, max_size=14)
REQUIRED_LEADS = st.integers(1, 5).map(lambda lead: RequiredLead(lead, max(lead, 2)))


def make_replies(letters):
    """Return one reply per letter: y or n, in upper case if sure."""
    return [Vote("a", "same" if letter in "Yy" else "different", letter, sure=letter.isupper()) for letter in letters]


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("Y", ("same", True, True)),
        ("y", ("same", False, True)),
        ("N", ("different", False, False)),
        ("NN", ("different", True, True)),
        ("nn", ("different", False, True)),
        ("Yy", ("same", False, True)),
        ("NY", ("different", False, False)),
        ("nY", ("same", False, False)),
        ("NYY", ("same", False, False)),
        ("NYYYY", ("same", True, True)),
    ],
)
def test_replies_combine_into_answer_certainty_and_confirmation(letters, expected):
    vote = combine_replies(make_replies(letters), NOISELESS_LEAD)
    assert (vote.answer, vote.sure, vote.confirmed) == expected


def test_vote_has_mean_scores_and_a_reason_for_its_answer():
    replies = [
        Vote("a", "different", "slip", percent_yes=10, impact=90),
        Vote("a", "same", "matches", repeat=1, percent_yes=90, impact=10),
        Vote("a", "same", "matches too", repeat=2, percent_yes=80, impact=20),
    ]
    vote = combine_replies(replies, NOISELESS_LEAD)
    assert (vote.reason, vote.repeat, vote.percent_yes, vote.impact, vote.reply_count) == ("matches", 0, 60, 40, 3)


@given(REPLY_LETTERS, REQUIRED_LEADS, st.randoms(use_true_random=False))
def test_vote_is_order_independent_and_sure_only_if_confirmed(letters, required_lead, rng):
    vote = combine_replies(make_replies(letters), required_lead)
    shuffled = combine_replies(make_replies(rng.sample(letters, len(letters))), required_lead)
    assert (vote.answer, vote.sure, vote.confirmed) == (shuffled.answer, shuffled.sure, shuffled.confirmed)
    assert vote.confirmed or not vote.sure
    assert not combine_replies(make_replies(letters), required_lead, is_pending=True).confirmed


@given(REPLY_LETTERS, REQUIRED_LEADS, st.sampled_from("YNyn"))
def test_one_reply_never_reverses_a_confirmed_vote_into_a_confirmed_one(letters, required_lead, letter):
    before, after = (combine_replies(make_replies(text), required_lead) for text in (letters, letters + letter))
    assert before.answer == after.answer or not (before.confirmed and after.confirmed)


@given(st.text("YYNNyn", min_size=MAX_REPLIES_PER_VOTE, max_size=MAX_REPLIES_PER_VOTE), REQUIRED_LEADS, st.booleans())
def test_asking_stops_only_when_confirmed_doubtful_or_at_the_limit(letters, required_lead, is_disputed):
    count = 1
    while missing := count_missing_replies(make_replies(letters[:count]), required_lead, is_disputed=is_disputed):
        count += missing
    is_doubtful = 2 * sum(letter.islower() for letter in letters[:count]) >= count
    assert 1 + is_disputed <= count <= MAX_REPLIES_PER_VOTE
    assert (
        combine_replies(make_replies(letters[:count]), required_lead).confirmed
        or is_doubtful
        or count == MAX_REPLIES_PER_VOTE
    )


@pytest.mark.parametrize(("flip_count", "expected"), [(0, (1, 2)), (5, (2, 2)), (22, (3, 3))])
def test_required_lead_grows_with_sure_flips(flip_count, expected):
    reply_lists = [make_replies("YNYY")] * flip_count + [make_replies("YY")] * (50 - flip_count)
    assert confirmation.compute_required_lead(reply_lists) == expected


@given(st.lists(st.text("Yyn", min_size=1, max_size=6), max_size=40))
def test_wavering_while_unsure_is_neither_noise_nor_chance(letter_lists):
    reply_lists = list(map(make_replies, letter_lists))
    assert confirmation.compute_required_lead(reply_lists) == NOISELESS_LEAD
    assert not confirmation.is_agreement_at_chance(reply_lists)


@pytest.mark.parametrize(("flip_rate", "expected"), [(0.0, False), (0.2, False), (0.5, True)])
def test_only_random_replies_agree_at_chance(flip_rate, expected):
    rng = random.Random(0)
    reply_lists = [make_replies("YN"[rng.random() < flip_rate] for _ in range(7)) for _ in range(50)]
    assert confirmation.is_agreement_at_chance(reply_lists) == expected


def test_repeats_selected_for_a_flip_do_not_count_as_chance():
    assert not confirmation.is_agreement_at_chance([make_replies("NY")] * 40 + [make_replies("Y")] * 160)


@pytest.mark.parametrize(("image_count", "expected_size"), [(0, 0), (1, 1), (50, 3), (200, 6)])
def test_sample_is_seeded_and_bounded(image_count, expected_size):
    trial_ids = [f"{index:04d}" for index in range(image_count)]
    sample = confirmation.select_sample(trial_ids, 7)
    assert len(set(sample)) == expected_size and sample == confirmation.select_sample(trial_ids[::-1], 7)


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("N", "qualified"),
        ("Y", "waiting"),
        ("YNN", "qualified"),
        ("YYY", "failed"),
        ("NNNYYY", "failed"),
        ("YNYNYNY", "failed"),
    ],
)
def test_closing_control_survives_one_slip(letters, expected):
    assert compute_closing_status("unrelated", [reply.answer for reply in make_replies(letters)]) == expected


def test_recorded_model_shows_no_noise_and_needs_at_most_two_replies(shared_data):
    replies_by_image = defaultdict(list)
    with (shared_data / "votes" / "votes.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            letter = row["answer"][0].upper() if row["certainty"] == "sure" else row["answer"][0]
            replies_by_image[row["character"], row["reference"], row["candidate"]] += make_replies(letter)
    reply_lists = list(replies_by_image.values())
    assert any(len({reply.answer for reply in replies}) > 1 for replies in reply_lists)
    assert confirmation.compute_required_lead(reply_lists) == NOISELESS_LEAD
    assert not confirmation.is_agreement_at_chance(reply_lists)
    assert not any(count_missing_replies(r[:2], NOISELESS_LEAD, is_disputed=True) for r in reply_lists if len(r) > 1)
