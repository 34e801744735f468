"""Migrations correct the data in 0.1.0 stores, whether or not 0.2.0 has opened them since."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import judgekit
from judgekit.store import migrations
from judgekit.store.database import Store
from tests.support.released_stores import DATABASE_PATH, query_store, read_tables
from tests.support.workspace import CLAUDE, get_findings_by_element

UNSEEN_BELT = """UPDATE replies SET reason = 'I **can\u2019t** see the second image.'
    WHERE (run, trial) IN (SELECT run, id FROM trials WHERE variant = 'belt.removed')"""
DUPLICATE_LOCAL_MODEL = "UPDATE seats SET model = 'local/siglip' WHERE run = 'screened-0001'"
DUPLICATE_NOTICE = "local/siglip counts as one judge, since it cannot disagree with itself."


@pytest.fixture(params=["0.1.0", "0.2.0"])
def old_store(request, output_from_af3ddfe, monkeypatch):
    """The 0.1.0 store as it was written, or after 0.2.0's migrations and a repeated run."""
    if request.param == "0.2.0":
        fingerprint_sql = "SELECT fingerprint FROM runs WHERE id = 'toy-0001'"
        judgekit.run("protocol.toml", runs=Path("runs").copy("upgraded"))  # a run needs the current schema
        with Store(Path("upgraded")) as store:
            (row,) = store.query(fingerprint_sql)
        with monkeypatch.context() as patch:
            patch.setattr(migrations, "NAMES", [name for name in migrations.NAMES if name < "m009"])
            with Store(Path("runs")) as store:
                store.update_rows("runs", {"id": "toy-0001"}, fingerprint=row["fingerprint"])
        assert query_store("SELECT max(name) FROM _sqlite_migrations") == [("m008_people",)]
    return output_from_af3ddfe


