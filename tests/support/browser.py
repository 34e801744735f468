"""Chromium fixtures. Import `browser` and `open_page` into a conftest.py to use them."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

DESKTOP_VIEWPORT = {"width": 1360, "height": 900}
PHONE_VIEWPORT = {"width": 320, "height": 700}


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


# Module scope: Playwright runs an event loop on this thread, which must stop before other tests start their own.
@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def open_page(browser):
    """Yield a function that opens a path or URL in a new page.

    The test fails on a script error, a dialog, a blocked resource or a request to another URL.
    """
    pages, errors = [], []

    def open_url(location, fragment="", same_context_as=None, **options):
        url = location.as_uri() if isinstance(location, Path) else location
        options.setdefault("viewport", DESKTOP_VIEWPORT)
        context = same_context_as.context if same_context_as else browser.new_context(**options)
        page = context.new_page()
        pages.append(page)
        page.set_default_timeout(20_000)
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith((url, "data:", "blob:")) or errors.append(request.url)
        )
        page.goto(url + fragment)
        return page

    yield open_url
    for page in pages:
        page.context.close()
    assert not errors


def skip_rating_debounce(page):
    """Advance the clock past DEBOUNCE_MS of rating.js, and wait until the page accepts input."""
    page.clock.fast_forward(450)
    page.wait_for_selector('button[aria-disabled="false"]', state="attached")


def fits_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
