"""Recipes: the steps that produce each variant and stack, derived from the spec without rendering."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from judgekit.records.errors import InputError
from judgekit.records.trials import ChangeKind
from judgekit.spec.character import Character, RegionConfig, SuppliedImageFields, Variant
from judgekit.spec.paths import resolve_user_path
from judgekit.spec.validation import ConfigLocation
from judgekit.variants.layers.stack import LayerStack


@dataclass(frozen=True)
class ColorShiftStep:
    """A shift of one element's color: `saturation` and `lightness` as signed fractions, `hue` in degrees."""

    element: str
    saturation: float = 0
    hue: float = 0
    lightness: float = 0

    def __str__(self) -> str:
        amounts = {"saturation": self.saturation * 100, "hue": self.hue, "lightness": self.lightness * 100}
        units = {"saturation": "%", "hue": "°", "lightness": "%"}
        return ", ".join(f"{axis} {amount:+.4g}{units[axis]}" for axis, amount in amounts.items() if amount)


@dataclass(frozen=True)
class GeneratorEditStep:
    """An instruction for an image generator, optionally limited to a mask."""

    instruction: str
    mask: Path | None


@dataclass(frozen=True)
class Recipe:
    """The definition of one variant or stack.

    It is either the user's `image`, or these steps in order: layer edits, color shifts, fills, generator edits.

    Attributes:
        elements: The elements that change intentionally.
        strip: The ids of the layers to remove.
        swap: Maps a layer id to its replacement: an image file or another layer's id.
        fills: The elements to inpaint from their surroundings.
        regions: The regions that the user specified for this image, by element.
        recolors: The elements whose color is the intended change.
        rebuilds: The name of the recipe that this one repeats with corrected colors.
        locks: The elements whose color this rebuild restores.
    """

    name: str
    location: ConfigLocation
    elements: list[str]
    role: Literal["variant", "stack"] = "variant"
    change: ChangeKind | None = None
    description: str = ""
    image: Path | None = None
    strip: frozenset[str] = frozenset()
    swap: dict[str, Path | str] = field(default_factory=dict)
    shifts: tuple[ColorShiftStep, ...] = ()
    fills: tuple[str, ...] = ()
    edits: tuple[GeneratorEditStep, ...] = ()
    regions: dict[str, RegionConfig] = field(default_factory=dict)
    pose: Path | None = None
    recolors: frozenset[str] = frozenset()
    rebuilds: str | None = None
    locks: list[str] = field(default_factory=list)

    @property
    def changes_layers(self) -> bool:
        """Return whether the recipe strips or swaps a layer."""
        return bool(self.strip or self.swap)

    @property
    def is_rendered_locally(self) -> bool:
        """Return whether judgekit renders the image from the reference, and so knows which pixels change."""
        return not (self.image or self.edits)


def build_recipes(character: Character, layers: LayerStack | None) -> list[Recipe]:
    """Return a recipe for each valid variant and stack. Errors go to the character's error collector."""
    layer_ids_by_element = {
        name: frozenset(
            resolve_layer_ids(element.layers, layers, character, character.location.child("elements", name, "layers"))
        )
        for name, element in character.elements.items()
    }
    recipes = {
        f"{element}.{label}": recipe
        for (element, label), variant in character.variants.items()
        if (recipe := _build_variant_recipe(character, element, label, variant, layers, layer_ids_by_element))
    }
    recolored_elements = {element for recipe in recipes.values() for element in recipe.recolors}
    for name, stack in character.stacks.items():
        location = character.location.child("stacks", name)
        if stack.image:
            recolors = frozenset(
                element for element in stack.changes if element in recolored_elements or _has_color_name(element)
            )
            changes = list(dict.fromkeys(stack.changes))
            recipes[name] = _apply_supplied_fields(Recipe(name, location, changes, "stack", recolors=recolors), stack)
        elif all(member in recipes for member in stack.of):
            members = [recipes[member] for member in dict.fromkeys(stack.of)]
            if conflict := describe_recipe_conflict(members):
                location.child("of").add_error(f"{conflict}; give the stack your own `image` and its `changes`")
            else:
                recipes[name] = _apply_supplied_fields(combine_recipes(name, location, members), stack)
    return _link_rebuilds(recipes)


def describe_recipe_conflict(members: Sequence[Recipe]) -> str | None:
    """Return the reason why `members` cannot be combined in a stack, or None if they can."""
    if supplied := [member.name for member in members if member.image]:
        return f"{supplied[0]} is a finished picture, which cannot be combined with other changes"
    if (fills := [member.name for member in members if member.fills]) and any(
        member.changes_layers for member in members
    ):
        return f"{fills[0]} fills from the flat picture, which cannot be combined with a change of layers"
    swapped = [layer for member in members for layer in member.swap]
    stripped = {layer for member in members for layer in member.strip}
    if conflicting_layers := [layer for layer in swapped if swapped.count(layer) > 1 or layer in stripped]:
        return f"two of these change the layer '{conflicting_layers[0]}'"
    return None


def combine_recipes(name: str, location: ConfigLocation, members: Sequence[Recipe]) -> Recipe:
    """Return the recipe of a stack that applies the steps of all `members`."""
    return Recipe(
        name,
        location,
        list(dict.fromkeys(element for member in members for element in member.elements)),
        "stack",
        description=" + ".join(member.name for member in members),
        strip=frozenset().union(*(member.strip for member in members)),
        swap={layer: replacement for member in members for layer, replacement in member.swap.items()},
        shifts=tuple(shift for member in members for shift in member.shifts),
        fills=tuple(dict.fromkeys(element for member in members for element in member.fills)),
        recolors=frozenset().union(*(member.recolors for member in members)),
        edits=tuple(edit for member in members for edit in member.edits),
    )


