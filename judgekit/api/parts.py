"""Functions that segment a flat image into parts. A mask is a float32 array of height x width, from 0 to 1."""

from __future__ import annotations  # help() must not need the heavy libraries behind these types

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from judgekit.api.experiments import AnyPath
from judgekit.records.parts import Click, Part

if TYPE_CHECKING:
    from judgekit.imaging.transforms import Mask, Pixels
    from judgekit.vision.segmentation.prepared_image import PreparedImage


def open_picture(picture: AnyPath | Pixels) -> PreparedImage:
    """Prepare an image file, or a height x width x 4 RGBA array, for segmentation.

    This is the slow step, so keep the result. Threads may share it.
    """
    import numpy as np

    from judgekit.imaging.decoding import read_image
    from judgekit.vision.segmentation.prepared_image import prepare_image

    return prepare_image(picture if isinstance(picture, np.ndarray) else read_image(Path(picture)))


def propose_parts(picture: PreparedImage) -> list[Part]:
    """Return the character's parts, largest first. They do not overlap, and exclude the background."""
    from judgekit.vision.segmentation.proposals import list_proposed_parts

    return list_proposed_parts(picture)


def refine_part(picture: PreparedImage, clicks: Sequence[Click], start: Mask | None = None) -> Mask:
    """Return the mask after applying `clicks` to `start`, or to an empty mask. To undo, omit the last click."""
    from judgekit.vision.segmentation.interactive_segmentation import refine_mask

    return refine_mask(picture, clicks, start)


def describe_part(picture: PreparedImage, mask: Mask, taken: Collection[str] = ()) -> Part:
    """Return `mask` as a Part with its area fraction, its dominant color, and a name that is not in `taken`."""
    from judgekit.vision.segmentation.proposals import describe_mask

    return describe_mask(picture, mask, taken)


def why_not_removable(picture: PreparedImage, mask: Mask) -> str | None:
    """Return the reason why the variant `{ fill = true }` cannot remove this part, or None if it can."""
    from judgekit.vision.segmentation.inpainting import get_fill_rejection_reason

    return get_fill_rejection_reason(picture.pixels, mask)


def suggest_recolorings(picture: PreparedImage, mask: Mask) -> dict[str, dict[str, float]]:
    """Return visible color variants of this part, as in a character file: {"duller": {"saturation": -0.3}}."""
    from judgekit.vision.segmentation.element_export import suggest_color_shifts

    return suggest_color_shifts(picture.pixels, mask)


def mask_png(mask: Mask) -> bytes:
    """Encode `mask` as the PNG file for an element's `region = { mask = "..." }`."""
    from judgekit.vision.segmentation.element_export import encode_mask_png

    return encode_mask_png(mask)
