"""Removal and replacement of layers in a layer tree."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from judgekit.variants.layers.banded_buffer import BandedBuffer
from judgekit.variants.layers.tree import Layer, Layers, walk_layers


@dataclass(frozen=True)
class LayerEdit:
    """A set of layer removals and replacements.

    Attributes:
        strip: The ids of the layers to remove.
        swap: Maps a layer id to its replacement: new pixels or another layer's id.
    """

    strip: Collection[str] = ()
    swap: Mapping[str, BandedBuffer | str] = field(default_factory=dict)

    @property
    def moved_ids(self) -> set[str]:
        """Return the ids of the layers that replace other layers."""
        return {replacement for replacement in self.swap.values() if isinstance(replacement, str)}

    @property
    def affected_ids(self) -> set[str]:
        """Return the ids of the layers that are removed, replaced or moved."""
        return {*self.strip, *self.swap, *self.moved_ids}

    def apply_to_layers(self, layers: Layers) -> Layers:
        """Return the tree of layers that are visible after this edit."""
        return self._apply_recursively(layers, {layer.id: layer for layer in walk_layers(layers)})

    def _apply_recursively(self, layers: Layers, layers_by_id: Mapping[str, Layer]) -> Layers:
        visible_layers, moved_ids = [], self.moved_ids
        for layer in layers:
            replacement = self.swap.get(layer.id)
            if layer.id in self.strip or (replacement is None and (layer.id in moved_ids or not layer.is_visible)):
                continue
            child_edit = self
            if replacement is not None:
                # Drop this swap for the children, or a group that replaces its child would recurse forever.
                child_edit = replace(
                    self, swap={layer_id: value for layer_id, value in self.swap.items() if layer_id != layer.id}
                )
                layer = (
                    replace(layers_by_id[replacement], id=layer.id)
                    if isinstance(replacement, str)
                    else _replace_layer_image(layer, replacement)
                )
            children, clipped = (
                child_edit._apply_recursively(sublayers, layers_by_id)
                for sublayers in (layer.children, layer.clipped_layers)
            )
            visible_layers.append(replace(layer, children=children, clipped_layers=clipped))
        return tuple(visible_layers)


def _replace_layer_image(layer: Layer, image: BandedBuffer) -> Layer:
    return replace(
        layer,
        image=image,
        children=(),
        mask=None,
        adjustment=None,
        needs_format_compositor=False,
        unsupported_reason="",
    )
