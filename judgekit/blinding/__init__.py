"""Blinding: judges receive only re-encoded pixels, under neutral ids, shuffled among controls."""
