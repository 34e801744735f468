"""Helpers that send requests to a studio as its pages do, and that pause a run partway."""

import json
import threading
from urllib.parse import urlencode

from tests.support.serving import send_http_request

HTML_HEADERS = {"Accept": "text/html"}
CHARACTER_URL_PATH = "c/character/"


def fetch_project_version(studio_url):
    return json.loads(send_http_request(studio_url, f"{CHARACTER_URL_PATH}version").body)["version"]


def post_form(studio_url, path, headers=None, **fields):
    """POST `fields` with the current project version, and return the response."""
    version = fetch_project_version(studio_url)
    form_headers = {"Content-Type": "application/x-www-form-urlencoded", **(headers or {})}
    return send_http_request(studio_url, path, urlencode({"version": version, **fields}), **form_headers)


def block_on_belt_variant(workspace):
    """Make the judges block on the variant without the belt.

    Returns two events: one that is set once a judge is blocked, and one that the caller sets to release the judges.
    """
    blocked_event, release_event = threading.Event(), threading.Event()

    def decide_answer(appearance, call):
        if "belt" in appearance.missing_elements:
            blocked_event.set()
            release_event.wait(60)
        return "same"

    workspace.set_judge_rule(decide_answer)
    return blocked_event, release_event
