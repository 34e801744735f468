"""Helpers that operate the rating page in Chromium, and wait for the report that it updates."""

import time
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import skip_rating_debounce

TIMEOUT_SECONDS = 20


def click_rating_button(page, name):
    skip_rating_debounce(page)
    page.get_by_role("button", name=name).click()


def answer_pairs(page, trials, count=None, inverted_variants=()):
    """Start the form and answer its first `count` pairs (default: all) correctly, except for `inverted_variants`."""
    expect(page.get_by_text("did you know this character")).to_be_visible()
    click_rating_button(page, "No, it is new")
    for number, trial in enumerate(trials[:count], 1):
        expect(page.get_by_text(f"Picture {number} of {len(trials)}")).to_be_visible()
        is_same = (trial.role != "unrelated") != (trial.variant in inverted_variants)
        click_rating_button(page, "Yes, the same" if is_same else "No, different")
    expect(page.get_by_text(f"Picture {count + 1} of" if count else "That was the last pair")).to_be_visible()


def wait_for_report_text(result, expected_text):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while expected_text not in Path(result.report).read_text(encoding="utf-8"):
        assert time.monotonic() < deadline, f"{result.report} lacks {expected_text!r} after {TIMEOUT_SECONDS} s"
        time.sleep(0.02)
