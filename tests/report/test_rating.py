import json
from contextlib import ExitStack
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from judgekit.records.errors import InputError
from judgekit.report.rating import Rating, RatingAnswers, RatingForm, read_rating_answers, render_rating_page
from judgekit.report.rating_app import serve_rating
from tests.report.factories import IMAGES_BY_HASH, INJECTION_TEXT, render_wren
from tests.support.browser import PHONE_VIEWPORT, fits_viewport, skip_rating_debounce
from tests.support.serving import send_http_request, serve_in_thread

SAME, DIFFERENT = Rating("same"), Rating("different")


class FakeRatingBackend:
    def __init__(self, knew_character=None):
        images = {
            f"000{number}": lambda layer=layer: IMAGES_BY_HASH[render_wren(layer).image]
            for number, layer in enumerate(("belt", "hair"), 1)
        }
        self.form = RatingForm(
            "t0ken", INJECTION_TEXT, lambda: IMAGES_BY_HASH[render_wren().image], images, {}, knew_character
        )
        self.recorded_answers = []

    def get_form(self):
        return self.form

    def record_familiarity(self, knew_character):
        self.form = replace(self.form, knew_character=knew_character)

    def record_answer(self, trial_id, rating):
        self.recorded_answers.append((trial_id, rating))
        self.form = replace(
            self.form, answers={key: value for key, value in {**self.form.answers, trial_id: rating}.items() if value}
        )


@pytest.fixture
def start_server():
    with ExitStack() as servers:
        yield lambda backend: servers.enter_context(serve_in_thread(lambda on_ready: serve_rating(backend, on_ready)))


@pytest.fixture
def exported_page_path(tmp_path):
    (tmp_path / "page.html").write_bytes(render_rating_page(FakeRatingBackend().get_form(), is_served=False))
    return tmp_path / "page.html"


def press_key(page, key, expected_text):
    skip_rating_debounce(page)
    page.keyboard.press(key)
    expect(page.get_by_text(expected_text)).to_be_visible()


@pytest.mark.browser
def test_rating_flow_supports_unsure_reload_undo_and_finish(start_server, open_page):
    page = open_page(start_server(backend := FakeRatingBackend()))
    press_key(page, "n", "Picture 1 of 2")
    assert page.text_content("#pair h2") == INJECTION_TEXT
    press_key(page, "Shift+Y", "Picture 2 of 2")
    page.reload()
    press_key(page, "u", "Picture 1 of 2")
    press_key(page, "n", "Picture 2 of 2")
    press_key(page, "y", "That was the last pair")
    page.get_by_role("button", name="Finish").click()
    expect(page.get_by_text("Thank you")).to_be_visible()
    assert backend.recorded_answers == [
        ("0001", Rating("same", sure=False)),
        ("0001", None),
        ("0001", DIFFERENT),
        ("0002", SAME),
    ]
    assert backend.form.knew_character is False


@pytest.mark.browser
def test_double_tap_and_second_tab_record_one_answer(start_server, open_page):
    url = start_server(backend := FakeRatingBackend(knew_character=True))
    first, second = open_page(url), open_page(url)
    first.clock.install(time=0)
    first.wait_for_selector('button[aria-disabled="false"]', state="attached")
    first.clock.pause_at(600)
    press_key(first, "y", "Picture 2 of 2")
    first.clock.run_for(300)
    first.get_by_role("button", name="Yes, the same").click(force=True)
    press_key(second, "n", "another tab")
    expect(second.get_by_text("Picture 2 of 2")).to_be_visible()
    assert backend.recorded_answers == [("0001", SAME)]


@pytest.mark.browser
def test_unsaved_answer_does_not_advance_page(open_page):
    with serve_in_thread(lambda on_ready: serve_rating(FakeRatingBackend(knew_character=True), on_ready)) as url:
        page = open_page(url)
        expect(page.get_by_text("Picture 1 of 2")).to_be_visible()
    press_key(page, "y", "judgekit has stopped answering")
    expect(page.get_by_text("Picture 1 of 2")).to_be_visible()


def test_server_rejects_invalid_answers(start_server):
    url = start_server(backend := FakeRatingBackend())
    assert "t0ken" not in url
    assert (send_http_request(url, "0001").status, send_http_request(url, "0009").status) == (200, 404)
    updates = [
        {"id": trial_id, "was": None, "rating": {"answer": answer}}
        for trial_id, answer in (("0009", "same"), ("0001", "maybe"))
    ]
    for message in ("{", "[]", *map(json.dumps, updates)):
        assert send_http_request(url, "answer", message).status == 400
    assert send_http_request(url, "answer", " " * 5000).status == 413
    assert backend.recorded_answers == []


@pytest.mark.browser
def test_exported_page_shares_progress_across_tabs_and_saves_answers(exported_page_path, open_page):
    page = open_page(exported_page_path, viewport=PHONE_VIEWPORT)
    page.get_by_role("button", name="Yes, I did").click()
    expect(page.get_by_text("Picture 1 of 2")).to_be_visible()
    assert fits_viewport(page) and page.locator("#candidate").bounding_box()["width"] >= 250
    second_page = open_page(exported_page_path, same_context_as=page)
    press_key(page, "n", "Picture 2 of 2")
    press_key(second_page, "y", "another tab")
    page.reload()
    press_key(page, "Shift+Y", "That was the last pair")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save my answers", exact=True).click()
    answers = {"0001": DIFFERENT, "0002": Rating("same", sure=False)}
    assert read_rating_answers(download.value.path()) == RatingAnswers("t0ken", True, answers, frozenset())


def test_answers_file_with_bom_and_crlf_is_read(tmp_path):
    text = json.dumps({"token": "t", "answers": {"0001": "Same "}}, indent=1).replace("\n", "\r\n")
    (tmp_path / "a.json").write_bytes(text.encode("utf-8-sig"))
    assert read_rating_answers(tmp_path / "a.json") == RatingAnswers("t", None, {"0001": SAME})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<!doctype html>", "is not an answers file"),
        ('{"token": "t",\n}', "is not an answers file .*line 1"),
        ("[]", "is not an answers file"),
        ('{"answers": {}}', "token: is missing"),
        ('{"token": "t", "answers": []}', "answers: must give"),
        ('{"token": "t", "answers": {"0001": ["yes"]}}', "answers.0001: must be"),
        ('{"token": "t", "answers": {"0001": "same"}, "unsure": [1]}', "unsure: must list"),
        ('{"token": "t", "answers": {"0001": "same"}, "undone": ["0001"]}', "undone: must list"),
        ('{"token": "t", "answers": {}, "undone": "0001"}', "undone: must list"),
        ('{"token": "t", "knew_character": "no", "answers": {}}', "knew_character: must be"),
    ],
)
def test_invalid_answers_file_reports_error(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=f"a.json: {message}"):
        read_rating_answers(tmp_path / "a.json")
