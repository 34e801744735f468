"""Page text matches the votes, reports project errors, and hides results from pending raters."""

import re

from PIL import Image

import judgekit
from tests.support import synthetic_character
from tests.support.serving import send_http_request
from tests.support.studio import CHARACTER_URL_PATH, HTML_HEADERS, post_form
from tests.support.workspace import GPT

BADGE_TOML = """[elements.badge]
layers = ["badge"]
variants.removed = { strip = true }
variants.duller = { saturation = -0.3 }
"""
BELT_TOML = '[elements.belt]\nlayers = ["belt"]\nvariants.duller = { saturation = -0.3 }\n'


def fetch_page_text(studio_url, page):
    html = send_http_request(studio_url, CHARACTER_URL_PATH + page, **HTML_HEADERS).body.decode()
    return " ".join(re.sub(r"<[^>]+>", " ", html).split())


def test_results_report_each_variant_and_rename_copies_decision(studio_url, workspace):
    workspace.write_character(BADGE_TOML + BELT_TOML)
    workspace.set_judge_rule(
        lambda appearance, call: (
            "different" if "badge" in appearance.missing_elements and "gpt" in call.model else "same"
        )
    )
    workspace.run_protocol()
    page = fetch_page_text(studio_url, "results")
    for expected_text in (
        "removed: split",
        "saturation -30%: same",
        "2 belt Color can shift tolerant",
        "1 badge In doubt boundary",
        "2 pictures need review",
    ):
        assert expected_text in page
    assert "Can change" not in page
    post_form(studio_url, f"{CHARACTER_URL_PATH}retract", variant="badge.removed", why="A smudge.")
    assert "1 picture needs review" in fetch_page_text(studio_url, "results")

    judgekit.decide("character.toml", "belt", "keep", why="Fans ask.", who="Ana")
    assert b"Run again" in post_form(studio_url, f"{CHARACTER_URL_PATH}parts/name", part="belt", name="sash").body
    decision = judgekit.ledger("character.toml").decisions[-1]
    assert (decision.element, decision.decision, decision.why, decision.who) == ("sash", "keep", "Fans ask.", "Ana")


def test_results_are_hidden_while_human_rating_is_pending(studio_url, workspace):
    workspace.write_character(BELT_TOML)
    workspace.write_protocol(judges=(GPT, "human/Ben"))
    workspace.run_protocol()
    page = fetch_page_text(studio_url, "results")
    assert "Rate blind as Ben" in page
    assert "belt" not in page
    assert "belt" in fetch_page_text(studio_url, "results?early=1")


def test_contained_part_and_missing_mask_are_reported(studio_url, workspace):
    part_template = '[elements.{0}]\nregion = {{ mask = "{0}.png" }}\nvariants.duller = {{ saturation = -0.3 }}\n'
    workspace.write_flat_character(part_template.format("coat") + part_template.format("bow"))
    for name in ("coat", "bow"):
        workspace.save_image(f"{name}.png", Image.new("L", synthetic_character.draw_figure().size, 255))
    assert "bow takes in nearly all of coat" in fetch_page_text(studio_url, "parts")
    (workspace.directory / "bow.png").unlink()
    page = fetch_page_text(studio_url, "ledgers")
    for expected_text in ("1 thing to fix", "open bow under Parts", "votes and decisions are safe"):
        assert expected_text in page


def test_invalid_run_suggests_next_steps(studio_url, workspace):
    workspace.write_character(BELT_TOML, header='layers = "layers"')
    workspace.server.decide_response = lambda call: "same"
    assert workspace.run_protocol().status == "invalid"
    page = fetch_page_text(studio_url, "results")
    assert "only a slip, run again" in page
    assert "Add other characters in your own style" in page
