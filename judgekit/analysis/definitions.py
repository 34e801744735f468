"""The definitions of a character's regions and recipes, and the trials that a change to them makes stale."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any, Literal

from judgekit.records.trials import Trial

type FileKind = Literal["mask", "image", "swap"]
type DigestFunction = Callable[[str, FileKind], str]  # from a path in the spec to its digest, or "" if unknown

# These keys of a variant or stack describe its image, and do not affect its pixels.
_ANNOTATION_KEYS = ("description", "change", "regions", "pose")
_STACK_SEPARATOR = " + "  # `core` names a stack by its members


@dataclass(frozen=True)
class InputFile:
    """A file that a region or recipe reads. `digest` is empty if a released version did not record it."""

    role: str
    name: str
    digest: str


@dataclass(frozen=True)
class Definition:
    """The region of the element `name`, or the recipe of the variant or stack `name`.

    Attributes:
        settings: Its keys in the character file, each as JSON and without paths.
        members: The variants that a stack combines.
    """

    name: str
    settings: list[str]
    files: list[InputFile] = field(default_factory=list)
    members: list[str] = field(default_factory=list)

    def is_changed_in(self, current: Definition) -> bool:
        """Return whether `current` lacks or alters a setting or a file. An added one is no change."""
        digests = {(file.role, file.digest) for file in current.files}
        names = {(file.role, file.name) for file in current.files}
        return not set(self.settings) <= set(current.settings) or not all(
            (file.role, file.digest) in digests if file.digest else (file.role, file.name) in names
            for file in self.files
        )


@dataclass(frozen=True)
class Definitions:
    """All regions and recipes of one version of a character file."""

    regions: list[Definition] = field(default_factory=list)
    recipes: list[Definition] = field(default_factory=list)


def extract_definitions(character: Mapping[str, Any], get_digest: DigestFunction) -> Definitions:
    """Return the definitions in `character`, which is a resolved spec as it is stored with a run."""

    def describe_file(role: str, path: str | None, kind: FileKind) -> list[InputFile]:
        if not path:
            return []
        # Resolved paths depend on the working directory; PureWindowsPath splits them at both kinds of separator.
        return [InputFile(role, path if kind == "swap" else PureWindowsPath(path).name, get_digest(path, kind))]

    def describe_region(name: str, element: Mapping[str, Any]) -> Definition:
        region = {kind: value for kind, value in (element["region"] or {}).items() if value}
        files = describe_file("mask", region.pop("mask", None), "mask")
        settings = {"layers": sorted(element["layers"]), "region": region}
        return Definition(name, [json.dumps([key, value]) for key, value in settings.items() if value], files)

    def describe_recipe(name: str, table: Mapping[str, Any], element: Mapping[str, Any]) -> Definition:
        steps = {key: value for key, value in table.items() if key not in _ANNOTATION_KEYS}
        files = describe_file("image", steps.pop("image", None), "image")
        mask_path, members = steps.pop("mask", None) or element.get("mask"), sorted(steps.pop("of", []))
        if files:
            steps.pop("edit", None)  # beside an image, it is only a description
        elif "swap" in steps:
            swaps = steps["swap"].items()
            files = [file for layer, path in swaps for file in describe_file(f"swap {layer}", path, "swap")]
            steps["swap"] = sorted(steps["swap"])
        elif "edit" in steps or ("strip" in steps and not element["layers"]):
            files = describe_file("mask", mask_path, "mask")
            steps["prompt"] = steps.get("edit") or element["description"]
        elif element and "strip" not in steps:
            steps["uses_region"] = bool(element["region"])  # a recolor or a fill prefers the region to the layers
        settings = json.dumps([steps, members, [file.role for file in files]], sort_keys=True)
        return Definition(name, [settings], files, members)

    elements = character["elements"]
    return Definitions(
        [describe_region(name, element) for name, element in elements.items()],
        [
            *(
                describe_recipe(name, table, elements[name.partition(".")[0]])
                for name, table in character["variants"].items()
                if name.partition(".")[0] in elements  # false if the element's own name has a dot, which is invalid
            ),
            *(describe_recipe(name, table, {}) for name, table in character["stacks"].items()),
        ],
    )


class CurrentDefinitions:
    """The latest definition of each name in `versions`, oldest first. A removed name keeps its last definition."""

    def __init__(self, versions: Sequence[Definitions]) -> None:
        self._regions = {region.name: region for version in versions for region in version.regions}
        self._recipes = {recipe.name: recipe for version in versions for recipe in version.recipes}
        self.declared_variants = {recipe.name for version in versions[-1:] for recipe in version.recipes}

    def find_stale_variants(
        self, trials: Sequence[Trial], definitions: Definitions, unsafe_locks: Collection[str] = ()
    ) -> frozenset[str]:
        """Return the names of the `trials`, built from `definitions`, whose region or recipe has changed since.

        A variant and its rebuild are stale together. `unsafe_locks` names the color locks that are always stale.
        """
        changed_regions = _find_changed_names(definitions.regions, self._regions)
        changed_recipes = _find_changed_names(definitions.recipes, self._recipes) | set(unsafe_locks)
        if not (changed_regions or changed_recipes):
            return frozenset()
        changed_recipes |= {recipe.name for recipe in definitions.recipes if changed_recipes & set(recipe.members)}
        stale_originals = {
            trial.locks or trial.variant
            for trial in trials
            if changed_regions & {*trial.elements, *trial.locked_colors}
            or changed_recipes & {trial.variant, *trial.variant.split(_STACK_SEPARATOR)}
        }
        return frozenset(trial.variant for trial in trials if (trial.locks or trial.variant) in stale_originals)


def _find_changed_names(definitions: Iterable[Definition], current: Mapping[str, Definition]) -> set[str]:
    return {
        definition.name
        for definition in definitions
        if (latest := current.get(definition.name, definition)) != definition and definition.is_changed_in(latest)
    }
