"""Detect and revert drift in the colors that a variant was not meant to change."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

from judgekit.imaging.arrays import BinaryMask
from judgekit.imaging.color import to_hex
from judgekit.imaging.morphology import compute_overlap_fraction
from judgekit.imaging.transforms import Mask, Pixels, get_size, resize_mask
from judgekit.records.drift_results import DriftInspection, DriftMeasurement, DriftStatus
from judgekit.vision.color.color_clusters import RegionMatch, RegionPalette
from judgekit.vision.color.color_correction import compute_full_resolution_mask, restore_colors
from judgekit.vision.color.color_metrics import ColorMeasurement, measure_matches
from judgekit.vision.color.color_segmentation import find_main_colors
from judgekit.vision.color.correction_guard import ChangedElement, MatchedColor, is_correction_safe
from judgekit.vision.color.dominant_color import find_dominant_color, shift_dominant_colors
from judgekit.vision.color.region_matching import RegionMatcher
from judgekit.vision.color.shading import is_shading_change
from judgekit.vision.color.working_image import WORKING_SIZE_PX, EdgeAlignment, WorkingImage

__all__ = ["WORKING_SIZE_PX", "DriftDetector"]

_NO_MASKS: Mapping[str, Mask] = MappingProxyType({})
# Thresholds on `EdgeAlignment.compute_agreement`.
_MIN_ALIGNED_AGREEMENT = 0.4  # about twice chance: the same framing, even under a new costume
_MIN_IN_PLACE_AGREEMENT = 0.75  # the region can be compared pixel for pixel
_MIN_INTACT_AGREEMENT = 0.9  # the region was not redrawn
_MIN_FLAT_PIXELS = 6  # with fewer, a color is mostly a blend with its neighbors


class _RegionTracker:
    """Locates one region of the reference in candidates."""

    def __init__(self, image: WorkingImage, region_mask: BinaryMask) -> None:
        self.region = RegionPalette(image, region_mask)

    @cached_property
    def matcher(self) -> RegionMatcher:
        return RegionMatcher(self.region)

    def find_match(
        self, image: WorkingImage, alignment: EdgeAlignment, candidate_mask: BinaryMask | None
    ) -> RegionMatch | None:
        """Return the match from the most reliable method that succeeds, or None."""
        region, agreement = self.region, alignment.compute_agreement(self.region.dilated_mask)
        if image.size == region.image.size and (
            candidate_mask is None or compute_overlap_fraction(candidate_mask, region.dilated_mask) > 0.5
        ):
            if agreement >= _MIN_IN_PLACE_AGREEMENT:
                return region.match_in_place(image)
            if match := region.match_unchanged_pixels(image):
                return match
        match = self.matcher.find_match(image, candidate_mask)
        if match is None and candidate_mask is None and agreement >= _MIN_ALIGNED_AGREEMENT:
            candidate_mask = self.matcher.find_replacement_mask(image)
        if match is None and candidate_mask is not None:
            match = region.match_by_lightness(image, candidate_mask)
        if match and min(match.reference.weights.sum(), match.candidate.weights.sum()) >= _MIN_FLAT_PIXELS:
            return match
        return None


class _LocatedRegion(NamedTuple):
    """A monitored region that was matched in a candidate."""

    region: RegionPalette
    match: RegionMatch
    is_intended: bool  # whether the variant changes it deliberately


class DriftDetector:
    """Compares the colors of candidates with one reference. Thread-safe."""

    def __init__(self, reference: Pixels, regions: Mapping[str, Mask], source: Pixels | None = None) -> None:
        """Monitor `regions`, or if there are none, the reference's main colors, which are reported only as hints.

        `source` is the reference before JPEG encoding, from which the exact dominant colors are taken.
        """
        self._reference = image = WorkingImage(reference)
        self._uses_main_colors = not regions
        masks = regions or {color.name: color.mask for color in find_main_colors(image.pixels)}
        self._masks = {name: image.to_binary_mask(mask) for name, mask in masks.items()}
        source = image.pixels if self._uses_main_colors else reference if source is None else source
        self._dominant_colors = {name: find_dominant_color(source, mask) for name, mask in masks.items()}
        self._trackers: dict[tuple[str, ...], _RegionTracker | None] = {}

    def measure_drift(
        self,
        candidate: Pixels,
        changed: Collection[str],
        candidate_masks: Mapping[str, Mask] = _NO_MASKS,
        *,
        recolored: Collection[str] = (),
    ) -> DriftInspection:
        """Measure every region in `candidate`.

        The elements in `changed` are changed deliberately and never count as drift. `recolored` lists those whose color
        is the change: their pixels are excluded from other regions, as hair color's must be from the hairstyle's.
        `candidate_masks` holds regions known on the candidate; an empty mask means that the element was removed.
        """
        image = WorkingImage(candidate, size_reference=self._reference)
        alignment = EdgeAlignment(self._reference, image)
        results = {
            name: self._find_region(
                name,
                image,
                alignment,
                candidate_masks.get(name),
                name in changed and not self._uses_main_colors,
                recolored,
            )
            for name in self._masks
        }
        located = {name: result for name, result in results.items() if isinstance(result, _LocatedRegion)}
        color_measurements = measure_matches([result.match for result in located.values()])
        candidate_colors = shift_dominant_colors([self._dominant_colors[name] for name in located], color_measurements)
        measurements_by_name = dict(zip(located, zip(color_measurements, candidate_colors, strict=True), strict=True))
        measurements = [
            result
            if isinstance(result, DriftMeasurement)
            else self._build_measurement(name, result, alignment, *measurements_by_name[name])
            for name, result in results.items()
        ]
        statuses = {measurement.drift for measurement in measurements if not (measurement.intended or measurement.hint)}
        drift: DriftStatus = "drifted" if "drifted" in statuses else "clean" if statuses == {"clean"} else "not-checked"
        return DriftInspection(drift, alignment.compute_agreement() >= _MIN_ALIGNED_AGREEMENT, measurements)

    def lock_colors(
        self,
        candidate: Pixels,
        elements: Collection[str],
        candidate_masks: Mapping[str, Mask] = _NO_MASKS,
        tested_elements: Sequence[ChangedElement] = (),
    ) -> tuple[Pixels, list[str]]:
        """Return `candidate` with the colors of `elements` restored, and the `tested_elements` that this may alter.

        A color that cannot be matched is left unchanged.
        """
        affected_names: dict[str, None] = {}
        for name in elements:
            # Recomputed for each element, so that pixels that two elements share are not corrected twice.
            image = WorkingImage(candidate, size_reference=self._reference)
            tracker, mask = self._get_tracker(name, ()), candidate_masks.get(name)
            if tracker is None or (mask is not None and not mask.any()):
                continue
            alignment = EdgeAlignment(self._reference, image)
            if match := tracker.find_match(image, alignment, None if mask is None else image.to_binary_mask(mask)):
                is_intact = alignment.compute_agreement(tracker.region.dilated_mask) >= _MIN_INTACT_AGREEMENT
                color = MatchedColor(
                    name, tracker.region, match, alignment.compute_agreement() >= _MIN_ALIGNED_AGREEMENT, is_intact
                )
                affected_names |= {
                    element.name: None for element in tested_elements if not is_correction_safe(color, element)
                }
                mask = compute_full_resolution_mask(candidate, match) if mask is None else mask
                for element in tested_elements:
                    if element.variant_mask is None:
                        continue
                    element_mask = image.to_binary_mask(element.variant_mask)
                    if compute_overlap_fraction(match.candidate.mask, element_mask) < 0.5:
                        mask = mask * (resize_mask(element.variant_mask, get_size(mask)) < 0.5)
                candidate = restore_colors(candidate, mask, match)
        return candidate, list(affected_names)

    def _find_region(
        self,
        name: str,
        image: WorkingImage,
        alignment: EdgeAlignment,
        mask: Mask | None,
        is_intended: bool,
        recolored: Collection[str],
    ) -> _LocatedRegion | DriftMeasurement:
        """Return the region `name` as matched in `image`, or a not-checked measurement with the reason."""
        full_tracker = self._get_tracker(name, ())
        if full_tracker is None:
            return DriftMeasurement(name, "not-checked", "#000000", summary="its region is empty", intended=is_intended)
        tracker = full_tracker if is_intended else self._get_tracker(name, recolored)
        if tracker is None:
            tracker, is_intended = full_tracker, True
        color = to_hex(self._dominant_colors[name])
        candidate_mask = None if mask is None else image.to_binary_mask(mask)
        if candidate_mask is not None and not candidate_mask.any():
            return DriftMeasurement(name, "not-checked", color, summary="not in this picture", intended=True)
        match = tracker.find_match(image, alignment, candidate_mask)
        if match is None:
            return DriftMeasurement(
                name, "not-checked", color, summary="not found", intended=is_intended, hint=self._uses_main_colors
            )
        return _LocatedRegion(tracker.region, match, is_intended)

    def _build_measurement(
        self,
        name: str,
        located: _LocatedRegion,
        alignment: EdgeAlignment,
        measurement: ColorMeasurement,
        candidate_color: str,
    ) -> DriftMeasurement:
        """Return the result for a measured region. `candidate_color` is its dominant color, as #rrggbb."""
        region, match, is_intended = located
        reference_color = to_hex(self._dominant_colors[name])
        is_redrawn = (
            measurement.change_descriptions
            and not is_intended
            and alignment.compute_agreement(region.dilated_mask) < _MIN_INTACT_AGREEMENT
        )
        if is_redrawn and is_shading_change(region, match):
            return DriftMeasurement(
                name,
                "not-checked",
                reference_color,
                summary="its color, shaded another way",
                hint=self._uses_main_colors,
            )
        drift: DriftStatus = "drifted" if measurement.change_descriptions else "clean"
        summary = ", ".join(measurement.change_descriptions) or "same color"
        metrics = measurement.base_metrics, measurement.eroded_metrics, measurement.dilated_metrics
        return DriftMeasurement(
            name, drift, reference_color, candidate_color, *metrics, summary, is_intended, self._uses_main_colors
        )

    def _get_tracker(self, name: str, excluded_names: Collection[str]) -> _RegionTracker | None:
        """Return the cached tracker for `name` minus the excluded regions, or None unless over half of it remains."""
        key = (name, *sorted(other for other in excluded_names if other in self._masks))
        if key not in self._trackers:
            region_mask = self._masks[name]
            for other in key[1:]:
                region_mask = region_mask & ~self._masks[other]
            self._trackers[key] = (
                _RegionTracker(self._reference, region_mask)
                if compute_overlap_fraction(self._masks[name], region_mask) > 0.5
                else None
            )
        return self._trackers[key]
