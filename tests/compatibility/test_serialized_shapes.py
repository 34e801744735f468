"""JSON documents and stored records keep their key names, nesting and enumerated values.

shapes/NAME.txt has one line for each object in the document: its path, then its keys. `[]` is any item of an array, and
`*` any value of a mapping. Reading ignores unknown keys, so renaming a field silently loses its stored value. After
adding a field, add its key to the file.
"""

import json
import re
import shutil
from pathlib import Path
from typing import get_type_hints

import msgspec.inspect as types
import pytest

import judgekit
from judgekit.records.check_results import ImageDetections
from judgekit.records.consistency_results import FigureMeasurement
from judgekit.workflows.comparison_results import StudyMeasurements
from tests.support.released_stores import invoke_json, query_store

SHAPES_DIRECTORY = Path(__file__).with_name("shapes")


def describe_type(node, path="$"):
    """Yield the shape lines of a msgspec type, including optional parts and the items of empty collections."""
    match node:
        case types.DataclassType() | types.StructType() | types.TypedDictType():
            fields = sorted(node.fields, key=lambda field: field.encode_name)
            yield f"{path}: {' '.join(field.encode_name for field in fields)}"
            for field in fields:
                yield from describe_type(field.type, f"{path}.{field.encode_name}")
        case types.CollectionType():
            yield from describe_type(node.item_type, f"{path}[]")
        case types.DictType():
            yield from describe_type(node.value_type, f"{path}.*")
        case types.UnionType():
            for member in node.types:
                yield from describe_type(member, path)
        case types.LiteralType():
            yield f"{path} = {' | '.join(sorted(node.values))}"


def describe_value(value, path="$"):
    """Yield the shape lines of decoded JSON, for documents that no single record type declares."""
    if isinstance(value, dict):
        yield f"{path}: {' '.join(sorted(value))}".rstrip()
        for key, child in value.items():
            yield from describe_value(child, f"{path}.{key}")
    elif isinstance(value, list):
        for child in value:
            yield from describe_value(child, f"{path}[]")


def assert_shape(name, lines):
    assert sorted(set(lines)) == (SHAPES_DIRECTORY / f"{name}.txt").read_text(encoding="utf-8").splitlines()


def read_json_column(table, column):
    return [json.loads(text) for (text,) in query_store(f"SELECT {column} FROM {table}")]


@pytest.mark.parametrize(
    ("shape_name", "function_names"),
    [
        ("run", "run sweep core show rate import_rating rename_rater"),
        ("plan", "plan make_variants"),
        ("runs", "list_runs"),
        *((name, name) for name in ("init", "ledger", "decide", "retract")),
        *((name, name) for name in ("check", "identify", "calibrate", "compare")),
    ],
)
def test_result_shape(shape_name, function_names):
    """The results also contain the store's images, inspections, tolerances, core searches and calibrations."""
    for function_name in function_names.split():
        result_type = get_type_hints(getattr(judgekit, function_name))["return"]
        assert_shape(shape_name, describe_type(types.type_info(result_type)))


@pytest.mark.parametrize(
    ("shape_name", "record_type"),
    [
        ("stored_detection", ImageDetections),
        ("stored_figure_reading", FigureMeasurement),
        ("stored_study", StudyMeasurements),
    ],
)
def test_cached_record_shape(shape_name, record_type):
    assert_shape(shape_name, describe_type(types.type_info(record_type)))


@pytest.mark.slow
def test_shapes_of_documents_without_a_result_type(output_from_262af41):
    command_lines = {
        "errors": "show toy-0099",
        "export": "export toy-0001",
        "rate_export": "rate toy-0001 --as cy --export page.html",
        "report": "report toy-0001",
        "runs": "runs",
    }
    documents = {name: invoke_json(command_line)["document"] for name, command_line in command_lines.items()}
    assert_shape("other_commands", describe_value(documents))


def test_exported_rating_page_shape(output_from_262af41):
    answers_path = Path("answers_bo.json")
    answers_path.write_text(
        json.dumps(json.loads(answers_path.read_text()) | {"answers": {"0001": "same"}, "unsure": []})
    )
    judgekit.import_rating(answers_path)
    judgekit.export_rating("page.html", "toy-0001", name="bo")
    embedded = re.search(r'type="application/json">(.*?)</script>', Path("page.html").read_text(encoding="utf-8"))
    assert_shape("rating_page", describe_value(json.loads(embedded[1])))


@pytest.mark.slow
def test_stored_spec_outcome_and_summary_shapes(output_from_262af41):
    shutil.rmtree("runs")
    protocol_path = Path("protocol.toml")
    priced_judge = '{ model = "openai/gpt-6.1-terra", price = { input = 1, output = 2 } }'
    protocol_path.write_text(protocol_path.read_text().replace('"openai/gpt-6.1-terra"', priced_judge))
    judgekit.sweep(protocol_path, "belt", axes=["lightness"])
    judgekit.core(protocol_path, character="screened.toml")
    judgekit.ledger("character.toml")
    assert_shape("stored_spec", describe_value(read_json_column("runs", "spec")))
    assert_shape("stored_outcome", describe_value(read_json_column("runs", "outcome")))
    summaries = [row | {"folders": list(row["folders"])} for row in read_json_column("outlines", "outline")]  # by path
    assert_shape("stored_outline", describe_value(summaries))


def test_batch_journal_shape(output_from_262af41, server):
    journal_entries = []
    server.batches.get_fault_before = lambda step: journal_entries.extend(read_json_column("batch_journal", "value"))
    assert judgekit.run("protocol.toml", character="screened.toml", batch=True, fresh=True).status == "valid"
    assert_shape("stored_batch_journal", describe_value(journal_entries))
