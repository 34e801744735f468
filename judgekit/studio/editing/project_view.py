"""Construction of the read model that the studio's pages display."""

from contextlib import suppress

import numpy as np

from judgekit.imaging.color import compute_mean_color, to_hex
from judgekit.imaging.foreground import compute_foreground_mask
from judgekit.imaging.morphology import find_label_anchor
from judgekit.imaging.transforms import get_size
from judgekit.records.errors import InputError
from judgekit.records.filesystem import read_text
from judgekit.spec.toml_editor import TomlEditor
from judgekit.spec.validation import read_toml
from judgekit.studio.editing.image_lists import list_gallery_images
from judgekit.studio.editing.panel import list_judge_models
from judgekit.studio.editing.parts import find_overlapping_parts, get_part_layer_ids
from judgekit.studio.editing.project_cache import (
    REDUCED_SIZE_PX,
    LoadedProject,
    collect_paths,
    compute_files_signature,
    compute_project_version,
    try_load_project,
)
from judgekit.studio.editing.views import (
    ImageListName,
    ImageView,
    LayerView,
    PartView,
    Point,
    Project,
    ProjectView,
    VariantView,
)
from judgekit.variants.recipes import Recipe

_IMAGE_LIST_NAMES: tuple[ImageListName, ...] = ("references", "controls", "lookalikes")
_ANCHOR_SPACING_PX = REDUCED_SIZE_PX / 14
_MIN_FOREGROUND_COVERAGE = 0.1  # mask value above which a pixel counts toward the figure's extent


def read_project_view(project: Project) -> ProjectView:
    """Return the read model of the project's current files, with validation issues in its `errors`."""
    version = compute_project_version(project)
    loaded_project, issues = try_load_project(project, version)
    if loaded_project is None:
        return ProjectView(project, version, issues)
    protocol_toml = TomlEditor("")
    with suppress(InputError):  # `plan` reports an invalid protocol
        read_toml(project.protocol_path)
        protocol_toml = TomlEditor(read_text(project.protocol_path))
    character, layers, budget = (
        loaded_project.character,
        loaded_project.decoded.layers,
        protocol_toml.get_value("budget_usd"),
    )
    return ProjectView(
        project,
        version,
        issues,
        get_size(loaded_project.decoded.reference),
        loaded_project.decoded.file_signature,
        _compute_horizontal_extent(loaded_project),
        [LayerView(layer.id, layer.name, layer.depth, layer.is_visible) for layer in layers.list_layers()]
        if layers
        else [],
        [_build_part_view(loaded_project, name, anchor) for name, anchor in _find_part_anchors(loaded_project).items()],
        [
            _build_variant_view(loaded_project, recipe, name)
            for name, recipe in loaded_project.recipes.items()
            if name in character.stacks
        ],
        {
            list_name: [
                ImageView(file.name, compute_files_signature([file]))
                for file in list_gallery_images(character, list_name)
            ]
            for list_name in _IMAGE_LIST_NAMES
        },
        list_judge_models(protocol_toml),
        budget if isinstance(budget, int | float) else None,
        ""
        if protocol_toml.get_value("generator") is None
        else str(protocol_toml.get_value("generator", "model") or "comfyui"),
    )


def _build_part_view(loaded_project: LoadedProject, name: str, anchor: Point | None) -> PartView:
    variants = [
        _build_variant_view(loaded_project, loaded_project.recipes[f"{name}.{label}"], label)
        for element, label in loaded_project.character.variants
        if element == name and f"{name}.{label}" in loaded_project.recipes
    ]
    description = loaded_project.character.elements[name].description
    reduced_region = loaded_project.get_reduced_regions().get(name)
    color = (
        None
        if reduced_region is None
        else to_hex(compute_mean_color(loaded_project.decoded.get_downscaled(REDUCED_SIZE_PX), reduced_region))
    )
    layer_ids, cache_key = get_part_layer_ids(loaded_project, name), loaded_project.compute_region_signature(name)
    overlaps = (
        find_overlapping_parts(loaded_project, name),
        find_overlapping_parts(loaded_project, name, contained=True),
    )
    return PartView(name, description, layer_ids, anchor, color, cache_key, variants, *overlaps)


def _build_variant_view(loaded_project: LoadedProject, recipe: Recipe, label: str) -> VariantView:
    steps = {key: value for key, value in vars(recipe).items() if key != "location"}
    region_signatures = [
        loaded_project.compute_region_signature(name)
        for name in recipe.elements
        if name in loaded_project.character.elements
    ]
    cache_key = compute_files_signature(
        collect_paths(steps), steps, region_signatures, loaded_project.decoded.file_signature
    )
    is_stackable = recipe.role == "variant" and not recipe.image
    return VariantView(recipe.name, label, recipe.description, cache_key, not recipe.edits, is_stackable)


def _find_part_anchors(loaded_project: LoadedProject) -> dict[str, Point | None]:
    anchors: dict[str, Point | None] = dict.fromkeys(loaded_project.character.elements)
    anchor_pixels: list[tuple[int, int]] = []
    for name, region in loaded_project.get_reduced_regions().items():
        anchor_pixels.append(pixel := find_label_anchor(region >= region.max() / 2, anchor_pixels, _ANCHOR_SPACING_PX))
        anchors[name] = (pixel[0] + 0.5) / region.shape[1], (pixel[1] + 0.5) / region.shape[0]
    return anchors


def _compute_horizontal_extent(loaded_project: LoadedProject) -> tuple[float, float]:
    foreground = compute_foreground_mask(loaded_project.decoded.get_downscaled(REDUCED_SIZE_PX))
    if foreground is None or not len(columns := np.flatnonzero(foreground.max(axis=0) > _MIN_FOREGROUND_COVERAGE)):
        return 0, 1
    return float(columns[0] / foreground.shape[1]), float((columns[-1] + 1) / foreground.shape[1])
