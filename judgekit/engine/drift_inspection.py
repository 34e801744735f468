"""Drift measurement on the pixels that the judges see, and the color locks that revert drift."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from judgekit.analysis.findings import get_worst_drift
from judgekit.engine.blinded_image_cache import BlindedImageCache
from judgekit.engine.trial_builder import PendingTrial
from judgekit.imaging.transforms import Mask
from judgekit.records.drift_results import DriftInspection
from judgekit.records.errors import InputError
from judgekit.records.formatting import join_names
from judgekit.store.image_cache import BlindedImage
from judgekit.variants.artwork import Artwork
from judgekit.variants.recipes import Recipe
from judgekit.vision.color.correction_guard import ChangedElement
from judgekit.vision.color.drift import WORKING_SIZE_PX, DriftDetector


class DriftInspector:
    """Measures unintended changes in variants, relative to one blinded reference."""

    def __init__(self, artwork: Artwork, image_cache: BlindedImageCache, reference: BlindedImage) -> None:
        self._artwork, self._image_cache, self._reference = artwork, image_cache, reference
        self.unchanged_elements: list[str] = []  # those with a variant that changed only a watched color

    @cached_property
    def _detector(self) -> DriftDetector:
        reference_pixels = self._image_cache.load_pixels(self._reference.picture, WORKING_SIZE_PX)
        return DriftDetector(reference_pixels, self._artwork.regions, self._artwork.reference)

    def inspect_trial(self, pending_trial: PendingTrial) -> DriftInspection:
        """Return the drift measurements of `pending_trial`; empty for a trial that has no recipe."""
        recipe, artwork = pending_trial.recipe, self._artwork
        if recipe is None:
            return DriftInspection()
        candidate = self._image_cache.load_pixels(pending_trial.trial.picture, WORKING_SIZE_PX)
        recolored = () if recipe.is_rendered_locally else recipe.recolors
        inspection = self._detector.measure_drift(
            candidate, recipe.elements, artwork.get_known_regions(recipe), recolored=recolored
        )
        inspection = replace(inspection, proportions=pending_trial.proportions)
        affected_elements = artwork.find_affected_elements(recipe)
        if affected_elements is None:
            return inspection
        # The image was rendered locally, so unaffected elements are clean regardless of their measurements.
        unintended = [
            measurement
            for measurement in inspection.readings
            if measurement.element in affected_elements and not measurement.intended
        ]
        reported = [
            measurement
            for measurement in inspection.readings
            if measurement in unintended
            or measurement.intended
            or measurement.drift == "clean"
            or (measurement.hint and recipe.swap)
        ]
        return replace(
            inspection,
            aligned=True,
            readings=reported,
            drift=get_worst_drift(["clean", *(measurement.drift for measurement in unintended)]),
        )

    def build_color_locked_trial(self, pending_trial: PendingTrial, colors: list[str]) -> PendingTrial | None:
        """Return `pending_trial` with the drifted `colors` restored to the reference's, or None with a warning."""
        assert pending_trial.recipe
        image_cache, trial = self._image_cache, pending_trial.trial
        known_regions = self._artwork.get_known_regions(pending_trial.recipe)
        changed_elements = [
            self._build_changed_element(name, pending_trial.recipe, known_regions)
            for name in pending_trial.recipe.elements
        ]
        pixels, repainted = self._detector.lock_colors(
            image_cache.load_pixels(trial.picture), colors, known_regions, changed_elements
        )
        blinded = image_cache.blind_pixels(pixels)
        rebuilt = replace(
            trial,
            variant=f"{trial.variant} (color locked)",
            picture=replace(blinded.picture, side=trial.picture.side),
            locks=trial.variant,
            locked_colors=colors,
        )
        locked = replace(pending_trial, trial=rebuilt, signature=blinded.signature)
        names = join_names(colors)
        if image_cache.is_near_duplicate(self._reference, blinded):
            self.unchanged_elements += trial.elements if trial.role == "variant" else []
            image_cache.warnings.add(
                f"In {trial.variant} only the color of {names} moved: the edit did not take. "
                'If that color is the change, give the variant change = "color".'
            )
        elif repainted:
            image_cache.warnings.add(
                f"In {trial.variant} the color of {names} changed too. It was not put back, since that might repaint "
                f"{join_names(repainted)}, which is under test. Supply a picture that `rebuilds` it."
            )
        elif set(self.inspect_trial(locked).drifted_elements) & set(colors):
            image_cache.warnings.add(
                f"In {trial.variant} the color of {names} could not be locked. Supply a picture that `rebuilds` it."
            )
        else:
            return locked
        return None

    def _build_changed_element(self, name: str, recipe: Recipe, known_regions: Mapping[str, Mask]) -> ChangedElement:
        try:
            region = self._artwork.get_region_mask(name)
        except InputError:  # the element has no region
            region = None
        return ChangedElement(
            name, region, known_regions.get(name), recipe.change == "removed", name in recipe.recolors
        )
