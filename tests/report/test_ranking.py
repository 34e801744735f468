import base64
import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.cli.run_output import print_run
from judgekit.imaging.transforms import decode_image
from judgekit.records.trials import ImageRef
from judgekit.report.comparison import write_comparison
from judgekit.report.embedded_images import EmbeddedImages
from judgekit.report.impact_scale import get_impact_rgb
from judgekit.report.impact_shading import shade_by_impact
from judgekit.report.page import write_run_report
from judgekit.report.previews import PreviewCache
from judgekit.report.ranking import align_axes, build_ranking, compare_rankings
from judgekit.report.ranking_figure import build_shaded_figure
from tests.report.factories import (
    IMAGES_BY_HASH,
    extract_page_text,
    make_large_run,
    make_ranked_run,
    make_run,
    make_scored_trial,
    register_unique_copy,
    render_wren,
)

ESTIMATE_SENTENCE = "This is the judges' estimate, for the changes that were tried."


def build_test_ranking(impacts, **finding_fields):
    trials = [
        make_scored_trial(index, f"e{index}.v", ImageRef(str(index), (0, 0, 1, 1)), impact)
        for index, impact in enumerate(impacts)
    ]
    return build_ranking(replace(finding, **finding_fields) for finding in make_run(trials).measured)


def create_previews():
    return PreviewCache(IMAGES_BY_HASH.__getitem__)


@given(st.lists(st.integers(0, 100), min_size=1, max_size=8))
def test_rows_are_sorted_fit_the_axis_and_list_every_overlap(impacts):
    ranking = build_test_ranking(impacts)
    assert [row.impact for row in ranking.rows] == sorted(impacts, reverse=True)
    assert ranking.rows[0].interval[1] <= ranking.axis_max == ranking.axis_ticks[-1] <= 100
    for higher, lower in combinations(ranking.rows, 2):
        is_overlapping = higher.interval[0] <= lower.interval[1]
        assert (lower.finding.element in higher.overlapping_elements) == is_overlapping
    assert bool(ranking.open_order_note) == any(row.overlapping_elements for row in ranking.rows)


def test_open_order_note_separates_groups():
    assert build_test_ranking([90, 60, 55, 20, 10, 5, 0]).open_order_note == (
        "The order is open where intervals overlap: e1 and e2; neighbors among ranks 4 to 7."
    )


def test_findings_without_a_rank_are_listed_and_likeness_is_labelled():
    empty_ranking = build_test_ranking([30, 5], rank=None)
    assert (empty_ranking.rows, len(empty_ranking.unranked)) == ([], 2)
    assert build_test_ranking([30, 5], screen=True).title == "Ranking by likeness"
    assert build_test_ranking([30, 5]).title == "Ranking by impact on identity"


def test_comparison_orders_only_separated_intervals_of_one_kind():
    first, second = align_axes([build_test_ranking([80, 20, 10, 3]), build_test_ranking([30, 40, 5])])
    assert first.axis_max == second.axis_max == 100
    assert compare_rankings(first, second, ("A", "B")) == [
        "Ranked first: e0 in A; e1 in B (order open).",
        "More impact in A: e0.",
        "More impact in B: e1.",
        "No clear difference: e2.",
    ]
    [note] = compare_rankings(first, build_test_ranking([30], screen=True), ("A", "B"))
    assert "cannot be compared" in note


def test_color_scale_darkens_monotonically():
    luminances = [np.dot(get_impact_rgb(impact), (0.3, 0.59, 0.11)) for impact in range(0, 101, 5)]
    assert all(np.diff(luminances) < 0)


def test_shading_shows_the_highest_impact_but_keeps_details_and_alpha():
    pixels = np.full((40, 40, 4), (255, 255, 255, 200), np.uint8)
    coat, coat_color, button = np.zeros((3, 40, 40), np.float32)
    coat[:30], coat_color[:28], button[4:12, 4:12] = 1, 1, 1
    shaded = shade_by_impact(pixels, [(coat, 45), (button, 0), (coat_color, 10)])
    assert tuple(shaded[20, 20]) == (*get_impact_rgb(45), 200)
    assert tuple(shaded[8, 8]) == (*get_impact_rgb(0), 200)
    assert tuple(shaded[36, 20]) == (255, 255, 255, 200)


def test_figure_shades_aligned_elements_only():
    result = make_ranked_run()
    figure = build_shaded_figure(build_ranking(result.measured), result, create_previews())
    assert [rank for rank, _, _ in figure.anchors] == [1, 2, 3]
    _, x_percent, y_percent = figure.anchors[0]
    pixels = decode_image(base64.b64decode(figure.url.partition(",")[2]))
    hair_rgb = pixels[int(y_percent / 100 * pixels.shape[0]), int(x_percent / 100 * pixels.shape[1]), :3]
    assert y_percent < 30
    assert hair_rgb / hair_rgb[0] == pytest.approx(np.divide(get_impact_rgb(38), get_impact_rgb(38)[0]), abs=0.05)


def test_figure_is_reused_until_an_impact_changes(tmp_path):
    result, changed_result = make_ranked_run(), make_ranked_run(hair_color_impact=60)
    write_run_report(result, create_previews(), tmp_path / "report.html")
    embedded_images, ranking = EmbeddedImages(tmp_path / "report.html"), build_ranking(result.measured)
    figure = build_shaded_figure(ranking, result, PreviewCache({}.__getitem__), embedded_images)
    assert figure == build_shaded_figure(ranking, result, create_previews())
    changed_ranking = build_ranking(changed_result.measured)
    assert build_shaded_figure(changed_ranking, changed_result, create_previews(), embedded_images).url != figure.url


def test_report_and_terminal_lead_with_the_ranking(tmp_path, capsys):
    write_run_report(make_ranked_run(), create_previews(), tmp_path / "report.html")
    page_text = extract_page_text((tmp_path / "report.html").read_text(encoding="utf-8"))
    print_run(make_ranked_run())
    output = capsys.readouterr().out
    assert "Identity is carried by hair_color." in page_text
    assert "1 hair_color Carries identity boundary 38 31 to 45" in page_text
    assert re.fullmatch(r" +1\. +hair_color +#{15} +38 \(31 to 45\) +Carries identity +gray", output.splitlines()[3])
    for text in (page_text, output):
        assert text.count(ESTIMATE_SENTENCE) == 1
        assert "The order is open where intervals overlap: satchel, belt and pose." in text
    assert re.search(r"What to do next\n  satchel: [^\n]*\n\n", output)
    assert "Needs review: 1\n" in output


def test_side_by_side_page_compares_rankings(tmp_path):
    results = [make_ranked_run(), make_ranked_run(70, run="orin-0001", name="Orin", character="orin")]
    write_comparison(results, create_previews(), tmp_path / "runs.html")
    text = extract_page_text((tmp_path / "runs.html").read_text(encoding="utf-8"))
    assert "More impact in Orin: hair_color. No clear difference: satchel, belt and pose." in text
    assert text.count(ESTIMATE_SENTENCE) == 1
    assert text.count("0 25 50 75 100") == 2


@pytest.mark.slow
def test_ranking_of_50_elements_and_200_variants_is_small(tmp_path):
    jpeg = IMAGES_BY_HASH[render_wren("belt").image]
    result = make_large_run(200, lambda number: register_unique_copy(jpeg, number), 200)
    write_run_report(result, create_previews(), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    ranking_html = page.partition('<div class="ranking card">')[2].partition('<div class="answers">')[0]
    assert ranking_html.count('class="ranking-row"') == 50
    assert len(ranking_html) < 300_000
