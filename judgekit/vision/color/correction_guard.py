"""Decide whether a color correction preserves the change that a variant tests.

A yellow raincoat that replaces a navy coat is the change under test. Corrected to navy, the variant would pass and
prove nothing.
"""

import re
from dataclasses import dataclass

import numpy as np

from judgekit.imaging.morphology import compute_overlap_fraction
from judgekit.imaging.transforms import Mask
from judgekit.vision.color.color_clusters import RegionMatch, RegionPalette
from judgekit.vision.color.color_metrics import measure_match

_IGNORED_NAME_PATTERN = re.compile(r"colou?rs?|の?色|[\W_]")
_MAX_OVERLAP_FRACTION = 0.1  # of a region; a smaller overlap is only its border
_MAX_AREA_RATIO = 1.3  # a color whose fraction of the figure grew this much includes something new
# The extent of accidental drift. A larger change is a deliberately chosen color.
_MAX_DRIFT_CHROMA_FRACTION = 0.5
_MAX_DRIFT_HUE_DEGREES = 22
_MAX_DRIFT_L_STAR = 13
_MAX_DRIFT_DELTA_E = 6


@dataclass(frozen=True)
class ChangedElement:
    """An element that a variant changes."""

    name: str
    reference_mask: Mask | None = None  # on the reference
    variant_mask: Mask | None = None  # on the variant
    is_removed: bool = False
    is_recolored: bool = False


@dataclass(frozen=True)
class MatchedColor:
    """A monitored color region, matched in a variant."""

    name: str
    region: RegionPalette
    match: RegionMatch
    is_aligned: bool  # the variant is aligned with the reference
    is_intact: bool  # the region's edges are all unmoved


def is_correction_safe(color: MatchedColor, element: ChangedElement) -> bool:
    """Return whether correcting `color` preserves the change to `element`. False if that cannot be determined."""
    reference, candidate = color.region.image, color.match.candidate
    is_drift = _is_within_drift_range(color.match)
    # Hair that faded under a new hairstyle is drift although it overlaps the hairstyle, because the user declared its
    # color as a separate element.
    is_element_color = is_drift and not element.is_recolored and _is_color_of_element(color.name, element.name)
    element_mask = None if element.reference_mask is None else reference.to_binary_mask(element.reference_mask)
    if element_mask is not None and compute_overlap_fraction(color.region.mask, element_mask) > _MAX_OVERLAP_FRACTION:
        return is_element_color
    if element.variant_mask is not None:
        return (
            is_element_color
            or compute_overlap_fraction(candidate.mask, candidate.image.to_binary_mask(element.variant_mask))
            <= _MAX_OVERLAP_FRACTION
        )
    if is_element_color or (element.is_removed and is_drift):
        return True
    if element_mask is None:
        return is_drift and color.is_intact and not element.is_recolored
    if color.is_aligned and compute_overlap_fraction(element_mask, candidate.mask) > _MAX_OVERLAP_FRACTION:
        return False
    area_ratio = (len(candidate.pixel_indexes) / len(candidate.image.foreground_indexes)) / (
        np.count_nonzero(color.region.mask) / len(reference.foreground_indexes)
    )
    return color.is_intact or bool(is_drift and area_ratio < _MAX_AREA_RATIO)


def _is_within_drift_range(match: RegionMatch) -> bool:
    """About as far as a color drifts by accident. Beyond that it is another color, which someone chose."""
    metrics = measure_match(match).base_metrics
    is_within_limits = (
        abs(metrics.chroma_change) < _MAX_DRIFT_CHROMA_FRACTION
        and abs(metrics.hue_shift) < _MAX_DRIFT_HUE_DEGREES
        and abs(metrics.lightness_shift) < _MAX_DRIFT_L_STAR
    )
    return is_within_limits or metrics.delta_e < _MAX_DRIFT_DELTA_E


def _is_color_of_element(color_name: str, element_name: str) -> bool:
    """Return whether the names are related, as `hair_color` is to `hairstyle`.

    Pixels alone cannot distinguish faded hair from a coat of a different fabric.
    """
    first, second = (_IGNORED_NAME_PATTERN.sub("", name.casefold()) for name in (color_name, element_name))
    return bool(first and second) and (first in second or second in first)
