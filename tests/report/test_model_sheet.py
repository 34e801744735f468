import csv
import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import judgekit
from judgekit.analysis.findings import compute_findings
from judgekit.analysis.impact import attach_impact, scale_votes
from judgekit.api.reports import model_sheet
from judgekit.imaging.transforms import decode_image
from judgekit.records.ledger_entries import Decision, Evidence, Finding, Ledger, StackFinding
from judgekit.records.trials import Vote
from judgekit.report.impact_scale import get_impact_rgb
from judgekit.report.model_sheet.chart import build_impact_chart
from judgekit.report.model_sheet.content import build_model_sheet
from judgekit.report.model_sheet.page import render_model_sheet_html
from judgekit.report.model_sheet.png_renderer import render_model_sheet_png
from judgekit.report.model_sheet.prompt import MAX_PROMPT_LENGTH
from judgekit.report.model_sheet.subject import ModelSheetElement, ModelSheetInput
from judgekit.report.style_guide import render_style_guide
from judgekit.report.text.rendering import measure_text_width, wrap_text
from tests.report.factories import (
    IMAGES_BY_HASH,
    INJECTION_TEXT,
    extract_page_text,
    make_run,
    make_sweep_run,
    make_trial,
    render_wren,
)
from tests.support.browser import PHONE_VIEWPORT, fits_viewport

RED, BLUE = (200, 60, 30), (40, 70, 150)


def make_sheet_input(**extra_elements):
    pixels = np.zeros((200, 100, 4), np.uint8)
    pixels[20:100, 20:80], pixels[100:180, 20:80] = (*RED, 255), (*BLUE, 255)
    hair, coat = ((pixels[..., :3] == color).all(axis=2).astype(np.float32) for color in (RED, BLUE))
    default_elements = {
        "hair_color": ModelSheetElement("red hair", hair, True),
        "coat": ModelSheetElement("a blue coat", coat, allowed_shifts={"hue": 8}),
    }
    return ModelSheetInput("Wren", "a courier", pixels, default_elements | extra_elements)


def make_finding(element, finding, **fields):
    verdict = "different" if finding in ("essential", "detected") else "same"
    evidence = Evidence(
        f"{element}.other", "r", "1", render_wren(), verdict, [Vote("ann", verdict)], screen="screen" in fields
    )
    return Finding(element, finding, [], [], "clean", at="2027-01-04", evidence=[evidence], **fields)


def make_sheet(measured=(), decisions=(), stacks=(), tolerances=(), sheet_input=None):
    ledger = Ledger("wren", list(measured), list(stacks), list(tolerances), list(decisions), [], [])
    return build_model_sheet(
        sheet_input or make_sheet_input(),
        ledger,
        lambda image_ref: decode_image(IMAGES_BY_HASH[image_ref.image], min_side_px=128),
    )


@pytest.mark.parametrize(
    ("finding", "decision", "title", "prompt_clause"),
    [
        (make_finding("coat", "essential"), None, "Must stay", "Always keep"),
        (make_finding("coat", "essential"), "drop", "Must stay", "Free to change by decision"),
        (
            make_finding("coat", "boundary", impact=30, impact_interval=(23, 37)),
            None,
            "Carries identity",
            "Always keep",
        ),
        (make_finding("coat", "droppable", weak_control=True), None, "Can change*", "Keep as in"),
        (make_finding("coat", "droppable"), None, "Can change", "This may change"),
        (make_finding("coat", "droppable"), "keep", "Can change", "Keep by decision"),
        (make_finding("coat", "tolerant"), None, "Color can shift", "Keep as in"),
        (make_finding("coat", "boundary"), None, "In doubt", "Keep as in"),
        (make_finding("coat", "droppable", stale=True), None, "Out of date", "Keep as in"),
        (make_finding("coat", "detected", screen=True), None, "Change noticed", "Keep as in"),
        (make_finding("coat", "implicated", screen=True), None, "Likely cause", "Keep as in"),
        (make_finding("coat", "not-detected", screen=True), None, "Nothing noticed", "Keep as in"),
    ],
)
def test_callout_title_and_prompt_follow_finding_and_decision(finding, decision, title, prompt_clause):
    sheet = make_sheet([finding], [Decision("coat", decision, "Why not.")] if decision else [])
    (coat,) = (callout for callout in sheet.callouts if callout.name == "coat")
    assert coat.title == title
    assert re.search(rf"{prompt_clause}[^.]*a blue coat", sheet.prompt)
    assert ("Likeness check only" in coat.finding_text) == bool(sheet.warning) == finding.screen
    assert "Why not" not in coat.finding_text
    assert coat.decision_text == {"keep": "Kept by decision", "drop": "Dropped by decision", None: ""}[decision]


def make_ranked_finding(element, name, impact, **fields):
    finding = make_finding(element, name, **fields)
    impact_fields = {"impact": impact, "impact_interval": (impact - 4, impact + 4)}
    evidence = replace(finding.evidence[0], **impact_fields)
    return replace(finding, changes=[evidence.variant], evidence=[evidence], **impact_fields)


