import json
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import judgekit
from judgekit.api.rating import create_run_rating_app
from judgekit.report.loopback_server import serve_app
from judgekit.report.rating import Rating
from judgekit.store.database import Store
from judgekit.workflows.rate import RaterSession
from tests.support import synthetic_character
from tests.support.raters import rate_run
from tests.support.serving import send_http_request, serve_in_thread
from tests.support.workspace import ELEMENTS_TOML, GPT, get_findings_by_element, get_variant_trial


def build_correct_answers(result, different_variants=()):
    return {
        trial.id: "different" if trial.role == "unrelated" or trial.variant in different_variants else "same"
        for trial in result.trials
    }


def submit_answers(name, answers, knew_character=False, unsure=()):
    judgekit.export_rating("page.html", name=name)
    with Store(Path("runs")) as store:
        token = RaterSession(store, None, name).get_form().token
    assert token in Path("page.html").read_text(encoding="utf-8")
    Path("answers.json").write_text(
        json.dumps({"token": token, "knew_character": knew_character, "answers": answers, "unsure": unsure})
    )
    return judgekit.import_rating("answers.json")


def test_run_is_incomplete_until_human_judge_answers(workspace):
    workspace.write_protocol(judges=(GPT, "human/Ada"))
    waiting = workspace.invoke_cli("run", "protocol.toml")
    assert waiting.exit_code == 4 and "--as Ada" in waiting.stdout
    result = submit_answers("ada", build_correct_answers(judgekit.show(), ["belt.removed"]), knew_character=True)
    assert (result.status, result.judges[1].knew_character) == ("valid", True)
    assert get_findings_by_element(judgekit.ledger("Toy")) == {
        "belt": "boundary",
        "badge": "droppable",
        "hair_color": "tolerant",
    }
    assert workspace.run_protocol().run == result.run

    workspace.write_character(ELEMENTS_TOML + '[elements.boots]\nlayers = ["boots"]')
    assert workspace.run_protocol().judges[1].reused_votes == 3


def test_rater_joins_finished_run_and_earlier_findings_stay_in_history(workspace):
    first = workspace.run_protocol()
    judgekit.export_rating("unanswered.html", name="Bo")
    assert judgekit.show().status == "valid"
    assert submit_answers("Ada", build_correct_answers(first, ["belt.removed"])).run == first.run
    ledger = judgekit.ledger("Toy")
    assert [finding.finding for finding in ledger.measured_history if finding.element == "belt"] == [
        "droppable",
        "boundary",
    ]
    assert get_findings_by_element(ledger)["belt"] == "boundary"
    judgekit.import_rating("answers.json")
    assert judgekit.ledger("Toy") == ledger


@pytest.mark.slow
def test_rater_who_fails_control_is_listed_but_not_counted(workspace):
    workspace.write_protocol(judges=(GPT, "human/Ada"))
    result = submit_answers("Ada", dict.fromkeys(build_correct_answers(workspace.run_protocol()), "same"))
    assert result.status == "invalid" and not get_variant_trial(result, "belt.removed").votes[1].counted
    assert workspace.run_protocol().judges[1].reused_votes == 0


def test_undo_withdraws_answer_and_unfinished_rater_changes_no_finding(workspace):
    first = workspace.run_protocol()
    with Store(Path("runs")) as store:
        session = RaterSession(store, None, "Ada")
        for trial, answer in build_correct_answers(first).items():
            if trial != get_variant_trial(first, "badge.removed").id:
                session.record_answer(trial, Rating(answer))
        session.record_answer(get_variant_trial(first, "belt.removed").id, None)
        partial_result = session.finish_rating()
        assert (partial_result.measured, partial_result.notices) == (
            first.measured,
            ["human/Ada counts after rating 2 more."],
        )
        assert len(judgekit.ledger("Toy").measured_history) == 3
        form = RaterSession(store, None, "Ada").get_form()
        assert set(form.candidates) - set(form.answers) == {
            get_variant_trial(first, variant).id for variant in ("belt.removed", "badge.removed")
        }


@pytest.mark.slow
def test_import_rejects_other_rater_or_store(workspace):
    submit_answers("Ada", build_correct_answers(workspace.run_protocol()))
    with pytest.raises(judgekit.InputError, match="holds the answers of human/Ada"):
        judgekit.import_rating("answers.json", name="Bo")
    workspace.run_protocol(runs="elsewhere")
    with pytest.raises(judgekit.InputError, match="answers no page"):
        judgekit.import_rating("answers.json", runs="elsewhere")


def get_rater_answers(result, name):
    return {
        trial.variant: vote.answer for trial in result.trials for vote in trial.votes if vote.judge == f"human/{name}"
    }


@pytest.mark.slow
def test_corrected_and_unsure_answers_update_findings(workspace):
    first = workspace.run_protocol()
    submit_answers("Ada", build_correct_answers(first, ["belt.removed"]))
    submit_answers("Ada", build_correct_answers(first), unsure=[get_variant_trial(first, "badge.removed").id])
    assert get_findings_by_element(judgekit.ledger("Toy")) == {
        "belt": "droppable",
        "badge": "boundary",
        "hair_color": "tolerant",
    }
    assert "human/Ada: same, unsure" in workspace.invoke_cli("show").stdout
    assert "Same, unsure" in Path(first.report).read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("undone_variants", "expected_variants"), [(["belt.removed"], {"badge.removed"}), (None, set())]
)
def test_import_withdraws_undone_answers(workspace, undone_variants, expected_variants):
    first, omitted_variants = workspace.run_protocol(), {"belt.removed", "badge.removed"}
    submit_answers("Ada", build_correct_answers(first, omitted_variants))
    document = json.loads(Path("answers.json").read_text())
    for variant in omitted_variants:
        del document["answers"][get_variant_trial(first, variant).id]
    if undone_variants:
        document["undone"] = [get_variant_trial(first, variant).id for variant in undone_variants]
    Path("answers.json").write_text(json.dumps(document))
    assert "This file undoes what human/Ada" in workspace.invoke_cli("rate", "--import", "answers.json").stderr
    assert get_rater_answers(judgekit.show(), "Ada").keys() & omitted_variants == expected_variants
    assert get_findings_by_element(judgekit.ledger("Toy"))["belt"] == "droppable"


