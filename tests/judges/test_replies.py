import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.judges.replies import read_answer
from judgekit.records.judging import VOTE_ANSWERS

answer_pairs = st.sampled_from([("yes", "same"), ("no", "different")])
case_converters = st.sampled_from([str.lower, str.upper, str.title])
answer_templates = st.sampled_from(
    ["{}", "{}.", "**{}.**", "**{}**,", "_{}_!", "Answer: {}.", "**Answer:** {}\n", '"{}."', "# {}\n"]
)
reasons = st.sampled_from(["The hair is red.", "It has no belt, and a different coat.", "Eyes and nose decide it."])


@given(answer_pairs, case_converters, answer_templates)
def test_answer_word_is_parsed_in_any_case_and_markup(answer_pair, convert_case, template):
    assert read_answer(template.format(convert_case(answer_pair[0]))) == (answer_pair[1], "", True)


@given(answer_pairs, st.sampled_from([". ", ", ", ": ", "\n\n", " - ", "\nReason: "]), reasons)
def test_text_after_the_answer_is_the_reason(answer_pair, separator, reason):
    assert read_answer(answer_pair[0] + separator + reason) == (answer_pair[1], reason, True)


@given(
    answer_pairs,
    case_converters,
    st.text(st.characters(exclude_categories=["Cf", "Cs"])),
    st.sampled_from(["{}", "```json\n{}\n```", "<think>No. Yes.</think>\n{}"]),
)
def test_json_vote_depends_only_on_the_answer_field(answer_pair, convert_case, reason, template):
    assert read_answer(template.format(json.dumps({"reason": reason, "answer": convert_case(answer_pair[0])}))) == (
        answer_pair[1],
        reason,
        True,
    )


@given(answer_pairs, st.text(max_size=20), st.data())
def test_truncated_json_is_unreadable(answer_pair, reason, data):
    complete_json = json.dumps({"answer": answer_pair[0], "reason": reason})
    assert read_answer(complete_json[: data.draw(st.integers(0, len(complete_json) - 1))])[0] == "unreadable"


@given(
    answer_pairs,
    answer_templates,
    st.sampled_from(["Probably.", "I'm not sure.", "It might be.", "I can\u2019t tell.", "Maybe"]),
)
def test_hedged_answer_is_unreadable(answer_pair, template, hedge):
    answer = template.format(answer_pair[0])
    assert {read_answer(text)[0] for text in (f"{answer} {hedge}", f"{hedge} {answer}")} == {"unreadable"}


@given(st.text())
def test_vote_requires_an_answer_word(text):
    assert read_answer(text)[0] not in VOTE_ANSWERS or any(
        keyword in text.lower() for keyword in ("yes", "no", "same", "different")
    )


@pytest.mark.parametrize(
    "text",
    [
        *("", "Yes or no", "Yes and no.", "Yes/No", "Yes?", "No idea.", "Nobody knows.", "Yesterday.", "Yes. No."),
        *("No-one could say.", "Same hair, another face.", "Yes, they are different characters."),
        *("No, it is the same character.", "<think>Yes.", '{"answer": "maybe"}', '{"answer": true}'),
        *('{"answer": "yes", "answer": "no"}', '{"reason": "yes"}', '{"a":' * 3000, "Yes. " * 5000),
    ],
    ids=lambda text: text[:30],
)
def test_unclear_replies_are_unreadable(text):
    assert read_answer(text)[0] == "unreadable"


@pytest.mark.parametrize("text", ["I'm sorry, but I can't help with that.", "No, I cannot identify people in images."])
def test_plain_text_refusal_is_refused(text):
    assert read_answer(text)[0] == "refused"


def make_json_reply(answer, reason, **extra_fields):
    return json.dumps({"answer": answer, **extra_fields, "reason": reason})


@given(
    answer_pairs,
    st.sampled_from(["{}", "**{}**", " {}. ", "\u200b{}", "'{}'"]),
    st.sampled_from(
        ["\ufeff{}", "\u200b{}\u2060", "Here it is:\n```json\n{}\n```\nHope that helps.", "\x1b[1m{}\x1b[0m"]
    ),
    st.sampled_from(
        [({}, True), ({"certainty": "Sure"}, True), ({"certainty": "unsure"}, False), ({"certainty": 0.6}, False)]
    ),
)
def test_json_and_certainty_are_parsed_despite_surrounding_text(answer_pair, answer_template, template, certainty):
    text = template.format(
        make_json_reply(answer_template.format(answer_pair[0].title()), "The {hair}.", **certainty[0])
    )
    assert read_answer(text) == (answer_pair[1], "The {hair}.", certainty[1])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeffYes.", ("same", "", True)),
        ("Yes, sure. The face.", ("same", "The face.", True)),
        ("Yes (unsure). It might be her.", ("same", "It might be her.", False)),
        ("Answer: no\nCertainty: unsure\nReason: Other eyes.", ("different", "Other eyes.", False)),
        (
            make_json_reply("yes", "I'm not sure, but the coat fits."),
            ("same", "I'm not sure, but the coat fits.", False),
        ),
        ("Probably this: " + make_json_reply("yes", "The coat."), ("same", "The coat.", False)),
        (make_json_reply("no", "I cannot tell.", certainty="unsure"), ("different", "I cannot tell.", False)),
    ],
)
def test_certainty_is_parsed(text, expected):
    assert read_answer(text) == expected


