"""Hashes, fingerprints and slugs. They are stored, so they must be identical on every platform and version."""

import hashlib
import json
import unicodedata

from judgekit.records.serialization import to_builtins


def hash_content(data: bytes | memoryview) -> str:
    """Return the SHA-256 digest of `data` in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def compute_fingerprint(*parts: object) -> str:
    """Return the hash of `parts` serialized as JSON. The field names of records are part of the hash."""
    return hash_content(json.dumps(to_builtins(parts), sort_keys=True).encode())


def slugify(text: str, separator: str) -> str:
    """Return the case-folded words of `text`, in any script, joined by `separator`."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return separator.join(
        "".join(
            character if character.isalnum() or _is_combining_mark(character) else " " for character in folded
        ).split()
    )


def make_ledger_id(name: str) -> str:
    """Return a case-insensitive id of at most 48 characters for a character's name, safe as a directory name."""
    slug = slugify(name, "-")
    return slug if 0 < len(slug) <= 48 else f"{slug[:39]}-{compute_fingerprint(name)[:8]}".lstrip("-")


def normalize_judge_name(name: str) -> str:
    """Return a judge's identity across runs: case-insensitive, and the same for "model" and "model#1"."""
    return name.removesuffix("#1").casefold()


def _is_combining_mark(character: str) -> bool:
    """Return whether `character` is a combining mark, such as an Indic or Thai vowel, which `isalnum` rejects."""
    return unicodedata.category(character) in ("Mn", "Mc") and "VARIATION" not in unicodedata.name(character, "")
