"""Reader for the first frame of an Aseprite file. The format stores no composite."""

from collections.abc import Sequence
from dataclasses import replace

import aseprite
import numpy as np
from aseprite import ColorMode, LayerType, Sprite
from PIL import Image

from judgekit.imaging.decoding import to_pixels
from judgekit.variants.layers.banded_buffer import BandedBuffer
from judgekit.variants.layers.limits import DocumentLimits
from judgekit.variants.layers.names import build_layer_ids
from judgekit.variants.layers.tree import PASS_THROUGH, Layer, LayeredDocument, Layers, describe_unsupported_mode

_BLEND_MODE_ALIASES = {"addition": "linear dodge"}


def read_document(limits: DocumentLimits) -> LayeredDocument:
    """Read the Aseprite file at `limits.path`."""
    with limits.open_file() as file:
        try:
            sprite = Sprite.open(file)
        except aseprite.AsepriteError as error:
            raise ValueError(error) from None
    size = limits.validate_canvas_size(sprite.width, sprite.height)
    for source in sprite.layers:
        limits.count_layers(source.child_level)
    return LayeredDocument(
        size, _read_layers(sprite, [source for source in sprite.layers if source.child_level == 0], "")
    )


def _read_layers(sprite: Sprite, sources: Sequence[aseprite.Layer], id_prefix: str) -> Layers:
    entries = []
    for source, layer_id in zip(sources, build_layer_ids(id_prefix, (source.name for source in sources)), strict=True):
        cel, mode = sprite.frames[0].cel(source), source.blend_mode.name.lower().replace("_", " ")
        mode, z_index = _BLEND_MODE_ALIASES.get(mode, mode), cel.z_index if cel else 0
        opacity = source.opacity / 255 if sprite.valid_layer_opacity and not source.background else 1
        layer = Layer(layer_id, is_visible=source.visible and not source.reference)
        # In an indexed sprite, pixels replace the ones below without blending.
        if sprite.color_mode is not ColorMode.INDEXED:
            opacity *= cel.opacity / 255 if cel else 1
            layer = replace(
                layer,
                blend_mode=mode,
                opacity=opacity,
                uses_aseprite_blending=True,
                unsupported_reason=describe_unsupported_mode(mode),
            )
        if source.kind is LayerType.GROUP:
            layer = layer if sprite.group_blend else Layer(layer_id, blend_mode=PASS_THROUGH, is_visible=source.visible)
            layer = replace(layer, children=_read_layers(sprite, sprite.layers.children(source), f"{layer_id}/"))
        elif cel:
            layer = replace(layer, image=_decode_cel(sprite, source, cel))
        if _crosses_group_boundary(sprite, source, z_index):
            layer = replace(layer, unsupported_reason="has a z-index that moves it into or out of a group")
        entries.append((source.index + z_index, z_index, layer))
    return tuple(layer for *_, layer in sorted(entries, key=lambda entry: entry[:2]))


def _crosses_group_boundary(sprite: Sprite, source: aseprite.Layer, z_index: int) -> bool:
    crossed_layers = (
        other for other in sprite.layers if 0 < (other.index - source.index) * np.sign(z_index) <= abs(z_index)
    )
    return any(other.child_level != source.child_level or other.kind is LayerType.GROUP for other in crossed_layers)


def _decode_cel(sprite: Sprite, source: aseprite.Layer, cel: aseprite.Cel) -> BandedBuffer:
    if cel.pixels is None:
        image, offset = _render_tilemap(sprite, source, cel), (0, 0)
    else:
        mode = {ColorMode.RGBA: "RGBA", ColorMode.GRAYSCALE: "LA", ColorMode.INDEXED: "P"}[sprite.color_mode]
        image, offset = Image.frombytes(mode, (cel.pixels.width, cel.pixels.height), cel.pixels.data), (cel.x, cel.y)
    if image.mode == "P":
        palette = np.zeros((256, 4), np.uint8)
        for index, color in enumerate(sprite.palette_at(0).colors[:256]):
            palette[index] = color.r, color.g, color.b, color.a
        if not source.background:
            palette[sprite.transparent_index] = 0
        image = Image.fromarray(palette[np.asarray(image)])
    if sprite.color_profile and sprite.color_profile.icc:
        image.info["icc_profile"] = sprite.color_profile.icc
    return BandedBuffer.from_image(Image.fromarray(to_pixels(image)), offset, sprite.size)


def _render_tilemap(sprite: Sprite, source: aseprite.Layer, cel: aseprite.Cel) -> Image.Image:
    """Render a tilemap cel in an otherwise empty sprite, because the library renders only whole sprites."""
    isolated_sprite = Sprite(sprite.width, sprite.height, sprite.color_mode)
    isolated_sprite.palette, isolated_sprite.tilesets = sprite.palette_at(0), sprite.tilesets
    isolated_sprite.transparent_index = sprite.transparent_index
    layer = isolated_sprite.add_layer(source.name, kind=source.kind)
    layer.tileset_index = source.tileset_index
    assert cel.tilemap
    isolated_sprite.frames[0].set_tilemap_cel(layer, cel.tilemap, cel.x, cel.y)
    return Image.frombytes("RGBA", sprite.size, isolated_sprite.flatten(0))
