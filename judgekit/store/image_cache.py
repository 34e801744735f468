"""Blinded and generated images, cached by content so that each is computed and paid for once."""

from dataclasses import dataclass

from judgekit.records.results import RunKind
from judgekit.records.trials import ImageRef
from judgekit.store.database import Store, format_upsert, get_utc_timestamp, load_records


@dataclass(frozen=True)
class BlindedImage:
    """A stored blinded image, with its perceptual signature for duplicate detection."""

    picture: ImageRef
    signature: bytes
    animated: bool = False
    key: str = ""  # fingerprint of the source and the canvas
    signature_method: int = 0


def get_blinded_image(store: Store, key: str) -> BlindedImage | None:
    """Return the blinded image cached under `key`, or None."""
    return next(iter(load_records(BlindedImage, store.query("SELECT * FROM blinded_files WHERE key = ?", [key]))), None)


def save_blinded_image(store: Store, blinded: BlindedImage) -> None:
    """Cache `blinded` under its key, replacing any earlier row."""
    row = vars(blinded)
    store.insert_row("blinded_files", row, format_upsert(row))


def list_generated_images(store: Store, key: str) -> list[str]:
    """Return the digests of the images generated for `key`, oldest first."""
    return [row["image"] for row in store.query("SELECT image FROM generated WHERE key = ? ORDER BY id", [key])]


def save_generated_image(store: Store, png: bytes, *, key: str, cost_usd: float | None, **metadata: str) -> str:
    """Store a generated image with its cost and `metadata` columns, and return its digest."""
    digest = store.save_image(png, ".png")
    store.insert_row(
        "generated", {"key": key, "image": digest, "cost_usd": cost_usd, "at": get_utc_timestamp(), **metadata}
    )
    return digest


# An incomplete run's costs carry over to the next run of its kind, so editing the spec does not reset the budget.
_UNSETTLED_SQL = (
    "character = ? AND (run IS NULL OR run IN (SELECT id FROM runs WHERE status = 'incomplete' AND kind = ?))"
)


def get_unsettled_generation_costs(store: Store, character_id: str, kind: RunKind = "run") -> list[float | None]:
    """Return the USD cost (None if unknown) of each generated image not charged to a finished run."""
    rows = store.query(f"SELECT cost_usd FROM generated WHERE {_UNSETTLED_SQL}", [character_id, kind])
    return [row["cost_usd"] for row in rows]


def assign_generation_costs(store: Store, character_id: str, kind: RunKind, run_id: str) -> None:
    """Charge the character's unsettled generated images to `run_id`."""
    if kind in ("run", "core"):  # no other kind uses a generated variant
        store.execute(f"UPDATE generated SET run = ? WHERE {_UNSETTLED_SQL}", [run_id, character_id, kind])


def get_generation_costs(store: Store, run_id: str) -> list[float | None]:
    """Return the USD cost (None if unknown) of each generated image charged to `run_id`."""
    return [row["cost_usd"] for row in store.query("SELECT cost_usd FROM generated WHERE run = ?", [run_id])]
