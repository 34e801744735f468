"""A character's reference image and region masks, and the rendering of recipes from them."""

import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from judgekit.imaging.boxes import to_pixel_box
from judgekit.imaging.color import compute_mean_color
from judgekit.imaging.decoding import read_image
from judgekit.imaging.recolor import shift_color
from judgekit.imaging.transforms import (
    Mask,
    Pixels,
    compute_fitted_size,
    flatten_alpha,
    get_size,
    is_opaque,
    resize_image,
    resize_mask,
)
from judgekit.records.errors import ErrorCollector, make_input_error
from judgekit.records.identifiers import hash_content
from judgekit.spec.character import Character, RegionConfig
from judgekit.spec.protocol import read_character_or_protocol
from judgekit.variants.layers.loader import read_layers
from judgekit.variants.layers.stack import LayerStack
from judgekit.variants.recipes import Recipe, resolve_layer_ids
from judgekit.vision.color.color_segmentation import (
    resolve_region_overlaps,
    select_region_by_box,
    select_region_by_color,
)
from judgekit.vision.segmentation.inpainting import apply_fill, plan_fill

# Region masks of an image with more pixels than this are downscaled to this longer side.
_MAX_FULL_SIZE_MASK_PIXELS, _REDUCED_MASK_SIZE_PX = 6_000_000, 2048
_RESAVE_TOLERANCE_LEVELS = 16  # the 8-bit difference that saving again or resizing may cause
_MIN_OVERLAP_FRACTION = 0.1  # an edit that covers more of a region than this affects it
_SAME_REGION_OVERLAP_FRACTION = 0.9  # regions that cover this much of each other count as one


