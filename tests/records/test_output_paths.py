import pytest

from judgekit.records.errors import InputError
from judgekit.records.output_paths import write_output_directory, write_page


def make_page(kind, text=""):
    return f'<!doctype html><meta name="generator" content="judgekit {kind}"><title>A · judgekit</title>{text}'.encode()


@pytest.mark.parametrize(
    "existing_content", [b"", make_page("report", "old"), "<title>Wren · judgekit</title>".encode()]
)
def test_write_page_overwrites_page_of_same_kind(tmp_path, existing_content):
    (path := tmp_path / "a.html").write_bytes(existing_content)
    write_page(path, make_page("report"))
    assert path.read_bytes() == make_page("report")


@pytest.mark.parametrize(
    "existing_content", [b'name = "Wren"', b"SQLite format 3\0", b"<!doctype html>", make_page("rating")]
)
def test_write_page_rejects_other_existing_files(tmp_path, existing_content):
    (path := tmp_path / "a.html").write_bytes(existing_content)
    with pytest.raises(InputError, match=r"a\.html: is not an earlier report page"):
        write_page(path, make_page("report"))
    assert path.read_bytes() == existing_content
    with pytest.raises(InputError, match="is not a file"):
        write_page(tmp_path, make_page("report"))


def test_rewriting_directory_deletes_only_unmodified_stale_output(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    write_output_directory(tmp_path, {"a.csv": b"1", "gone.csv": b"1", "edited.csv": b"1"})
    (tmp_path / "edited.csv").write_text("mine")
    write_output_directory(tmp_path, {"a.csv": b"2"})
    assert {path.name: path.read_text() for path in tmp_path.glob("[!.]*")} == {
        "a.csv": "2",
        "mine.txt": "mine",
        "edited.csv": "mine",
    }


@pytest.mark.parametrize("is_managed", [False, True])
def test_edited_or_unknown_file_prevents_all_writes(tmp_path, is_managed):
    write_output_directory(tmp_path, {"a.csv": b"1", "b.md": b"1"})
    for name in ("b.md", "c.csv"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError) as error_info:
        write_output_directory(tmp_path, {"a.csv": b"2", "b.md": b"2", "c.csv": b"2"}, is_managed=is_managed)
    assert [issue.file.name for issue in error_info.value.problems] == ["b.md", "c.csv"]
    assert [(tmp_path / name).read_text() for name in ("a.csv", "b.md", "c.csv")] == ["1", "mine", "mine"]
