import csv
import io
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from judgekit.records.errors import InputError
from judgekit.spec.check_inputs import collect_check_targets
from judgekit.spec.labels import read_labels


@pytest.fixture(scope="module")
def csv_directory(tmp_path_factory):
    csv_directory = tmp_path_factory.mktemp("csv")
    (csv_directory / "art").mkdir()
    for name in ("a, b.png", "café.png"):
        (csv_directory / "art" / name).touch()
    return csv_directory


def parse_labels(csv_directory, text):
    (csv_directory / "sheet.csv").write_bytes(text.encode())
    labels, _ = read_labels(csv_directory / "sheet.csv", "with-reference", {"Wren"})
    return [(label.path.name, label.label, label.population) for label in labels]


def parse_boxes(csv_directory, text):
    (csv_directory / "sheet.csv").write_bytes(text.encode())
    targets, _ = collect_check_targets([], [], csv_directory / "sheet.csv", None, csv_directory / "runs")
    return [(target.path.name, target.character, target.box) for target in targets]


@given(
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "\ufeff", "sep=;\n", "My labels, week 3\n\n"]),
    st.sampled_from([str, str.upper, str.title]),
    st.sampled_from([("same", "different"), ("yes", "no"), ("TRUE", "FALSE"), ("1", "0"), ("1.0", "0.0")]),
    st.sampled_from(["art/", "art\\", ".\\art\\", "C:\\Users\\Ada\\art\\"]),
)
@pytest.mark.slow
def test_labels_are_independent_of_csv_dialect(
    csv_directory, delimiter, line_terminator, quoting, preamble, convert_case, label_values, path_prefix
):
    rows = [
        ["note", "label", "image"],
        ["", label_values[0], f"{path_prefix}a, b.png"],
        [],
        [""] * 3,
        ["x", label_values[1], f"{path_prefix}café.png"],
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_terminator, quoting=quoting)
    writer.writerows([convert_case(cell) for cell in row] for row in rows)
    expected = [("a, b.png", "same", "with-reference"), ("café.png", "different", "with-reference")]
    assert parse_labels(csv_directory, preamble + text.getvalue()) == expected


def test_unlabeled_rows_and_other_characters_are_skipped(csv_directory):
    text = "image,label,character\nart/café.png,yes,WREN\nart/café.png,no,Orin\nart/café.png,,Wren"
    assert parse_labels(csv_directory, text) == [("café.png", "same", "with-reference")]


def test_directory_scan_skips_store(tmp_path):
    (tmp_path / "runs/images").mkdir(parents=True)
    (tmp_path / "runs/images/0f.jpg").touch(), (tmp_path / "new.png").touch()
    targets, _ = collect_check_targets([str(tmp_path)], [], None, None, tmp_path / "runs")
    assert [target.path.name for target in targets] == ["new.png"]


def test_boxes_accept_decimal_commas_and_units(csv_directory):
    text = "Image;Character;Left (px);Top;Right;Bottom\nart/café.png;Wren;10,5;0;200 px;1024"
    assert parse_boxes(csv_directory, text) == [("café.png", "Wren", (10.5, 0, 200, 1024))]


def test_box_is_matched_to_image_by_file_name(csv_directory):
    (csv_directory / "sheet.csv").write_text("image,x1,y1,x2,y2\ncafé.png,1,2,30,40", encoding="utf-8")
    targets, _ = collect_check_targets(
        [str(csv_directory / "art")], [], csv_directory / "sheet.csv", None, csv_directory / "runs"
    )
    assert {Path(target.path).name: target.box for target in targets} == {"a, b.png": None, "café.png": (1, 2, 30, 40)}


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (parse_labels, "art/café.png,same", "needs a header row"),
        (parse_labels, "image,label\n", "no rows"),
        (parse_labels, "image,label\nart/café.png,maybe", "line 2: the label is 'maybe'"),
        (parse_labels, "image,label\nart/café.png,-1", "the label is '-1'"),
        (parse_labels, "image,label\nart/cafe.png,same", "Did you mean 'café.png'"),
        (parse_labels, "image,label\nart/a, b.png,same", "more cells than the header"),
        (parse_labels, 'image,label\nart/café.png,"same\nart/café.png,same', "never closed"),
        (parse_labels, "image,label,verdict\nart/café.png,same,different", "two columns"),
        (parse_labels, "image,label,population\nart/café.png,same,with\nart/café.png,same,", "line 3: the population"),
        (parse_boxes, "image,left,top,width,height\nart/café.png,1,2,3,4", "not found: right, bottom"),
        (parse_boxes, "image;left;top;right;bottom\nart/café.png;0;0;1.024;900", "thousands separator"),
        (parse_boxes, "image,left,top,right,bottom\nart/café.png,0,0,nan,9", "not a number"),
    ],
)
def test_ambiguous_csv_reports_cause(csv_directory, read, text, message):
    with pytest.raises(InputError, match=message):
        read(csv_directory, text)


BOX_ROW_PREFIX = "image,left,top,right,bottom\nart/café.png,"
COORDINATES = st.integers(2, 900)


@given(COORDINATES, COORDINATES, st.integers(1, 99), st.integers(1, 99))
def test_box_with_area_is_parsed_exactly(csv_directory, left, top, width, height):
    box = (left, top, left + width, top + height)
    assert parse_boxes(csv_directory, BOX_ROW_PREFIX + ",".join(map(str, box))) == [("café.png", "", box)]


@given(COORDINATES, COORDINATES, st.integers(-2, 0), st.integers(-2, 99), st.booleans())
def test_box_without_area_is_rejected(csv_directory, left, top, empty_extent, other_extent, is_width_empty):
    width, height = (empty_extent, other_extent) if is_width_empty else (other_extent, empty_extent)
    with pytest.raises(InputError, match="line 2"):
        parse_boxes(csv_directory, f"{BOX_ROW_PREFIX}{left},{top},{left + width},{top + height}")


@given(st.text('ab1.,;"\n\t\\/~\0 ', max_size=40))
@example("")
def test_arbitrary_text_after_valid_row_is_ignored_or_reported_with_file_name(csv_directory, text):
    try:
        boxes = parse_boxes(csv_directory, f"{BOX_ROW_PREFIX}2,3,40,50\n{text}")
    except InputError as error:
        assert "sheet.csv" in str(error)
    else:
        assert boxes == [("café.png", "", (2, 3, 40, 50))]
