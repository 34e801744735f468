"""Editing of a character's parts, by clicks on a flat image or by selecting layers."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from judgekit.imaging.transforms import Mask, get_size, resize_mask
from judgekit.records.errors import InputError, make_input_error
from judgekit.records.parts import Click
from judgekit.studio.editing.identifiers import generate_unique_identifier, parse_identifier
from judgekit.studio.editing.project_cache import REDUCED_SIZE_PX, LoadedProject, load_project
from judgekit.studio.editing.stacks import remove_from_stacks, rename_element_references
from judgekit.studio.editing.transaction import EditTransaction
from judgekit.studio.editing.views import Point, Project
from judgekit.variants.layers.stack import LayerStack
from judgekit.vision.segmentation.element_export import encode_mask_png, suggest_color_shifts
from judgekit.vision.segmentation.interactive_segmentation import refine_mask
from judgekit.vision.segmentation.proposals import describe_mask, list_proposed_parts


@dataclass(frozen=True)
class _ClickHistory:
    """The clicks that produced a mask file. A new click is applied together with them, so it does not undo them."""

    mask_path: str
    reference_signature: str
    initial_mask: Mask | None
    clicks: list[Click]


_MAX_HISTORY_CLICKS = 12  # each additional click makes the refinement slower
_MIN_OVERLAP_FRACTION = 0.2  # of a part's area, for another mask to count as overlapping it
_MIN_CONTAINED_FRACTION = 0.8  # of the other mask's area, for it to count as contained in the part
_click_histories: deque[_ClickHistory] = deque(maxlen=64)


def prepare_segmentation(project: Project) -> None:
    """Precompute the segmentation features of a flat reference, which would otherwise delay the first click."""
    decoded = load_project(project).decoded
    if not decoded.layers:
        decoded.get_prepared_image()


def find_part_at_point(project: Project, point: Point) -> str | None:
    """Return the name of the smallest part that contains `point`, or None."""
    loaded_project = load_project(project)
    reduced_regions = loaded_project.get_reduced_regions()
    regions = {name: loaded_project.artwork.get_working_region_mask(name) for name in reduced_regions}
    matching_parts = [
        name for name, region in regions.items() if region[_to_pixel(point, get_size(region))[::-1]] > 0.5
    ]
    return min(matching_parts, key=lambda name: reduced_regions[name].sum(), default=None)


def add_part(transaction: EditTransaction, point: Point, *, by_shape: bool = False) -> str:
    """Create a part, with an initial variant, from the content at `point`, and return its name.

    In layered art the part is the layer at `point`, unless `by_shape` is true: many files are split into lines, flats
    and shading rather than into parts. Raises `InputError` if there is nothing at `point`.
    """
    loaded_project = transaction.loaded_project
    if (layers := loaded_project.decoded.layers) and not by_shape:
        return add_layer_part(transaction, _require_layer_at_point(layers, point))
    prepared_image, clicks = (
        loaded_project.decoded.get_prepared_image(),
        [Click(*_to_reference_pixel(loaded_project, point))],
    )
    mask = refine_mask(prepared_image, clicks, None)
    if not (mask > 0.5).any():
        raise make_input_error("No part was found there. Click in the middle of one.")
    name = _add_mask_part(
        transaction, describe_mask(prepared_image, mask, loaded_project.character.elements).name, mask
    )
    _click_histories.append(
        _ClickHistory(
            transaction.character_toml.get_value("elements", name, "region", "mask"),
            loaded_project.decoded.file_signature,
            None,
            clicks,
        )
    )
    return name


def add_layer_part(transaction: EditTransaction, layer: str) -> str:
    """Create a part from `layer` and return its name. It has an implicit variant that removes the layer."""
    (layer_name,) = get_layer_names(transaction.loaded_project, [layer])
    name = generate_unique_identifier(
        layer_name.rpartition("/")[2], transaction.loaded_project.character.elements, "part"
    )
    transaction.character_toml.add_table(("elements", name), {"layers": [layer_name]})
    return name


def add_proposed_parts(transaction: EditTransaction) -> list[str]:
    """Add the proposed parts that no existing part covers, and return their names. Raises `InputError` if none."""
    loaded_project = transaction.loaded_project
    added_names = []
    for part in list_proposed_parts(loaded_project.decoded.get_prepared_image()):
        reduced_mask = resize_mask(part.mask, get_size(loaded_project.decoded.get_downscaled(REDUCED_SIZE_PX)))
        if all(
            np.minimum(reduced_mask, region).sum() < reduced_mask.sum() / 2
            for region in loaded_project.get_reduced_regions().values()
        ):
            added_names.append(_add_mask_part(transaction, part.name, part.mask))
    if not added_names:
        raise make_input_error("There are no more parts to suggest. Click on the picture to pick one yourself.")
    return added_names


def apply_part_click(transaction: EditTransaction, element: str, point: Point, *, add: bool) -> None:
    """Add the layer or shape at `point` to the part `element`, or subtract it if `add` is false.

    Raises `InputError` if the part would become empty.
    """
    loaded_project = transaction.loaded_project
    loaded_project.require_element(element)
    region_spec = loaded_project.character.elements[element].region
    if (layers := loaded_project.decoded.layers) and not (region_spec and not region_spec.layers):
        layer_ids, clicked_id = get_part_layer_ids(loaded_project, element), _require_layer_at_point(layers, point)
        if not add and clicked_id not in layer_ids:
            raise make_input_error("That layer is not in this part's list. Tick its layers below.")
        return set_part_layers(
            transaction,
            element,
            [*layer_ids, clicked_id] if add else [layer_id for layer_id in layer_ids if layer_id != clicked_id],
        )
    mask_path = transaction.character_toml.get_value("elements", element, "region", "mask")
    history = next(
        (
            candidate
            for candidate in reversed(_click_histories)
            if (candidate.mask_path, candidate.reference_signature)
            == (mask_path, loaded_project.decoded.file_signature)
        ),
        None,
    )
    if not (
        history
        and len(history.clicks) < _MAX_HISTORY_CLICKS
        and region_spec
        and region_spec.mask
        and transaction.is_generated_mask(region_spec.mask)
    ):
        history = _ClickHistory(
            "", loaded_project.decoded.file_signature, loaded_project.get_region(element, full_size=True), []
        )
    clicks = [*history.clicks, Click(*_to_reference_pixel(loaded_project, point), add)]
    mask = refine_mask(loaded_project.decoded.get_prepared_image(), clicks, history.initial_mask)
    if not (mask > 0.5).any():
        raise make_input_error("That would leave nothing of this part. Delete the part, or click nearer its edge.")
    _click_histories.append(
        _ClickHistory(_set_mask(transaction, element, mask), history.reference_signature, history.initial_mask, clicks)
    )


def find_overlapping_parts(loaded_project: LoadedProject, element: str, *, contained: bool = False) -> list[str]:
    """Return the other mask parts whose variants would also change `element`.

    If `contained` is true, return those that lie almost entirely inside `element`; otherwise, return the rest.
    """
    regions, overlapping_names = loaded_project.get_reduced_regions(), []
    for name, other_region in regions.items():
        region_spec = loaded_project.character.elements[name].region
        if element in regions and name != element and region_spec and region_spec.mask:
            overlap_area = float(np.minimum(regions[element], other_region).sum())
            if (
                overlap_area > _MIN_OVERLAP_FRACTION * regions[element].sum()
                and (overlap_area > _MIN_CONTAINED_FRACTION * other_region.sum()) == contained
            ):
                overlapping_names.append(name)
    return overlapping_names


def separate_part(transaction: EditTransaction, element: str) -> None:
    """Subtract the part `element` from the masks that overlap it."""
    get_region_mask = transaction.loaded_project.artwork.get_region_mask
    for name in find_overlapping_parts(transaction.loaded_project, element):
        _set_mask(transaction, name, np.minimum(get_region_mask(name), 1 - get_region_mask(element)))


def _set_mask(transaction: EditTransaction, element: str, mask: Mask) -> str:
    mask_path = transaction.attach_mask(element, encode_mask_png(mask))
    transaction.character_toml.set_value(("elements", element, "region"), {"mask": mask_path})
    return mask_path


def set_part_layers(transaction: EditTransaction, element: str, layers: Sequence[str]) -> None:
    """Replace the layers of the part `element`. Raises `InputError` if `layers` is empty or names an unknown layer."""
    transaction.loaded_project.require_element(element)
    if not layers:
        raise make_input_error("A part needs at least one layer. Delete the part if you do not want it.")
    names = get_layer_names(transaction.loaded_project, list(dict.fromkeys(layers)))
    element_spec = transaction.loaded_project.character.elements[element]
    has_region_layers = bool(element_spec.region and element_spec.region.layers)
    if has_region_layers:
        transaction.character_toml.set_value(("elements", element, "region", "layers"), names)
    if element_spec.layers or not has_region_layers:
        transaction.character_toml.set_value(("elements", element, "layers"), names)


def get_part_layer_ids(loaded_project: LoadedProject, element: str) -> list[str]:
    """Return the ids of the part's layers, skipping names that match no layer."""
    element_spec, layers = loaded_project.character.elements[element], loaded_project.decoded.layers
    layer_ids = []
    for name in element_spec.layers or (element_spec.region and element_spec.region.layers) or []:
        with suppress(InputError):
            layer_ids += [layers.find_layer_id(name)] if layers else []
    return layer_ids


