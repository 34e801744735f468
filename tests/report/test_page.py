import base64
import re
import shlex
from dataclasses import replace
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.imaging.transforms import decode_image
from judgekit.records.ledger_entries import FindingName, LedgerDifference
from judgekit.records.results import LIKENESS_ONLY_WARNING, Agreement, Proportion
from judgekit.report import summary
from judgekit.report.comparison import write_comparison
from judgekit.report.page import write_run_report
from judgekit.report.previews import PreviewCache, get_thumbnail_limit
from judgekit.report.review import DecideCommand, build_review_cases
from tests.report.factories import (
    IMAGES_BY_HASH,
    JUDGE_NAMES,
    extract_page_text,
    make_core_run,
    make_full_run,
    make_judge,
    make_large_run,
    make_noise_jpeg,
    make_run,
    make_sweep_run,
    make_trial,
    register_unique_copy,
    render_wren,
)


def extract_summary_text(page):
    return extract_page_text(page.partition('<section id="review">')[0])


@pytest.fixture
def render_report(tmp_path):
    def render(result):
        write_run_report(result, PreviewCache(IMAGES_BY_HASH.__getitem__), tmp_path / "report.html")
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return render


def test_report_contains_explanations_and_no_absolute_path(render_report):
    page = render_report(make_full_run())
    for expected_text in (
        "Changing hairstyle",
        "Can change, kept anyway: hardware",
        "Must stay, yet dropped: hairstyle",
        "Failed as supplied, passed with hair_color locked, so the color is the likely cause",
        "Unsteady: a judge changed its answer",
        "as few as 34%",
        "front.png: EXIF",
    ):
        assert expected_text in extract_page_text(page)
    assert "/home/mika" not in page


def test_boundary_cases_sort_first_and_controls_last():
    cases = build_review_cases(make_full_run())
    assert [case.trial.id for case in cases if case.concerns] == ["0004", "0006", "0009"]
    assert cases[0].trial.verdict == "boundary"
    assert [case.is_control for case in cases[-3:]] == [False, True, True]


def test_summary_shows_warnings(render_report):
    result = make_full_run(
        screen=True, weak_control="A lookalike passed.", invalid_attempts=["wren-0000"], notices=["Mind."]
    )
    summary_text = extract_summary_text(render_report(result))
    for expected_text in (
        LIKENESS_ONLY_WARNING,
        "Weak control. A lookalike passed.",
        "wren-0000",
        "Mind.",
        "What went unnoticed",
    ):
        assert expected_text in summary_text


def test_invalid_run_shows_judge_hints_and_no_findings(render_report):
    judges = [
        make_judge(JUDGE_NAMES[0], qualified=False, controls_passed=1),
        make_judge(JUDGE_NAMES[1], qualified=False, stopped="Set a key."),
    ]
    undefined = Agreement(Proportion(0, 0, 0, 1), None, None, None)
    text = extract_page_text(
        render_report(
            make_full_run(status="invalid", screen=True, judges=judges, measured=[], stacks=[], agreement=undefined)
        )
    )
    for expected_text in ("measured nothing", "Passed 1 of 2 controls", "Set a key.", "alpha undefined"):
        assert expected_text in text
    assert "droppable" not in text and "likeness check" not in text


def test_raters_are_grouped_and_shown_the_rate_command(render_report):
    people = [make_judge("human/Ann Lee", knew_character=True), make_judge("human/bo", knew_character=False)]
    text = extract_page_text(render_report(make_full_run(status="incomplete", judges=people)))
    assert re.search("People new to the character human/bo .* People who knew the character human/Ann Lee", text)
    assert "judgekit rate wren-0001 --as 'Ann Lee'" in text


@pytest.mark.parametrize(
    ("models", "expected_shared"),
    [
        (("openai/gpt-6", "openai/gpt-6"), ["model"]),
        (("openai/gpt-6", "openai/o4-mini"), ["maker"]),
        (("anthropic/claude-a", "openai/anthropic/claude-b"), ["maker"]),
        (("openai/gpt-6", "openai/qwen3-vl"), []),
        (("human/ann", "human/ann2"), []),
    ],
)
def test_shared_model_or_vendor_produces_warning(models, expected_shared):
    assert [
        re.search(r"share a (\w+)", warning)[1]
        for warning in summary.list_shared_vendor_warnings(map(make_judge, models))
    ] == expected_shared


@given(character=st.text(min_size=1), element=st.text(min_size=1), reason=st.text())
def test_decide_command_is_shell_quoted(character, element, reason):
    result = replace(make_run([]), character=character, database="my runs/judgekit.db")
    command_prefix, quoted_reason, command_suffix = DecideCommand(result).format_parts(element, reason, "0003")
    options = ["--keep", "--why", reason, "--trial", "wren-0001/0003", "--runs", "my runs"]
    has_leading_dash = character.startswith("-") or element.startswith("-")
    expected = [*options, "--", character, element] if has_leading_dash else [character, element, *options]
    assert shlex.split(f"{command_prefix} --keep --why {quoted_reason} {command_suffix}") == [
        "judgekit",
        "decide",
        *expected,
    ]


