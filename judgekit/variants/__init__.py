"""Rendering of variants: images that each change one element of a character."""
