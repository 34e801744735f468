"""Prompts and masks for image generators, and compositing of their output onto the reference."""

import numpy as np

from judgekit.imaging.transforms import Mask, Pixels, get_size, is_opaque, resize_image
from judgekit.spec.character import Character
from judgekit.variants.artwork import read_mask
from judgekit.variants.recipes import Recipe


def build_edit_prompt(recipe: Recipe, character: Character) -> str:
    """Return a prompt with the recipe's edit instructions that lists every other element as one to keep."""
    unchanged_elements = [
        f"{name.replace('_', ' ')} ({element.description.rstrip('.')})"
        if element.description
        else name.replace("_", " ")
        for name, element in character.elements.items()
        if name not in recipe.elements
    ]
    return " ".join(
        [
            *(edit.instruction for edit in recipe.edits),
            "Change nothing else.",
            *([f"Keep exactly as in the picture: {'; '.join(unchanged_elements)}."] if unchanged_elements else []),
            "Keep the pose, framing, drawing style, background and every other color.",
        ]
    )


def build_edit_mask(recipe: Recipe, size: tuple[int, int]) -> Mask | None:
    """Return the union of the recipe's edit masks at `size`, or None if any edit has no mask."""
    masks = [read_mask(edit.mask, size) for edit in recipe.edits if edit.mask]
    return np.asarray(np.maximum.reduce(masks), np.float32) if len(masks) == len(recipe.edits) else None


def mask_to_rgba(mask: Mask) -> Pixels:
    """Convert a mask with values from 0 to 1 to an opaque grayscale RGBA image."""
    levels = np.round(mask * 255).astype(np.uint8)
    return np.dstack([levels, levels, levels, np.full_like(levels, 255)])


def restore_outside_mask(mask: Mask, original: Pixels, edited: Pixels) -> Pixels:
    """Return `edited` inside `mask` and `original` outside it, since generators treat a mask only as a hint."""
    assert is_opaque(original)
    weight = mask[..., None]
    return np.asarray(np.round(original * (1 - weight) + resize_image(edited, get_size(original)) * weight), np.uint8)
