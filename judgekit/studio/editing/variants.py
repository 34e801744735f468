"""Creation and deletion of variants."""

import tomllib
from collections.abc import Callable
from pathlib import PureWindowsPath

import numpy as np

from judgekit.imaging.color import compute_mean_color
from judgekit.imaging.color_names import get_color_name
from judgekit.imaging.decoding import read_image
from judgekit.imaging.recolor import shift_color
from judgekit.imaging.transforms import Pixels
from judgekit.records.errors import InputError, make_input_error
from judgekit.spec.character import STRIPPED_VARIANT_NAME
from judgekit.spec.toml_editor import TomlEditor
from judgekit.studio.editing.identifiers import generate_unique_identifier, parse_identifier
from judgekit.studio.editing.parts import get_layer_names, get_part_layer_ids
from judgekit.studio.editing.project_cache import REDUCED_SIZE_PX, LoadedProject, try_load_character_data
from judgekit.studio.editing.stacks import remove_from_stacks
from judgekit.studio.editing.transaction import EditTransaction
from judgekit.studio.editing.uploads import decode_upload, sanitize_file_name
from judgekit.studio.editing.views import NewVariant, UploadedFile
from judgekit.variants.layers.tree import validate_layer_size
from judgekit.variants.recipes import Recipe


def add_variant(transaction: EditTransaction, new_variant: NewVariant) -> str:
    """Add a variant and return its qualified name, such as "hair.duller".

    Raises `InputError` if it is invalid, duplicates an existing variant or changes no pixel.
    """
    loaded_project = transaction.loaded_project
    name = write_variant(
        transaction.character_toml,
        loaded_project,
        new_variant,
        lambda file: transaction.attach_file("variants", sanitize_file_name(file), file.data),
    )
    _, label = name.split(".", 1)
    edited_project, recipe = load_edited_variant(loaded_project, transaction.character_toml, name)
    for (element, existing_label), variant in loaded_project.character.variants.items():
        if element == new_variant.element and variant == edited_project.character.variants[element, label]:
            raise make_input_error(f"The variant '{existing_label}' makes this change already.")
    if not recipe.edits and np.array_equal(
        render_project_variant(edited_project, recipe), loaded_project.decoded.reference
    ):
        raise make_input_error("This changes nothing in the picture, so there would be nothing to judge.")
    return name


def write_variant(
    character_toml: TomlEditor,
    loaded_project: LoadedProject,
    new_variant: NewVariant,
    save_upload: Callable[[UploadedFile], str],
) -> str:
    """Write a variant into `character_toml` and return its qualified name.

    `save_upload` saves an uploaded image and returns the path to write.
    """
    loaded_project.require_element(new_variant.element)
    table, suggested_label = _build_variant_table(loaded_project, new_variant, save_upload)
    existing_labels = [label for element, label in loaded_project.character.variants if element == new_variant.element]
    label = (
        parse_identifier(new_variant.name, existing_labels)
        if new_variant.name.strip()
        else generate_unique_identifier(suggested_label, existing_labels, "changed")
    )
    element_path = ("elements", new_variant.element)
    if existing_labels == [STRIPPED_VARIANT_NAME] and not character_toml.get_value(*element_path, "variants"):
        character_toml.set_value(
            (*element_path, "strip"), True
        )  # the removal is implicit only while there is no other variant
    if "strip" in table and not character_toml.get_value(*element_path, "layers"):
        character_toml.set_value(
            (*element_path, "layers"), _get_strippable_region_layers(loaded_project, new_variant.element)
        )
    character_toml.set_value((*element_path, "variants", label), table)
    return f"{new_variant.element}.{label}"


def load_edited_variant(
    loaded_project: LoadedProject, character_toml: TomlEditor, name: str
) -> tuple[LoadedProject, Recipe]:
    """Load the unsaved `character_toml`, and return it with the recipe `name`. Raises `InputError` if invalid."""
    edited_project, issues = try_load_character_data(
        loaded_project.character.location.file, tomllib.loads(str(character_toml))
    )
    variant_issues = [issue for issue in issues if f".variants.{name.split('.', 1)[1]}" in issue.key]
    if edited_project is None or name not in edited_project.recipes:
        raise InputError(*(variant_issues or issues))
    return edited_project, edited_project.recipes[name]


def render_project_variant(loaded_project: LoadedProject, recipe: Recipe) -> Pixels:
    """Return the image of `recipe`, without its generator edits."""
    return read_image(recipe.image) if recipe.image else loaded_project.artwork.render_recipe(recipe)


