from dataclasses import replace
from itertools import count

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from judgekit.analysis import vote_aggregation
from judgekit.analysis.findings import compute_findings
from judgekit.analysis.ledger_diff import LedgerSubject, find_ledger_differences, get_entry_outcome
from judgekit.analysis.ledgers import MeasuredLedger, RetractedReplies, replay_ledger
from judgekit.analysis.tolerance_selection import select_current_tolerances
from judgekit.analysis.verdicts import is_unsure_verdict
from judgekit.records.ledger_entries import PASSING_FINDINGS, Retraction
from judgekit.records.search_results import Tolerance
from judgekit.records.trials import ImageRef, Trial, Vote

EVIDENCE_KEY = vote_aggregation.EvidenceKey("art", "same?")
HAIR_SUBJECT = LedgerSubject("hair", False)
PANEL, LOCAL_JUDGES = ("a", "b"), ("local/x", "local/y")
_clock = count(1)


def make_trial(name, image=None, source="", **overrides):
    fields = {
        "role": "variant",
        "elements": [name.partition(".")[0]],
        "change": "removed",
        "drift": "clean",
        **overrides,
    }
    return Trial(name, variant=name, picture=ImageRef(image or name, (0, 0, 1, 1), source), **fields)


def make_run(*trial_answers, judges=PANEL, evidence_key=EVIDENCE_KEY, **overrides):
    """Build a run from (trial, one letter per judge) pairs: y, n, u for an unsure yes, r for a refusal."""
    timestamp = f"{next(_clock):09d}"
    trials, qualified_votes = [], []
    for trial, letters in trial_answers:
        trials.append(trial := make_trial(trial) if isinstance(trial, str) else trial)
        for judge, letter in zip(judges, letters, strict=True):
            vote = Vote(
                judge, {"n": "different", "r": "refused"}.get(letter, "same"), sure=letter != "u", run=timestamp
            )
            qualified_votes.append(
                vote_aggregation.QualifiedVote(
                    trial.picture.image, vote, next(_clock), timestamp, judge not in LOCAL_JUDGES
                )
            )
    is_likeness_only = len(set(judges) - set(LOCAL_JUDGES)) < 2
    return vote_aggregation.JudgedRun(
        timestamp,
        evidence_key,
        timestamp,
        timestamp,
        ["hair", "coat"],
        trials,
        qualified_votes,
        is_likeness_only,
        **overrides,
    )


def get_entries(*runs, retracted=(), evidence_key=EVIDENCE_KEY):
    return MeasuredLedger(runs, retracted).get_current_entries(evidence_key)


def get_hair_finding(*runs, **overrides):
    return get_entries(*runs, **overrides)[HAIR_SUBJECT].finding


def make_retraction(runs, image, judge=None):
    qualified_votes = [
        qualified
        for judged_run in runs
        for qualified in judged_run.qualified_votes
        if qualified.image_identity == image and judge in (None, qualified.vote.judge)
    ]
    return RetractedReplies(
        Retraction(image, judge, "bad", "me", f"{next(_clock):09d}"),
        frozenset(qualified.reply_id for qualified in qualified_votes),
    )


def test_removed_failing_variant_counts_until_retracted():
    runs = make_run(("hair.bald", "nn")), make_run(("hair.trim", "yy")), make_run(("coat.off", "yy"))
    assert get_hair_finding(*runs) == "essential"
    assert get_hair_finding(*runs, retracted=[make_retraction(runs, "hair.bald")]) == "droppable"
    assert get_hair_finding(*runs, retracted=[make_retraction(runs, "hair.bald", "a")]) == "untested"


def test_new_image_replaces_old_votes_and_new_replies_add_to_them():
    failed = make_run(("hair.bald", "nn"))
    assert get_hair_finding(failed, make_run((make_trial("hair.bald", "redrawn"), "yy"))) == "droppable"
    assert get_hair_finding(failed, make_run(("hair.bald", "yy"), judges=("A#1", "b"))) == "boundary"
    passes = [make_run(("hair.bald", "yy"), judges=("A#1", "b")) for _ in range(3)]
    assert get_hair_finding(failed, *passes) == "droppable"
    assert get_hair_finding(failed, make_run(("hair.bald", "yy"), judges=("a", "c"))) == "boundary"
    assert get_hair_finding(failed, make_run(("hair.bald", "rr"))) == "essential"


def test_two_spellings_of_one_person_are_not_a_panel():
    runs = [make_run(("hair.bald", "yy"), judges=(name, LOCAL_JUDGES[0])) for name in ("human/Ada", "human/ada")]
    assert get_hair_finding(*runs) == "not-detected"


