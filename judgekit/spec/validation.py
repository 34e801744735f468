"""Validation of TOML tables with pydantic, one table at a time so that one error does not hide the others."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from judgekit.records.errors import ErrorCollector, format_suggestion, make_input_error
from judgekit.records.filesystem import read_text
from judgekit.spec.paths import BACKSLASH_HINT, resolve_image_paths, resolve_user_path


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file. Raises InputError, with a hint for common syntax errors."""
    text = read_text(path)
    # tomllib's memory grows with the square of a dotted key's length.
    if re.search(r"""(?m)^[ \t\[]*(?:[\w"' -]{1,200}\.){30}""", text):
        raise make_input_error("has a key nested past the limit of 30 levels", path)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise make_input_error("is nested too deeply", path) from None
    except ValueError as error:
        hint = f" {BACKSLASH_HINT}" if "\\" in str(error) or "hex value" in str(error) else ""
        if re.search("[\u201c\u201d\u2018\u2019]", text) and "Invalid value" in str(error):
            hint = ' Text goes in straight quotes ("), not curly ones.'
        elif re.search(r"character '\\n'|Unterminated string", str(error)):
            hint = " A closing quote is missing."
        elif "\u00a0" in text:
            hint += " It holds a no-break space, as text pasted from a web page may; type that space again."
        raise make_input_error(f"is not valid TOML: {error}.{hint}", path) from None


def normalize_key(key: str) -> str:
    """Return the canonical spelling of `key`: lowercase, with underscores, and "color" for "colour"."""
    return key.strip().lower().replace("-", "_").replace("colour", "color")


class TomlTable(BaseModel):
    """Base class for table schemas: immutable, with normalized keys, and rejecting unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        normalized = {normalize_key(key): value for key, value in data.items()}
        if len(normalized) < len(data):
            raise ValueError("a key is given twice, in different spellings")
        return normalized


@dataclass(frozen=True)
class ConfigLocation:
    """A file and a dotted key within it, with the collector that receives errors at that key."""

    file: Path
    errors: ErrorCollector
    key: str = ""

    def child(self, *keys: object) -> ConfigLocation:
        """Return the location of a nested key. An integer is a 0-based array index, displayed as 1-based."""
        key = self.key + "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in keys)
        return ConfigLocation(self.file, self.errors, key.lstrip("."))

    def add_error(self, message: str) -> None:
        """Record an error at this location."""
        self.errors.add(message, self.file, self.key)

    def parse_table[T: TomlTable](self, model: type[T], data: object, *, allow_partial: bool = False) -> T | None:
        """Validate `data` as `model`. On failure, record the errors and return None.

        With `allow_partial`, a failure returns the table without its invalid keys, if the remainder is valid.
        """
        try:
            return model.model_validate(data, context=self.file.parent)
        except ValidationError as validation_error:
            errors = validation_error.errors()
        for error in errors:
            self.child(*error["loc"]).add_error(_format_validation_error(error, model))
        if not (allow_partial and isinstance(data, dict)):
            return None
        invalid_keys = {error["loc"][0] for error in errors if error["loc"]}
        valid_data = {key: value for key, value in data.items() if normalize_key(key) not in invalid_keys}
        return ConfigLocation(self.file, ErrorCollector()).parse_table(model, valid_data)


def _format_validation_error(error: Mapping[str, Any], model: type[TomlTable]) -> str:
    """Return a user-facing message that omits the value, which could be an API key pasted by mistake."""
    match error["type"]:
        case "extra_forbidden":
            return f"is not a known key.{format_suggestion(error['loc'][-1], model.model_fields)}"
        case "missing":
            return "is missing"
        case "value_error":
            return str(error["ctx"]["error"])
        case "model_type" | "dict_type":
            return "should be a table"
        case _:
            return str(error["msg"]).removeprefix("Input ").replace("a valid", "a")


def _require_string(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("should be text in quotes")
    return value


def coerce_to_list(value: object) -> object:
    """Wrap a single string in a list, and return any other value unchanged."""
    return [value] if isinstance(value, str) else value


def _parse_existing_path(value: object, info: ValidationInfo) -> Path:
    assert isinstance(info.context, Path)
    return resolve_user_path(info.context, _require_string(value))


def _parse_image_paths(value: object, info: ValidationInfo) -> list[Path]:
    assert isinstance(info.context, Path)
    patterns = coerce_to_list(value)
    if not isinstance(patterns, list):
        raise ValueError("should be a list of file names")
    paths: list[Path] = []
    messages: list[str] = []
    for pattern in patterns:
        try:
            paths += resolve_image_paths(info.context, _require_string(pattern))
        except ValueError as error:
            messages.append(str(error))
    if messages:
        raise ValueError(" ".join(messages))
    return list(dict.fromkeys(paths))


def _parse_hex_color(value: object) -> tuple[int, ...]:
    digits = _require_string(value).strip().removeprefix("#")
    if not re.fullmatch(r"([0-9a-fA-F]{3}){1,2}", digits):
        raise ValueError('should be a color such as "#c0504d"')
    return tuple(bytes.fromhex(digits if len(digits) == 6 else "".join(digit * 2 for digit in digits)))


def _require_nonblank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text.strip()


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


NonBlankText = Annotated[str, Field(max_length=10_000), AfterValidator(_require_nonblank)]
NameList = Annotated[list[NonBlankText], BeforeValidator(coerce_to_list)]
StrictNumber = Annotated[float, BeforeValidator(_reject_boolean)]
StrictInt = Annotated[int, BeforeValidator(_reject_boolean)]
ExistingPath = Annotated[Path, BeforeValidator(_parse_existing_path)]
ImagePaths = Annotated[list[Path], BeforeValidator(_parse_image_paths)]
HexColor = Annotated[tuple[int, int, int], BeforeValidator(_parse_hex_color)]
