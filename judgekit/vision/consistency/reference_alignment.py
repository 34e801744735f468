"""Select the reference to compare a figure with, and compensate for the illuminant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median_high

import numpy as np

from judgekit.imaging.color import to_lab
from judgekit.imaging.foreground import Figure
from judgekit.vision.color.color_clusters import RegionMatch, compute_group_means
from judgekit.vision.color.color_metrics import compute_cluster_weights
from judgekit.vision.color.working_image import EdgeAlignment, WorkingImage
from judgekit.vision.consistency.crops import build_working_image, is_cut_out, replace_pixels
from judgekit.vision.consistency.illuminant import ColorHistogram, Illuminant, fit_illuminant
from judgekit.vision.consistency.reference_model import ReferenceModel, ReferencePart

# Distances in CIELAB.
MAX_ILLUMINANT_UNCERTAINTY = 25.0  # used when the illuminant cannot be estimated
_UNCHANGED_DELTA_E = 1.2
_INLIER_DELTA_E = 2.5
_MIN_ILLUMINANT_UNCERTAINTY = 1.0  # remains after the best fit

_SAME_PALETTE_OVERLAP = 0.93
_MAX_ILLUMINANT_CANDIDATES = 4  # references for which an illuminant is estimated


@dataclass(frozen=True, eq=False)
class ReferenceAlignment:
    """A figure's parts matched with one reference's, after correcting for `illuminant` if there is one."""

    reference: ReferenceModel
    uncorrected_image: WorkingImage
    illuminant: Illuminant | None = None

    @cached_property
    def corrected_image(self) -> WorkingImage:
        """Return the figure's working image with the illuminant's effect inverted."""
        return (
            replace_pixels(self.uncorrected_image, self.illuminant.correct_pixels(self.uncorrected_image.pixels))
            if self.illuminant
            else self.uncorrected_image
        )

    @cached_property
    def matches(self) -> dict[ReferencePart, RegionMatch]:
        """Return the match of each reference part that was found in the corrected image."""
        edge_alignment = EdgeAlignment(self.reference.image, self.corrected_image)
        return {
            part: match
            for part in self.reference.parts
            if (match := part.find_match(self.corrected_image, edge_alignment))
        }

    @property
    def is_spatially_aligned(self) -> bool:
        """Return whether the figure's edges mostly coincide with the reference's."""
        return EdgeAlignment(self.reference.image, self.corrected_image).compute_agreement() >= 0.6

    @cached_property
    def color_residuals(self) -> dict[ReferencePart, float]:
        """Return each matched part's mean CIELAB distance from its colors in the reference."""
        return {
            part: float(compute_cluster_weights(match)[0] @ np.linalg.norm(_compute_lab_shifts(match), axis=1))
            for part, match in self.matches.items()
        }

    def count_parts_within(self, distance: float) -> int:
        """Return the number of matched parts whose color residual is below `distance`."""
        return sum(residual < distance for residual in self.color_residuals.values())

    def refit_illuminant(self) -> ReferenceAlignment:
        """Return an alignment whose illuminant is fitted to the matched parts of the uncorrected image."""
        pairs = [
            RegionMatch(match.reference, replace(match.candidate, image=self.uncorrected_image))
            for match in self.matches.values()
        ]
        return ReferenceAlignment(self.reference, self.uncorrected_image, fit_illuminant(pairs)) if pairs else self

    def estimate_uncertainty(self, part: ReferencePart | None = None) -> float:
        """Return the CIELAB shift of `part` that illumination could still explain, from the other parts' residuals."""
        if self.illuminant is None:
            return 0.0
        other_residuals = [residual for other, residual in self.color_residuals.items() if other is not part]
        return (
            MAX_ILLUMINANT_UNCERTAINTY
            if len(other_residuals) < 2
            else min(MAX_ILLUMINANT_UNCERTAINTY, _MIN_ILLUMINANT_UNCERTAINTY + 1.5 * median_high(other_residuals))
        )

    @property
    def is_only_desaturated(self) -> bool:
        """Return whether every color only lost chroma, as with a saturation adjustment, which no illuminant causes."""
        for match in self.matches.values():
            weights, shifts = compute_cluster_weights(match)[0], _compute_lab_shifts(match)
            chromas = to_lab(compute_group_means(match.reference.cluster_sums[0]))[:, 1:]
            radial = (shifts[:, 1:] * chromas).sum(axis=1) / (np.linalg.norm(chromas, axis=1) + 1e-3)
            tangential = np.sqrt(((shifts[:, 1:] ** 2).sum(axis=1) - radial**2).clip(0))
            if (
                weights @ shifts[:, 0] < -1
                or weights @ radial > 0.5
                or weights @ tangential > 1 - 0.4 * (weights @ radial)
            ):
                return False
        return 2 * len(self.matches) > len(self.reference.parts)


def align_to_reference(figure: Figure, references: Sequence[ReferenceModel]) -> ReferenceAlignment:
    """Return the alignment of `figure` with the reference nearest in color.

    A figure in a scene always gets an illuminant. A cut-out gets one only if that explains its parts clearly better.
    """
    histogram = ColorHistogram(build_working_image(figure))
    overlaps = {reference: reference.histogram.compute_overlap(histogram) for reference in references}
    nearest = sorted(references, key=lambda reference: -overlaps[reference])
    uncorrected = ReferenceAlignment(nearest[0], build_working_image(figure, nearest[0].image))
    are_cutouts = is_cut_out(figure) and is_cut_out(uncorrected.reference.figure)
    unchanged_count = uncorrected.count_parts_within(_UNCHANGED_DELTA_E)
    if (unchanged_count >= 2 and 2 * unchanged_count >= len(uncorrected.matches)) or (
        are_cutouts and uncorrected.is_only_desaturated
    ):
        return uncorrected
    candidates = [uncorrected]
    if overlaps[uncorrected.reference] < _SAME_PALETTE_OVERLAP:
        estimates = {
            reference: reference.histogram.estimate_illuminant(histogram)
            for reference in nearest[:_MAX_ILLUMINANT_CANDIDATES]
        }
        reference = max(estimates, key=lambda reference: estimates[reference][1])
        candidates.append(
            ReferenceAlignment(reference, build_working_image(figure, reference.image), estimates[reference][0])
        )
    corrected = max((candidate.refit_illuminant() for candidate in candidates), key=_score_alignment).refit_illuminant()
    inlier_count = corrected.count_parts_within(_INLIER_DELTA_E)
    if not are_cutouts:
        return (
            corrected
            if corrected.illuminant
            else ReferenceAlignment(
                corrected.reference, corrected.uncorrected_image, Illuminant(np.ones(3), np.zeros(3))
            )
        )
    has_illuminant_evidence = (
        inlier_count >= 2
        and 3 * inlier_count >= 2 * len(corrected.matches)
        and corrected.count_parts_within(_UNCHANGED_DELTA_E) >= unchanged_count
    )
    return (
        corrected
        if has_illuminant_evidence and _score_alignment(corrected) > _score_alignment(uncorrected) + 0.5
        else uncorrected
    )


def _score_alignment(alignment: ReferenceAlignment) -> float:
    return sum(1 / (1 + (residual / _INLIER_DELTA_E) ** 2) for residual in alignment.color_residuals.values())


def _compute_lab_shifts(match: RegionMatch) -> np.typing.NDArray[np.float32]:
    return to_lab(compute_group_means(match.candidate.cluster_sums[0])) - to_lab(
        compute_group_means(match.reference.cluster_sums[0])
    )
