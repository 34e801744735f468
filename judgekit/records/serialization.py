"""Conversion between records and built-in types, shared by the store, `--json` and fingerprints."""

import json
from pathlib import PurePath
from typing import Any

import msgspec


class ResultBase:
    """Base class of the results that commands return."""

    def to_dict(self) -> dict[str, Any]:
        """Return the result as built-in types, as `--json` prints it."""
        document: dict[str, Any] = to_builtins(self)
        return document


def to_builtins(record: object) -> Any:
    """Convert a record, a pydantic model, a path or built-in data to built-in types. Raises TypeError otherwise."""
    return msgspec.to_builtins(record, enc_hook=_encode_custom_type)


def to_json(record: object, *, indent: int | None = None) -> str:
    """Serialize `record` as ASCII JSON, which preserves lone surrogates in file names and judges' replies."""
    return json.dumps(to_builtins(record), indent=indent)


def from_builtins[T](record_type: type[T], data: object) -> T:
    """Convert `data` to `record_type`, ignoring unknown fields and accepting SQLite's 0 and 1 as booleans."""
    return msgspec.convert(data, record_type, strict=False)


def _encode_custom_type(value: object) -> object:
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    raise TypeError(f"cannot serialize a value of type {type(value).__name__}")
