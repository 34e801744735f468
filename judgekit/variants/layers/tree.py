"""The format-independent layer tree."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from PIL import Image

from judgekit.imaging.transforms import Pixels, get_size
from judgekit.records.errors import make_input_error
from judgekit.records.geometry import Box
from judgekit.variants.layers.banded_buffer import BandedBuffer

PASS_THROUGH = "pass through"
DESTINATION_IN, DESTINATION_OUT = "dst in", "dst out"  # OpenRaster represents masks with these modes
# The names follow psd-tools, which implements the formulas.
BLEND_MODES = (
    {"multiply", "screen", "overlay", "darken", "lighten", "darker color", "lighter color", "difference", "exclusion"}
    | {"color dodge", "color burn", "linear dodge", "linear burn", "subtract", "divide", "hard mix", "hue", "color"}
    | {"soft light", "hard light", "vivid light", "linear light", "pin light", "saturation", "luminosity"}
)


@dataclass(frozen=True)
class Layer:
    """A layer or a group of layers.

    Attributes:
        image: The layer's pixels. A group has none, except for an artboard's background.
        children: A group's layers, bottom first.
        clipped_layers: Layers that are clipped to this one's alpha, and are removed with it.
        mask: The mask of a group or an adjustment. A pixel layer's mask is already applied to its alpha.
        preserves_alpha: Whether the alpha of the layers below is left unchanged.
        uses_linear_light: Whether blending is done in linear light instead of gamma-encoded values.
        uses_aseprite_blending: Whether to use Aseprite's blending, which is stronger over semi-transparent pixels.
        adjustment: For an adjustment layer, a function from the image below to the adjusted image.
        needs_format_compositor: Whether only the format's own compositor renders the layer completely.
        unsupported_reason: Why no compositor can render the layer, as text to follow its name: "has a bevel".
    """

    id: str
    image: BandedBuffer | None = None
    children: tuple[Layer, ...] = ()
    clipped_layers: tuple[Layer, ...] = ()
    mask: BandedBuffer | None = None
    blend_mode: str = "normal"
    opacity: float = 1.0
    preserves_alpha: bool = False
    uses_linear_light: bool = False
    uses_aseprite_blending: bool = False
    adjustment: Callable[[Image.Image], Image.Image] | None = None
    is_visible: bool = True
    needs_format_compositor: bool = False
    unsupported_reason: str = ""


type Layers = tuple[Layer, ...]


class FormatCompositor(Protocol):
    """A compositor supplied by the library of a file format."""

    def __call__(self, visible_ids: Collection[str], box: Box) -> Iterator[tuple[Box, Image.Image]]:
        """Yield the bands of `box`, rendered with only the layers in `visible_ids`."""


@dataclass(frozen=True)
class LayeredDocument:
    """The contents of a layered file.

    Attributes:
        size: The (width, height) of the canvas, in pixels.
        stored_composite: The merged image written by the program that saved the file.
        unrecorded_flags: Layer flags that the program has but the format does not store: "linear" for
            `uses_linear_light` and "atop" for `preserves_alpha`.
    """

    size: tuple[int, int]
    layers: Layers
    stored_composite: BandedBuffer | None = None
    compositor: FormatCompositor | None = None
    unrecorded_flags: tuple[str, ...] = ()


def walk_layers(layers: Layers) -> Iterator[Layer]:
    """Yield every layer in the tree, in compositing order."""
    for layer in layers:
        yield layer
        yield from walk_layers(layer.children + layer.clipped_layers)


def map_layers(layers: Layers, transform: Callable[[Layer], Layer]) -> Layers:
    """Return the tree with `transform` applied to every layer, children first."""
    return tuple(
        transform(
            replace(
                layer,
                children=map_layers(layer.children, transform),
                clipped_layers=map_layers(layer.clipped_layers, transform),
            )
        )
        for layer in layers
    )


def describe_unsupported_mode(mode: str) -> str:
    """Return the `unsupported_reason` for a blend mode; empty if the mode is supported."""
    return (
        ""
        if mode in {"normal", PASS_THROUGH, DESTINATION_IN, DESTINATION_OUT, *BLEND_MODES}
        else f"has the blend mode '{mode}'"
    )


def validate_layer_size(pixels: Pixels, size: tuple[int, int], name: Path | str) -> None:
    """Raise InputError for the layer `name` if `pixels` does not have the canvas `size`."""
    if get_size(pixels) != size:
        sizes = "is {} x {}, and the canvas is {} x {}".format(*get_size(pixels), *size)
        raise make_input_error(f"{sizes}; export each layer at the full canvas size, without trimming", name)
