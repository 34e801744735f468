"""Cached file hashes, artwork digests and spec summaries, so that reading a ledger decodes no image.

The save functions do nothing on a read-only store.
"""

from judgekit.store.database import Store


def get_file_hash(store: Store, path: str, file_signature: str) -> str | None:
    """Return the cached hash of `path`, or None unless it was saved with the same `file_signature`."""
    rows = store.query("SELECT hash FROM file_hashes WHERE path = ? AND stamp = ?", [path, file_signature])
    return rows[0]["hash"] if rows else None


def save_file_hash(store: Store, path: str, file_signature: str, content_hash: str) -> None:
    """Cache the content hash of `path` for its current `file_signature`."""
    if not store.is_read_only:
        row = {"path": path, "stamp": file_signature, "hash": content_hash}
        store.insert_row("file_hashes", row, "DO UPDATE SET stamp = excluded.stamp, hash = excluded.hash")


def get_artwork_digest(store: Store, key: str) -> str | None:
    """Return the reference or region digest cached under `key`, or None."""
    rows = store.query("SELECT digest FROM art_digests WHERE key = ?", [key])
    return rows[0]["digest"] if rows else None


def save_artwork_digest(store: Store, key: str, digest: str) -> None:
    """Cache a reference or region digest under `key`."""
    if not store.is_read_only:
        store.insert_row("art_digests", {"key": key, "digest": digest}, "DO UPDATE SET digest = excluded.digest")


def get_spec_summary(store: Store, key: str) -> object | None:
    """Return the decoded JSON of the spec summary cached under `key`, or None."""
    rows = store.query("SELECT outline FROM outlines WHERE key = ?", [key])
    return rows[0]["outline"] if rows else None


def save_spec_summary(store: Store, key: str, record: object) -> None:
    """Cache a spec summary under `key`."""
    if not store.is_read_only:
        store.insert_row("outlines", {"key": key, "outline": record}, "DO UPDATE SET outline = excluded.outline")
