"""The wording of a character's constraints as a prompt for an image model."""

from collections.abc import Mapping, Sequence

from judgekit.report.display_labels import humanize_name
from judgekit.report.model_sheet.colors import ElementColor
from judgekit.report.model_sheet.constraints import ElementConstraints

MAX_PROMPT_LENGTH = 560  # characters that fit in the sheet's prompt box
_MAX_COLORS = 8


def build_character_prompt(
    name: str,
    description: str,
    element_descriptions: Mapping[str, str],
    constraints: ElementConstraints,
    colors: Sequence[ElementColor],
) -> str:
    """Return the most detailed prompt within `MAX_PROMPT_LENGTH` characters, or the shortest if none fits.

    Detail is removed from the least important elements first. An element that is not named is kept as in the
    reference, so shortening never frees one. The elements that carry identity are always named.
    """
    freed = {*constraints.changeable, *constraints.dropped}
    fixed_colors = [color for color in colors if color.element not in freed]
    # An image model follows a color's name better than its hex code.
    color_suffixes = {color.element: f" ({color.color_name})" for color in fixed_colors}
    clauses = {
        "Always keep" + ", most important first" * (len(constraints.identity) > 1): constraints.identity,
        "Keep as in the reference": constraints.unchanged,
        "Keep by decision": constraints.kept,
        "These may change, one at a time" if len(constraints.changeable) > 1 else "This may change": (
            constraints.changeable
        ),
        "Free to change by decision": constraints.dropped,
    }
    ordered = [
        *constraints.identity,
        *constraints.kept,
        *constraints.dropped,
        *reversed(constraints.changeable),
        *constraints.unchanged,
    ]

    def format_prompt(named_count: int, described_count: int, color_count: int) -> str:
        texts = {
            element: (element_descriptions[element].rstrip(". ") if index < described_count else "")
            or humanize_name(element) + color_suffixes.get(element, "")
            for index, element in enumerate(ordered[:named_count])
        }
        sentences = [f"Draw {name}" + f": {description.rstrip('. ')}" * bool(description and described_count)]
        for prefix, elements in clauses.items():
            if items := [texts[element] for element in elements if element in texts]:
                sentences.append(f"{prefix}: {'; '.join(items)}")
        if named_count < len(ordered):
            sentences.append("Keep everything else as in the reference")
        if color_items := [f"{color.name} {color.hex_color}" for color in fixed_colors[:color_count]]:
            sentences.append(f"Main colors: {', '.join(color_items)}")
        return " ".join(" ".join(f"{sentence}." for sentence in sentences).split())

    total_count, identity_count = len(ordered), len(constraints.identity)
    detail_levels = [
        (total_count, max(total_count, 1), _MAX_COLORS),
        *((total_count, count, 3) for count in range(total_count, identity_count, -1)),
        *((count, identity_count, 3) for count in range(total_count, identity_count, -1)),
        *((identity_count, count, 3) for count in range(identity_count, -1, -1)),
    ]
    candidates = (format_prompt(*level) for level in detail_levels)
    return next((text for text in candidates if len(text) <= MAX_PROMPT_LENGTH), format_prompt(identity_count, 0, 0))
