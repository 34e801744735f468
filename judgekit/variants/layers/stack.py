"""The interface to a layered document: lookup by name, rendering with edits, and visibility masks."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from judgekit.imaging.boxes import compute_enclosing_box, to_slices
from judgekit.imaging.transforms import Mask, Pixels
from judgekit.records.errors import make_input_error
from judgekit.variants.layers.banded_buffer import BandedBuffer
from judgekit.variants.layers.compositor import composite_bands, to_silhouettes
from judgekit.variants.layers.layer_edits import LayerEdit
from judgekit.variants.layers.names import LayerNameIndex
from judgekit.variants.layers.tree import LayeredDocument, Layers, validate_layer_size, walk_layers
from judgekit.variants.layers.variant_renderer import VariantRenderer


@dataclass(frozen=True)
class LayerInfo:
    """One row in a listing of layers.

    Attributes:
        name: The shortest name that refers only to this layer.
        depth: The number of enclosing groups.
        is_visible: False if the layer is hidden, or is in a hidden group.
    """

    id: str
    name: str
    depth: int
    is_group: bool
    is_visible: bool


class LayerStack:
    """The layers of one document. It is immutable after construction, so threads can share it."""

    def __init__(self, path: Path, document: LayeredDocument) -> None:
        self.path, self.size = path, document.size
        self._renderer = VariantRenderer(document, path)
        self._layers = self._renderer.layers
        self._layers_by_id = {layer.id: layer for layer in walk_layers(self._layers)}
        self._name_index = LayerNameIndex(self._layers_by_id, path)
        if not (
            document.stored_composite
            or any(layer.image for layer in walk_layers(LayerEdit().apply_to_layers(self._layers)))
        ):
            raise make_input_error("has no visible layer with anything on it", path)

    def find_layer_id(self, name: str) -> str:
        """Return the id of the layer or group called `name`. Raises InputError if it is unknown or ambiguous."""
        return self._name_index.find_layer_id(name)

    def list_layers(self) -> list[LayerInfo]:
        """Return all layers and groups, top first, as an art program lists them."""

        def iterate_layers(layers: Layers, depth: int, is_parent_visible: bool) -> Iterator[LayerInfo]:
            for base in reversed(layers):
                for layer in (*reversed(base.clipped_layers), base):
                    is_visible = is_parent_visible and base.is_visible and layer.is_visible
                    yield LayerInfo(
                        layer.id, self._name_index.get_shortest_name(layer.id), depth, bool(layer.children), is_visible
                    )
                    yield from iterate_layers(layer.children, depth + 1, is_visible)

        return list(iterate_layers(self._layers, 0, True))

    def find_layer_at_pixel(self, x: int, y: int) -> str | None:
        """Return the id of the topmost layer that covers the pixel, or None. Layers that only tint are ignored."""
        box = x, y, x + 1, y + 1
        for layer in reversed(list(walk_layers(visible_layers := LayerEdit().apply_to_layers(self._layers)))):
            if layer.image and layer.blend_mode == "normal" and layer.image.crop(box).tobytes()[3] > 127:
                ((_, pixel),) = composite_bands(to_silhouettes(visible_layers, [layer.id]), box)
                if min(pixel.tobytes()) > 127:
                    return layer.id
        return None

    def render_image(self, strip: Collection[str] = (), swap: Mapping[str, Pixels | str] = {}) -> Pixels:
        """Render the canvas without the layers in `strip` and with the replacements in `swap`.

        Raises VariantRenderError if the result would differ from what the art program shows.
        """
        return self._renderer.render_variant(self._build_edit(strip, swap))

    def compute_visible_mask(
        self, ids: Collection[str], strip: Collection[str] = (), swap: Mapping[str, Pixels | str] = {}
    ) -> Mask:
        """Return a canvas-sized mask, from 0 to 1, of where the layers in `ids` are visible after the edits.

        Layers with a blend mode, such as multiplied shading, tint the layers below and do not occlude them.
        """
        visible_layers, canvas = self._build_edit(strip, swap).apply_to_layers(self._layers), (0, 0, *self.size)
        selected_layers = walk_layers(tuple(layer for layer in walk_layers(visible_layers) if layer.id in ids))
        layer_bounds = (
            canvas if layer.adjustment else layer.image and layer.image.get_bounds(canvas) for layer in selected_layers
        )
        mask = np.zeros(self.size[::-1], np.float32)  # pages that are never written use no memory
        if boxes := [box for box in layer_bounds if isinstance(box, tuple)]:
            for band, image in composite_bands(to_silhouettes(visible_layers, ids), compute_enclosing_box(boxes)):
                pixels = np.asarray(image)
                mask[to_slices(band)] = pixels[..., 0].astype(np.float32) * pixels[..., 3] / 255**2
        return mask

    def _build_edit(self, strip: Collection[str], swap: Mapping[str, Pixels | str]) -> LayerEdit:
        def compress_replacement(layer_id: str, pixels: Pixels) -> BandedBuffer:
            validate_layer_size(pixels, self.size, f"the picture swapped in for '{layer_id}'")
            return BandedBuffer.from_image(Image.fromarray(pixels), (0, 0), self.size)

        return LayerEdit(
            strip,
            {
                layer_id: replacement if isinstance(replacement, str) else compress_replacement(layer_id, replacement)
                for layer_id, replacement in swap.items()
            },
        )