def rename_part(transaction: EditTransaction, element: str, name: str, description: str) -> str:
    """Set a part's name and description, update references to it, and return its new identifier."""
    transaction.loaded_project.require_element(element)
    if not description.strip():
        transaction.character_toml.remove_key(("elements", element, "description"))
    elif description.strip() != transaction.loaded_project.character.elements[element].description:
        transaction.character_toml.set_value(("elements", element, "description"), description.strip())
    if name.strip() in (element, element.replace("_", " ")):
        return element
    new_name = parse_identifier(name, transaction.loaded_project.character.elements.keys() - {element})
    rename_element_references(transaction, element, new_name)
    transaction.character_toml.rename_key(("elements", element), new_name)
    return new_name


def delete_part(transaction: EditTransaction, element: str) -> None:
    """Delete the part `element`, and remove its variants from all stacks."""
    transaction.loaded_project.require_element(element)
    remove_from_stacks(
        transaction, [name for name in transaction.loaded_project.recipes if name.startswith(f"{element}.")]
    )
    transaction.character_toml.remove_key(("elements", element))


def _add_mask_part(transaction: EditTransaction, suggested_name: str, mask: Mask) -> str:
    name = generate_unique_identifier(suggested_name, transaction.character_toml.get_value("elements") or {}, "part")
    transaction.character_toml.add_table(
        ("elements", name), {"region": {"mask": transaction.attach_mask(name, encode_mask_png(mask))}}
    )
    for label, shift in suggest_color_shifts(transaction.loaded_project.decoded.reference, mask).items():
        transaction.character_toml.set_value(("elements", name, "variants", label), shift)
    return name


def _to_reference_pixel(loaded_project: LoadedProject, point: Point) -> tuple[int, int]:
    return _to_pixel(point, get_size(loaded_project.decoded.reference))


def _to_pixel(point: Point, size: tuple[int, int]) -> tuple[int, int]:
    if not all(0 <= fraction <= 1 for fraction in point):
        raise make_input_error("That is outside the picture.")
    return min(int(point[0] * size[0]), size[0] - 1), min(int(point[1] * size[1]), size[1] - 1)


def _require_layer_at_point(layers: LayerStack, point: Point) -> str:
    layer = layers.find_layer_at_pixel(*_to_pixel(point, layers.size))
    if layer is None:
        raise make_input_error("No layer has anything there. Click on the character.")
    return layer


def get_layer_names(loaded_project: LoadedProject, layers: Sequence[str]) -> list[str]:
    """Return the name that a character file uses for each layer. Raises `InputError` if a layer does not exist."""
    if not (stack := loaded_project.decoded.layers):
        raise make_input_error(f"{loaded_project.character.name} is a flat picture, and has no layers.")
    names_by_id = {layer.id: layer.name for layer in stack.list_layers()}
    return [names_by_id[stack.find_layer_id(layer)] for layer in layers]
