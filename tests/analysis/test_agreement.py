import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.analysis.agreement import compute_agreement, compute_proportion


def parse_units(table):
    rows = table["data"]
    if table["layout"] == "units_x_raters":
        return [[vote for vote in row if vote is not None] for row in rows]
    if table["layout"] == "units_x_category_counts":
        return [[answer for answer, count in enumerate(row) for _ in range(count)] for row in rows]
    return [[a, b] for a, row in enumerate(rows) for b, count in enumerate(row) for _ in range(count)]


def test_agreement_matches_published_tables(shared_data):
    checked_count = 0
    for table in json.loads((shared_data / "agreement.json").read_text()):
        result = compute_agreement(parse_units(table))
        for key, value in {"percent": result.raw, "alpha_nominal": result.alpha, "ac1": result.ac1}.items():
            if key in table["expected"]:
                assert value == pytest.approx(table["expected"][key], abs=5e-4)
                assert value == pytest.approx(table["recomputed"][key])
                checked_count += 1
    assert checked_count == 12


def test_alpha_is_undefined_when_all_votes_are_equal():
    result = compute_agreement([["same", "same"]] * 3)
    assert (result.raw, result.alpha, result.ac1, result.unanimous.count) == (1, None, 1, 3)


@pytest.mark.parametrize("units", [[], [[]], [["same"], ["different"]]])
def test_agreement_is_undefined_without_two_votes_on_one_image(units):
    result = compute_agreement(units)
    assert (result.raw, result.alpha, result.ac1, result.unanimous) == (None, None, None, compute_proportion(0, 0))


@pytest.mark.parametrize(
    ("count", "total", "bounds"), [(0, 0, (0, 1)), (2, 2, (0.3424, 1)), (81, 263, (0.2553, 0.3662))]
)
def test_wilson_interval_matches_reference_values(count, total, bounds):
    result = compute_proportion(count, total)
    assert (result.low, result.high) == pytest.approx(bounds, abs=1e-4)


@given(st.lists(st.lists(st.booleans(), max_size=5), max_size=10))
def test_agreement_is_invariant_to_relabeling_and_stays_in_range(units):
    result, renamed = compute_agreement(units), compute_agreement([[not vote for vote in unit] for unit in units])
    assert result == renamed
    assert all(value is None or -1 <= value <= 1 for value in (result.raw, result.alpha, result.ac1))
