"""The page of `identify`: every image with its bounding boxes, filterable by character."""

from collections.abc import Callable, Mapping
from pathlib import Path

from judgekit.records.formatting import format_count, join_names
from judgekit.records.identify_results import IdentifiedImage, IdentifyResult
from judgekit.records.output_paths import write_page
from judgekit.report.check_pages import create_note_image_loader, shorten_private_paths
from judgekit.report.rendering import render_page, to_data_url

MAX_SCENE_PREVIEWS = 200  # at about 40 kB each, the page stays small enough to send
BOX_COLOR_COUNT = 8


def format_identify_headline(result: IdentifyResult) -> str:
    """Return the counts of appearances, mismatches and unreadable images as sentences."""
    figures = [figure for image in result.images for figure in image.found]
    unsure_count = sum(figure.verdict != "same" for figure in figures)
    empty_count = sum(not image.found for image in result.images)
    counts = {
        format_count(len(figures) - unsure_count, "appearance"): True,
        f"{unsure_count:,} unsure": unsure_count,
        f"none of the cast in {empty_count:,}": empty_count,
    }
    mismatch_count = sum(map(_has_mismatch, result.images))
    counts_text = join_names(text for text, applies in counts.items() if applies)
    sentences = {
        f"{format_count(len(result.images), 'picture')}: {counts_text}.": True,
        f"{mismatch_count:,} not as expected." if mismatch_count else "All as expected.": result.expected,
        f"{format_count(len(result.unreadable), 'picture')} could not be read.": result.unreadable,
    }
    return " ".join(text for text, applies in sentences.items() if applies)


def sort_mismatches_first(result: IdentifyResult) -> list[int]:
    """Return the indexes of `result.images`, mismatches first, otherwise in input order (often story order)."""
    return sorted(range(len(result.images)), key=lambda index: not _has_mismatch(result.images[index]))


def write_identify_page(
    result: IdentifyResult, portraits: Mapping[str, bytes], load_preview: Callable[[int], bytes]
) -> None:
    """Write the page to `result.report`. `load_preview` returns the JPEG for an index into `result.images`."""
    order = sort_mismatches_first(result)
    appearance_counts = {
        member.character: sum(
            any(figure.character == member.character for figure in image.found) for image in result.images
        )
        for member in result.cast
    }
    page = render_page(
        "checks/identify.html.j2",
        result=result,
        headline=format_identify_headline(result),
        portraits={character: to_data_url(jpeg) for character, jpeg in portraits.items()},
        appearance_counts=appearance_counts,
        names={member.character: member.name for member in result.cast},
        character_indexes={member.character: index for index, member in enumerate(result.cast)},
        color_count=BOX_COLOR_COUNT,
        scenes=[
            (result.images[index], to_data_url(load_preview(index)) if rank < MAX_SCENE_PREVIEWS else None)
            for rank, index in enumerate(order)
        ],
        display_paths=shorten_private_paths(
            [image.path for image in result.images] + [image.path for image in result.unreadable]
        ),
        load_note_images=create_note_image_loader(),
    )
    write_page(Path(result.report), page)


def _has_mismatch(image: IdentifiedImage) -> bool:
    return bool(image.missing or image.unexpected)
