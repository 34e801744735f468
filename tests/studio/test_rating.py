"""The studio withholds results from people who are rating, ends their turns, and keeps the report current."""

import json
from pathlib import Path

import pytest

import judgekit
from judgekit import open_studio
from tests.support.rating_page import wait_for_report_text
from tests.support.serving import send_http_request, serve_in_thread
from tests.support.studio import CHARACTER_URL_PATH, HTML_HEADERS, post_form
from tests.support.workspace import GPT, get_variant_trial

pytestmark = pytest.mark.slow

RATING_URL_PATH = f"{CHARACTER_URL_PATH}rate/toy-0001/Ada/"
UNBLINDING_WARNING = "human/Ada went on rating after the results were shown, so the later answers may not be blind."


def serve_studio(workspace):
    return serve_in_thread(lambda on_ready: open_studio(workspace.directory, browser=False, on_ready=on_ready))


def fetch_html(studio_url, page):
    return send_http_request(studio_url, CHARACTER_URL_PATH + page, **HTML_HEADERS).body.decode()


def start_turn(studio_url, name="Ada"):
    post_form(studio_url, f"{CHARACTER_URL_PATH}rate", run="toy-0001", name=name)


def post_answer(studio_url, trial, answer, previous_answer=None):
    update = {"id": trial.id, "was": previous_answer and {"answer": previous_answer}}
    message = json.dumps(update | {"rating": answer and {"answer": answer}})
    return send_http_request(studio_url, f"{RATING_URL_PATH}answer", message)


def test_every_page_with_findings_is_withheld_and_early_disclosure_is_reported(studio_url, workspace):
    result = workspace.run_protocol()
    pages = ("results", "review", "report", "ledgers", "sheet")
    start_turn(studio_url)
    post_answer(studio_url, get_variant_trial(result, "belt.removed"), "same")
    for page in pages:
        html = fetch_html(studio_url, page)
        assert "Ada has 4 pictures left" in html and "belt" not in html, page
        assert f"{page}?run=toy-0001&amp;early=2" in html
    assert "Go on rating as Ada" in fetch_html(studio_url, "results?early=2")
    assert not any("Time to rate" in fetch_html(studio_url, page) for page in pages)
    assert UNBLINDING_WARNING not in judgekit.show().notices

    start_turn(studio_url)
    post_answer(studio_url, get_variant_trial(result, "badge.removed"), "same")
    assert UNBLINDING_WARNING in judgekit.show().notices
    assert "belt" not in fetch_html(studio_url, "results?early=2")


def test_disclosure_before_rater_starts_adds_no_warning(studio_url, workspace):
    workspace.write_protocol(judges=(GPT, "human/Ada"))
    result = workspace.run_protocol()
    assert "Time to rate" not in fetch_html(studio_url, "ledgers")
    assert "Rate blind as Ada" in fetch_html(studio_url, "results?early=1")
    start_turn(studio_url)
    assert post_answer(studio_url, get_variant_trial(result, "belt.removed"), "same").status == 200
    assert judgekit.show().notices == []


def test_disclosure_seals_failed_control(studio_url, workspace):
    control = get_variant_trial(workspace.run_protocol(), "unrelated")
    start_turn(studio_url)
    post_answer(studio_url, control, "same")
    fetch_html(studio_url, "results?early=2")
    start_turn(studio_url)
    assert b"those answers stand" in post_answer(studio_url, control, None, "same").body


@pytest.mark.parametrize("end_turn", [lambda url: fetch_html(url, "results"), lambda url: start_turn(url, "Ben")])
def test_rating_page_is_closed_between_turns(studio_url, workspace, end_turn):
    trial = get_variant_trial(workspace.run_protocol(), "belt.removed")
    start_turn(studio_url)
    post_answer(studio_url, trial, "same")
    end_turn(studio_url)
    assert send_http_request(studio_url, RATING_URL_PATH).status == 303
    assert post_answer(studio_url, trial, None, "same").status == 410
    start_turn(studio_url)
    assert post_answer(studio_url, trial, None, "same").status == 200


def test_report_is_refreshed_when_rater_is_idle(workspace, monkeypatch):
    monkeypatch.setattr("judgekit.report.rating_app.PUBLISH_DELAY_SECONDS", 0.01)
    result = workspace.run_protocol()
    with serve_studio(workspace) as url:
        post_answer(url, result.trials[0], "same")
        wait_for_report_text(result, "human/Ada counts after rating 4 more.")


def test_report_is_refreshed_when_studio_closes(workspace, monkeypatch):
    monkeypatch.setattr("judgekit.report.rating_app.PUBLISH_DELAY_SECONDS", 600)
    result = workspace.run_protocol()
    with serve_studio(workspace) as url:
        post_answer(url, result.trials[0], "same")
    assert "human/Ada counts after rating 4 more." in Path(result.report).read_text(encoding="utf-8")
