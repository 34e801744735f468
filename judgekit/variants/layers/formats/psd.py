"""Reader for Photoshop's PSD and PSB files, which most painting programs also write."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageChops
from psd_tools import PSDImage
from psd_tools.api.layers import AdjustmentLayer, FillLayer
from psd_tools.composite import reach, vector
from psd_tools.composite.adjustments import ADJUSTMENT_FUNC
from psd_tools.constants import ColorMode, Tag

from judgekit.imaging.boxes import get_box_size, intersect_boxes, to_slices
from judgekit.imaging.decoding import validate_image_size
from judgekit.variants.layers.banded_buffer import BandedBuffer, split_into_bands
from judgekit.variants.layers.blending import float_array_to_image, to_float_array
from judgekit.variants.layers.formats.psd_pixels import (
    PsdCompositor,
    composite_psd_bands,
    convert_psd_to_srgb,
    read_layer_image,
    read_psd_composite,
)
from judgekit.variants.layers.limits import DocumentLimits
from judgekit.variants.layers.names import build_layer_ids
from judgekit.variants.layers.tree import PASS_THROUGH, Layer, LayeredDocument, Layers, describe_unsupported_mode

# psd-tools logs a warning for every setting that it does not recognize.
logging.getLogger("psd_tools").addHandler(logging.NullHandler())

_UNSUPPORTED_EFFECTS = {
    "BevelEmboss": "a bevel",
    "InnerShadow": "an inner shadow",
    "InnerGlow": "an inner glow",
    "Satin": "a satin effect",
}


def read_document(limits: DocumentLimits) -> LayeredDocument:
    """Read the PSD or PSB file at `limits.path`."""
    with limits.open_file() as file:
        document = PSDImage.open(file)
    size = limits.validate_canvas_size(*document.size)
    _validate_limits(document, 0, limits)
    try:
        stored_composite = read_psd_composite(document)
    except ValueError:  # the file is truncated, but its layers precede the composite
        stored_composite = None
    reader = _PsdReader(document, has_composite=bool(stored_composite))
    layers = reader.read_layers(document, "") or (Layer("Background", stored_composite),)
    is_from_krita = any(source.name.endswith("\0") for source in document.descendants())
    compositor = PsdCompositor(document, reader.layer_ids) if len(document) else None
    return LayeredDocument(
        size, layers, stored_composite, compositor, ("atop", "linear") if is_from_krita else ("linear",)
    )


def _validate_limits(group: Any, depth: int, limits: DocumentLimits) -> None:
    for source in group:
        sizes = ([] if source.is_group() else [source.size]) + ([source.mask.size] if source.has_mask() else [])
        for size in sizes:
            validate_image_size(size, f"{limits.path}, layer '{source.name}'")
        limits.count_layers(depth, pixels=max((width * height for width, height in sizes), default=0))
        if source.is_group():
            _validate_limits(source, depth + 1, limits)


class _PsdReader:
    def __init__(self, document: Any, *, has_composite: bool) -> None:
        """If `has_composite`, effects may be rasterized without their backdrop, since the result is validated."""
        self._document, self._has_composite = document, has_composite
        self._size: tuple[int, int] = document.size
        self.layer_ids: dict[int, str] = {}

    def read_layers(self, group: Any, id_prefix: str) -> Layers:
        layers: list[Layer] = []
        for source, layer_id in zip(group, build_layer_ids(id_prefix, (source.name for source in group)), strict=True):
            self.layer_ids[id(source)] = layer_id
            layer = self._read_layer(source, layer_id)
            if source.low_level.clipping and layers:
                base = layers[-1]
                blends_separately = base.blend_mode == PASS_THROUGH or _is_blended_separately(source)
                layers[-1] = replace(
                    base,
                    clipped_layers=(*base.clipped_layers, layer),
                    needs_format_compositor=base.needs_format_compositor or blends_separately,
                )
            else:
                layers.append(layer)
        return tuple(layers)

    def _read_layer(self, source: Any, layer_id: str) -> Layer:
        mode = source.blend_mode.name.lower().replace("_", " ")
        layer = Layer(
            layer_id,
            blend_mode=mode,
            opacity=source.opacity * source.fill_opacity / 255**2,
            is_visible=source.visible,
            needs_format_compositor=_has_advanced_blending(source)
            or (self._document.color_mode != ColorMode.RGB and mode not in ("normal", PASS_THROUGH)),
            unsupported_reason=describe_unsupported_mode(mode) or _describe_unsupported_feature(source),
        )
        mask_parameters = source.mask.parameters if source.has_mask() and not source.mask.disabled else None
        is_feathered = bool(
            mask_parameters and (mask_parameters.user_mask_feather or mask_parameters.vector_mask_feather)
        )
        if source.is_group():
            needs_compositor = layer.needs_format_compositor or is_feathered or source.has_effects()
            layer = replace(
                layer,
                children=self.read_layers(source, f"{layer_id}/"),
                mask=self._read_mask(source),
                needs_format_compositor=needs_compositor,
            )
            return self._apply_artboard(source, layer) if source.kind == "artboard" else layer
        if isinstance(source, AdjustmentLayer):
            adjustment = _build_adjustment(source) if self._document.color_mode == ColorMode.RGB else None
            return replace(
                layer,
                adjustment=adjustment,
                mask=self._read_mask(source),
                needs_format_compositor=layer.needs_format_compositor or is_feathered or not adjustment,
            )
        is_vector = isinstance(source, FillLayer) or source.kind == "shape" or source.has_vector_mask()
        if is_vector or mask_parameters or source.has_effects():
            needs_compositor = layer.needs_format_compositor or (source.has_effects() and not self._has_composite)
            return replace(
                layer, image=self._rasterize_layer(source), opacity=1, needs_format_compositor=needs_compositor
            )
        image = read_layer_image(self._document, source)
        return replace(
            layer,
            image=BandedBuffer.from_image(image, source.offset, self._size, self._read_mask(source)) if image else None,
        )

    def _apply_artboard(self, source: Any, layer: Layer) -> Layer:
        """Return the group `layer` masked to the artboard's frame, with the artboard's background."""
        box = intersect_boxes(source.bbox, (0, 0, *self._size)) or (0, 0, 0, 0)
        frame = BandedBuffer.from_image(Image.new("L", get_box_size(box), 255), box[:2], self._size)
        color = (
            *(round(channel * 255) for channel in source.background.color or (0, 0, 0)),
            round(source.background.alpha * 255),
        )
        background = convert_psd_to_srgb(self._document, Image.new("RGBA", get_box_size(box), color))
        return replace(
            layer, image=BandedBuffer.from_image(background, box[:2], self._size), mask=frame, blend_mode="normal"
        )

    def _rasterize_layer(self, source: Any) -> BandedBuffer | None:
        """Render one layer in isolation with psd-tools, including its opacity."""
        box = intersect_boxes(reach.effect_reach(source), (0, 0, *self._size))
        record, clipping = source.low_level, source.low_level.clipping
        record.clipping = type(clipping)(0)  # psd-tools would skip a clipped layer
        try:
            bands = composite_psd_bands(self._document, source, box, lambda layer: layer is source) if box else ()
            return BandedBuffer.from_buffers(
                BandedBuffer.from_image(image, band[:2], self._size) for band, image in bands
            )
        finally:
            record.clipping = clipping

    def _read_mask(self, source: Any) -> BandedBuffer | None:
        mask, canvas = None, (0, 0, *self._size)
        if source.has_mask() and not source.mask.disabled:
            mask_image = source.mask.topil() or Image.new("L", (0, 0))
            mask = BandedBuffer.from_image(
                mask_image, source.mask.bbox[:2], self._size, fill_value=source.mask.background_color
            )
        if source.has_vector_mask() and not source.vector_mask.disabled:
            levels = np.zeros(self._size[::-1], np.uint8)
            for band in split_into_bands(canvas):
                levels[to_slices(band)] = np.rint(vector.draw_vector_mask(source, band)[..., 0] * 255)
            image = Image.fromarray(levels)
            mask = BandedBuffer.from_image(
                ImageChops.multiply(image, mask.crop(canvas)) if mask else image, (0, 0), self._size
            )
        return mask


def _build_adjustment(source: Any) -> Callable[[Image.Image], Image.Image] | None:
    function = ADJUSTMENT_FUNC.get(source.kind)
    if function is None:
        return None
    return lambda below: float_array_to_image(function(to_float_array(below)[..., :3], ColorMode.RGB, source)).convert(
        "RGBA"
    )


def _describe_unsupported_feature(source: Any) -> str:
    if isinstance(source, AdjustmentLayer) and source.kind not in ADJUSTMENT_FUNC:
        return f"is an adjustment layer ({source.kind})"
    effects = [type(effect).__name__ for effect in source.effects if effect.enabled] if source.has_effects() else []
    return next((f"has {_UNSUPPORTED_EFFECTS[name]}" for name in effects if name in _UNSUPPORTED_EFFECTS), "")


def _is_blended_separately(clipped: Any) -> bool:
    """Return whether the base layer of `clipped` has "blend clipped layers as group" turned off."""
    below = list(clipped.parent)[: clipped.parent.index(clipped)]
    base = next((layer for layer in reversed(below) if not layer.low_level.clipping), clipped)
    return bool(base.tagged_blocks.get_data(Tag.BLEND_CLIPPING_ELEMENTS) == 0)


def _has_advanced_blending(source: Any) -> bool:
    """Return whether the layer uses Blend If, knockout or a disabled channel."""
    ranges, blocks = source.low_level.blending_ranges, source.tagged_blocks
    sliders = [pair for channel in (ranges.composite_ranges, *(ranges.channel_ranges or ())) for pair in channel or ()]
    settings = (blocks.get_data(tag) for tag in (Tag.KNOCKOUT_SETTING, Tag.CHANNEL_BLENDING_RESTRICTIONS_SETTING))
    return any(tuple(pair) != (0, 65535) for pair in sliders) or any(settings)