def delete_variant(transaction: EditTransaction, name: str) -> None:
    """Delete the variant or stack `name`. Raises `InputError` if there is none."""
    character, character_toml = transaction.loaded_project.character, transaction.character_toml
    if name in character.stacks:
        return character_toml.remove_key(("stacks", name))
    element, _, label = name.partition(".")
    if (element, label) not in character.variants:
        raise make_input_error(f"{character.name} has no variant '{name}'.")
    element_path = ("elements", element)
    remove_from_stacks(transaction, [name])
    character_toml.remove_key((*element_path, "variants", label))
    element_spec = character.elements[element]
    would_imply_strip = (
        element_spec.strip is None and element_spec.layers and not character_toml.get_value(*element_path, "variants")
    )
    if would_imply_strip or (label == STRIPPED_VARIANT_NAME and element_spec.strip):
        character_toml.set_value((*element_path, "strip"), False)


def _build_variant_table(
    loaded_project: LoadedProject, new_variant: NewVariant, save_upload: Callable[[UploadedFile], str]
) -> tuple[dict[str, object], str]:
    """Return the variant's TOML table and a suggested label for it."""
    match new_variant.operation:
        case "recolor":
            return _build_recolor_table(loaded_project, new_variant)
        case "remove":
            return {
                "strip" if get_part_layer_ids(loaded_project, new_variant.element) else "fill": True
            }, STRIPPED_VARIANT_NAME
        case "swap":
            if not (layers := loaded_project.decoded.layers):
                raise make_input_error("A flat picture has no layers to swap. Use your own picture instead.")
            (layer,) = get_layer_names(loaded_project, [new_variant.layer])
            if new_variant.image:
                validate_layer_size(decode_upload(new_variant.image), layers.size, new_variant.image.name)
                return {"swap": {layer: save_upload(new_variant.image)}}, PureWindowsPath(new_variant.image.name).stem
            if not new_variant.other_layer:
                raise make_input_error("Choose a hidden layer, or drop in a picture of the new layer.")
            (other_layer,) = get_layer_names(loaded_project, [new_variant.other_layer])
            return {"swap": {layer: other_layer}}, other_layer.rpartition("/")[2]
        case "picture":
            if not new_variant.image:
                raise make_input_error("Drop in a picture of the whole character, with only this part changed.")
            decode_upload(new_variant.image)
            return {"image": save_upload(new_variant.image)}, PureWindowsPath(new_variant.image.name).stem
        case "describe":
            if not new_variant.instruction.strip():
                raise make_input_error("Say what should change, such as: Braid the hair.")
            return {"edit": new_variant.instruction.strip()}, " ".join(new_variant.instruction.split()[:3])


def _get_strippable_region_layers(loaded_project: LoadedProject, element: str) -> list[str]:
    """Return the layers of the element's region. Raises `InputError` if another element owns any of them.

    For example, removing the hair layer changes the hairstyle, and must not count as evidence about the hair color.
    """
    layer_ids = set(get_part_layer_ids(loaded_project, element))
    for name, other in loaded_project.character.elements.items():
        if other.layers and layer_ids & set(get_part_layer_ids(loaded_project, name)):
            raise make_input_error(f"Its layers belong to the part '{name}'. Remove that part instead.")
    region = loaded_project.character.elements[element].region
    return list(region.layers or []) if region else []


def _build_recolor_table(loaded_project: LoadedProject, new_variant: NewVariant) -> tuple[dict[str, object], str]:
    amounts = {"saturation": new_variant.saturation, "hue": new_variant.hue, "lightness": new_variant.lightness}
    labels_by_axis = {"saturation": ("duller", "richer"), "lightness": ("darker", "lighter")}
    nonzero_amounts = {axis: amount for axis, amount in amounts.items() if amount}
    if not nonzero_amounts:
        raise make_input_error("Move a slider first: the color has not changed yet.")
    table: dict[str, object] = {
        axis: int(amount) if float(amount).is_integer() else round(amount, 4)
        for axis, amount in nonzero_amounts.items()
    }
    if new_variant.hue and (region := loaded_project.get_reduced_regions().get(new_variant.element)) is not None:
        return table, get_color_name(
            compute_mean_color(
                shift_color(loaded_project.decoded.get_downscaled(REDUCED_SIZE_PX), region, **amounts), region
            )
        )
    return table, " ".join(
        labels_by_axis[axis][amount > 0] for axis, amount in nonzero_amounts.items() if axis in labels_by_axis
    )