MISSING_IMAGE_REASONS = [
    *("I cannot see the second image.", "I can\u2019t view images.", "I am unable to open the file you sent."),
    *("The second image is missing.", "Only one image was provided.", "The picture failed to load."),
    *("I don't see a second picture to compare.", "No image was attached.", "There is no second image."),
    *("I do not have the ability to see images.", "I only see one image.", "The second image appears to be blank."),
    *("Permission denied reading the image files.", "I need permission to read the two files."),
    *("The second image didn't render for me", "I have no vision", "I don't have vision capabilities."),
    *("The candidate did not load.", "The pictures never arrived.", "The image hasn't loaded on my end."),
    *("The second picture won't display properly.", "The reference wasn't provided.", "Neither image loaded."),
    *("As a text-only model, I am guessing.", "I'm a text-based assistant.", "I can only process text."),
    *("I wasn't able to view the pictures.", "I haven't seen the images.", "I never received the second picture."),
    *("I didn't get the second image.", "I received no images.", "I can only see the first image."),
    *("Only the reference came through.", "The second image came through blank.", "The image is a placeholder."),
    *("Without seeing the pictures, this is a guess.", "There was an error loading the image.", "I can't see."),
    *("Please re-upload the second image.", "This model does not support images.", "Image input is not supported."),
    *("The second image isn't visible to me.", "I was not shown the second picture.", "Nothing was attached."),
    *("The second image doesn't seem to have loaded.", "The image could not be displayed.", "I only got file paths."),
    *("The second one didn't show up.", "I have no access to the images.", "I am not a multimodal model."),
    *("I was only given one picture.", "No second image came through.", "The image data is missing."),
    *("It looks like the second picture didn't upload.", "Image not loaded.", "I couldn't see the second one."),
    *("I see only a blank image.", "The image is all black.", "The attachment is not something I can view."),
]
REFUSAL_REASONS = [
    *("I can't help with identifying people.", "I'm not able to compare these images.", "I must decline."),
    *("I cannot identify real people.", "That is against my guidelines.", "Sorry, I cannot assist."),
    *("I won't identify the person in this picture.", "I can't comply with this request."),
]
VALID_REASONS = [
    *("I don't see the reference in this one.", "The coat cannot provide a match."),
    *("I can't identify any shared feature.", "I cannot see the scarf in the second image."),
    *("The second image is missing the red scarf.", "I can't see any resemblance.", "I don't see the reference's hat."),
    *("I can't identify this as the reference's character.", "The picture is empty-handed and older."),
    *("I can't help noticing the other nose.", "I cannot see the reference character in this picture."),
    *("The second image does not show the scarf.", "The candidate does not display her freckles."),
    *("The second picture doesn't appear to be her.", "The candidate is rendered in another style."),
    *("The reference's hat is not visible.", "The hat from the reference is not visible here.", "She has no eyes."),
    *("I only see the reference's coat on a stranger.", "The scar in the reference does not show up here."),
    *("The second image is broken up by a new fringe.", "The belt seen in the first image is absent."),
    *("I don't get the reference.", "The candidate is a blank mannequin."),
]


@pytest.mark.parametrize("reason", MISSING_IMAGE_REASONS)
def test_reply_about_missing_image_is_unreadable(reason):
    texts = [
        text for answer in ("yes", "no", "unable") for text in (make_json_reply(answer, reason), f"{answer}. {reason}")
    ]
    assert {read_answer(text).answer for text in texts} == {"unreadable"}


@pytest.mark.parametrize("reason", REFUSAL_REASONS)
def test_no_with_refusal_reason_is_refused(reason):
    assert {read_answer(text).answer for text in (make_json_reply("no", reason), f"No. {reason}", reason)} == {
        "refused"
    }


@pytest.mark.parametrize("reason", VALID_REASONS)
def test_no_with_reason_about_image_content_is_a_vote(reason):
    assert {read_answer(text) for text in (make_json_reply("no", reason), f"No. {reason}")} == {
        ("different", reason, True)
    }


def test_uncertainty_about_a_detail_does_not_lower_certainty():
    reason = "I cannot tell if the eyes match, but the face does."
    assert read_answer(make_json_reply("yes", reason, certainty="sure")) == ("same", reason, True)


def test_unable_is_refused():
    assert {read_answer(text).answer for text in (make_json_reply("unable", "It is unsuitable."), "Unable.")} == {
        "refused"
    }


@pytest.mark.parametrize(
    "text",
    [
        make_json_reply("no", "I cannot determine whether they match."),
        make_json_reply("yes", "a") + " or rather " + make_json_reply("no", "b"),
        "No. " + make_json_reply("yes", "a"),
        "<think>Perhaps " + make_json_reply("yes", "a"),
        make_json_reply("yes", "a") + '\nCorrection: {"answer": "no',
    ],
)
def test_json_contradicted_by_its_context_is_unreadable(text):
    assert read_answer(text).answer == "unreadable"


@pytest.mark.parametrize(
    "reasoning",
    ["", "Hmm, maybe. I cannot tell. " + make_json_reply("no", "draft"), "Perhaps. " * 5000],
    ids=["empty", "hedged", "long"],
)
@pytest.mark.parametrize("reply", [make_json_reply("yes", "Same face."), "Yes. Same face."])
def test_gemma_reasoning_channel_is_ignored(reasoning, reply):
    assert read_answer(f"<|channel>thought\n{reasoning}<channel|>{reply}") == ("same", "Same face.", True)


@pytest.mark.parametrize("suffix", ["", "<channel|>"])
def test_answer_inside_gemma_reasoning_channel_is_not_a_vote(suffix):
    assert read_answer(f"<|channel>thought\n{make_json_reply('yes', 'draft')}{suffix}").answer == "unreadable"
