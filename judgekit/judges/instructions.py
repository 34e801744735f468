"""The prompt text and the reply schema of the judges that read the question."""

REPLY_FORMAT_INSTRUCTION = (
    "Reply with a JSON object that has four keys. "
    '"answer" is "yes" or "no": choose one even when it is close. '
    'It is "unable" only if you cannot see one of the pictures or will not judge it. '
    '"certainty" is "sure", or "unsure" if a careful viewer could well give the other answer. '
    '"percent_yes" is how many of 100 careful viewers would answer yes, as an integer from 0 to 100. '
    '"reason" is one short sentence.'
)
REPLY_SCHEMA = {
    "type": "object",
    "properties": {
        "answer": {"type": "string", "enum": ["yes", "no", "unable"]},
        "certainty": {"type": "string", "enum": ["sure", "unsure"]},
        "percent_yes": {"type": "integer"},  # Anthropic rejects `minimum` and `maximum`, so the parser checks the range
        "reason": {"type": "string"},
    },
    "required": ["answer", "certainty", "percent_yes", "reason"],
    "additionalProperties": False,
}

# For judges that receive both images first, with no text between them.
IMAGES_FIRST_INSTRUCTION = (
    "There are two pictures and a question about them. "
    f"The first picture is the reference, and the second is the picture to judge. {REPLY_FORMAT_INSTRUCTION}"
)

# For judges that receive text before each image.
TEXT_BEFORE_REFERENCE = (
    f"You will see two pictures and a question about them. {REPLY_FORMAT_INSTRUCTION}\n\nThe reference:"
)
TEXT_BEFORE_CANDIDATE = "The picture to judge:"

# Both prompts as the report quotes them, with a placeholder for each image.
IMAGES_FIRST_TRANSCRIPT = f"[picture] [picture] {IMAGES_FIRST_INSTRUCTION}"
INTERLEAVED_TRANSCRIPT = f"{TEXT_BEFORE_REFERENCE} [picture] {TEXT_BEFORE_CANDIDATE} [picture]"
