"""Element tables for a new character file, and their TOML text."""

from dataclasses import dataclass, field

import tomlkit

type ElementTable = dict[str, object]


@dataclass(frozen=True)
class ElementTemplate:
    """An inferred element. `str()` returns its TOML table."""

    name: str
    variants: dict[str, ElementTable]
    settings: ElementTable = field(default_factory=dict)
    area_fraction: float | None = None  # of the figure
    files: dict[str, bytes] = field(default_factory=dict)  # contents by path, relative to the character file

    def __str__(self) -> str:
        area_comment = ""
        if self.area_fraction is not None:
            area_comment = f"    # {self.area_fraction:.{0 if self.area_fraction >= 0.01 else 1}%} of the figure"
        lines = [f"[elements.{_format_toml_key(self.name)}]{area_comment}"]
        lines += [f"{key} = {format_toml_value(value)}" for key, value in self.settings.items()]
        lines += [
            f"variants.{_format_toml_key(name)} = {format_toml_value(table)}" for name, table in self.variants.items()
        ]
        return "\n".join([*lines, ""])


def format_toml_value(value: object) -> str:
    """Return `value` as TOML, with dictionaries as inline tables."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {format_toml_value(item)}" for key, item in value.items()) + " }"
    return str(tomlkit.item(value).as_string())


def _format_toml_key(name: str) -> str:
    return tomlkit.key(name).as_string()
