"""Measure a recognized figure against its character's references."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from judgekit.imaging.arrays import BinaryMask
from judgekit.imaging.color import to_complex_chroma, to_hex, to_lab
from judgekit.imaging.color_names import get_color_name
from judgekit.imaging.foreground import Figure
from judgekit.imaging.transforms import Mask, Rgb
from judgekit.records.consistency_results import (
    OUTFIT,
    WHOLE_FIGURE,
    AxisShift,
    DeviationNote,
    FigureMeasurement,
    PartMeasurement,
)
from judgekit.records.drift_results import DriftMeasurement
from judgekit.records.formatting import join_names
from judgekit.records.search_results import ColorAxis
from judgekit.vision.color.color_clusters import RegionMatch, compute_group_means
from judgekit.vision.color.color_metrics import compute_cluster_weights, measure_match
from judgekit.vision.consistency.auto_regions import LARGE_PART_FRACTION
from judgekit.vision.consistency.crops import encode_part_crop, is_cut_out
from judgekit.vision.consistency.reference_alignment import (
    MAX_ILLUMINANT_UNCERTAINTY,
    ReferenceAlignment,
    align_to_reference,
)
from judgekit.vision.consistency.reference_model import PartSegmenter, ReferenceModel, ReferencePart

type ImageSaver = Callable[[bytes], str]  # stores a thumbnail and returns its hash

_MAX_KNOWN_ILLUMINANT_UNCERTAINTY = 6.0  # in CIELAB; above this, a missing color is not evidence
_MIN_REPLACEMENT_DELTA_E = 22.0  # CIEDE2000
_MIN_LOCAL_SHIFT_PERCENT = 12.0  # higher than for a whole part, because the area is selected after measuring
_FIRST_BODY_BAND = 3  # index among the horizontal bands of a figure
_NEW_OUTFIT_FRACTION = 0.3  # of the body


class ReferenceSet:
    """A character's references, with `declared_regions` as masks on the first. Thread-safe."""

    def __init__(
        self, references: Sequence[Figure], declared_regions: Mapping[str, Mask], segment_parts: PartSegmenter
    ) -> None:
        primary = ReferenceModel(references[0], declared_regions, segment_parts)
        self._reference_models = [
            primary,
            *(ReferenceModel(other, {}, segment_parts, primary) for other in references[1:]),
        ]

    def measure_figure(self, figure: Figure, save_image: ImageSaver) -> FigureMeasurement:
        """Measure `figure` against the reference nearest in color, so that every official outfit is on model."""
        alignment = align_to_reference(figure, self._reference_models)
        reference, matches = alignment.reference, dict(alignment.matches)
        is_illuminant_known = alignment.estimate_uncertainty() < _MAX_KNOWN_ILLUMINANT_UNCERTAINTY
        if is_illuminant_known and (unmatched_parts := [part for part in reference.parts if part not in matches]):
            new_color_mask = reference.find_new_color_mask(
                alignment.corrected_image, matches.values(), match_height=True
            )
            matches |= {
                part: match
                for part in unmatched_parts
                if (match := part.find_recolored_match(alignment.corrected_image, new_color_mask))
            }
        parts = {
            part: _measure_part(alignment, part, matches.get(part), _get_noise_floor(figure, part), save_image)
            for part in reference.parts
        }
        figure_notes = _build_illuminant_notes(alignment, figure, save_image, is_illuminant_known=is_illuminant_known)
        clothes = [part for part in parts if _is_clothing(part)]
        if is_illuminant_known and _is_new_outfit(alignment, {part: parts[part] for part in clothes}):
            thumbnails = (
                save_image(encode_part_crop(image, _select_body(image.foreground_mask, image.row_bands)))
                for image in (alignment.uncorrected_image, reference.image)
            )
            figure_notes.append(DeviationNote(OUTFIT, "differs from every reference", False, *thumbnails))
            parts = {
                part: measurement for part, measurement in parts.items() if part.is_declared or part not in clothes
            }
        # A coarse mask omits parts, and an unknown illuminant prevents matching them.
        is_absence_reliable = (
            is_illuminant_known and figure.segmentation_method != "not possible" and is_cut_out(reference.figure)
        )
        return FigureMeasurement(
            [
                measurement
                for measurement in parts.values()
                if measurement.declared or is_absence_reliable or (is_illuminant_known and measurement.state == "found")
            ],
            figure_notes,
        )