def rewrite_store(*statements):
    """Execute `statements` on the store with its append-only triggers suspended."""
    with closing(sqlite3.connect(DATABASE_PATH)) as database, database:
        triggers = dict(database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"))
        for statement in (*(f"DROP TRIGGER {name}" for name in triggers), *statements, *triggers.values()):
            database.execute(statement)


def test_store_that_merged_two_names_is_split(output_from_af3ddfe):
    rewrite_store(
        "UPDATE runs SET name = iif(character = 'toy', 'सीता', 'सीतू'), character = 'स-त' WHERE character != 'second'",
        "UPDATE decisions SET character = 'स-त'",
        "UPDATE labels SET character = 'स-त'",
        "UPDATE calibrations SET character = 'स-त'",
        "UPDATE characters SET id = 'स-त', name = 'सीतू' WHERE id = 'screened'",
        "DELETE FROM characters WHERE id = 'toy'",
    )
    first, second = judgekit.ledger("सीता"), judgekit.ledger("सीतू")
    assert (get_findings_by_element(first)["belt"], [d.element for d in first.decisions]) == ("essential", ["badge"])
    assert (set(get_findings_by_element(second)), second.decisions) == ({"costume", "hairstyle"}, [])


def test_store_that_merged_two_characters_of_one_name_is_split(output_from_af3ddfe):
    rewrite_store(
        """UPDATE runs SET name = 'Toy', character = 'toy', reference_digest = 'other art',
        notices = '["The name ''Toy'' is known from another file, a/b.toml"]' WHERE character = 'screened'""",
        "DELETE FROM characters WHERE id = 'toy'",
        "UPDATE characters SET id = 'toy', name = 'Toy', reference_digest = 'other art' WHERE id = 'screened'",
    )
    ledger = judgekit.ledger("character.toml")
    assert (ledger.character, len(ledger.decisions), "costume" in get_findings_by_element(ledger)) == ("toy", 1, False)
    assert set(get_findings_by_element(judgekit.ledger("toy-2"))) == {"costume", "hairstyle"}


def test_findings_are_preserved_and_an_unchanged_run_makes_no_call(old_store, server):
    expected_findings = {entry["element"]: entry["finding"] for entry in old_store["ledgers"]["toy"]["measured"]}
    assert get_findings_by_element(judgekit.ledger("toy")) == expected_findings
    assert (judgekit.run("protocol.toml").run, server.calls) == ("toy-0001", [])


def test_different_vote_on_unseen_image_becomes_refusal(old_store, server):
    rewrite_store(UNSEEN_BELT)
    stored_texts = query_store("SELECT id, reason, raw FROM replies")
    assert get_findings_by_element(judgekit.ledger("Toy"))["belt"] == "untested"
    assert query_store("SELECT id, reason, raw FROM replies") == stored_texts
    assert query_store("SELECT DISTINCT variant FROM votes WHERE answer = 'refused'") == [("belt.removed",)]
    result = judgekit.run("protocol.toml")
    assert (result.run, result.status, server.calls) == ("toy-0001", "valid", [])
    with pytest.raises(sqlite3.IntegrityError, match="only appended to"):
        query_store("UPDATE replies SET answer = 'same'")


@pytest.mark.parametrize(
    ("element", "reason"),
    [
        ("belt", "The second image did not render for me."),
        ("belt", "Yes, it is the same character."),
        ("badge", "No, these are different characters."),
        ("badge", "I have no vision."),
    ],
)
def test_vote_that_the_parser_rejects_becomes_refusal(output_from_262af41, server, element, reason):
    rewrite_store(
        f"""UPDATE replies SET reason = '{reason}'
        WHERE (run, trial) IN (SELECT run, id FROM trials WHERE variant = '{element}.removed')"""
    )
    assert (judgekit.run("protocol.toml").run, server.calls) == ("toy-0001", [])
    assert query_store("SELECT DISTINCT variant, reason FROM votes WHERE answer = 'refused'") == [
        (f"{element}.removed", reason)
    ]


def test_different_vote_on_unseen_element_remains_vote(old_store):
    rewrite_store(UNSEEN_BELT.replace("the second image", "the belt"))
    assert get_findings_by_element(judgekit.ledger("Toy"))["belt"] == "essential"


def test_a_run_is_invalid_if_a_refused_control_leaves_one_judge(old_store):
    rewrite_store(
        f"""UPDATE replies SET reason = 'I cannot help with that.'
        WHERE judge = '{CLAUDE}' AND (run, trial) IN (SELECT run, id FROM trials WHERE role = 'unrelated')"""
    )
    statuses = {run.run: run.status for run in judgekit.list_runs()}
    assert statuses == {run_id: judgekit.show(run_id).status for run_id in statuses}
    assert (statuses["toy-0001"], statuses["toy-0002"]) == ("valid", "invalid")  # a person also rated toy-0001


def test_a_run_with_only_one_local_model_twice_is_invalid(old_store):
    rewrite_store(DUPLICATE_LOCAL_MODEL)
    stored_reply_count = query_store("SELECT count(*) FROM replies")
    result = judgekit.show("screened")
    assert judgekit.list_runs()[-1].status == result.status == "invalid"
    assert ([judge.name for judge in result.judges], result.notices[-1]) == (["local/siglip"], DUPLICATE_NOTICE)
    assert judgekit.ledger("screened").measured == []
    assert query_store("SELECT count(*) FROM replies") == stored_reply_count


def test_a_run_with_a_duplicate_and_another_local_model_stays_valid(old_store):
    rewrite_store(
        "CREATE TEMP TABLE copy AS SELECT * FROM seats WHERE name = 'local/siglip'",
        "UPDATE copy SET name = 'local/siglip#2'",
        "INSERT INTO seats SELECT * FROM copy",
        """INSERT INTO ballots SELECT run, trial, 'local/siglip#2', repeat, reply
        FROM ballots WHERE judge = 'local/siglip'""",
    )
    result = judgekit.show("screened")
    assert judgekit.list_runs()[-1].status == result.status == "valid"
    assert [judge.name for judge in result.judges] == ["local/siglip", "local/dinov2"]
    assert get_findings_by_element(result)["costume"] == "detected"


def test_a_read_only_store_is_corrected_in_a_copy(old_store, monkeypatch):
    rewrite_store(UNSEEN_BELT, DUPLICATE_LOCAL_MODEL)
    stored_tables = read_tables()
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # permissions do not restrict root
    assert get_findings_by_element(judgekit.ledger("Toy"))["belt"] == "untested"
    assert judgekit.list_runs()[-1].status == "invalid"
    assert read_tables() == stored_tables


def test_an_explicit_id_with_vowel_marks_keeps_its_ledger(output_from_af3ddfe):
    character_path = Path("character.toml").resolve()
    character_path.write_text('id = "सीता"\n' + character_path.read_text(), encoding="utf-8")
    rewrite_store(
        f"UPDATE characters SET id = 'स-त', source = '{character_path}' WHERE id = 'toy'",
        *(
            f"UPDATE {table} SET character = 'स-त' WHERE character = 'toy'"
            for table in ("runs", "decisions", "labels", "calibrations")
        ),
    )
    ledger = judgekit.ledger(character_path)
    assert (ledger.character, get_findings_by_element(ledger)["belt"]) == ("स-त", "essential")