class Artwork:
    """The decoded reference, layers and region masks of a character.

    Invalid regions are reported to the character's error collector and omitted from `regions`.
    """

    def __init__(self, character: Character, reference: Pixels, layers: LayerStack | None, opened_ns: int = 0) -> None:
        self.opened_ns = opened_ns  # wall-clock time before any file was read; 0 if unknown
        self.character, self.reference, self.layers = character, reference, layers
        self.regions: dict[str, Mask] = {}  # by element; downscaled if the reference is large
        self._region_layer_ids: dict[str, list[str]] = {}
        for name, element in character.elements.items():
            location = character.location.child("elements", name, "region")
            layer_names = element.region.layers if element.region else element.layers
            if layer_names:
                layers_location = (
                    location.child("layers") if element.region else character.location.child("elements", name, "layers")
                )
                self._region_layer_ids[name] = resolve_layer_ids(layer_names, layers, character, layers_location)
            if element.region and (not layer_names or self._region_layer_ids[name]):
                with location.errors.capture_errors(location.file, location.key):
                    self.regions[name] = self.get_working_region_mask(name)
        colors = {
            name: element.region.color
            for name, element in character.elements.items()
            if name in self.regions and element.region and element.region.color
        }
        if colors:
            self.regions |= resolve_region_overlaps(
                self._working_reference, {name: (self.regions[name], rgb) for name, rgb in colors.items()}
            )

    @cached_property
    def _working_reference(self) -> Pixels:
        return resize_image(self.reference, get_region_mask_size(self.reference))

    @cached_property
    def digest(self) -> str:
        """Return the hash of the reference's flattened pixels, which is independent of the file's encoding."""
        return hash_content(np.ascontiguousarray(flatten_alpha(self.reference)).data)

    @cached_property
    def layers_match_reference(self) -> bool:
        """Return whether the composited layers match the reference image; True if either is not configured."""
        if not (self.layers and self.character.references):
            return True
        composite = self.layers.render_image()
        if not has_same_aspect_ratio(get_size(composite), get_size(self.reference)):
            return False
        first, second = (resize_image(flatten_alpha(pixels), (128, 128)) for pixels in (composite, self.reference))
        return bool(cv2.absdiff(first, second).max() <= _RESAVE_TOLERANCE_LEVELS)

    def get_region_mask(self, element: str) -> Mask:
        """Return the mask of the element's region, or else of its layers, at the size of the reference."""
        mask, size = self.get_working_region_mask(element), get_size(self.reference)
        return mask if get_size(mask) == size else np.asarray(cv2.resize(mask, size), np.float32)

    def get_working_region_mask(self, element: str) -> Mask:
        """Return the element's mask at the size of `regions`. Raises InputError if it is undefined or empty."""
        if element in self.regions:
            return self.regions[element]
        if self.layers and element in self._region_layer_ids:
            mask = self.layers.compute_visible_mask(self._region_layer_ids[element])
            if mask.any() and not self.layers_match_reference:
                return select_region_by_color(
                    self._working_reference, compute_mean_color(self.layers.render_image(), mask)
                )
            return _require_nonempty_mask(resize_mask(mask, get_region_mask_size(self.reference)))
        region = self.character.elements[element].region
        if region is None or region.layers:
            raise make_input_error(f"{element} has no region")
        return build_region_mask(self.reference, region)

    def render_recipe(self, recipe: Recipe) -> Pixels:
        """Apply the recipe's layer edits, color shifts and fills. The result is the input of any generator edits."""
        unshifted = (
            self.layers.render_image(recipe.strip, _load_swap_images(recipe.swap))
            if recipe.changes_layers and self.layers
            else self.reference
        )
        pixels = unshifted
        for shift in recipe.shifts:
            mask = self._compute_edited_region_mask(shift.element, recipe, unshifted)
            pixels = shift_color(pixels, mask, saturation=shift.saturation, hue=shift.hue, lightness=shift.lightness)
        # Fills come last, so that a part on a recolored coat is filled with the new color.
        for element in recipe.fills:
            pixels = apply_fill(pixels, plan_fill(self.reference, self.get_region_mask(element)))
        return pixels

    def get_known_regions(self, recipe: Recipe) -> dict[str, Mask]:
        """Return, by element, the masks in the recipe's image that are known without a search."""
        regions: dict[str, Mask] = {}
        if recipe.is_rendered_locally and recipe.changes_layers:
            masks = (
                (name, self._compute_edited_layer_mask(name, recipe))
                for name in self.regions
                if name in self._region_layer_ids
            )
            regions = {name: resize_mask(mask, get_region_mask_size(mask)) for name, mask in masks}
        elif recipe.is_rendered_locally:
            regions = {
                name: np.zeros_like(mask) if name in recipe.fills else mask for name, mask in self.regions.items()
            }
        if recipe.regions:
            pixels = read_image(recipe.image) if recipe.image else self.reference
            regions |= {name: build_region_mask(pixels, region) for name, region in recipe.regions.items()}
        return regions

    def find_affected_elements(self, recipe: Recipe) -> set[str] | None:
        """Return the other elements whose color the recipe may change; None (any) if it is not rendered locally."""
        if not recipe.is_rendered_locally:
            return None
        edited_masks = [
            self.get_working_region_mask(name) for name in (*(shift.element for shift in recipe.shifts), *recipe.fills)
        ]
        # Elements with the same pixels, such as a hairstyle and its color, share a shift intentionally.
        affected = {
            name for name, region in self.regions.items() for mask in edited_masks if _overlaps_partially(region, mask)
        }
        if recipe.swap and self.layers:
            swapped_mask = resize_mask(
                self.layers.compute_visible_mask(recipe.swap), get_region_mask_size(self.reference)
            )
            affected |= {
                name
                for name, region in self.regions.items()
                if _compute_overlap_fraction(region, swapped_mask) > _MIN_OVERLAP_FRACTION
            }
        return affected - set(recipe.elements)

    def _compute_edited_layer_mask(self, element: str, recipe: Recipe) -> Mask:
        assert self.layers
        return self.layers.compute_visible_mask(
            self._region_layer_ids[element], recipe.strip, _load_swap_images(recipe.swap)
        )

    def _compute_edited_region_mask(self, element: str, recipe: Recipe, pixels: Pixels) -> Mask:
        if not recipe.changes_layers:
            return self.get_region_mask(element)
        if element in self._region_layer_ids:
            return self._compute_edited_layer_mask(element, recipe)
        assert self.layers
        # Keep the configured region, and search by color only where the layer edit changed pixels.
        changed = (pixels != self.layers.render_image()).any(axis=2)
        color_mask = select_region_by_color(pixels, compute_mean_color(self.reference, self.get_region_mask(element)))
        return np.where(changed, color_mask, resize_mask(self.get_region_mask(element), get_size(pixels)))