def test_chart_ranks_only_current_panel_findings_and_lists_every_element():
    findings = [
        make_ranked_finding("removed", "essential", 99),
        make_ranked_finding("stale", "essential", 95, stale=True),
        make_ranked_finding("likeness", "detected", 90, screen=True),
        make_ranked_finding("hair", "boundary", 40),
        make_ranked_finding("coat", "droppable", 5, weak_control=True),
    ]
    chart = build_impact_chart(["new", "coat", "stale", "likeness", "hair"], findings)
    assert [(row.element, row.bar and row.bar.rank, row.label) for row in chart.rows] == [
        ("hair", 1, "Carries identity"),
        ("coat", 2, "Can change*"),
        ("new", None, "Not tested"),
        ("stale", None, "Out of date"),
        ("likeness", None, "Change noticed"),
    ]
    assert chart.notes[1:] == ["* Not firm: weak control or unconfirmed vote."]


def test_likeness_ranking_is_labelled_as_likeness():
    sheet = make_sheet([make_ranked_finding("coat", "detected", 40, screen=True)])
    assert "Ranking by likeness 1 coat 40" in extract_page_text(render_model_sheet_html(sheet).decode())


def test_inset_is_shaded_by_impact_and_figure_keeps_its_colors():
    sheet = make_sheet([make_ranked_finding("coat", "essential", 45)])

    def sample_halves(pixels):
        return [tuple(pixels[len(pixels) * quarter // 4, pixels.shape[1] // 2, :3]) for quarter in (1, 3)]

    assert sample_halves(sheet.figure) == [RED, BLUE]
    hair, coat = sample_halves(sheet.shaded_figure)
    assert len(set(hair)) == 1
    assert np.array(coat) / max(coat) == pytest.approx(np.array(get_impact_rgb(45)) / max(get_impact_rgb(45)), abs=0.02)
    assert make_sheet().shaded_figure is None


def test_recorded_replies_rank_hair_first_as_carrying_identity(shared_data):
    with (shared_data / "votes" / "votes.tsv").open(encoding="utf-8") as file:
        rows = [
            row for row in csv.DictReader(file, delimiter="\t") if row["character"] == "wren" and row["percent_yes"]
        ]
    trials = []
    for index, (variant, role) in enumerate(dict.fromkeys((row["candidate"], row["role"]) for row in rows)):
        votes = [
            Vote(
                row["judge"],
                "same" if row["answer"] == "yes" else "different",
                sure=row["certainty"] == "sure",
                percent_yes=float(row["percent_yes"]),
            )
            for row in rows
            if (row["candidate"], row["reference"]) == (variant, "reference")
        ]
        answers, is_unsure = [vote.answer for vote in votes], not all(vote.sure for vote in votes)
        trials.append(make_trial(index, variant, render_wren(), *answers, role=role, votes=votes, unsure=is_unsure))
    elements = dict.fromkeys(("hardware", "costume", "hairstyle", "hair_color"), ModelSheetElement())
    measured = compute_findings(elements, list(map(attach_impact, scale_votes(trials))), ("C", "D"))
    sheet = make_sheet(measured, sheet_input=replace(make_sheet_input(), elements=elements))
    assert [(callout.heading, callout.title) for callout in sheet.callouts] == [
        ("1. hair color", "Carries identity"),
        ("2. hairstyle", "In doubt"),  # replies of 73 and 85 give an interval that reaches below 10
        ("3. costume", "Can change"),
        ("4. hardware", "Can change"),
    ]
    assert "Always keep: hair color. Keep as in the reference: hairstyle." in sheet.prompt
    guide = render_style_guide(make_run([]), Ledger("wren", measured, [], [], [], [], []))
    assert re.findall(r"^\| \d \| (\w+)", guide, re.MULTILINE) == ["hair_color", "hairstyle", "costume", "hardware"]
    for text in (extract_page_text(render_model_sheet_html(sheet).decode()), guide):
        assert text.count("estimate, for the changes that were tried") == text.count("order is open") == 1


def test_core_search_steps_take_one_callout_and_recolored_elements_keep_their_label():
    names = [f"part{index}" for index in range(25)]
    findings = [make_finding(name, "tolerant" if index % 2 else "droppable") for index, name in enumerate(names)]
    stacks = [
        StackFinding(" + ".join(f"{name}.other" for name in names[:size]), names[:size], "different", [], "clean")
        for size in range(25, 2, -1)
    ]
    sheet_input = replace(make_sheet_input(), elements=dict.fromkeys(names, ModelSheetElement()))
    sheet = make_sheet(findings, stacks=stacks, sheet_input=sheet_input)
    assert [callout.name for callout in sheet.callouts] == [*names[:5], "3 parts together"]
    assert [row.label for row in sheet.chart.rows] == [*["Can change", "Color can shift"] * 12, "Can change"]
    assert sheet.overflow_text == ""


def test_anchors_are_distinct_and_inside_their_regions():
    sheet = make_sheet(sheet_input=make_sheet_input(hairstyle=make_sheet_input().elements["hair_color"]))
    height, width, _ = sheet.figure.shape
    anchor_colors = {
        callout.name: tuple(sheet.figure[int(callout.anchor[1] * height), int(callout.anchor[0] * width), :3])
        for callout in sheet.callouts
    }
    assert anchor_colors == {"hair color": RED, "hairstyle": RED, "coat": BLUE}
    assert len({callout.anchor for callout in sheet.callouts}) == 3


def test_color_ranges_state_their_basis_and_omit_stale_tolerances():
    (tolerance,) = make_sweep_run().tolerances
    tolerances = [
        tolerance,
        replace(tolerance, limit=100, same_to=60, screen=True),
        replace(tolerance, axis="hue", screen=True),
        replace(tolerance, axis="lightness", stale=True),
    ]
    hair, coat = make_sheet(tolerances=tolerances).colors
    assert (hair.hex_color, coat.hex_color) == ("#c83c1e", "#284696")
    assert [
        (color_range.text.replace("\N{MINUS SIGN}", "-"), color_range.basis)
        for color_range in (*hair.ranges, *coat.ranges)
    ] == [
        ("saturation -10% to 0%", "measured"),
        ("hue -10° to 0°", "likeness check only"),
        ("hue -8° to +8°", "by decision"),
    ]


@pytest.mark.browser
def test_overfull_sheet_with_injection_text_fits_one_page(tmp_path, open_page):
    names = [f"{number}{INJECTION_TEXT}" for number in range(30)]
    crowded_input = replace(
        make_sheet_input(**{name: ModelSheetElement(INJECTION_TEXT) for name in names}), name=INJECTION_TEXT
    )
    stack = StackFinding("day_off", names[:2], "different", [], "clean")
    decisions = [Decision(name, "drop", INJECTION_TEXT) for name in names[:7]]
    sheet = make_sheet([make_finding(names[-1], "essential")], decisions, [stack], sheet_input=crowded_input)
    assert (sheet.callouts[0].title, sheet.callouts[-1].title) == ("Must stay", "Not all at once")
    assert sheet.overflow_text == "The style guide has 4 more parts."
    assert Image.open(io.BytesIO(render_model_sheet_png(sheet))).size == (2970, 2100)
    (tmp_path / "sheet.html").write_bytes(render_model_sheet_html(sheet))
    page = open_page(tmp_path / "sheet.html", viewport=PHONE_VIEWPORT)
    assert page.text_content("h1") == INJECTION_TEXT and fits_viewport(page)
    assert len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True))) == 1


