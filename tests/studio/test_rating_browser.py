"""People rate in Chromium: in the studio, on the page of the `rate` command, and on an exported page."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

import judgekit
from tests.support.rating_page import answer_pairs, click_rating_button, wait_for_report_text
from tests.support.workspace import GPT, get_findings_by_element

pytestmark = pytest.mark.browser

expect.set_options(timeout=20_000)


def click_studio_button(page, name):
    expect(page.locator("body.ready")).to_be_attached()
    page.get_by_role("button", name=name).click()


def join_run(page, name):
    page.get_by_label("Your name").fill(name)
    click_studio_button(page, "Rate blind")


@contextmanager
def start_rate_command(name):
    """Yield the process of `judgekit rate --as name` and the URL of its page."""
    command = [sys.executable, "-m", "judgekit", "rate", "--as", name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stderr.readline().split()[-1]
        finally:
            process.kill()


def test_studio_withholds_results_from_joined_rater_who_stops(studio_url, workspace, open_page):
    trials = workspace.run_protocol().trials
    page = open_page(studio_url, "c/character/results")
    join_run(page, "Ada")
    answer_pairs(page, trials, count=2)
    click_rating_button(page, "Stop for now")
    expect(page.locator("h1:visible")).to_contain_text("Ada")
    assert "belt" not in page.content()
    click_studio_button(page, "Rate blind as Ada")
    expect(page.get_by_text("Picture 3 of 5")).to_be_visible()


def test_browser_history_does_not_open_previous_raters_answers(studio_url, workspace, open_page):
    workspace.write_protocol(judges=("human/Ada", "human/Ben"))
    trials = workspace.run_protocol().trials
    page = open_page(studio_url, "c/character/results")
    page.get_by_role("link", name="See the results so far").click()
    expect(page.get_by_text("Where each part stands")).to_be_visible()
    click_studio_button(page, "Rate blind as Ada")
    answer_pairs(page, trials)
    rating_url = page.url
    click_rating_button(page, "Finish")
    expect(page.locator("h1:visible")).to_contain_text("Ben")
    for navigate in (page.go_back, page.go_forward, lambda: page.goto(rating_url)):
        navigate()
        expect(page.locator("h1:visible")).to_contain_text("Ben")


def test_studio_refreshes_report_when_tab_closes_without_finish(studio_url, workspace, open_page):
    result = workspace.run_protocol()
    page = open_page(studio_url, "c/character/results")
    join_run(page, "Ada")
    answer_pairs(page, result.trials)
    page.close()
    wait_for_report_text(result, "human/Ada")


def test_rate_command_withholds_results_after_stop(workspace, open_page):
    result = workspace.run_protocol()
    with start_rate_command("Ada") as (process, url):
        page = open_page(url)
        answer_pairs(page, result.trials, count=2)
        click_rating_button(page, "Stop for now")
        output = process.communicate(timeout=60)[0]
    assert "belt" not in output and "Ada has 3 pictures left" in output
    assert f"judgekit rate {result.run} --as Ada" in output


def test_rate_command_refreshes_report_when_tab_closes_without_finish(workspace, open_page):
    result = workspace.run_protocol()
    with start_rate_command("Ada") as (_, url):
        page = open_page(url)
        answer_pairs(page, result.trials)
        page.close()
        wait_for_report_text(result, "human/Ada")


def test_undo_in_exported_page_withdraws_vote_and_extends_history(workspace, open_page):
    def import_saved_answers():
        with page.expect_download() as download:
            click_rating_button(page, "Save my answers")
        judgekit.import_rating(download.value.path())
        return judgekit.ledger("Toy")

    trials = workspace.run_protocol().trials
    index, trial = [(index, trial) for index, trial in enumerate(trials) if trial.is_tested][-1]
    judgekit.export_rating("page.html", name="Ada")
    page = open_page(Path("page.html").absolute())
    answer_pairs(page, trials, inverted_variants=[trial.variant])
    before = import_saved_answers()
    for number in range(len(trials), index, -1):
        click_rating_button(page, "Undo")
        expect(page.get_by_text(f"Picture {number} of")).to_be_visible()
    page.reload()
    after = import_saved_answers()
    assert get_findings_by_element(before)[trial.elements[0]] == "boundary"
    assert "boundary" not in get_findings_by_element(after).values()
    assert after.revisions[:-1] == before.revisions


def test_pending_undo_keeps_history_on_ledger_page(studio_url, workspace, open_page):
    workspace.write_protocol(judges=(GPT, "human/Ada"))
    trials = workspace.run_protocol().trials
    page = open_page(studio_url, "c/character/results")
    click_studio_button(page, "Rate blind as Ada")
    answer_pairs(page, trials, inverted_variants=["belt.removed"])
    revisions = judgekit.ledger("Toy").revisions
    for number in range(len(trials), 0, -1):
        click_rating_button(page, "Undo")
        expect(page.get_by_text(f"Picture {number} of")).to_be_visible()
        assert judgekit.ledger("Toy").revisions[: len(revisions)] == revisions
    page.goto(f"{studio_url}c/character/ledgers")
    page.get_by_role("link", name="See the results so far").click()
    expect(page.locator("main")).to_contain_text("human/Ada said different")