@pytest.mark.parametrize(
    ("by_panel", "by_local_judges", "expected"),
    [
        (("hair.bald", "yy"), ("hair.bald", "nn"), "droppable"),
        (("hair.bald", "nn"), ("hair.bald", "yy"), "essential"),
        (("hair.bald", "yy"), ("hair.other", "yy"), "droppable"),
        (("hair.bald", "yn"), ("hair.other", "nn"), "boundary"),
        (("hair.bald", "yy"), ("hair.other", "nn"), "detected"),
    ],
)
def test_panel_outranks_likeness_only_run_in_either_order(by_panel, by_local_judges, expected):
    assert get_hair_finding(make_run(by_panel), make_run(by_local_judges, judges=LOCAL_JUDGES)) == expected
    assert get_hair_finding(make_run(by_local_judges, judges=LOCAL_JUDGES), make_run(by_panel)) == expected


def test_dissent_of_local_model_on_panel_is_retained():
    mixed = make_run(("hair.bald", "yyn"), judges=(*PANEL, LOCAL_JUDGES[0]))
    assert (
        get_hair_finding(mixed, make_run(("hair.bald", "yy")), make_run(("hair.bald", "yy"), judges=LOCAL_JUDGES))
        == "boundary"
    )


def test_current_evidence_outranks_stale_and_stale_is_marked():
    old = make_run(
        ("hair.bald", "nn"), ("coat.off", "nn"), evidence_key=vote_aggregation.EvidenceKey("old art", "same?")
    )
    entries = get_entries(old, make_run(("hair.bald", "yy"), judges=LOCAL_JUDGES)).values()
    assert [(f.element, f.finding, f.stale) for f in entries] == [
        ("hair", "not-detected", False),
        ("coat", "essential", True),
    ]


def test_image_reassigned_to_another_element_leaves_the_first():
    entries = get_entries(
        make_run((make_trial("hair.dull", "p"), "yy")), make_run((make_trial("coat.dull", "p"), "yy"))
    ).values()
    assert [f.finding for f in entries] == ["untested", "droppable"]


def test_removed_refused_variant_does_not_block_finding():
    refused = make_run(("hair.bald", "rr"), ("hair.trim", "yy"))
    assert get_hair_finding(refused) == "untested"
    assert get_hair_finding(refused, make_run(("hair.trim", "yy"))) == "droppable"


def test_color_lock_follows_its_image_and_passed_lock_must_be_rebuilt():
    def make_locked_run(letters, **overrides):
        verdict = "same" if letters == "yy" else "different"
        rebuild = make_trial("hair.x locked", locks="hair.x", locked_colors=["coat"], verdict=verdict, **overrides)
        return make_run((make_trial("hair.x", drift="drifted"), "nn"), (rebuild, letters))

    unlocked = (make_trial("hair.x", drift="drifted"), "nn")
    assert get_hair_finding(make_locked_run("nn"), make_run((make_trial("hair.x", "redrawn"), "yy"))) == "droppable"
    assert get_hair_finding(make_locked_run("nn"), make_run(unlocked)) == "essential"
    assert get_hair_finding(make_locked_run("yy"), make_run(unlocked)) == "confounded"
    assert get_hair_finding(make_locked_run("yy", source="mine.png"), make_run(unlocked)) == "droppable"


def test_revisions_name_the_votes_for_elements_and_stacks():
    both = make_trial("both", role="stack", elements=["hair", "coat"])
    runs = [make_run(("hair.bald", "yy"), (both, "yy")), make_run(("hair.bald", "yn"), (both, "yn"), judges=("a", "c"))]
    _, revisions = replay_ledger(runs, [make_retraction(runs, "hair.bald", "c")])
    assert [(r.subject, r.before, r.after, r.judges, r.why) for r in revisions] == [
        ("hair", None, "droppable", ["a", "b"], "On hair.bald, a and b said same."),
        ("both", None, "same", ["a", "b"], "On both, a and b said same."),
        ("hair", "droppable", "boundary", ["c"], "On hair.bald, c said different."),
        ("both", "same", "boundary", ["c"], "On both, c said different."),
        ("hair", "boundary", "droppable", ["c"], "The vote of c on hair.bald was retracted by me: bad"),
    ]


@st.composite
def draw_run(draw):
    judges = draw(
        st.sampled_from([PANEL, PANEL, ("a", "c"), LOCAL_JUDGES, ("a", LOCAL_JUDGES[0]), (*PANEL, LOCAL_JUDGES[0])])
    )
    letters = st.text("yyynnur", min_size=len(judges), max_size=len(judges))
    names = draw(st.lists(st.sampled_from(["hair.a", "hair.b", "hair.c", "coat.a"]), min_size=1, unique=True))
    return [(make_trial(name, name + draw(st.sampled_from("112"))), draw(letters)) for name in names], judges


HISTORIES = st.lists(draw_run(), min_size=1, max_size=4).map(
    lambda draws: [make_run(*answers, judges=judges) for answers, judges in draws]
)