def _get_noise_floor(figure: Figure, part: ReferencePart) -> float:
    """Return the noise floor in CIELAB units.

    JPEG quantizes flat colors and bleeds color into small parts. An image with alpha cannot be a JPEG.
    """
    large_part_noise, small_part_noise = (1.0, 1.5) if figure.segmentation_method == "alpha" else (1.5, 3.75)
    return large_part_noise if part.is_declared or part.area_fraction > LARGE_PART_FRACTION else small_part_noise


def _measure_part(
    alignment: ReferenceAlignment, part: ReferencePart, match: RegionMatch | None, noise: float, save_image: ImageSaver
) -> PartMeasurement:
    def attach_thumbnails(measurement: PartMeasurement, candidate_mask: BinaryMask | None) -> PartMeasurement:
        thumbnails = (
            encode_part_crop(alignment.corrected_image, candidate_mask),
            encode_part_crop(alignment.reference.image, part.region.mask),
        )
        return replace(measurement, picture=save_image(thumbnails[0]), reference=save_image(thumbnails[1]))

    if match is None:
        color = DriftMeasurement(
            part.name, "not-checked", to_hex(part.region.mean_color), summary="not found", hint=not part.is_declared
        )
        row_mask = (part.band_fractions > 0.05)[alignment.corrected_image.row_bands][:, None]
        # In another pose a small part may be occluded, and similar colors or strong lighting may prevent any match.
        is_color_absent = part.is_absent(alignment.corrected_image) and not (
            alignment.illuminant and alignment.illuminant.effect_labels
        )
        is_missing = (
            (is_color_absent or part.is_declared)
            if alignment.is_spatially_aligned
            else (is_color_absent and not part.is_small)
        )
        measurement = PartMeasurement(color, "not found" if is_missing else "lost", declared=part.is_declared)
        return (
            attach_thumbnails(measurement, alignment.corrected_image.foreground_mask & row_mask)
            if is_missing or part.is_declared
            else measurement
        )
    measured = measure_match(match)
    reference_color, candidate_color, metrics = (
        _parse_hex_color(measured.reference_color),
        _parse_hex_color(measured.candidate_color),
        measured.base_metrics,
    )
    summary = ", ".join(measured.change_descriptions) or "same color"
    color = DriftMeasurement(
        part.name,
        "drifted" if measured.change_descriptions else "clean",
        measured.reference_color,
        measured.candidate_color,
        metrics,
        measured.eroded_metrics,
        measured.dilated_metrics,
        summary,
        hint=not part.is_declared,
    )
    lightness = max(float(part.region.cluster_weights @ part.region.cluster_centers[:, 0]), 1.0)
    chroma = max(float(part.region.cluster_weights @ abs(to_complex_chroma(part.region.cluster_centers))), 1.0)
    # Hue is unreliable if either color is nearly neutral.
    min_chroma = max(chroma * min(1.0, 1 + metrics.chroma_change), 0.1)
    per_unit: dict[ColorAxis, tuple[float, float]] = {
        "saturation": (100 * metrics.chroma_change, 100 / chroma),
        "hue": (metrics.hue_shift, float(np.degrees(1 / min_chroma))),
        "lightness": (100 * metrics.lightness_shift / lightness, 100 / lightness),
    }
    uncertainty = (
        alignment.estimate_uncertainty(part)
        if alignment.estimate_uncertainty() < _MAX_KNOWN_ILLUMINANT_UNCERTAINTY
        else MAX_ILLUMINANT_UNCERTAINTY
    )
    shifts = {
        axis: AxisShift(round(amount, 1), round(noise * unit, 1), round(uncertainty * unit, 1))
        for axis, (amount, unit) in per_unit.items()
    }
    measurement = PartMeasurement(color, "found", shifts, part.is_declared)
    if metrics.delta_e >= _MIN_REPLACEMENT_DELTA_E or part not in alignment.matches:
        reference_name, candidate_name = (
            get_color_name(rgb).replace("_", " ") for rgb in (reference_color, candidate_color)
        )
        measurement = replace(
            measurement,
            state="replaced",
            instead=f"{candidate_name}, where the reference is {reference_name}" * (candidate_name != reference_name),
        )
    elif abs(local_shift := _compute_local_chroma_shift(match, noise)) >= max(
        _MIN_LOCAL_SHIFT_PERCENT, 1.3 * abs(shifts["saturation"].amount)
    ):
        shifts["saturation"] = replace(shifts["saturation"], amount=round(local_shift, 1), in_places=True)
    has_shifted = any(abs(shift.amount) > shift.noise for shift in shifts.values())
    return attach_thumbnails(measurement, match.candidate.mask) if has_shifted else measurement


