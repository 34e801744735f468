"""Near-duplicate detection: `detector` applies `signature`, `registration` and `pixel_comparison` in turn."""
