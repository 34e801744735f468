"""Rendering of the reference and its variants, validated against the composite stored in the file.

If judgekit's rendering matches the stored composite, it is used directly. Otherwise a variant is the stored composite
with only the changed area rendered again, provided that the unedited layers render correctly in that area.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from judgekit.imaging.boxes import compute_enclosing_box, intersect_boxes, to_relative_box, to_slices
from judgekit.imaging.transforms import WHITE, Pixels, flatten_alpha
from judgekit.records.errors import InputError, ValidationIssue
from judgekit.records.formatting import join_names
from judgekit.records.geometry import Box
from judgekit.variants.layers.banded_buffer import split_into_bands
from judgekit.variants.layers.compositor import assemble_bands, composite_bands
from judgekit.variants.layers.layer_edits import LayerEdit
from judgekit.variants.layers.render_validation import (
    BLACK,
    ROUNDING_TOLERANCE_LEVELS,
    RenderMismatch,
    StoredComposite,
    infer_unrecorded_flags,
)
from judgekit.variants.layers.tree import (
    DESTINATION_IN,
    FormatCompositor,
    Layer,
    LayeredDocument,
    Layers,
    map_layers,
    walk_layers,
)

_NO_EDIT = LayerEdit()
_EDIT_MARGIN_PX = 3  # covers the remains of an edge or effect that judgekit renders too small
_MAX_MEAN_DIFFERENCE_LEVELS = 3.0
_OUTLIER_DIFFERENCE_LEVELS = 24  # a pixel that differs by more is visibly wrong
_MAX_OUTLIER_FRACTION = 0.002
_UNSUPPORTED_SETTINGS_REASON = "has effects or blending settings"
_UNSUPPORTED_LAYER_HINT = "rasterize, merge or hide it in your art program"


class VariantRenderError(InputError):
    """One variant cannot be rendered accurately because of the layer `layer_id`. Others may still render."""

    def __init__(self, path: Path, layer_id: str, message: str) -> None:
        super().__init__(ValidationIssue(message, path))
        self.layer_id = layer_id


@dataclass(frozen=True)
class _RenderBackend:
    """A layer tree with its compositor (None for the built-in one) and its mismatch with the stored composite."""

    layers: Layers
    compositor: FormatCompositor | None = None
    mismatch: RenderMismatch | None = None

    def render_bands(self, edit: LayerEdit, box: Box) -> Iterator[tuple[Box, Image.Image]]:
        visible_layers = edit.apply_to_layers(self.layers)
        return (
            self.compositor({layer.id for layer in walk_layers(visible_layers)}, box)
            if self.compositor
            else composite_bands(visible_layers, box)
        )

    def get_unsupported_reason(self, layer: Layer) -> str:
        return layer.unsupported_reason or (
            _UNSUPPORTED_SETTINGS_REASON if layer.needs_format_compositor and not self.compositor else ""
        )


class VariantRenderer:
    """Renders layer edits with the backend that best reproduces the document's stored composite."""

    def __init__(self, document: LayeredDocument, path: Path) -> None:
        self._path, self._canvas, self.layers = path, (0, 0, *document.size), document.layers
        visible_layers = _NO_EDIT.apply_to_layers(self.layers)
        stored_buffer = document.stored_composite
        self._stored_composite = (
            StoredComposite(stored_buffer, document.size).infer_background(visible_layers) if stored_buffer else None
        )
        is_psd_on_black = (
            self._stored_composite and self._stored_composite.background_color == BLACK and document.compositor
        )
        if is_psd_on_black and not any(layer.unsupported_reason for layer in walk_layers(visible_layers)):
            self._stored_composite = None  # a script wrote this PSD; an art program shows it transparent
        self._backends = [
            _RenderBackend(self.layers),
            *([_RenderBackend(self.layers, document.compositor)] if document.compositor else []),
        ]
        if self._stored_composite is None:
            self._select_backend_without_composite(_NO_EDIT)
            return
        builtin = self._measure_backend(self._backends[0])
        if not _matches_composite(builtin) and (
            inferred_layers := infer_unrecorded_flags(document, self._stored_composite, visible_layers)
        ):
            inferred = self._measure_backend(_RenderBackend(inferred_layers))
            # Flags that explain only part of the mismatch may mask a layer that is wrong for another reason.
            if (
                inferred.mismatch
                and inferred.mismatch.mean_difference <= 1
                and _is_within_tolerance(inferred.mismatch.pixel_differences)
            ):
                self.layers, builtin = inferred_layers, inferred
        needs_alternatives = not _matches_composite(builtin) or any(
            layer.needs_format_compositor for layer in walk_layers(visible_layers)
        )
        alternatives = [self._measure_backend(backend) for backend in self._backends[1:] if needs_alternatives]
        if _matches_composite(builtin) and not any(map(_matches_composite, alternatives)):
            verified_ids = {layer.id for layer in walk_layers(visible_layers)}
            builtin = replace(
                builtin,
                layers=map_layers(
                    builtin.layers,
                    lambda layer: replace(
                        layer, needs_format_compositor=layer.needs_format_compositor and layer.id not in verified_ids
                    ),
                ),
            )
        self._backends = sorted(
            [builtin, *alternatives],
            key=lambda backend: (
                0 if _matches_composite(backend) or not backend.mismatch else 1 + backend.mismatch.mean_difference
            ),
        )

    def render_variant(self, edit: LayerEdit) -> Pixels:
        """Return the canvas with `edit` applied. Raises VariantRenderError if no backend renders it accurately."""
        if self._stored_composite is None:
            return assemble_bands(
                self._select_backend_without_composite(edit).render_bands(edit, self._canvas), self._canvas
            )
        if not edit.affected_ids:
            return self._render_reference()
        errors = []
        for backend in self._list_capable_backends(edit):
            try:
                return self._render_validated(backend, edit)
            except VariantRenderError as error:
                errors.append(error)
        raise errors[0]

    def _measure_backend(self, backend: _RenderBackend) -> _RenderBackend:
        assert self._stored_composite
        return replace(
            backend, mismatch=self._stored_composite.measure_mismatch(backend.render_bands(_NO_EDIT, self._canvas))
        )

    def _list_capable_backends(self, edit: LayerEdit) -> list[_RenderBackend]:
        """Return the backends that can apply `edit`. A format compositor can hide layers, but cannot swap them."""
        return [backend for backend in self._backends if not (backend.compositor and edit.swap)]

    def _select_backend_without_composite(self, edit: LayerEdit) -> _RenderBackend:
        """Return the first backend that supports every visible layer, as there is no composite to compare with."""
        visible_layers = list(walk_layers(edit.apply_to_layers(self.layers)))
        for backend in self._list_capable_backends(edit):
            if (unsupported_layer := next(filter(backend.get_unsupported_reason, visible_layers), None)) is None:
                return backend
        assert unsupported_layer
        raise self._make_unsupported_layer_error(backend, unsupported_layer, edit)

    @property
    def _should_render_reference(self) -> bool:
        """Return whether to use judgekit's rendering, which matches and has transparency that the file's may lack."""
        assert self._stored_composite
        backend, stored_composite = self._backends[0], self._stored_composite
        is_needed = stored_composite.is_opaque or not backend.compositor  # a format compositor is slow
        return _matches_composite(backend) and is_needed and stored_composite.background_color == WHITE

    def _render_reference(self) -> Pixels:
        assert self._stored_composite
        if self._should_render_reference:
            return assemble_bands(self._backends[0].render_bands(_NO_EDIT, self._canvas), self._canvas)
        return assemble_bands(
            ((box, self._stored_composite.buffer.crop(box)) for box in split_into_bands(self._canvas)), self._canvas
        )

    def _render_validated(self, backend: _RenderBackend, edit: LayerEdit) -> Pixels:
        """Render the area that `edit` changes onto the reference, after validating `backend` in that area."""
        assert self._stored_composite and backend.mismatch
        before, after = (
            list(walk_layers(applied_edit.apply_to_layers(backend.layers))) for applied_edit in (_NO_EDIT, edit)
        )
        removed_layers = list(walk_layers(tuple(layer for layer in before if layer.id in edit.affected_ids)))
        added_layers = list(walk_layers(tuple(layer for layer in after if layer.id in edit.swap)))
        for layer in [
            *added_layers,
            *(layer for layer in removed_layers if not (layer.image or layer.children or layer.adjustment)),
        ]:
            if backend.get_unsupported_reason(layer):
                raise self._make_unsupported_layer_error(backend, layer, edit)
        effect_bounds = [self._compute_effect_bounds(layer) for layer in removed_layers + added_layers]
        boxes = [box for box in effect_bounds if box]
        box = intersect_boxes(compute_enclosing_box(boxes, _EDIT_MARGIN_PX), self._canvas) if boxes else None
        if box is None:
            return self._render_reference()

        variant = assemble_bands(backend.render_bands(edit, box), box)
        changed = np.zeros(variant.shape[:2], np.bool_)
        for band, image in backend.render_bands(_NO_EDIT, box):
            old, new = np.asarray(image), variant[to_slices(to_relative_box(band, box))]
            changed[to_slices(to_relative_box(band, box))] = (old != new).any(axis=2) & (
                (old[..., 3] | new[..., 3]) > 0
            )
        differences = backend.mismatch.pixel_differences[to_slices(box)]
        # An unsupported effect may extend anywhere around its layer.
        is_extent_unknown = any(map(backend.get_unsupported_reason, removed_layers)) or not changed.any()
        validation_mask = np.ones_like(changed) if is_extent_unknown else _dilate_by_margin(changed)
        if not (_matches_composite(backend) or _is_within_tolerance(differences[validation_mask])):
            raise self._make_mismatch_error(backend, edit, before, validation_mask, box)
        # Pixels that the edit uncovers are not in the stored composite, so they cannot be compared with it.
        ids = [layer.id for layer in before]
        top_index = max((ids.index(layer.id) for layer in removed_layers), default=0)
        retained_ids = {layer.id for layer in after} - edit.affected_ids
        for layer in before[:top_index]:
            if (
                layer.id in retained_ids
                and backend.get_unsupported_reason(layer)
                and self._overlaps_mask(layer, changed, box)
            ):
                raise self._make_unsupported_layer_error(backend, layer, edit)
            if (
                layer.id in retained_ids
                and not _matches_composite(backend)
                and self._is_misrendered(layer, backend.mismatch, changed, box)
            ):
                raise self._make_unsupported_layer_error(
                    backend, replace(layer, unsupported_reason=_UNSUPPORTED_SETTINGS_REASON), edit
                )

        pixels = self._render_reference()
        update_mask = (
            changed
            if _matches_composite(backend)
            else changed | (_dilate_by_margin(changed) & (differences > _MAX_MEAN_DIFFERENCE_LEVELS))
        )
        if self._stored_composite.is_opaque and not self._should_render_reference:
            variant = flatten_alpha(variant, self._stored_composite.background_color)
        np.copyto(pixels[to_slices(box)], variant, where=update_mask[..., None])
        return pixels

    def _compute_effect_bounds(self, layer: Layer) -> Box | None:
        """Return the box that `layer`, excluding its children, may affect."""
        if (
            layer.adjustment
            or layer.blend_mode == DESTINATION_IN
            or ((layer.unsupported_reason or layer.needs_format_compositor) and not layer.image)
        ):
            return self._canvas
        bounds = layer.image.get_bounds(self._canvas) if layer.image else None
        return bounds and compute_enclosing_box(
            [bounds], max(self._canvas) // 20 if layer.unsupported_reason or layer.needs_format_compositor else 0
        )

    def _overlaps_mask(self, layer: Layer, mask: NDArray[np.bool_], box: Box) -> bool:
        overlap = intersect_boxes(self._compute_effect_bounds(layer) or (0, 0, 0, 0), box)
        return bool(overlap and mask[to_slices(to_relative_box(overlap, box))].any())

    def _is_misrendered(self, layer: Layer, mismatch: RenderMismatch, changed: NDArray[np.bool_], box: Box) -> bool:
        """Return whether `layer` lies under the changed pixels and over a quarter of its other pixels mismatch."""
        if not (layer.image and self._overlaps_mask(layer, changed, box)):
            return False
        covered_count = mismatched_count = uncovered_count = 0
        for band_box, _ in layer.image.compressed_bands:
            layer_mask = np.asarray(layer.image.crop(band_box).getchannel("A")) > 0
            if overlap := intersect_boxes(band_box, box):
                covered = (
                    changed[to_slices(to_relative_box(overlap, box))]
                    & layer_mask[to_slices(to_relative_box(overlap, band_box))]
                )
                layer_mask[to_slices(to_relative_box(overlap, band_box))] &= ~covered
                covered_count += int(np.count_nonzero(covered))
            mismatched_count += int(
                np.count_nonzero(
                    mismatch.pixel_differences[to_slices(band_box)][layer_mask] > ROUNDING_TOLERANCE_LEVELS
                )
            )
            uncovered_count += int(np.count_nonzero(layer_mask))
        return covered_count > 0 and mismatched_count > uncovered_count / 4

    def _make_unsupported_layer_error(
        self, backend: _RenderBackend, layer: Layer, edit: LayerEdit
    ) -> VariantRenderError:
        replacement = edit.swap.get(layer.id)
        name = replacement if isinstance(replacement, str) else layer.id
        reason = backend.get_unsupported_reason(layer)
        message = f"layer '{name}' {reason}, which judgekit cannot draw; {_UNSUPPORTED_LAYER_HINT}"
        return VariantRenderError(
            self._path, name, f"{_format_error_prefix(edit)} {message}" if edit.affected_ids else message
        )

    def _make_mismatch_error(
        self,
        backend: _RenderBackend,
        edit: LayerEdit,
        visible_layers: list[Layer],
        validation_mask: NDArray[np.bool_],
        box: Box,
    ) -> VariantRenderError:
        for layer in reversed(visible_layers):
            if backend.get_unsupported_reason(layer) and self._overlaps_mask(layer, validation_mask, box):
                return self._make_unsupported_layer_error(backend, layer, edit)
        message = "judgekit does not draw that part as your art program does; export the variant and give it as `image`"
        return VariantRenderError(self._path, min(edit.affected_ids), f"{_format_error_prefix(edit)} {message}")


def _format_error_prefix(edit: LayerEdit) -> str:
    names = [f"'{layer_id}'" for layer_id in sorted({*edit.strip, *edit.swap})]
    return f"{join_names(names)} cannot be {'swapped' if edit.swap else 'removed'}:"


def _matches_composite(backend: _RenderBackend) -> bool:
    return bool(backend.mismatch and backend.mismatch.is_rounding_error)


def _dilate_by_margin(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * _EDIT_MARGIN_PX + 1,) * 2, np.uint8)).view(np.bool_)


def _is_within_tolerance(differences: NDArray[np.uint8]) -> bool:
    return not differences.size or bool(
        differences.mean() <= _MAX_MEAN_DIFFERENCE_LEVELS
        and (differences > _OUTLIER_DIFFERENCE_LEVELS).mean() <= _MAX_OUTLIER_FRACTION
    )
