"""Text in any script on contact sheets and the model sheet PNG."""

import os
import sys
import unicodedata

import find_system_fonts_filename
import numpy as np
import pytest
from PIL import Image

from judgekit.imaging.transforms import decode_image
from judgekit.records.ledger_entries import Ledger
from judgekit.report.contact_sheet import render_contact_sheet_png
from judgekit.report.model_sheet.content import build_model_sheet
from judgekit.report.model_sheet.png_renderer import render_model_sheet_png
from judgekit.report.model_sheet.subject import ModelSheetElement, ModelSheetInput
from judgekit.report.text import fonts
from judgekit.report.text.rendering import BOLD_WEIGHT, REGULAR_WEIGHT, TextRenderer
from judgekit.report.text.shaping import shape_line, split_runs

PIXELS = np.full((40, 40, 4), 255, np.uint8)
WARNING_COLOR = (0xFC, 0xEF, 0xCF)
ARTIST_EMOJI = "\U0001f469\U0001f3fd\u200d\U0001f3a8"


def clear_font_caches():
    for function in (fonts.load_system_faces, fonts._rank_system_faces, fonts.find_face, shape_line):
        function.cache_clear()


@pytest.fixture
def system_fonts():
    """Require fonts for the tested scripts. Their names are checked, so that a selection bug cannot cause a skip."""
    try:
        paths = " ".join(find_system_fonts_filename.get_system_fonts_filename())
    except find_system_fonts_filename.FindSystemFontsFilenameException:
        paths = ""
    if not all(name in paths for name in ("NotoSansThai", "NotoSansCJK", "NotoColorEmoji")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the Noto fonts that .ci/run installs")


@pytest.fixture
def replace_font_listing(monkeypatch):
    clear_font_caches()
    yield lambda function: monkeypatch.setattr(find_system_fonts_filename, "get_system_fonts_filename", function)
    clear_font_caches()


def render_text(text, weight=REGULAR_WEIGHT):
    image = Image.new("RGB", (300, 60), "white")
    TextRenderer(image).draw_text(10, 40, text, 30, "black", weight)
    return np.asarray(image, int)


def render_contact_sheet(name):
    return decode_image(render_contact_sheet_png([(name, "hue \N{MINUS SIGN}8°", PIXELS)]))


def render_model_sheet(name):
    subject = ModelSheetInput(
        name,
        "a courier",
        PIXELS,
        {"coat": ModelSheetElement("a coat", np.ones((40, 40), "f4"), allowed_shifts={"hue": 8})},
    )
    return decode_image(
        render_model_sheet_png(build_model_sheet(subject, Ledger("wren", [], [], [], [], [], []), lambda _: PIXELS))
    )


def has_warning_banner(pixels):
    return WARNING_COLOR in {tuple(pixels[0, 0, :3]), tuple(pixels[-1, 0, :3])}


def get_glyph_ids(text):
    return [glyph.glyph_id for glyph in shape_line(text, 30, REGULAR_WEIGHT).glyphs]


@pytest.mark.parametrize("weight", [REGULAR_WEIGHT, BOLD_WEIGHT])
@pytest.mark.parametrize("pair", ["ëŁ", "λΩ", "ЖЯ", "髪目", "あア", "머리", "شع", "שע", "ผม", "कख", "தழ", "♥★", "😀🎨"])
def test_each_script_is_drawn_with_its_own_glyphs(system_fonts, pair, weight):
    assert shape_line(pair, 30, weight).missing_characters == ""
    assert len({render_text(text, weight).tobytes() for text in (*pair, "")}) == 3


def test_arabic_letters_are_joined(system_fonts):
    assert len(set(get_glyph_ids("ععع"))) == 3  # initial, medial and final forms


def test_devanagari_conjunct_is_one_glyph(system_fonts):
    assert len(get_glyph_ids("क्ष")) == 1


def test_emoji_sequence_is_one_color_glyph(system_fonts):
    assert len(get_glyph_ids(f"A{ARTIST_EMOJI}")) == 2
    assert np.ptp(render_text("Mika😀"), axis=2).max() > 100


@pytest.mark.parametrize(
    ("text", "expected_order"),
    [
        ("a שרה כהן b", ["a", "כהן", "שרה", "b"]),
        ("שרה 2.5 כהן", ["כהן", "2.5", "שרה"]),
        ("שרה (hair)", ["שרה", "(hair)"]),
    ],
)
def test_right_to_left_runs_are_in_visual_order(system_fonts, text, expected_order):
    runs, _ = split_runs(text, REGULAR_WEIGHT)
    assert [run.text.strip() for run in runs if run.text.strip()] == expected_order


def test_bracket_pair_has_one_direction(system_fonts):
    runs, _ = split_runs("שרה (כהן)", REGULAR_WEIGHT)
    assert {run.level for run in runs} == {1}


def test_bundled_font_has_a_bold_weight():
    assert (255 - render_text("Wren", BOLD_WEIGHT)).sum() > 1.2 * (255 - render_text("Wren")).sum()


@pytest.mark.parametrize("render", [render_contact_sheet, render_model_sheet])
def test_ascii_sheet_does_not_scan_system_fonts(replace_font_listing, render):
    replace_font_listing(lambda: pytest.fail("system fonts were listed"))
    assert not has_warning_banner(render("Wren"))


@pytest.mark.parametrize("render", [render_contact_sheet, render_model_sheet])
def test_missing_font_is_reported_on_the_image_and_in_the_log(replace_font_listing, caplog, render):
    def raise_missing_fontconfig():
        raise find_system_fonts_filename.FontConfigNotFound

    replace_font_listing(raise_missing_fontconfig)
    assert has_warning_banner(render("髪"))
    assert "Install a font, such as Noto, for U+9AEA CJK" in caplog.text
    assert np.array_equal(render_text("a髪"), render_text("a[U+9AEA]"))


def test_unreadable_font_files_are_skipped(replace_font_listing, tmp_path):
    (tmp_path / "damaged.ttf").write_bytes(b"not a font")
    replace_font_listing(lambda: {str(tmp_path / "damaged.ttf"), str(tmp_path / "deleted.ttf")})
    assert shape_line("髪", 30, REGULAR_WEIGHT).missing_characters == "髪"


def test_format_controls_are_never_drawn_as_boxes(replace_font_listing):
    replace_font_listing(set)
    controls = [c for c in map(chr, range(sys.maxunicode)) if unicodedata.category(c) == "Cf"]
    assert [ascii(control) for control in controls if 0 in get_glyph_ids(f"a{control}b")] == []
