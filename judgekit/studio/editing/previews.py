"""WebP previews for the studio's pages. They are never stored or sent to a judge.

A `size_px` parameter is the maximum length of the preview's longer side.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from judgekit.imaging.decoding import read_image
from judgekit.imaging.recolor import shift_color
from judgekit.imaging.thumbnails import MAX_PIXEL_ART_SIDE_PX, encode_transparent_preview
from judgekit.imaging.transforms import compute_fitted_size, encode_image, get_size, resize_mask
from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import read_text
from judgekit.spec.toml_editor import TomlEditor
from judgekit.studio.editing.image_lists import list_gallery_images
from judgekit.studio.editing.project_cache import (
    LoadedProject,
    compute_project_version,
    load_project,
    load_project_reference,
)
from judgekit.studio.editing.stacks import build_stack_recipe
from judgekit.studio.editing.uploads import sanitize_file_name, save_unique_file
from judgekit.studio.editing.variants import load_edited_variant, render_project_variant, write_variant
from judgekit.studio.editing.views import ImageListName, NewVariant, Project, UploadedFile
from judgekit.variants.recipes import ColorShiftStep

LARGE_PREVIEW_PX, SMALL_PREVIEW_PX = 1200, 360
_PART_THUMBNAIL_PX = 128
_DIMMING_RGBA, _OUTLINE_RGBA = (248, 246, 241, 160), (20, 110, 255, 255)


def render_reference_preview(project: Project, size_px: int = LARGE_PREVIEW_PX) -> bytes:
    """Return a preview of the project's reference."""
    return _render_cached_reference(project, compute_project_version(project), size_px)


@lru_cache(maxsize=64)
def _render_cached_reference(project: Project, version: str, size_px: int) -> bytes:
    """Render the reference preview. `version` only serves as part of the cache key."""
    return encode_transparent_preview(load_project_reference(project), size_px)


def render_variant_preview(project: Project, name: str, size_px: int = LARGE_PREVIEW_PX) -> bytes:
    """Return a preview of the variant or stack `name`, without any generator edits."""
    loaded_project = load_project(project)
    recipe = loaded_project.get_recipe(name)
    if size_px == SMALL_PREVIEW_PX and recipe.role == "variant" and recipe.shifts:
        return _render_color_shift_preview(loaded_project, recipe.shifts[0], size_px)
    return encode_transparent_preview(render_project_variant(loaded_project, recipe), size_px)


def render_gallery_preview(
    project: Project, list_name: ImageListName, index: int, size_px: int = LARGE_PREVIEW_PX
) -> bytes:
    """Return a preview of the image at `index` of an image list. Raises `InputError` if it is out of range."""
    paths = list_gallery_images(load_project(project).character, list_name)
    if not 0 <= index < len(paths):
        raise make_input_error("That picture is no longer in the list.")
    return render_file_preview(paths[index], size_px)


def render_file_preview(file: Path, size_px: int = LARGE_PREVIEW_PX) -> bytes:
    """Return a preview of an image file."""
    return encode_transparent_preview(read_image(file), size_px)


def render_stack_preview(project: Project, variants: Sequence[str]) -> bytes:
    """Return a preview of `variants` combined. Raises `InputError` if they cannot be combined."""
    loaded_project = load_project(project)
    return encode_transparent_preview(
        render_project_variant(loaded_project, build_stack_recipe(loaded_project, variants)), LARGE_PREVIEW_PX
    )


def render_new_variant_preview(project: Project, new_variant: NewVariant) -> bytes:
    """Return a preview of what `add_variant` would create, without writing to the project directory."""
    loaded_project = load_project(project)
    if new_variant.operation == "recolor":
        return _render_color_shift_preview(
            loaded_project,
            ColorShiftStep(new_variant.element, new_variant.saturation, new_variant.hue, new_variant.lightness),
            LARGE_PREVIEW_PX,
        )
    with tempfile.TemporaryDirectory() as temporary_directory:

        def save_upload(upload: UploadedFile) -> str:
            return save_unique_file(Path(temporary_directory), "", sanitize_file_name(upload), upload.data)[
                0
            ].as_posix()

        character_toml = TomlEditor(read_text(project.character_path))
        name = write_variant(character_toml, loaded_project, replace(new_variant, name=""), save_upload)
        return encode_transparent_preview(
            render_project_variant(*load_edited_variant(loaded_project, character_toml, name)), LARGE_PREVIEW_PX
        )


def render_part_highlight(project: Project, element: str) -> bytes:
    """Return an overlay for the reference that outlines the part `element` and dims the rest of the figure."""
    loaded_project = load_project(project)
    region = loaded_project.get_region(element)
    if region is None:
        raise make_input_error(f"The file does not say where {element} is.")
    size = compute_fitted_size(get_size(region), LARGE_PREVIEW_PX)
    should_interpolate = MAX_PIXEL_ART_SIDE_PX < max(region.shape) < LARGE_PREVIEW_PX
    mask = cv2.resize(region, size, interpolation=cv2.INTER_LINEAR) if should_interpolate else resize_mask(region, size)
    binary_mask = (mask > 0.5).astype(np.uint8)
    overlay = np.empty((*binary_mask.shape, 4), np.uint8)
    overlay[:] = _DIMMING_RGBA
    alpha = cv2.resize(
        loaded_project.decoded.get_downscaled(LARGE_PREVIEW_PX)[..., 3], size, interpolation=cv2.INTER_NEAREST
    ) / np.float32(255)
    overlay[..., 3] = _DIMMING_RGBA[3] * (1 - mask) * alpha
    overlay[cv2.dilate(binary_mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))) > binary_mask] = _OUTLINE_RGBA
    return encode_image(overlay, "WEBP", lossless=True, method=0, quality=0)


def render_part_preview(project: Project, element: str) -> bytes:
    """Return a thumbnail cropped and masked to the part `element`, or of the whole reference if it has no region."""
    loaded_project = load_project(project)
    region, downscaled = loaded_project.get_region(element), loaded_project.decoded.get_downscaled(LARGE_PREVIEW_PX)
    if region is None:
        return encode_transparent_preview(downscaled, _PART_THUMBNAIL_PX)
    mask = resize_mask(region, get_size(downscaled))
    cutout = np.dstack([downscaled[..., :3], (downscaled[..., 3] * mask).astype(np.uint8)])
    left, top, width, height = cv2.boundingRect((mask >= mask.max() / 2).astype(np.uint8))
    return encode_transparent_preview(cutout[top : top + height, left : left + width], _PART_THUMBNAIL_PX)


def _render_color_shift_preview(loaded_project: LoadedProject, shift: ColorShiftStep, size_px: int) -> bytes:
    """Apply `shift` after downscaling, which is fast enough for slider updates and rows of thumbnails."""
    region = loaded_project.get_region(shift.element)
    if region is None:
        raise make_input_error("First show where this part is: open it in step 1, and click on it.")
    downscaled = loaded_project.decoded.get_downscaled(size_px)
    return encode_transparent_preview(
        shift_color(downscaled, region, saturation=shift.saturation, hue=shift.hue, lightness=shift.lightness), size_px
    )
