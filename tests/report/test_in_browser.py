import shlex
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from judgekit.report.comparison import write_comparison
from judgekit.report.page import write_run_report
from judgekit.report.previews import PreviewCache
from tests.report.factories import (
    IMAGES_BY_HASH,
    INJECTION_TEXT,
    add_injection_text,
    make_core_run,
    make_full_run,
    make_large_run,
    make_ranked_run,
    make_sweep_run,
    register_unique_copy,
    render_wren,
)
from tests.support.browser import PHONE_VIEWPORT, fits_viewport

pytestmark = pytest.mark.browser

FIND_BROKEN_IMAGES_SCRIPT = """() => Promise.all(
    [...document.images].filter((image) => image.checkVisibility()).map((image) => {
        image.loading = "eager";
        return image.decode().then(() => [], () => [image.outerHTML]);
    })
).then((broken) => broken.flat())"""


@pytest.fixture
def open_report(tmp_path, open_page):
    def write_and_open(result, fragment="", **options):
        write_run_report(result, PreviewCache(IMAGES_BY_HASH.__getitem__), tmp_path / "report.html")
        return open_page(tmp_path / "report.html", fragment, **options)

    return write_and_open


def assert_current_variant(page, variant):
    expect(page.locator(".case:visible h3")).to_have_text([variant])


def test_summary_sections_are_in_initial_viewport(open_report):
    page = open_report(make_full_run(notices=[f"Notice {number}." for number in range(47)]))
    for text in ("Valid run", "What carries the character", "What can change", "What needs review"):
        expect(page.locator("#summary").get_by_text(text)).to_be_in_viewport()


def test_ranking_leads_and_a_bar_opens_its_picture_and_reasons(open_report):
    page = open_report(make_ranked_run())
    for row in page.locator(".ranking-row").all():
        expect(row).to_be_in_viewport(ratio=1)
    row = page.locator(".ranking-row").first
    expect(row.locator("q").first).to_be_hidden()
    row.locator(".impact-bar").click()
    expect(row.locator("q:visible")).to_have_text(["The face and the hair match the reference."] * 2)
    expect(row.get_by_alt_text("hair_color.gray")).to_be_visible()
    assert page.evaluate(FIND_BROKEN_IMAGES_SCRIPT) == []
    row.get_by_role("link").click()
    assert_current_variant(page, "hair_color.gray")


def test_ranking_shows_markup_as_text_and_fits_a_phone(open_report):
    page = open_report(add_injection_text(make_ranked_run()), viewport=PHONE_VIEWPORT)
    page.locator(".ranking-row summary").first.click()
    expect(page.locator(".ranking-name > b").first).to_have_text(INJECTION_TEXT + "hair_color")
    assert fits_viewport(page)


def test_keys_filters_and_links_select_current_case(open_report):
    page = open_report(make_full_run(), "#trial-0006")
    assert_current_variant(page, "satchel.gone")
    page.keyboard.press("ArrowLeft")
    assert_current_variant(page, "hair_color.dull")
    assert page.url.endswith("#trial-0004")

    page.select_option("#element-filter", label="satchel")
    page.select_option("#verdict-filter", "same")
    expect(page.locator(".tile:visible b")).to_have_text(["plain", "satchel.gone+locked"])
    page.click("#next")
    assert_current_variant(page, "satchel.gone+locked")
    page.select_option("#verdict-filter", "boundary")
    expect(page.locator("#no-match")).to_be_visible()

    page.click("#summary a[href='#trial-0003']")
    assert_current_variant(page, "hairstyle.removed")
    expect(page.locator(".case:visible .after")).to_be_in_viewport()


def test_view_modes_and_zoom_change_image_layout(open_report):
    page = open_report(make_full_run(), "#trial-0004")
    before, after, difference_map = (
        page.locator(f".current .{class_name} img") for class_name in ("before", "after", "map")
    )
    assert before.bounding_box()["x"] < after.bounding_box()["x"]
    page.keyboard.press("w")
    assert before.bounding_box() == after.bounding_box()
    page.fill("#wipe", "20")
    expect(page.locator(".current .after > div")).to_have_css("clip-path", "inset(0px 0px 0px 20%)")
    page.get_by_role("button", name="Flip").click()
    assert (before.is_visible(), after.is_visible()) == (False, True)
    page.keyboard.press("f")
    assert (before.is_visible(), after.is_visible(), difference_map.is_visible()) == (True, False, False)
    page.keyboard.press("c")
    width = difference_map.bounding_box()["width"]
    page.keyboard.press("z")
    assert difference_map.bounding_box()["width"] == pytest.approx(3 * width, abs=1)


def test_skeleton_is_positioned_within_image_box(open_report):
    result = make_full_run()
    page = open_report(replace(result, reference=replace(result.reference, box=(256, 0, 768, 1024))), "#trial-0009")
    assert page.locator(".current .before path").first.get_attribute("d").endswith("M471 461 430 543M512 430 512 635")
    expect(page.locator(".current .after .skeleton")).to_be_visible()
    expect(page.locator(".current .limbs")).to_contain_text("missing")


