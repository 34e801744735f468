"""Measure figures against one character's references and tolerances, and cache the measurements in the store."""

from dataclasses import replace
from threading import Lock, RLock
from typing import TYPE_CHECKING

import numpy as np

from judgekit.imaging.foreground import Figure
from judgekit.imaging.transforms import Mask, Pixels
from judgekit.records.consistency_results import DeviationNote, FigureMeasurement, ToleranceLimit
from judgekit.records.errors import InputError
from judgekit.records.formatting import join_names
from judgekit.records.identifiers import compute_fingerprint, hash_content
from judgekit.records.progress import WarningCollector
from judgekit.spec.character import Character
from judgekit.store import checks
from judgekit.store.history import image_digests
from judgekit.store.history.character_history import CharacterHistory
from judgekit.store.history.character_identity import resolve_current_character
from judgekit.store.history.tolerances import read_current_tolerances
from judgekit.vision.consistency.deviations import (
    build_configured_limits,
    build_deviation_notes,
    build_measured_limits,
    is_binding_tolerance,
)
from judgekit.vision.consistency.version import CACHE_VERSION
from judgekit.workflows.detection.gallery_builder import GalleryBuilder, GalleryCharacter

if TYPE_CHECKING:
    from judgekit.vision.consistency.measurement import ReferenceSet

_segmentation_lock = Lock()  # serializes calls to the segmentation model, which uses much memory