@pytest.mark.slow
def test_sealed_answers_cannot_be_corrected_or_replaced_by_rename(workspace):
    first = workspace.run_protocol()
    submit_answers("Ada", dict.fromkeys(build_correct_answers(first), "same"))
    document = json.loads(Path("answers.json").read_text())
    Path("answers.json").write_text(json.dumps(document | {"answers": build_correct_answers(first)}))
    assert "those answers stand" in workspace.invoke_cli("rate", "--import", "answers.json").stderr
    Path("answers.json").write_text(json.dumps(document | {"answers": {}, "undone": list(document["answers"])}))
    assert "those answers stand" in workspace.invoke_cli("rate", "--import", "answers.json").stderr
    assert not judgekit.show().judges[2].qualified
    with Store(Path("runs")) as store, pytest.raises(judgekit.InputError, match="those answers stand"):
        RaterSession(store, None, "Ada").record_answer(get_variant_trial(first, "unrelated").id, None)
    submit_answers("Ada2", build_correct_answers(first))
    assert workspace.invoke_cli("rate", "--rename", "Ada2", "--as", "Ada").exit_code == 2


@pytest.mark.slow
def test_rename_moves_answers_to_correct_rater(workspace):
    workspace.write_protocol(judges=(GPT, "human/Ada"))
    assert (
        submit_answers(
            "Adda", build_correct_answers(workspace.run_protocol(), ["belt.removed"]), knew_character=True
        ).status
        == "incomplete"
    )
    assert "Did you mean 'Adda'" in workspace.invoke_cli("rate", "--rename", "Addda", "--as", "Ada").stderr
    assert workspace.invoke_cli("rate", "--rename", "adda", "--as", "Ada").exit_code == 0
    for result in (judgekit.show(), judgekit.import_rating("answers.json")):
        assert [(judge.name, judge.knew_character) for judge in result.judges] == [(GPT, None), ("human/Ada", True)]
        assert get_rater_answers(result, "Ada")["belt.removed"] == "different"
    (belt,) = (finding for finding in judgekit.ledger("Toy").measured if finding.element == "belt")
    assert {vote.judge for vote in belt.evidence[0].votes} == {GPT, "human/Ada"}


@pytest.mark.slow
def test_new_controls_are_padded_with_answered_trials(workspace):
    workspace.write_protocol(judges=(GPT, "human/Ada"))
    submit_answers("Ada", build_correct_answers(workspace.run_protocol()))
    workspace.save_image("stranger.png", synthetic_character.draw_unrelated_character().rotate(90))
    retry = workspace.run_protocol()
    with Store(Path("runs")) as store:
        form = RaterSession(store, None, "Ada").get_form()
    assert [trial.role for trial in retry.trials if trial.id in form.candidates].count("variant") == 3
    assert get_variant_trial(retry, "unrelated").id in form.candidates and not form.answers


@pytest.mark.slow
def test_additional_controls_apply_only_to_rater_who_failed(workspace):
    workspace.write_protocol(judges=(GPT, "human/Ada"))
    submit_answers("Ada", dict.fromkeys(build_correct_answers(workspace.run_protocol()), "same"))
    workspace.run_protocol()
    with Store(Path("runs")) as store:
        assert [len(RaterSession(store, None, name).get_form().candidates) for name in ("Ada", "Bo")] == [6, 5]


def test_rating_app_can_be_mounted_for_any_run_and_name(workspace):
    workspace.write_protocol(judges=(GPT, "human/Ada Lee"))
    waiting = workspace.run_protocol()
    app = Starlette(routes=[Mount("/rate/{run}/{name}", create_run_rating_app(return_url="../../../"))])
    with serve_in_thread(lambda on_ready: serve_app(app, on_ready)) as url:
        page = f"rate/{waiting.run}/Ada%20Lee/"
        assert send_http_request(url, "rate/nothing/Ada/").status == 400
        for trial, answer in build_correct_answers(waiting).items():
            send_http_request(
                url, f"{page}answer", json.dumps({"id": trial, "was": None, "rating": {"answer": answer}})
            )
        assert json.loads(send_http_request(url, f"{page}finish", "").body) == {"next": "../../../"}
        assert send_http_request(url, page).status == 200
    assert judgekit.list_runs()[0].status == "valid"


def test_undo_after_finishing_keeps_other_answers(workspace):
    result = workspace.run_protocol()
    rate_run("ann", inverted_variants=["belt.removed", "badge.removed"])
    with Store(Path("runs")) as store:
        session = RaterSession(store, None, "ann")
        for variant in ("badge.removed", "unrelated"):
            session.record_answer(get_variant_trial(result, variant).id, None)
        assert session.finish_rating().status == "valid"
    assert get_findings_by_element(judgekit.ledger("Toy")) == {
        "belt": "boundary",
        "badge": "droppable",
        "hair_color": "tolerant",
    }
