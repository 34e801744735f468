"""Parsing and validation of a reply's `percent_yes`."""

import re

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?"
_UNIT = r"(?:%|percent\b|(?:/|(?:out )?of) ?100\b)"
_VALUE = re.compile(rf"(?:about |around |~ ?)?({_NUMBER}) ?({_UNIT})?\.?", re.IGNORECASE)
_FIELD_END = r"[ \t]*(?:[,;:)\n\u2013\u2014]+|\.(?!\d)|-\s|\Z)"
# The label has no underscore once Markdown is stripped.
_LABELED_FIELD = re.compile(
    rf"\(?\bpercent[ -]?yes[ \t]*(?:[:=][ \t]*|(?=\d))(?P<value>[^\s,;:)]*?\w(?: ?{_UNIT})?)"
    rf"(?:{_FIELD_END}|\s(?!of\b|out\b))",
    re.IGNORECASE,
)
# Without a label, the number must be a field of its own before the reason: "80% of the coat is red" is not one.
_LEADING_FIELD = re.compile(
    rf"\A(?P<certainty>\(?(?:un)?sure\)?[.,;:]?\s*)?\(?(?P<value>{_NUMBER}(?: ?{_UNIT})?){_FIELD_END}\.?\s*",
    re.IGNORECASE,
)


def parse_percent_yes(value: object) -> float | None:
    """Return a number, or text such as "85%" or "85/100", as a float from 0 to 100. Return None for any other value.

    A value strictly between 0 and 1 with no unit is None too, since 0.5 could be a fraction or a percentage.
    """
    if not (value_match := _VALUE.fullmatch(str(value).strip())):
        return None
    number = float(value_match[1])
    is_ambiguous = 0 < number < 1 and not value_match[2]
    return number if 0 <= number <= 100 and not is_ambiguous else None


def extract_percent_fields(text: str) -> tuple[list[str], str]:
    """Return the unparsed `percent_yes` values in plain `text` that follows an answer, and the text without them."""
    values = [field["value"] for field in _LABELED_FIELD.finditer(text)]
    text = _LABELED_FIELD.sub("", text).strip()
    if field := _LEADING_FIELD.match(text):
        certainty = f"{field['certainty'].strip(' .,;:\n')}, " if field["certainty"] else ""
        return [*values, field["value"]], certainty + text[field.end() :]
    return values, text