def resolve_layer_ids(
    names: Sequence[str], layers: LayerStack | None, character: Character, location: ConfigLocation
) -> list[str]:
    """Return the ids of the layers in `names`. Unknown names are reported at `location` and skipped."""
    if layers is None:
        if names and not character.layers:
            location.add_error("names layers, but the character has no `layers` folder or file")
        return []
    ids = []
    for name in names:
        with location.errors.capture_errors(location.file, location.key):
            ids.append(layers.find_layer_id(name))
    return ids


def _build_variant_recipe(
    character: Character,
    name: str,
    label: str,
    variant: Variant,
    layers: LayerStack | None,
    layer_ids_by_element: dict[str, frozenset[str]],
) -> Recipe | None:
    """Return the recipe for the variant `label` of the element `name`, or None if it is invalid."""
    element = character.elements[name]
    location = character.location.child("elements", name, "variants", label)
    recipe = Recipe(f"{name}.{label}", location, [name])
    mask = variant.mask or element.mask
    # An image does not state its kind of change, and the finding "droppable" would overstate a recolor.
    default_change: ChangeKind = "color" if _has_color_name(name) else "replaced"
    if variant.image:
        recipe = replace(recipe, change=default_change, description=variant.edit or "")
    elif variant.edit:
        recipe = replace(
            recipe, change=default_change, description=variant.edit, edits=(GeneratorEditStep(variant.edit, mask),)
        )
    elif variant.has_color_shift:
        if not (element.region or element.layers):
            location.add_error(f"shifts a color, so elements.{name} needs a `region`")
            return None
        shift = ColorShiftStep(name, variant.saturation, variant.hue, variant.lightness)
        recipe = replace(recipe, change="color", description=str(shift), shifts=(shift,))
    elif variant.fill:
        if not (element.region or element.layers):
            location.add_error(f"fills a part from around it, so elements.{name} needs a `region`")
            return None
        recipe = replace(recipe, change="removed", description="painted over from around it", fills=(name,))
    elif variant.swap:
        swap = _resolve_swaps(character, variant, layers, location.child("swap"))
        other_elements = [
            other for other, ids in layer_ids_by_element.items() if ids & (swap.keys() - layer_ids_by_element[name])
        ]
        if other_elements and layer_ids_by_element[name]:
            location.child("swap").add_error(
                f"also changes {other_elements[0]}; a variant changes one element, a stack several"
            )
        if len(swap) < len(variant.swap):
            return None
        recipe = replace(recipe, change="replaced", description=f"swapped {', '.join(variant.swap)}", swap=swap)
    elif element.layers:
        if not layer_ids_by_element[name]:
            return None
        recipe = replace(
            recipe,
            change="removed",
            description=f"without {', '.join(element.layers)}",
            strip=layer_ids_by_element[name],
        )
    elif element.description:
        edit = GeneratorEditStep(f"Remove {element.description.rstrip('.')}.", mask)
        recipe = replace(recipe, change="removed", description=edit.instruction, edits=(edit,))
    else:
        hint = "; a small part can be painted over with `fill = true`" if element.region else ""
        location.add_error(f"to be stripped, elements.{name} needs `layers` or a `description`{hint}")
        return None
    change = variant.change or recipe.change
    return _apply_supplied_fields(
        replace(recipe, change=change, recolors=frozenset([name] if change == "color" else [])), variant
    )


def _has_color_name(element: str) -> bool:
    return bool(re.search(r"colou?rs?$", element, re.IGNORECASE))


def _resolve_swaps(
    character: Character, variant: Variant, layers: LayerStack | None, location: ConfigLocation
) -> dict[str, Path | str]:
    swap: dict[str, Path | str] = {}
    for name, replacement in variant.swap.items():
        for layer_id in resolve_layer_ids([name], layers, character, location.child(name)):
            assert layers
            try:
                swap[layer_id] = resolve_user_path(location.file.parent, replacement)
            except ValueError as path_error:
                try:
                    swap[layer_id] = layers.find_layer_id(replacement)
                except InputError:
                    location.child(name).add_error(f"{path_error} Nor is it the name of one layer.")
    return swap


def _apply_supplied_fields(recipe: Recipe, fields: SuppliedImageFields) -> Recipe:
    return replace(
        recipe,
        description=fields.description or recipe.description,
        image=fields.image,
        regions=fields.regions,
        pose=fields.pose,
        rebuilds=fields.rebuilds,
        locks=fields.locks,
    )


def _link_rebuilds(recipes: dict[str, Recipe]) -> list[Recipe]:
    """Return the recipes, with each rebuild inheriting the role and changes of the original that it replaces."""
    linked: list[Recipe] = []
    rebuilt_names: set[str] = set()
    for recipe in recipes.values():
        if recipe.rebuilds is None:
            linked.append(recipe)
        elif original := recipes.get(recipe.rebuilds):
            if original.rebuilds or original.name in rebuilt_names:
                recipe.location.child("rebuilds").add_error("must name an original picture that has no other rebuild")
            if set(recipe.locks) & set(original.elements):
                recipe.location.child("locks").add_error(f"names a color that {original.name} changes on purpose")
            rebuilt_names.add(original.name)
            inherited = {name: getattr(original, name) for name in ("role", "elements", "change", "recolors")}
            linked.append(replace(recipe, **inherited))
    return linked