@pytest.mark.slow
@given(HISTORIES, draw_run())
def test_later_run_cannot_turn_failure_into_pass_without_new_image_or_vote(earlier_runs, later_draw):
    later_run = make_run(*later_draw[0], judges=later_draw[1])
    later_variants = {trial.variant for trial in later_run.trials}
    failed_subjects = {
        subject
        for subject, entry in get_entries(*earlier_runs).items()
        for item in entry.evidence
        if (item.verdict in ("different", "boundary") or item.unsure) and item.variant not in later_variants
    }
    assume(failed_subjects)
    entries = get_entries(*earlier_runs, later_run)
    assert {entries[subject].finding for subject in failed_subjects}.isdisjoint(PASSING_FINDINGS)


@given(HISTORIES, draw_run(), st.sampled_from("ynu"))
def test_dissent_persists_after_judge_is_removed(earlier_runs, later_draw, other_answer):
    later_run_trials, later_judges = later_draw
    # The dissent is on the image that the later run shows, by a judge that is in no other run.
    trial = later_run_trials[0][0]
    dissenting_run = make_run((trial, f"n{other_answer}"), judges=("former", "a"))
    later_run = make_run(*later_run_trials, judges=later_judges)
    entry = get_entries(*earlier_runs, dissenting_run, later_run)[LedgerSubject(trial.elements[0], False)]
    assert entry.finding not in PASSING_FINDINGS
    assert ("former", "different") in {(vote.judge, vote.answer) for item in entry.evidence for vote in item.votes}


@given(HISTORIES)
@example([make_run(("hair.a", "nn"), ("coat.a", "yy"))])  # one essential and one droppable element
def test_essential_and_droppable_require_panel_and_droppable_requires_confidence(runs):
    for finding in get_entries(*runs).values():
        panel_evidence = [
            item for item in finding.evidence if sum(vote.judge not in LOCAL_JUDGES for vote in item.votes) >= 2
        ]
        if finding.finding == "essential":
            assert any({vote.answer for vote in item.votes} == {"different"} for item in panel_evidence)
        if finding.finding == "droppable":
            assert panel_evidence == finding.evidence != []
            assert all(vote.answer == "same" and vote.sure for item in panel_evidence for vote in item.votes)
        assert finding.screen == (finding.finding in ("detected", "not-detected")) or finding.finding in (
            "boundary",
            "untested",
        )


@given(HISTORIES, st.randoms(use_true_random=False))
def test_entries_are_order_independent_and_revisions_end_at_current_state(runs, rng):
    retracted = [make_retraction(runs, "hair.a1", rng.choice([None, "a"]))]
    current_entries = get_entries(*runs, retracted=retracted)
    assert get_entries(*rng.sample(runs, len(runs)), retracted=retracted) == current_entries
    last_outcomes = {}
    for revision in replay_ledger(runs, retracted)[1]:
        assert (revision.before or "untested") == last_outcomes.get(revision.subject, "untested") and revision.why
        last_outcomes[revision.subject] = revision.after
    assert all(
        last_outcomes.get(subject.name, "untested") == get_entry_outcome(entry)
        for subject, entry in current_entries.items()
    )


@given(HISTORIES)
def test_retracted_image_has_no_evidence(runs):
    entries = get_entries(*runs, retracted=[make_retraction(runs, "hair.a1")]).values()
    assert "hair.a1" not in {item.picture.image for entry in entries for item in entry.evidence}


@given(draw_run())
def test_first_run_agrees_with_ledger(drawn):
    only_run = make_run(*drawn[0], judges=drawn[1])
    trials = []
    for trial in only_run.trials:
        votes = [
            qualified.vote for qualified in only_run.qualified_votes if qualified.image_identity == trial.picture.image
        ]
        answers = [vote.answer for vote in votes if vote.is_counted_vote]
        outcome = "boundary" if len(set(answers)) > 1 else answers[0] if len(answers) > 1 else "undecided"
        trials.append(replace(trial, votes=votes, verdict=outcome, unsure=is_unsure_verdict(outcome, votes)))
    run_findings = compute_findings(only_run.elements, trials, set(drawn[1]) - set(LOCAL_JUDGES))
    assert find_ledger_differences(only_run.id, run_findings, get_entries(only_run), is_stale=False) == []


@pytest.mark.parametrize(
    ("flags", "expected_index"),
    [(["", ""], 1), (["screen", ""], 1), (["", "screen"], 0), (["stale", "screen"], 1), (["screen", "stale"], 0)],
)
def test_latest_tolerance_is_current_unless_outranked(flags, expected_index):
    base_tolerance = Tolerance("hair", "hue", 180, 10, 15, "", "", "", "", [], [])
    history = [
        replace(base_tolerance, run=str(index), screen=flag == "screen", stale=flag == "stale")
        for index, flag in enumerate(flags)
    ]
    assert select_current_tolerances(history) == [history[expected_index]]
    assert [tolerance.is_enforceable for tolerance in history] == [not flag for flag in flags]
