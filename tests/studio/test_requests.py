"""HTTP-level tests of the studio: request guards, error responses and escaping."""

import json
import re

import pytest

from judgekit.records.consistency_results import DeviationNote
from judgekit.records.identify_results import CastMember, IdentifiedFigure, IdentifiedImage, IdentifyResult
from tests.support import synthetic_character
from tests.support.serving import send_http_request
from tests.support.studio import CHARACTER_URL_PATH, HTML_HEADERS, fetch_project_version, post_form


def test_request_without_token_or_with_foreign_origin_is_forbidden(studio_url, workspace):
    original_content = (workspace.directory / "character.toml").read_bytes()
    for path, headers in [
        (f"/{CHARACTER_URL_PATH}parts/delete", {}),
        (f"{CHARACTER_URL_PATH}parts/delete", {"Origin": "http://example.test"}),
        (f"{CHARACTER_URL_PATH}parts/delete", {"Host": "example.test"}),
    ]:
        assert post_form(studio_url, path, headers, unwanted="belt").status == 403
    assert (workspace.directory / "character.toml").read_bytes() == original_content
    assert post_form(studio_url, f"{CHARACTER_URL_PATH}parts/delete", unwanted="belt").status == 200


def test_path_traversal_is_rejected(studio_url, workspace):
    workspace.save_image("private.png", synthetic_character.draw_unrelated_character())
    workspace.run_protocol()
    for path in [
        "assets/../app.py",
        "new-art/picture?name=../private.png",
        f"{CHARACTER_URL_PATH}picture/judged?stamp=../judgekit.db",
        f"{CHARACTER_URL_PATH}picture/variant?name=../private.png",
        f"{CHARACTER_URL_PATH}picture/gallery?gallery=controls&index=-1",
        f"{CHARACTER_URL_PATH}report?run=../..",
        "c/..%2F/parts",
    ]:
        assert send_http_request(studio_url, path).status in (400, 404), path


@pytest.mark.slow
def test_pages_escape_names_and_omit_api_keys(studio_url, workspace):
    html_payload = "<img src=x onerror=alert(1)>"
    workspace.write_character(
        f'[elements."{html_payload}"]\nlayers = ["belt"]\nkeep = "{html_payload}"\n', name=html_payload
    )
    workspace.run_protocol()
    version = fetch_project_version(studio_url)
    pages = [
        "parts",
        "variants",
        "others",
        "judges",
        f"judges/cost?version={version}",
        "results",
        "review",
        "ledgers",
        "sheet",
    ]
    api_keys = [value for name, value in workspace.server.env.items() if name.endswith("KEY")]
    assert api_keys
    for path in ["", "new-art", *(CHARACTER_URL_PATH + page for page in pages)]:
        response = send_http_request(studio_url, path, **HTML_HEADERS)
        assert response.status == 200, path
        assert not [text for text in (html_payload, *api_keys) if text in response.body.decode()], path


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        ("parts/click", {"x": "nan", "y": "0"}, "should be a number"),
        ("parts/click", {"x": "7", "y": "0"}, "outside the picture"),
        ("variants/add", {"part": "belt", "way": "melt"}, "not one of the choices"),
        ("judges/budget", {"budget": "-1"}, "The budget"),
        ("decide", {"element": "belt", "decision": "keep", "why": " "}, "Say why"),
        ("run", {"priced": "another version"}, "changed on disk"),
        ("undo", {}, "nothing to undo"),
    ],
)
def test_invalid_input_reports_error(studio_url, workspace, path, fields, message):
    response = post_form(studio_url, CHARACTER_URL_PATH + path, **fields)
    assert response.status in (400, 409)
    assert re.search(message, json.loads(response.body)["problems"][0])
    assert not workspace.server.calls


def test_every_page_of_invalid_character_reports_error(studio_url, workspace):
    workspace.run_protocol()
    (workspace.directory / "character.toml").write_text('name = "Toy"\nlayers = "gone"\n')
    for page in ["parts", "variants", "others", "judges", "results", "review", "ledgers", "sheet"]:
        assert (
            "gone&#39; was not found"
            in send_http_request(studio_url, CHARACTER_URL_PATH + page, **HTML_HEADERS).body.decode()
        ), page
    assert "nothing at this address" in send_http_request(studio_url, "c/nobody/parts", **HTML_HEADERS).body.decode()


def test_check_page_shows_identified_figures_and_deviations(studio_url, workspace, monkeypatch):
    def fake_identify(cast, images, *, runs, progress):
        assert [file.name for file in cast] == ["character.toml"]
        notes = [DeviationNote("hair_color", "18% duller than the reference", flagged=True)]
        figures = [IdentifiedFigure("toy", (64, 0, 192, 256), "boundary", notes, 0.5, {})]
        identified_images = [IdentifiedImage(str(file), (256, 256), figures) for file in images]
        return IdentifyResult(identified_images, [CastMember("toy", "Toy", "", 1)], False, [], [], "")

    monkeypatch.setattr("judgekit.api.checks.identify", fake_identify)
    assert "at least one picture" in post_form(studio_url, "new-art/check", cast="character").body.decode()
    workspace.save_image("new_art/scene.png", synthetic_character.draw_figure())
    assert post_form(studio_url, "new-art/check", cast="character").status == 200
    while "data-poll" in (page := send_http_request(studio_url, "new-art", **HTML_HEADERS).body.decode()):
        pass
    for expected_text in ("Only a guess", "Off model.", "18% duller than the reference", "inset: 0% 25% 0% 25%"):
        assert expected_text in page
    assert send_http_request(studio_url, "new-art/picture?name=scene.png").getheader("Content-Type") == "image/webp"