class ConsistencyChecker:
    """Thread-safe measurement of one character's figures. The artwork is loaded only on a cache miss."""

    def __init__(
        self, gallery: GalleryBuilder, gallery_character: GalleryCharacter, warnings: WarningCollector
    ) -> None:
        self._store = gallery.store
        self._scorer = gallery.scorer
        self._gallery_character = gallery_character
        self._warnings = warnings
        self._lock = RLock()
        self._reference_set: ReferenceSet | None = None
        self._regions: dict[str, Mask] | None = None
        self.limits: list[ToleranceLimit] = []
        self.tolerance_descriptions: list[str] = []
        self._located_elements: list[str] = []  # those with a region or layers
        region_keys = {}
        if character := gallery_character.cast_entry.character:
            self._located_elements = [
                name for name, element in character.elements.items() if element.region or element.layers
            ]
            self._load_tolerances(character, warnings)
            region_keys = image_digests.compute_region_keys(self._store, character)
        # An element without a `region` is omitted if another has the same mask, unless it has a tolerance.
        limited_elements = sorted(
            {limit.part for limit in self.limits if character and not character.elements[limit.part].region}
        )
        self._cache_key = compute_fingerprint(
            CACHE_VERSION,
            [reference.digest for reference in gallery_character.references],
            region_keys,
            limited_elements,
        )

    def get_cached_measurement(self, figure_key: str) -> FigureMeasurement | None:
        """Return the stored measurement for `figure_key`, or None."""
        return checks.get_cached_record(
            self._store, FigureMeasurement, compute_fingerprint(self._cache_key, figure_key)
        )

    def measure_figure(self, figure_key: str, figure: Figure) -> FigureMeasurement:
        """Measure `figure` against the references, and store the result under `figure_key`."""
        measurement = self._get_reference_set().measure_figure(figure, self._store.save_image)
        checks.save_cached_record(self._store, compute_fingerprint(self._cache_key, figure_key), measurement)
        return measurement

    def build_notes(self, measurement: FigureMeasurement) -> list[DeviationNote]:
        """Return the deviation notes for `measurement`, with image digests replaced by paths in the store."""

        def get_image_path(digest: str | None) -> str | None:
            return digest and self._store.get_image_path(digest).as_posix()

        notes = build_deviation_notes(measurement, self.limits)
        return [
            replace(note, picture=get_image_path(note.picture), reference=get_image_path(note.reference))
            for note in notes
        ]

    def get_regions(self) -> dict[str, Mask]:
        """Return each element's mask on the reference.

        Duplicate masks, such as a hairstyle's and its color's, are omitted unless the element has a region or a
        tolerance. Raises InputError if an element with a tolerance is hidden.
        """
        with self._lock:
            if self._regions is None:
                regions, artwork = dict[str, Mask](), self._gallery_character.artwork
                limited_elements = {limit.part for limit in self.limits}
                for name in sorted(self._located_elements, key=lambda name: not (artwork and name in artwork.regions)):
                    assert artwork
                    try:
                        mask = artwork.get_region_mask(name)
                    except InputError:  # hidden behind other layers
                        if name in limited_elements:
                            raise
                        continue
                    is_required = name in limited_elements or name in artwork.regions
                    if is_required or not any(np.array_equal(mask, other) for other in regions.values()):
                        regions[name] = mask
                self._regions = regions
            return self._regions

    def _get_reference_set(self) -> ReferenceSet:
        from judgekit.vision.consistency.crops import crop_figure_and_regions
        from judgekit.vision.consistency.measurement import ReferenceSet

        with self._lock:
            if self._reference_set is None:
                regions, references = self.get_regions(), self._gallery_character.references
                figures = [
                    self._scorer.isolate_figure(reference.load_pixels()) for reference in references[bool(regions) :]
                ]
                if regions:
                    first_figure, regions = crop_figure_and_regions(references[0].load_pixels(), regions)
                    figures.insert(0, first_figure)
                self._reference_set = ReferenceSet(figures, regions, self._get_part_masks)
            return self._reference_set

    def _get_part_masks(self, cutout: Pixels) -> dict[str, Mask]:
        from judgekit.vision.consistency.mask_serialization import deserialize_part_masks, serialize_proposed_parts

        key = compute_fingerprint(CACHE_VERSION, hash_content(cutout.tobytes()), cutout.shape)
        with _segmentation_lock:
            if (data := checks.get_embedding(self._store, key)) is None:
                try:
                    checks.save_embedding(self._store, key, data := serialize_proposed_parts(cutout))
                except InputError as error:
                    self._warnings.add(f"Notes name parts by their colors alone. {error}")
                    return {}
        return deserialize_part_masks(data)

    def _load_tolerances(self, character: Character, warnings: WarningCollector) -> None:
        configured_tolerances = {
            name: element.tolerance for name, element in character.elements.items() if element.tolerance
        }
        for name, configured in configured_tolerances.items():
            if name not in self._located_elements:
                character.location.child("elements", name, "tolerance").add_error(
                    'needs to know where the element is: give it a `region`, such as region = "#c0504d"'
                )
            limits = build_configured_limits(name, configured.model_dump())
            self.limits += limits
            self.tolerance_descriptions += dict.fromkeys(
                f"{name}, {limit.axis}: {limit.amount_text} either way, by your decision" for limit in limits
            )
        character.location.errors.raise_if_any()
        current_character = resolve_current_character(self._store, str(character.location.file))
        measured_tolerances = read_current_tolerances(
            CharacterHistory(self._store, current_character.stored_character.id), current_character
        )
        binding_tolerances = [
            tolerance
            for tolerance in measured_tolerances
            if is_binding_tolerance(tolerance) and tolerance.element in self._located_elements
        ]
        self.limits += build_measured_limits(binding_tolerances)
        self.tolerance_descriptions += [
            f"{tolerance.element}, {tolerance.axis}: {tolerance.summary}" for tolerance in binding_tolerances
        ]
        unused_by_reason = {
            "was measured on another reference, region or question. Sweep again": [
                tolerance for tolerance in measured_tolerances if tolerance.stale
            ],
            "comes from a likeness check, which flags nothing. Sweep with a panel, or set `tolerance`": [
                tolerance
                for tolerance in measured_tolerances
                if tolerance.screen and not tolerance.stale and tolerance.element not in configured_tolerances
            ],
        }
        for reason, tolerances in unused_by_reason.items():
            if names := join_names(dict.fromkeys(tolerance.element for tolerance in tolerances)):
                warnings.add(f"{character.name}'s tolerance of {names} was not used: it {reason}.")