def test_copied_decide_command_contains_entered_reason(open_report):
    page = open_report(make_full_run(database="my runs/judgekit.db"), permissions=["clipboard-read", "clipboard-write"])
    page.get_by_label("Decision").select_option("--drop")
    page.get_by_label("Why").press_sequentially("jkswfcz")
    page.get_by_label("Why").fill(INJECTION_TEXT + "  it's")
    assert_current_variant(page, "hair_color.dull")
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert shlex.split(page.evaluate("navigator.clipboard.readText()")) == [
        *("judgekit", "decide", "wren", "hair_color", "--drop", "--why", INJECTION_TEXT + "  it's"),
        *("--trial", "wren-0001/0004", "--runs", "my runs"),
    ]


@pytest.mark.parametrize("make_result", [make_full_run, make_sweep_run, make_core_run])
def test_injection_text_is_escaped_and_fits_phone_viewport(open_report, make_result):
    page = open_report(add_injection_text(make_result()), viewport=PHONE_VIEWPORT)
    assert page.text_content("h1") == INJECTION_TEXT + "Wren"
    assert page.locator("img[onerror], [style]").count() == 0
    assert page.locator("script").count() == 1
    assert page.locator(".tile").first.bounding_box()["width"] > 85
    for _ in make_result().trials:
        assert fits_viewport(page)
        assert page.evaluate(FIND_BROKEN_IMAGES_SCRIPT) == []
        page.keyboard.press("ArrowRight")


def test_sweep_filmstrip_shows_answers_by_judge(open_report):
    page = open_report(make_sweep_run())
    rows = page.locator(".filmstrip tr")
    answers = [[icon.get_attribute("title")[0] for icon in rows.nth(index).locator(".sign").all()] for index in (1, 2)]
    assert answers == [list("ssssdd"), list("sdd")]
    expect(page.locator("#measured .swatch code")).to_have_text(["#e2501f", "#d8552b", "#b86343"])


def test_print_shows_cases_with_concerns_in_light_theme(open_report):
    page = open_report(make_full_run(), color_scheme="dark")
    expect(page.locator("#measured")).to_have_css("background-color", "rgb(30, 33, 38)")
    page.emulate_media(media="print")
    expect(page.locator("#measured")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator(".case:visible")).to_have_count(3)
    assert page.evaluate(FIND_BROKEN_IMAGES_SCRIPT) == []


def test_large_run_shows_all_tiles_on_request(open_report):
    jpeg = IMAGES_BY_HASH[render_wren("belt").image]
    page = open_report(make_large_run(70, lambda index: register_unique_copy(jpeg, index), 35), "#trial-0069")
    page.keyboard.press("c")
    expect(page.locator(".current .after img")).to_have_css("mix-blend-mode", "difference")
    expect(page.locator(".current .after figcaption")).to_contain_text("reduced copy")
    expect(page.locator(".tile:visible")).to_have_count(24)
    page.click("#more-tiles")
    expect(page.locator(".tile:visible")).to_have_count(70)


def test_comparison_shows_method_and_finding_differences(tmp_path, open_page):
    first = make_full_run()
    changed_findings = [
        replace(finding, finding="boundary") if finding.element == "hardware" else finding for finding in first.measured
    ]
    second = replace(first, run="wren-0002", question="Same person?", measured=changed_findings)
    write_comparison(
        [second, first, add_injection_text(first)], PreviewCache(IMAGES_BY_HASH.__getitem__), tmp_path / "runs.html"
    )
    page = open_page(tmp_path / "runs.html", viewport=PHONE_VIEWPORT)
    expect(page.locator(".note.warn")).to_contain_text("The method differs (question and judges counted)")
    expect(page.locator(".changes")).to_have_count(1)
    expect(page.locator(".outcome-changes p")).to_have_text(["hardwareCan change → In doubt", "None changed."])
    expect(page.locator("#matrix h3")).to_have_text(["Wren", "Wren", INJECTION_TEXT + "Wren"])
    assert fits_viewport(page)
    assert page.evaluate(FIND_BROKEN_IMAGES_SCRIPT) == []


def test_filter_applies_to_keys_url_and_print(open_report):
    page = open_report(make_full_run(), "#trial-0006", viewport=PHONE_VIEWPORT)
    page.focus("#verdict-filter")
    page.select_option("#verdict-filter", "same")
    assert page.url.endswith("#trial-0009")
    page.keyboard.press("ArrowRight")
    assert (page.input_value("#verdict-filter"), page.url[-4:]) == ("same", "0001")
    assert len({button.bounding_box()["height"] for button in page.locator(".tools button").all()}) == 1
    page.emulate_media(media="print")
    expect(page.locator(".case:visible h3")).to_have_text(["pose.waving", "hardware.removed"])
