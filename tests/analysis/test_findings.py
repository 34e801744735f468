from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.analysis.findings import compute_findings, compute_stack_findings, get_weak_control_reason
from judgekit.analysis.ledgers import select_current_decisions
from judgekit.records.ledger_entries import Decision
from judgekit.records.trials import ImageRef, Trial, Vote

READERS = {"a", "b"}
BOTH_SAME = [Vote("a", "same"), Vote("b", "same")]


def make_trial(verdict, drift="clean", change="removed", name="hair.x", **overrides):
    fields = {"role": "variant", "elements": ["hair"], "votes": BOTH_SAME, **overrides}
    image = ImageRef("", (0, 0, 1, 1))
    return Trial(id=name, variant=name, picture=image, verdict=verdict, drift=drift, change=change, **fields)


def compute_finding(*trials, element="hair", readers=READERS, **overrides):
    distinct = [
        t if t.locks or t.variant != "hair.x" else replace(t, variant=f"hair.{n}") for n, t in enumerate(trials)
    ]
    return compute_findings([element], distinct, readers, **overrides)[0]


@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        ([make_trial("different")], "essential"),
        ([make_trial("different", "not-checked")], "essential"),
        ([make_trial("same"), make_trial("boundary"), make_trial("different")], "essential"),
        ([make_trial("same"), make_trial("boundary")], "boundary"),
        ([make_trial("different", "drifted"), make_trial("boundary")], "boundary"),
        ([make_trial("different", "drifted")], "confounded"),
        ([make_trial("boundary", "drifted"), make_trial("incomplete")], "confounded"),
        ([make_trial("same"), make_trial("same", unsure=True)], "boundary"),
        ([make_trial("same", change="color", unsure=True)], "boundary"),
        ([make_trial("same", "drifted", unsure=True)], "confounded"),
        (
            [make_trial("boundary"), make_trial("different", votes=[Vote("a", "different"), Vote("x", "different")])],
            "detected",
        ),
        ([], "untested"),
        ([make_trial("same"), make_trial("incomplete")], "untested"),
        ([make_trial("undecided")], "untested"),
        ([make_trial("same", change="color")], "tolerant"),
        ([make_trial("same", change="color"), make_trial("same", change="replaced")], "droppable"),
        ([make_trial("same", "drifted")], "droppable"),
        ([make_trial("same", votes=[Vote("a", "same"), Vote("b", "refused"), Vote("local", "same")])], "not-detected"),
    ],
)
def test_highest_priority_finding_applies(trials, expected):
    assert compute_finding(*trials).finding == expected


def test_likeness_only_run_yields_neither_essential_nor_droppable():
    assert compute_finding(make_trial("same"), readers={"a"}).finding == "not-detected"
    assert compute_finding(make_trial("different"), readers={"a"}).finding == "detected"


def test_unrendered_variant_leaves_element_untested():
    assert compute_finding(make_trial("same"), unrendered_elements=["hair"]).finding == "untested"


@pytest.mark.parametrize(
    ("supplied", "locked", "hair", "color"),
    [
        ("different", "same", "droppable", "implicated"),
        ("different", "different", "essential", "untested"),
        ("boundary", "same", "droppable", "implicated"),
        ("same", "same", "droppable", "untested"),
    ],
)
def test_rebuild_replaces_original_and_may_implicate_color(supplied, locked, hair, color):
    pair = (
        make_trial(supplied, "drifted", name="old"),
        make_trial(locked, name="new", locks="old", locked_colors=["color"]),
    )
    assert (compute_finding(*pair).finding, compute_finding(*pair).changes, compute_finding(*pair).drift) == (
        hair,
        ["new"],
        "clean",
    )
    assert compute_finding(*pair, element="color").finding == color
    assert compute_finding(*pair, element="color").trials == (["new", "old"] if color == "implicated" else [])


def test_implicated_ranks_below_boundary_and_above_confounded():
    pair = (
        make_trial("different", "drifted", name="old"),
        make_trial("same", name="new", locks="old", locked_colors=["color"]),
    )
    assert compute_finding(*pair, make_trial("boundary", elements=["color"]), element="color").finding == "boundary"
    assert (
        compute_finding(*pair, make_trial("different", "drifted", elements=["color"]), element="color").finding
        == "implicated"
    )


VERDICTS = st.sampled_from(["same", "different", "boundary", "incomplete", "undecided"])
TRIALS = st.builds(make_trial, VERDICTS, st.sampled_from(["clean", "drifted", "not-checked"]))


@given(st.lists(TRIALS, max_size=4), VERDICTS)
def test_stack_verdict_does_not_affect_element_finding(variant_trials, verdict):
    stack = make_trial(verdict, name="both", role="stack", elements=["hair", "coat"])
    assert compute_finding(*variant_trials, stack) == compute_finding(*variant_trials)
    assert [(row.stack, row.verdict) for row in compute_stack_findings([*variant_trials, stack], READERS)] == [
        ("both", verdict)
    ]


@given(st.lists(TRIALS, max_size=4))
def test_droppable_requires_all_passes_and_drifted_failure_is_not_essential(trials):
    finding = compute_finding(*trials).finding
    assert (finding == "droppable") == ({t.verdict for t in trials} == {"same"})
    assert (finding == "essential") == any(t.verdict == "different" and t.drift != "drifted" for t in trials)


def test_not_checked_is_never_reported_as_clean():
    assert compute_finding(make_trial("same"), make_trial("same", "not-checked")).drift == "not-checked"


def test_accepted_lookalike_or_bundled_control_is_weak():
    accepted = make_trial("boundary", role="lookalike", votes=[Vote("a", "same"), Vote("b", "different")])
    uncounted = make_trial("different", role="lookalike", votes=[Vote("c", "same", counted=False)])
    assert "a accepted a lookalike" in get_weak_control_reason([accepted], is_control_from_pool=False)
    assert "bundled pool" in get_weak_control_reason([], is_control_from_pool=True)
    assert get_weak_control_reason([uncounted], is_control_from_pool=False) is None


def test_latest_decision_per_element_is_current():
    history = [Decision("a", "keep", "1"), Decision("b", "keep", "2"), Decision("a", "drop", "3")]
    assert [decision.why for decision in select_current_decisions(history)] == ["3", "2"]
