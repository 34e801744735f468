"""Infer elements from the reference alone: from its parts, its layers or its main colors."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import cv2
import numpy as np

from judgekit.blinding.normalization import Canvas
from judgekit.imaging.color import to_hex
from judgekit.imaging.recolor import shift_color
from judgekit.imaging.transforms import Mask, Pixels, decode_image, get_size, resize_image
from judgekit.records.errors import InputError
from judgekit.records.identifiers import slugify
from judgekit.spec.character import STRIPPED_VARIANT_NAME
from judgekit.variants.artwork import get_region_mask_size
from judgekit.variants.layers.stack import LayerInfo, LayerStack
from judgekit.vision.color.color_segmentation import find_main_colors
from judgekit.vision.duplicates.detector import compute_packed_signature, find_duplicates
from judgekit.vision.segmentation.element_export import encode_mask_png, suggest_color_shifts
from judgekit.vision.segmentation.inpainting import apply_fill, plan_fill
from judgekit.workflows.scaffold.element_template import ElementTable, ElementTemplate

MASK_DIRECTORY = "parts"

_SMALL_PART_FRACTION = 0.02  # of the figure; on a smaller part, only the strongest recolor is visible
_MIN_UNRECOGNIZED_PART_FRACTION = 0.01  # a smaller unrecognized part is not worth the cost of a vote
_MAX_UNRECOGNIZED_PARTS = 4  # in a painting, unrecognized parts are mostly fragments
_MAX_REMOVABLE_FRACTION = 0.12  # removing a larger layer usually leaves a hole or a nude figure
_UNREMOVABLE_NAMES = {
    "eyes",
    "mouth",
    "skin",
    "hair",
    "face",
    "head",
    "body",
    "hands",
    "base",
    "line",
    "lines",
    "lineart",
}
_MAX_LAYERS = 40  # at each depth
_MAX_ELEMENTS = 12
_MIN_BACKGROUND_BORDER_FRACTION = 0.8  # of the top, left and right edges that a background layer covers
_MAX_GROUP_FRACTION = 0.6  # of the opaque area; a larger group is split into its layers


def infer_elements_from_parts(reference: Pixels) -> list[ElementTemplate]:
    """Return an element, with its mask file, for each segmented part that can be visibly recolored or removed."""
    from judgekit.vision.segmentation.prepared_image import prepare_image
    from judgekit.vision.segmentation.proposals import iter_proposed_parts

    pixels = resize_image(reference, get_region_mask_size(reference))  # the resolution of a run's region masks
    templates = []
    is_visible_change = _make_visibility_predicate(pixels)
    unrecognized_count = 0
    for part in iter_proposed_parts(prepare_image(pixels)):
        variants: dict[str, ElementTable] = {}
        with suppress(InputError):  # the fill would be visible
            if part.name not in _UNREMOVABLE_NAMES and is_visible_change(
                apply_fill(pixels, plan_fill(pixels, part.mask))
            ):
                if pixels is not reference:
                    plan_fill(reference, cv2.resize(part.mask, get_size(reference)) > 0.5)
                variants[STRIPPED_VARIANT_NAME] = {"fill": True}
        is_unrecognized = not (variants or part.recognized)
        unrecognized_count += is_unrecognized
        if not is_unrecognized or (
            part.share >= _MIN_UNRECOGNIZED_PART_FRACTION and unrecognized_count <= _MAX_UNRECOGNIZED_PARTS
        ):
            variants |= _suggest_recolor_variants(pixels, part.mask, part.share, is_visible_change, part.name)
        if variants:
            mask_path = f"{MASK_DIRECTORY}/{part.name}.png"
            templates.append(
                ElementTemplate(
                    part.name,
                    variants,
                    {"region": {"mask": mask_path}},
                    part.share,
                    {mask_path: encode_mask_png(part.mask)},
                )
            )
    return templates


def infer_elements_from_layers(stack: LayerStack, pixels: Pixels) -> list[ElementTemplate]:
    """Return elements for the largest layers, or nothing if one layer holds the whole figure."""
    visible_layers = [layer for layer in stack.list_layers() if layer.is_visible]
    layers_by_name: dict[str, list[LayerInfo]] = {}
    for layer in _select_element_layers(stack, visible_layers, 0, float(pixels[..., 3].sum()) / 255):
        name = re.sub(r"^(back|front)_|_(back|front|behind)$", "", slugify(layer.name.split("/")[-1], "_"))
        layers_by_name.setdefault(name or "layer", []).append(layer)
    areas = {
        name: float(stack.compute_visible_mask([layer.id for layer in layers]).sum())
        for name, layers in layers_by_name.items()
    }
    largest_names = [name for name in sorted(areas, key=lambda name: -areas[name])[:_MAX_ELEMENTS] if areas[name] >= 1]
    templates, is_visible_change = [], _make_visibility_predicate(pixels)
    for name in largest_names if len(largest_names) > 1 else []:
        layer_ids = [layer.id for layer in layers_by_name[name]]
        area_fraction = areas[name] / sum(areas.values())
        variants = _suggest_recolor_variants(
            pixels, stack.compute_visible_mask(layer_ids), area_fraction, is_visible_change, name
        )
        if (
            area_fraction < _MAX_REMOVABLE_FRACTION
            and _UNREMOVABLE_NAMES.isdisjoint(name.split("_"))
            and is_visible_change(stack.render_image(layer_ids))
        ):
            variants = {STRIPPED_VARIANT_NAME: {"strip": True}, **variants}
        if variants:
            templates.append(
                ElementTemplate(
                    name, variants, {"layers": [layer.name for layer in layers_by_name[name]]}, area_fraction
                )
            )
    return templates


def infer_elements_from_colors(pixels: Pixels) -> list[ElementTemplate]:
    """Return an element for each main color of `pixels` that can be recolored."""
    return [
        ElementTemplate(f"{color.name}_color", variants, {"region": {"color": to_hex(color.rgb)}}, color.area_fraction)
        for color in find_main_colors(pixels)
        if (variants := _suggest_recolor_variants(pixels, color.mask, color.area_fraction, lambda _: True, color.name))
    ]


def _select_element_layers(
    stack: LayerStack, layers: list[LayerInfo], depth: int, opaque_area_px: float
) -> list[LayerInfo]:
    """Return the layers at `depth` except backgrounds, expanding any group that covers most of the image."""
    selected = []
    for layer in [layer for layer in layers if layer.depth == depth][:_MAX_LAYERS]:
        mask = stack.compute_visible_mask([layer.id])
        is_background = np.r_[mask[0], mask[:, 0], mask[:, -1]].mean() > _MIN_BACKGROUND_BORDER_FRACTION
        if layer.is_group and (is_background or mask.sum() > _MAX_GROUP_FRACTION * opaque_area_px):
            selected += _select_element_layers(
                stack, [child for child in layers if child.id.startswith(f"{layer.id}/")], depth + 1, opaque_area_px
            )
        elif is_background:
            opaque_area_px -= float(mask.sum())
        else:
            selected.append(layer)
    return selected


def _suggest_recolor_variants(
    pixels: Pixels, mask: Mask, area_fraction: float, is_visible_change: Callable[[Pixels], bool], part_name: str
) -> dict[str, ElementTable]:
    # Darkening skin would test something other than the design.
    is_skin = part_name in ("skin", "face", "body", "hands")
    shifts = [
        (name, shift)
        for name, shift in suggest_color_shifts(pixels, mask).items()
        if not (is_skin and "lightness" in shift)
    ]
    if area_fraction < _SMALL_PART_FRACTION:
        shifts = [(name, shift) for name, shift in shifts[-1:] if is_visible_change(shift_color(pixels, mask, **shift))]
    return {name: dict(shift) for name, shift in shifts}


def _make_visibility_predicate(reference: Pixels) -> Callable[[Pixels], bool]:
    """Return a test of whether a variant differs from `reference` after blinding, since a run rejects duplicates."""
    canvas, size = Canvas().with_reference(reference), get_size(reference)
    get_blinded_reference = cache(partial(canvas.blind_image, reference))

    def is_visible_change(variant: Pixels) -> bool:
        pair = [decode_image(encoded) for encoded in (get_blinded_reference(), canvas.blind_image(variant))]
        return not find_duplicates(
            [compute_packed_signature(pixels, canvas.compute_image_box(size)) for pixels in pair],
            pair.__getitem__,
            [max(size)] * 2,
        )

    return is_visible_change