def _compute_local_chroma_shift(match: RegionMatch, noise: float) -> float:
    """Return the chroma change, in percent, of the most changed third of a part, such as an outfit's coat."""
    cluster_weights = compute_cluster_weights(match)[0]
    reference_chroma, candidate_chroma = (
        abs(to_complex_chroma(to_lab(compute_group_means(region.cluster_sums[0]))))
        for region in (match.reference, match.candidate)
    )
    order, changes = np.argsort((candidate_chroma - reference_chroma) / np.maximum(reference_chroma, 1)), []
    for ranked in (order, order[::-1]):
        tercile_weights = 3 * np.diff(np.minimum(cluster_weights[ranked].cumsum(), 1 / 3), prepend=0)
        base_chroma, chroma_shift = (
            tercile_weights @ reference_chroma[ranked],
            tercile_weights @ (candidate_chroma - reference_chroma)[ranked],
        )
        changes += [float(100 * chroma_shift / max(base_chroma, 1))] * bool(abs(chroma_shift) >= 2 * noise)
    return max(changes, key=abs, default=0.0)


def _build_illuminant_notes(
    alignment: ReferenceAlignment, figure: Figure, save_image: ImageSaver, *, is_illuminant_known: bool
) -> list[DeviationNote]:
    if alignment.illuminant is None:
        return []
    light_name = "light" if is_cut_out(figure) else "scene's light"
    if not is_illuminant_known:
        text = f"a change of color cannot be told apart from the {light_name}"
    elif labels := alignment.illuminant.effect_labels:
        text = (
            f"{join_names(labels)} than the reference all over, which is taken to be the {light_name} and allowed for"
        )
    else:
        return []
    return [
        DeviationNote(
            WHOLE_FIGURE,
            text,
            False,
            save_image(encode_part_crop(alignment.uncorrected_image)),
            save_image(encode_part_crop(alignment.reference.image)),
        )
    ]


def _is_clothing(part: ReferencePart) -> bool:
    return bool(part.band_fractions[_FIRST_BODY_BAND:].sum() > 0.5) and not any(
        keyword in part.name for keyword in ("hair", "skin")
    )


def _is_new_outfit(alignment: ReferenceAlignment, clothes: Mapping[ReferencePart, PartMeasurement]) -> bool:
    """Return whether much of the body has colors that the reference lacks, or most of its clothing is missing."""
    body, new_color_mask = (
        _select_body(alignment.corrected_image.foreground_mask, alignment.corrected_image.row_bands),
        alignment.reference.find_new_color_mask(alignment.corrected_image, alignment.matches.values()),
    )
    missing_fraction = sum(
        part.area_fraction
        for part, measurement in clothes.items()
        if measurement.state != "found" and not part.is_small
    )
    replaced_fraction = sum(
        part.area_fraction for part, measurement in clothes.items() if measurement.state == "replaced"
    )
    new_color_fraction = float(np.count_nonzero(new_color_mask & body) / (np.count_nonzero(body) or 1))
    is_mostly_missing = missing_fraction > 0.5 * sum(part.area_fraction for part in clothes) and missing_fraction > 0.1
    return new_color_fraction > _NEW_OUTFIT_FRACTION or (
        is_mostly_missing
        and (new_color_fraction > _NEW_OUTFIT_FRACTION / 3 or replaced_fraction > missing_fraction / 2)
    )


def _select_body(foreground_mask: BinaryMask, bands: np.typing.NDArray[np.intp]) -> BinaryMask:
    return np.asarray(foreground_mask & (bands >= _FIRST_BODY_BAND)[:, None])


def _parse_hex_color(color: str) -> Rgb:
    red, green, blue = bytes.fromhex(color[1:])
    return red, green, blue
