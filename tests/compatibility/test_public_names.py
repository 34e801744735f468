"""The documented Python names and the plugin interface keep their names and parameters."""

import inspect
import pkgutil
from pathlib import Path
from typing import get_args

import judgekit

SIGNATURES_DIRECTORY = Path(__file__).with_name("signatures")
PLUGIN_IMPORTS = {
    "judgekit.judges.base": "BlindJudge JudgeKind",
    "judgekit.judges.replies": "parse_reply_text read_answer",
    "judgekit.records.judging": "Price Reply Seat SeatStopped Usage",
}


def format_parameters(function):
    """Return the parameter names in order, with `=` after optional ones and typed **kwargs expanded."""
    names = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            (options_type,) = get_args(parameter.annotation)
            names.append(f"**{{{', '.join(sorted(options_type.__optional_keys__))}}}")
        elif parameter.kind is parameter.VAR_POSITIONAL:
            names.append(f"*{parameter.name}")
        else:
            if parameter.kind is parameter.KEYWORD_ONLY and not any(name.startswith("*") for name in names):
                names.append("*")
            names.append(parameter.name + ("" if parameter.default is parameter.empty else "="))
    return f"({', '.join(names)})"


def describe_object(name, value):
    """Yield the signature of a function, or the constructor and each public member of a class."""
    if not inspect.isclass(value):
        yield name + format_parameters(value)
        return
    field_names = getattr(value, "__match_args__", ())  # of a dataclass or a named tuple
    yield name + (format_parameters(value) if field_names else "")
    ignored_names = {*field_names, *dir(Exception), *dir(tuple)}
    for member_name, member in inspect.getmembers(value):
        if not (member_name.startswith("_") or member_name in ignored_names):
            yield f"{name}.{member_name}" + (format_parameters(member) if inspect.isfunction(member) else "")


def assert_signatures(file_name, objects):
    lines = [line for name, value in sorted(objects.items()) for line in describe_object(name, value)]
    assert lines == (SIGNATURES_DIRECTORY / file_name).read_text(encoding="utf-8").splitlines()


def test_documented_names_and_parameters():
    assert_signatures("package.txt", {name: getattr(judgekit, name) for name in judgekit.__all__})


def test_plugin_imports_and_parameters():
    paths = [f"{module}:{name}" for module, names in PLUGIN_IMPORTS.items() for name in names.split()]
    assert_signatures("plugins.txt", {path: pkgutil.resolve_name(path) for path in paths})


def test_attributes_of_returned_objects():
    reading = pkgutil.resolve_name("judgekit.judges.replies:read_answer")('{"answer": "no", "reason": "A hat."}')
    assert (reading.answer, reading.reason, reading.sure) == ("different", "A hat.", True)
    assert tuple(reading) == ("different", "A hat.", True)  # plugins unpack three fields
    assert judgekit.InputError().problems == ()
