"""Compositing of a layer tree, one horizontal band of the canvas at a time."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageChops

from judgekit.imaging.boxes import get_box_size, to_relative_box, to_slices
from judgekit.imaging.transforms import Pixels
from judgekit.records.geometry import Box
from judgekit.variants.layers.banded_buffer import BandedBuffer, split_into_bands
from judgekit.variants.layers.blending import apply_opacity, composite_over
from judgekit.variants.layers.tree import BLEND_MODES, DESTINATION_IN, PASS_THROUGH, Layer, Layers, walk_layers


def composite_bands(layers: Layers, box: Box) -> Iterator[tuple[Box, Image.Image]]:
    """Yield the box and the composited RGBA image of each band of `box`."""
    for band in split_into_bands(box):
        yield band, _composite_layers(layers, band)


def assemble_bands(bands: Iterable[tuple[Box, Image.Image]], box: Box) -> Pixels:
    """Join `bands` into one RGBA array that covers `box`."""
    pixels = np.zeros((*get_box_size(box)[::-1], 4), np.uint8)
    for band, image in bands:
        pixels[to_slices(to_relative_box(band, box))] = np.asarray(image)
    return pixels


@dataclass(frozen=True, eq=False)
class _SilhouetteBuffer(BandedBuffer):
    """A buffer that decompresses to its alpha channel in one solid color."""

    color: str = "black"

    def crop(self, box: Box) -> Image.Image:
        image = Image.new("RGBA", get_box_size(box), self.color)
        image.putalpha(super().crop(box).getchannel("A"))
        return image


def to_silhouettes(layers: Layers, ids: Collection[str], is_parent_selected: bool = False) -> Layers:
    """Return the tree with the layers in `ids` in white and the others in black, omitting those that only tint."""
    result = []
    for layer in layers:
        is_selected = is_parent_selected or layer.id in ids
        is_tint = layer.blend_mode in BLEND_MODES or layer.adjustment
        if is_tint and not is_selected and not any(descendant.id in ids for descendant in walk_layers((layer,))):
            continue
        image = (
            _SilhouetteBuffer("RGBA", layer.image.compressed_bands, color="white" if is_selected else "black")
            if layer.image
            else None
        )
        children, clipped = (
            to_silhouettes(layer.children, ids, is_selected),
            to_silhouettes(layer.clipped_layers, ids, is_parent_selected),
        )
        mode, adjustment = (
            "normal" if layer.blend_mode in BLEND_MODES else layer.blend_mode,
            layer.adjustment and _fill_white,
        )
        silhouette = replace(layer, image=image, children=children, clipped_layers=clipped)
        result.append(replace(silhouette, blend_mode=mode, adjustment=adjustment, uses_linear_light=False))
    return tuple(result)


def _fill_white(below: Image.Image) -> Image.Image:
    return Image.new("RGBA", below.size, "white")


def _composite_layers(layers: Layers, box: Box) -> Image.Image:
    canvas = Image.new("RGBA", get_box_size(box))
    for layer in layers:
        _composite_layer(canvas, layer, box)
    return canvas


def _composite_layer(canvas: Image.Image, layer: Layer, box: Box) -> None:
    if layer.blend_mode == PASS_THROUGH and not (layer.image or layer.clipped_layers or layer.preserves_alpha):
        _composite_pass_through_group(canvas, layer, box)
        return
    if layer.children or layer.clipped_layers or layer.adjustment or layer.blend_mode == DESTINATION_IN:
        isolated = _render_isolated_layer(canvas, layer, box)
        bounds = (0, 0, *isolated.size) if layer.blend_mode == DESTINATION_IN else isolated.getbbox()
        image = isolated.crop(bounds)
    elif layer.image and (layer_bounds := layer.image.get_bounds(box)):
        image, bounds = layer.image.crop(layer_bounds), to_relative_box(layer_bounds, box)
    else:
        return
    if bounds:
        if layer.opacity < 1:
            image.putalpha(apply_opacity(image.getchannel("A"), layer.opacity))
        canvas.paste(composite_over(canvas.crop(bounds), image, layer), bounds)


def _render_isolated_layer(canvas: Image.Image, layer: Layer, box: Box) -> Image.Image:
    """Render a layer or group on a separate image, with its clipped layers and its mask applied."""
    if layer.adjustment:
        image = layer.adjustment(canvas)
    else:
        image = layer.image.crop(box) if layer.image else Image.new("RGBA", canvas.size)
    for child in layer.children:
        _composite_layer(image, child, box)
    for clipped in layer.clipped_layers:
        _composite_layer(image, replace(clipped, preserves_alpha=True), box)
    if layer.mask:
        image.putalpha(ImageChops.multiply(image.getchannel("A"), layer.mask.crop(box)))
    return image


def _composite_pass_through_group(canvas: Image.Image, group: Layer, box: Box) -> None:
    """Blend the children directly with `canvas`, then attenuate the change by the group's opacity and mask."""
    before = canvas.convert("RGBa") if group.mask or group.opacity < 1 else None
    for child in group.children:
        _composite_layer(canvas, child, box)
    if before:
        weight = apply_opacity(group.mask.crop(box) if group.mask else Image.new("L", canvas.size, 255), group.opacity)
        canvas.paste(Image.composite(canvas.convert("RGBa"), before, weight).convert("RGBA"))
