from dataclasses import replace
from typing import get_args

import pytest

from judgekit.cli.run_output import print_run
from judgekit.records.ledger_entries import FindingName
from judgekit.records.trials import Vote
from judgekit.report import display_labels, summary
from judgekit.report.finding_terms import CARRIES_IDENTITY, FINDING_TERMS
from judgekit.report.review import build_review_cases
from tests.report.factories import (
    make_drifted_inspection,
    make_ranked_run,
    make_run,
    make_scored_trial,
    make_trial,
    render_wren,
)


def test_every_finding_has_its_own_label():
    assert set(FINDING_TERMS) == {*get_args(FindingName), CARRIES_IDENTITY}
    assert len({term.label for term in FINDING_TERMS.values()}) == len(FINDING_TERMS)


def test_boundary_finding_carries_identity_only_above_the_noise_and_from_a_panel():
    findings = {finding.element: finding for finding in make_ranked_run().measured}
    hair_color = findings["hair_color"]
    assert [
        (display_labels.format_finding_label(finding), display_labels.classify_element(finding))
        for finding in (hair_color, findings["satchel"], replace(hair_color, screen=True))
    ] == [
        ("Carries identity (boundary)", "stay"),
        ("In doubt (boundary)", "unknown"),
        ("In doubt (boundary)", "unknown"),
    ]


def test_failure_without_a_sure_judge_is_shown_as_unsure():
    trial = make_scored_trial(1, "plain", render_wren("belt"), 57, answer="different", role="stack")
    result = make_run([trial])
    assert build_review_cases(result)[0].concerns == ["It failed, but no judge was sure"]
    assert {display_labels.format_verdict(entry) for entry in (trial, result.stacks[0])} == {"Different, unsure"}
    assert display_labels.describe_finding(result.stacks[0]) == "it failed, but no judge was sure"
    assert summary.format_run_headline(result) == "The stack plain failed, but that is in doubt."


def test_failure_with_an_unconfirmed_vote_is_shown_as_unsure():
    trial = make_trial(1, "belt.removed", render_wren("belt"), "different", "different")
    result = make_run([replace(trial, votes=[trial.votes[0], replace(trial.votes[1], confirmed=False)])])
    assert build_review_cases(result)[0].concerns == ["It failed, but a vote is not confirmed"]
    assert display_labels.describe_finding(result.measured[0]) == "it failed, but a vote is not confirmed"


@pytest.mark.parametrize("role", ["stack", "variant"])
def test_terminal_mentions_the_rebuild_beside_both_verdicts(role, capsys):
    fields = {"role": role, "elements": ["belt"]}
    drift_fields = {"drift": "drifted", "inspection": make_drifted_inspection()}
    trials = [
        make_trial(1, "plain", render_wren("belt"), "different", "different", **fields, **drift_fields),
        make_trial(2, "plain+locked", render_wren("belt"), "same", "same", locks="plain", **fields),
    ]
    print_run(make_run(trials))
    output = capsys.readouterr().out
    assert "plain did not clearly pass as supplied; the rebuild with colors locked is what counts" in output
    assert "hair_color had moved too; its rebuild with colors locked counts instead (same)" in output


@pytest.mark.parametrize(
    ("fields", "expected_text"),
    [
        ({}, "ann: same"),
        ({"percent_yes": 66.6, "sure": False, "reply_count": 3}, "ann: same, unsure, 67% yes, 3 replies"),
        ({"percent_yes": 90, "confirmed": False}, "ann: same, 90% yes, not confirmed"),
        ({"percent_yes": 90, "score": 0.9}, "ann: same"),
        ({"percent_yes": 96, "coarse": True}, "ann: same"),
    ],
)
def test_vote_details(fields, expected_text):
    assert display_labels.format_votes([Vote("ann", "same", **fields)]) == expected_text
