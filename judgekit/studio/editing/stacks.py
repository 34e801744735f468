"""Creation of stacks, and updates to them when a member is deleted or renamed."""

from collections.abc import Collection, Iterator, Sequence

from judgekit.records.errors import make_input_error
from judgekit.records.formatting import join_names
from judgekit.spec.character import SuppliedImageFields
from judgekit.spec.toml_editor import KeyPath
from judgekit.studio.editing.identifiers import generate_unique_identifier, parse_identifier
from judgekit.studio.editing.project_cache import LoadedProject
from judgekit.studio.editing.transaction import EditTransaction
from judgekit.variants.recipes import Recipe, combine_recipes, describe_recipe_conflict


def add_stack(transaction: EditTransaction, variants: Sequence[str], name: str = "") -> str:
    """Add a stack of `variants` and return its name, which is generated if `name` is blank.

    Raises `InputError` if the variants cannot be combined or an existing stack has the same members.
    """
    recipe, existing_stacks = (
        build_stack_recipe(transaction.loaded_project, variants),
        transaction.loaded_project.character.stacks,
    )
    if duplicate_name := next(
        (name for name, stack in existing_stacks.items() if set(stack.of) == set(variants)), None
    ):
        raise make_input_error(f"The stack '{duplicate_name}' combines these already.")
    name = (
        parse_identifier(name, existing_stacks)
        if name.strip()
        else generate_unique_identifier(" and ".join(recipe.elements), existing_stacks, "stack")
    )
    transaction.character_toml.add_table(("stacks", name), {"of": list(dict.fromkeys(variants))})
    return name


def build_stack_recipe(loaded_project: LoadedProject, variants: Sequence[str]) -> Recipe:
    """Return the recipe that combines `variants`. Raises `InputError` if they conflict or are fewer than two."""
    members = [loaded_project.get_recipe(name) for name in dict.fromkeys(variants)]
    if len(members) < 2:
        raise make_input_error("Tick two variants or more to combine them.")
    if conflict := describe_recipe_conflict(members):
        raise make_input_error(f"{join_names(variants)} cannot be combined: {conflict}.")
    return combine_recipes("", loaded_project.character.location, members)


def remove_from_stacks(transaction: EditTransaction, variants: Collection[str]) -> None:
    """Remove `variants` from every stack, and delete any stack that is left with fewer than two members."""
    for name, stack in transaction.loaded_project.character.stacks.items():
        remaining = [member for member in stack.of if member not in variants]
        if remaining != stack.of and len(remaining) < 2:
            transaction.character_toml.remove_key(("stacks", name))
        elif remaining != stack.of:
            transaction.character_toml.set_value(("stacks", name, "of"), remaining)


def rename_element_references(transaction: EditTransaction, old_name: str, new_name: str) -> None:
    """Update every reference to the element `old_name`, or to one of its variants, in variants and stacks."""

    def rename_reference(name: str) -> str:
        element, dot, label = name.partition(".")
        return f"{new_name}{dot}{label}" if element == old_name else name

    for key_path, spec in _iterate_variant_and_stack_specs(transaction.loaded_project):
        for key in ("of", "changes", "locks"):
            if (names := getattr(spec, key, [])) != (updated_names := [rename_reference(name) for name in names]):
                transaction.character_toml.set_value((*key_path, key), updated_names)
        if spec.rebuilds and spec.rebuilds.startswith(f"{old_name}."):
            transaction.character_toml.set_value((*key_path, "rebuilds"), rename_reference(spec.rebuilds))
        if old_name in spec.regions:
            transaction.character_toml.rename_key((*key_path, "regions", old_name), new_name)


def _iterate_variant_and_stack_specs(loaded_project: LoadedProject) -> Iterator[tuple[KeyPath, SuppliedImageFields]]:
    for (element, label), variant in loaded_project.character.variants.items():
        yield ("elements", element, "variants", label), variant
    for name, stack in loaded_project.character.stacks.items():
        yield ("stacks", name), stack