def test_long_prompt_drops_descriptions_before_elements():
    prompt = make_sheet(
        sheet_input=make_sheet_input(
            **{f"part{number}": ModelSheetElement(f"part{number}" + " long" * 30) for number in range(8)}
        )
    ).prompt
    assert len(prompt) <= MAX_PROMPT_LENGTH and all(f"part{number}" in prompt for number in range(8))


def test_wrap_text_marks_truncation_with_ellipsis():
    text = "one two three four five six"
    assert " ".join(wrap_text(text, 20, 120, 9)) == text
    truncated_lines = wrap_text(text, 20, 120, 2)
    assert truncated_lines[-1].endswith("…") and max(measure_text_width(line, 20) for line in truncated_lines) <= 120


@pytest.mark.slow
def test_export_renders_model_sheet_without_character_file(workspace):
    result = workspace.run_protocol()
    assert re.search(
        r"Can change \d\. belt Still recognized \(removed\)", extract_page_text(model_sheet("Toy").decode())
    )
    Path("character.toml").unlink()
    files = {path.name: path for path in judgekit.export(result.run)}
    assert re.search(r"Can change \d\. belt", extract_page_text(files["model-sheet.html"].read_text(encoding="utf-8")))
    assert files["model-sheet.png"].read_bytes() == model_sheet("Toy", format="png")


@pytest.mark.slow
def test_sheet_after_core_search_shows_the_result_and_prompt_withholds_part_of_it(workspace):
    workspace.set_judge_rule(lambda features, call: "same_unsure" if len(features.missing_elements) > 1 else "same")
    result = judgekit.core("protocol.toml")
    assert any(len(stack.elements) == 3 for stack in result.stacks)
    text = extract_page_text(model_sheet("Toy").decode())
    assert text.count("Not all at once") == 1 and " + " not in text
    assert re.search(r"Color can shift \d\. hair color", text)
    assert re.search(r"This may change: (belt|badge)\.", text)


def test_export_of_first_release_store_marks_likeness_check(output_from_af3ddfe):
    files = {path.name: path for path in judgekit.export("screened-0001")}
    text = extract_page_text(files["model-sheet.html"].read_text(encoding="utf-8"))
    assert "Change noticed costume" in text and "Ranking by likeness" in text
    assert "No part has a current impact" in text  # its votes have no percent_yes
    assert "Likeness check only" in text and "Must stay" not in text
    assert "Change noticed" in files["style-guide.md"].read_text(encoding="utf-8")
