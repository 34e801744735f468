"""The interface of the persistent record of a judge's submitted batches."""

import json
from typing import Protocol


class Journal(Protocol):
    """A persistent key-value store for one run and judge.

    Each value is a JSON object whose `keys` field lists the requests in one batch.
    """

    def entries(self) -> dict[str, str]:
        """Return all values by name."""

    def put(self, name: str, value: str) -> None:
        """Store `value` under `name`, replacing any previous value."""

    def remove(self, name: str) -> None:
        """Delete the value stored under `name`."""


def get_submitted_keys(journal: Journal) -> set[str]:
    """Return the request keys of all batches in `journal`."""
    return {key for value in journal.entries().values() for key in json.loads(value)["keys"]}
