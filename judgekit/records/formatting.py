"""Formatting of counts, lists, amounts and dates for use in sentences."""

from collections.abc import Iterable
from datetime import datetime


def format_count(count: int, noun: str) -> str:
    """Return the count with its singular or plural noun: "1 vote", "1,200 votes"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def join_names(names: Iterable[str], max_items: int = 8) -> str:
    """Join `names` as "a, b and c". Beyond `max_items`, the last item is "N more"."""
    items = list(names)
    if len(items) > max_items:
        items[max_items - 1 :] = [f"{len(items) - max_items + 1} more"]
    return " and ".join(items) if len(items) < 3 else f"{', '.join(items[:-1])} and {items[-1]}"


def format_signed(number: float, unit: str = "") -> str:
    """Return `number` to at most one decimal place, with its sign (unless it is zero) and `unit`."""
    return f"{round(number, 1):+g}{unit}".replace("-", "\N{MINUS SIGN}") if round(number, 1) else f"0{unit}"


def format_axis_amount(number: float, axis: str) -> str:
    """Return a signed color shift with the unit of `axis`: degrees for hue, otherwise percent."""
    return format_signed(number, "°" if axis == "hue" else "%")


def format_usd(cost: float | None) -> str:
    """Return a dollar amount, with four decimal places under one cent, or "unknown" for None."""
    if cost is None:
        return "unknown"
    return f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:,.2f}"


def format_date(timestamp: str) -> str:
    """Return an ISO 8601 timestamp as "8 March 2026". Any other text is returned unchanged."""
    try:
        parsed = datetime.fromisoformat(timestamp)
    except ValueError:
        return timestamp
    return f"{parsed.day} {parsed:%B %Y}"