def test_decide_command_omits_default_store():
    assert DecideCommand(make_run([])).format_parts("belt", "Yes", "0003")[2] == "--trial wren-0001/0003"


def test_small_run_embeds_each_exact_image_once(render_report):
    result = make_full_run()
    page = render_report(result)
    for image_ref in (result.reference, *(trial.picture for trial in result.trials)):
        assert page.count(base64.b64encode(IMAGES_BY_HASH[image_ref.image]).decode()) == 1
    assert "reduced copy" not in page


@pytest.mark.slow
def test_200_noisy_boundary_cases_stay_under_15_mb(render_report):
    jpeg = make_noise_jpeg()
    page = render_report(
        replace(
            make_large_run(200, lambda number: register_unique_copy(jpeg, number), 1),
            reference=register_unique_copy(jpeg, 0),
        )
    )
    assert len(page.encode()) < 15_000_000
    assert page.count("reduced copy") >= 199


def test_prepared_thumbnails_are_reused(tmp_path):
    jpeg, loaded_hashes = IMAGES_BY_HASH[render_wren("belt").image], []
    result = make_large_run(70, lambda number: register_unique_copy(jpeg, number), 35)
    previews = PreviewCache(lambda image: loaded_hashes.append(image) or IMAGES_BY_HASH[image])
    image_hash = result.trials[-2].picture.image
    previews.prepare_thumbnail(image_hash, 65)
    write_run_report(result, previews, tmp_path / "report.html")
    assert loaded_hashes.count(image_hash) == 1


@pytest.mark.parametrize("trial_count", [40, 200, 2000])
def test_noise_thumbnail_stays_within_byte_limit(trial_count):
    thumbnail = PreviewCache(lambda _: make_noise_jpeg()).get_thumbnail("any", trial_count)
    assert len(thumbnail) <= get_thumbnail_limit(trial_count).max_bytes
    assert len(decode_image(thumbnail)) >= 48


def test_summary_shows_failed_stacks_decisions_amounts_and_ledger_differences(render_report):
    trials = [
        make_trial(1, "belt.removed", render_wren("belt"), "same", "same"),
        make_trial(
            2, "hair.dull", render_wren(desaturation=0.2), "same", "same", change="color", description="saturation -16%"
        ),
        make_trial(
            3, "day_off", render_wren("hair"), "different", "different", role="stack", elements=["belt", "hair"]
        ),
    ]
    differences = [LedgerDifference("belt", False, "droppable", "boundary", "human/Ann dissented in wren-0000.")]
    page = render_report(make_run(trials, decisions=make_full_run().decisions, ledger_differs=differences))
    for expected_text in (
        "The stack day_off was seen as someone else",
        "day_off Different A stack: belt and hair changed at once",
        "Only this much was tried: saturation -16%",
        "Kept by decision: hardware",
        "All runs together: In doubt",
    ):
        assert expected_text in extract_summary_text(page)
    assert "human/Ann dissented in wren-0000." in extract_page_text(page)


def test_core_summary_lists_failed_stack(render_report):
    result = make_core_run()
    core = replace(result.core, breaks=[], breaks_trial=None, failed_stacks=["plain"])
    text = extract_summary_text(
        render_report(replace(result, core=core, stacks=[replace(result.stacks[0], verdict="different")]))
    )
    assert "plain Different Your stack" in text and "No combination" not in text


def test_skipped_sweep_trials_have_no_concerns():
    result = make_sweep_run()
    trials = [replace(trial, verdict="undecided", passed_over=True) for trial in result.trials]
    assert not any(case.concerns for case in build_review_cases(replace(result, trials=trials)))


@pytest.mark.parametrize(
    ("name", "question", "is_named"),
    [
        ("Wren", "Is this WREN's face?", True),
        ("Wren the Courier", "Is this Wren?", True),
        ("Wren the Courier", "Is this the same character?", False),
        ("Sam", "Is this the same character?", False),
        ("ミク", "これはミクですか", True),
    ],
)
def test_character_name_in_question_is_reported(render_report, name, question, is_named):
    text = extract_page_text(render_report(make_run([], name=name, question=question)))
    assert ("The question names the character" in text) == is_named
    assert ("Never sent The character's name" in text) != is_named


def test_comparison_warns_about_likeness_check(tmp_path):
    results = [make_run([]), make_run([], run="wren-0002", screen=True)]
    write_comparison(results, PreviewCache(IMAGES_BY_HASH.__getitem__), tmp_path / "runs.html")
    text = extract_page_text((tmp_path / "runs.html").read_text(encoding="utf-8"))
    assert f"wren-0002: {LIKENESS_ONLY_WARNING}" in text


def test_report_text_has_no_internal_terms(render_report):
    result = make_full_run(screen=True)
    findings = [replace(result.measured[0], finding=name, screen=True) for name in get_args(FindingName)]
    page = render_report(replace(result, measured=findings))
    json_name_pattern = '<code title="Its name in JSON">([a-z-]+)</code>'
    assert set(re.findall(json_name_pattern, page)) == set(get_args(FindingName))
    assert not re.findall(
        r"(?i)\b(screens?|seats?|not.detected|implicated|confounded|droppable|tolerant|essential|your eyes)\b",
        extract_page_text(re.sub(json_name_pattern, "", page)),
    )