def load_artwork(character: Character) -> Artwork | None:
    """Decode the character's artwork. If no reference is readable, record the error and return None."""
    location, layers, reference, opened_ns = character.location, None, None, time.time_ns()
    if character.layers:
        with location.errors.capture_errors(location.file, location.child("layers").key):
            layers = read_layers(character.layers)
    with location.errors.capture_errors(location.file, location.child("references").key):
        if character.references:
            reference = read_image(character.references[0])
        elif layers:
            reference = layers.render_image()
    return None if reference is None else Artwork(character, reference, layers, opened_ns)


def read_artwork(path: Path) -> Artwork:
    """Load the artwork of a character or protocol file. Raises InputError with all errors in it."""
    errors = ErrorCollector()
    character = read_character_or_protocol(path, errors)
    artwork = load_artwork(character) if character else None
    errors.raise_if_any()
    assert artwork
    return artwork


def build_region_mask(pixels: Pixels, region: RegionConfig) -> Mask:
    """Return the mask of a color, mask or box region, at the size `get_region_mask_size(pixels)`.

    Raises InputError if the region names layers, lies outside the image or selects no pixel.
    """
    (width, height), mask_size = get_size(pixels), get_region_mask_size(pixels)
    if region.color:
        return _require_nonempty_mask(select_region_by_color(resize_image(pixels, mask_size), region.color))
    if region.mask:
        return read_mask(region.mask, (width, height), mask_size)
    if not region.box:
        raise make_input_error("a finished picture has no layers; give a color, a box or a mask")
    left, top, right, bottom = to_pixel_box(region.box, (width, height))
    if right > width or bottom > height:
        raise make_input_error(f"the box reaches outside the picture, which is {width} x {height}")
    left, top, right, bottom = (
        round(edge * max(mask_size) / max(width, height)) for edge in (left, top, right, bottom)
    )
    return _require_nonempty_mask(select_region_by_box(resize_image(pixels, mask_size), (left, top, right, bottom)))


def read_mask(path: Path, size: tuple[int, int], output_size: tuple[int, int] | None = None) -> Mask:
    """Read a mask that is white on black, or any color on a transparent background.

    `size` is the (width, height) of the masked image, and the default for `output_size`. Raises InputError if the mask
    is empty or has another aspect ratio.
    """
    pixels = read_image(path)
    if not has_same_aspect_ratio(get_size(pixels), size):
        raise make_input_error("is {} x {}, but its picture is {} x {}".format(*get_size(pixels), *size), path)
    levels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2GRAY) if is_opaque(pixels) else pixels[..., 3]
    if output_size and output_size != size:
        levels, size = cv2.resize(levels, output_size, interpolation=cv2.INTER_AREA), output_size
    return _require_nonempty_mask(resize_mask(np.divide(levels, 255, dtype=np.float32), size))


def has_same_aspect_ratio(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Return whether the aspect ratios of two (width, height) sizes differ by less than 1%."""
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) < 0.01


def get_region_mask_size(image: Pixels | Mask) -> tuple[int, int]:
    """Return the (width, height) of region masks for `image`: its own size, reduced if it is large."""
    size = get_size(image)
    return compute_fitted_size(size, _REDUCED_MASK_SIZE_PX) if size[0] * size[1] > _MAX_FULL_SIZE_MASK_PIXELS else size


def _load_swap_images(swap: Mapping[str, Path | str]) -> dict[str, Pixels | str]:
    return {
        layer_id: read_image(replacement) if isinstance(replacement, Path) else replacement
        for layer_id, replacement in swap.items()
    }


def _require_nonempty_mask(mask: Mask) -> Mask:
    if not (mask > 0.5).any():
        raise make_input_error("selects no pixel of the picture")
    return mask


def _compute_overlap_fraction(region: Mask, other: Mask) -> float:
    """Return the fraction of `region` that `other` covers."""
    return float(np.minimum(region, other).sum() / max(float(region.sum()), 1))


def _overlaps_partially(region: Mask, other: Mask) -> bool:
    """Return whether `other` covers a significant part of `region` without being the same region."""
    overlap = _compute_overlap_fraction(region, other)
    return (
        overlap > _MIN_OVERLAP_FRACTION
        and min(overlap, _compute_overlap_fraction(other, region)) < _SAME_REGION_OVERLAP_FRACTION
    )
