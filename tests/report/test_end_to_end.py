"""Pages as the commands write and serve them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import judgekit
from judgekit.report.summary import format_run_headline, list_run_warnings
from tests.support import synthetic_character
from tests.support.browser import PHONE_VIEWPORT, fits_viewport, skip_rating_debounce
from tests.support.raters import rate_run
from tests.support.workspace import GPT, get_findings_by_element, get_variant_trial
from tests.vision.pose.test_proportions import COCO, build_frame


@pytest.mark.browser
def test_rate_command_completes_run_from_browser(workspace, open_page):
    workspace.write_protocol(judges=(GPT, "human/Ada"))
    trials = workspace.run_protocol().trials
    command = [sys.executable, "-m", "judgekit", "rate", "--as", "Ada", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            page = open_page(process.stderr.readline().split()[-1])
            page.get_by_role("button", name="Yes, I did").click()
            for number, trial in enumerate(trials, 1):
                expect(page.get_by_text(f"Picture {number} of {len(trials)}")).to_be_visible()
                skip_rating_debounce(page)
                page.keyboard.press("n" if trial.variant in ("unrelated", "belt.removed") else "y")
            expect(page.get_by_text("That was the last pair")).to_be_visible()
            skip_rating_debounce(page)
            page.get_by_role("button", name="Finish").click()
            output = json.loads(process.communicate(timeout=60)[0])
        finally:
            process.kill()
    assert (process.returncode, output["status"], output["judges"][1]["knew_character"]) == (0, "valid", True)
    assert get_findings_by_element(judgekit.ledger("Toy"))["belt"] == "boundary"


@pytest.mark.browser
def test_report_draws_skeletons_and_flags_changed_limb_ratio(workspace, open_page):
    long_shin_points = [(x, y + 90 * (index == 10)) for index, (x, y) in enumerate(COCO)]
    for name, points in (("front.json", COCO), ("tall.json", long_shin_points)):
        Path(name).write_text(json.dumps([build_frame(points, canvas_width=800, canvas_height=800)]))
    workspace.save_image("tall.png", synthetic_character.draw_figure(marker_index=2))
    workspace.write_flat_character(
        'elements.legs.variants.long = { image = "tall.png", pose = "tall.json" }', 'pose = "front.json"'
    )
    result = workspace.run_protocol()
    assert sum(limb.moved for limb in get_variant_trial(result, "legs.long").inspection.proportions.limbs) == 1
    page = open_page(Path(result.report).absolute())
    expect(page.locator("svg.skeleton:visible")).to_have_count(2)
    assert "Body proportions moved" in page.inner_text("body")


@pytest.mark.browser
def test_comparison_of_two_runs_fits_phone_viewport(workspace, open_page):
    runs = [workspace.run_protocol().run, workspace.run_protocol(fresh=True).run]
    page = open_page(judgekit.write_report(*runs).absolute(), viewport=PHONE_VIEWPORT)
    assert fits_viewport(page) and page.locator("#matrix").bounding_box()["width"] <= PHONE_VIEWPORT["width"]


@pytest.mark.slow
def test_summary_omits_disputed_findings_and_warns_when_stale(workspace):
    first = workspace.run_protocol()
    rate_run("ann", inverted_variants=["belt.removed"])
    workspace.write_protocol("seed = 5")
    later = workspace.run_protocol()
    assert format_run_headline(later) == (
        "It held through single changes to badge. The shifts tried in hair_color passed. "
        "For belt, go by the ledger and not by this run."
    )
    comparison_html = judgekit.write_report(first.run, later.run).read_text(encoding="utf-8")
    assert comparison_html.count("All runs together") == 1 and "does not follow toy-0002 on belt" in comparison_html
    assert judgekit.write_report(first.run, first.run) == Path(first.report)
    assert list_run_warnings(later) == []
    workspace.save_image("layers/6_hair.png", synthetic_character.draw_layers(long_hair=True)["6_hair"])
    assert [title for title, _ in list_run_warnings(judgekit.show())] == ["Out of date."]
