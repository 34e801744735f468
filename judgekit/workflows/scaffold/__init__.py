"""Infer the elements that `init` writes to a character file."""
