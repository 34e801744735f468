"""An undo withdraws a vote from the current ledger, and only ever appends to the ledger's history."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import judgekit
from judgekit.report.rating import Rating
from judgekit.store.database import Store
from judgekit.workflows.rate import RaterSession
from tests.support.raters import rate_run
from tests.support.workspace import CLAUDE, ELEMENTS_TOML, GPT, get_findings_by_element, get_variant_trial


def record_answer(trial, answer, run_id=None):
    with Store(Path("runs")) as store:
        RaterSession(store, run_id, "Ada").record_answer(trial.id, answer and Rating(answer))


def list_rater_answers(ledger):
    return {
        item.variant: vote.answer
        for finding in ledger.measured
        for item in finding.evidence
        for vote in item.votes
        if vote.judge == "human/Ada"
    }


@pytest.mark.slow
@pytest.mark.parametrize("judges", [(GPT, CLAUDE), (GPT, "human/Ada"), (GPT, CLAUDE, "human/Ada")])
def test_random_undos_and_corrections_only_append_to_history(workspace, judges):
    workspace.write_protocol(judges=judges)
    trials, generator = workspace.run_protocol().trials, random.Random(1)
    rate_run("Ada", inverted_variants=["belt.removed"])
    ledger = judgekit.ledger("Toy")
    expected_answers = list_rater_answers(ledger)
    for trial in generator.choices(trials, k=25):
        correct_answer = "different" if trial.role == "unrelated" else "same"
        answer = generator.choice(
            [None, generator.choice(["same", "different"]) if trial.is_tested else correct_answer]
        )
        record_answer(trial, answer)
        if trial.is_tested:
            expected_answers[trial.variant] = answer
        previous_revisions, ledger = ledger.revisions, judgekit.ledger("Toy")
        assert ledger.revisions[: len(previous_revisions)] == previous_revisions
        assert list_rater_answers(ledger) == {variant: value for variant, value in expected_answers.items() if value}
    assert not ledger.retractions


def test_history_explains_undo(workspace):
    belt = get_variant_trial(workspace.run_protocol(), "belt.removed")
    rate_run("Ada", inverted_variants=["belt.removed"])
    record_answer(belt, None)
    revisions = [revision for revision in judgekit.ledger("Toy").revisions if revision.subject == "belt"]
    assert [revision.after for revision in revisions] == ["droppable", "boundary", "droppable"]
    assert revisions[-1].judges == ["human/Ada"] and "The answer was undone." in revisions[-1].why


@pytest.mark.slow
def test_undone_answer_does_not_count_through_run_that_reused_it(workspace):
    workspace.write_protocol(judges=(GPT, CLAUDE, "human/Ada"))
    first = workspace.run_protocol()
    rate_run("Ada", inverted_variants=["belt.removed"])
    workspace.write_character(ELEMENTS_TOML + '[elements.boots]\nlayers = ["boots"]')
    for trial in workspace.run_protocol().trials:
        if all(vote.judge != "human/Ada" for vote in trial.votes):
            record_answer(trial, "different" if trial.role == "unrelated" else "same")
    assert judgekit.show().status == "valid"
    assert get_findings_by_element(judgekit.ledger("Toy"))["belt"] == "boundary"
    record_answer(get_variant_trial(first, "belt.removed"), None, first.run)
    assert get_findings_by_element(judgekit.ledger("Toy"))["belt"] == "droppable"


def test_undo_pending_in_released_store_is_withdrawn_and_stays_in_history(output_from_af3ddfe):
    with closing(sqlite3.connect("runs/judgekit.db")) as database, database:
        database.execute("UPDATE ballots SET reply = NULL WHERE judge = 'human/ann'")
    revisions = [revision for revision in judgekit.ledger("Toy").revisions if revision.subject == "hairstyle"]
    assert [revision.after for revision in revisions][-2:] == ["boundary", "droppable"]
    assert "The answer was undone." in revisions[-1].why
