"""With many supplied images, requests are sent before all the images are decoded."""

import logging
import threading
from collections import Counter
from pathlib import Path

import pytest

import judgekit
from judgekit.engine import blinded_image_cache
from judgekit.engine.duplicate_validation import DuplicateValidator
from judgekit.engine.trial_builder import MIN_DEFERRED_TRIALS
from tests.support import synthetic_character

pytestmark = pytest.mark.slow

VARIANT_COUNT = MIN_DEFERRED_TRIALS + 2
FAILURE_COUNT, SAMPLE_SIZE = len(range(0, VARIANT_COUNT, 4)), 2


@pytest.fixture
def workspace(workspace):
    workspace.write_numbered_variants(VARIANT_COUNT)
    workspace.set_judge_rule(lambda features, call: "different" if features.marker_index % 4 == 0 else "same")
    return workspace


def summarize_result(result):
    return result.run, result.status, [(t.id, t.variant, t.verdict, t.picture.image, t.drift) for t in result.trials]


def count_expected_calls(result):
    """Return the calls that `result` needs: one for each reply on a variant, and the controls three times."""
    reply_counts = Counter(len(trial.replies) for trial in result.trials if trial.is_tested)
    assert set(reply_counts) == {2, 4} and FAILURE_COUNT <= reply_counts[4] <= FAILURE_COUNT + SAMPLE_SIZE
    return 2 * (VARIANT_COUNT + reply_counts[4] + 3 * 2)


def block_decode_until_first_vote(workspace, monkeypatch, file_name):
    """Make the decoding of `file_name` wait until a variant has been voted on."""
    voted, decode_image_file, decide_response = (
        threading.Event(),
        blinded_image_cache.decode_image_file,
        workspace.server.decide_response,
    )

    def record_vote(call):
        if not synthetic_character.is_control_call(call):
            voted.set()
        return decide_response(call)

    def decode_after_vote(data, path):
        assert Path(path).name != file_name or voted.wait(30)
        return decode_image_file(data, path)

    workspace.server.decide_response = record_vote
    monkeypatch.setattr(blinded_image_cache, "decode_image_file", decode_after_vote)


def get_source_name(trial):
    return trial.picture.source


def test_votes_precede_last_decode_and_match_batched_result(workspace, monkeypatch):
    batched = workspace.run_protocol(runs="batched", batch=True)
    workspace.pop_calls()
    block_decode_until_first_vote(
        workspace, monkeypatch, [get_source_name(t) for t in batched.trials if t.is_tested][-1]
    )
    assert summarize_result(workspace.run_protocol()) == summarize_result(batched)
    assert len(workspace.pop_calls()) == count_expected_calls(batched)
    assert (summarize_result(workspace.run_protocol()), workspace.server.calls) == (summarize_result(batched), [])


def test_invalid_image_aborts_dispatch_and_preserves_votes(workspace, monkeypatch):
    paths = [
        Path("art", get_source_name(trial))
        for trial in workspace.run_protocol(runs="baseline").trials
        if trial.is_tested
    ]
    truncated, unchanged = paths[10], paths[-1]
    originals = {path: path.read_bytes() for path in (truncated, unchanged)}
    truncated.write_bytes(originals[truncated][:-300])
    workspace.save_image(unchanged, synthetic_character.draw_figure(), compress_level=1)
    workspace.pop_calls()
    block_decode_until_first_vote(workspace, monkeypatch, truncated.name)
    cli_result = workspace.invoke_cli("run", "protocol.toml")
    assert cli_result.exit_code == 2 and truncated.name in cli_result.stderr and unchanged.name in cli_result.stderr
    paid_vote_count = sum(not synthetic_character.is_control_call(call) for call in workspace.pop_calls())
    assert 0 < paid_vote_count <= 20
    for path, data in originals.items():
        path.write_bytes(data)
    result = workspace.run_protocol()
    assert result.status == "valid"
    assert len(workspace.server.calls) == count_expected_calls(result) - paid_vote_count


def test_invalid_header_sends_no_request_and_every_invalid_image_is_reported(workspace):
    Path("art/3.png").write_text("not a picture")
    workspace.save_image("art/7.png", synthetic_character.draw_figure(), compress_level=1)
    message = workspace.get_input_errors()
    assert "3.png" in message and "7.png" in message


def test_duplicate_of_reference_does_not_hide_truncated_image(workspace):
    Path("art/20.png").write_bytes(Path("art/20.png").read_bytes()[:400])
    Path("front.png").copy("art/5.png")
    message = workspace.get_input_errors()
    assert "20.png" in message and "5.png" in message


def test_plan_validates_every_image(workspace):
    workspace.save_image("art/7.png", synthetic_character.draw_figure(), compress_level=1)
    assert "7.png" in workspace.get_input_errors(judgekit.plan)


def test_exception_from_heartbeat_preserves_votes(workspace):
    class CancelledRunError(Exception): ...

    class CancellingProgress(judgekit.Progress):
        def pulse(self):
            if len(workspace.server.calls) > 10:
                raise CancelledRunError

    workspace.write_protocol(judge_settings="concurrency = 1")
    workspace.server.delay_seconds = 0.05
    with pytest.raises(CancelledRunError):
        workspace.run_protocol(progress=CancellingProgress())
    workspace.server.delay_seconds = 0
    assert (workspace.run_protocol().run, judgekit.show().status) == ("toy-0001", "valid")
    assert len(workspace.server.calls) <= count_expected_calls(judgekit.show()) + 2


@pytest.mark.parametrize("batch", [False, True])
def test_each_image_is_decoded_once_and_checked_for_duplicates_once(workspace, monkeypatch, batch):
    decode_counts, check_counts = Counter(), Counter()
    decode_image_file, check_duplicate = blinded_image_cache.decode_image_file, DuplicateValidator.check_duplicate

    def count_decode(data, path):
        decode_counts[Path(path).name] += 1
        return decode_image_file(data, path)

    def count_check(validator, pending_trial):
        check_counts[pending_trial.trial_key] += 1
        return check_duplicate(validator, pending_trial)

    monkeypatch.setattr(blinded_image_cache, "decode_image_file", count_decode)
    monkeypatch.setattr(DuplicateValidator, "check_duplicate", count_check)
    variants = [trial for trial in workspace.run_protocol(batch=batch).trials if trial.is_tested]
    assert [decode_counts[get_source_name(trial)] for trial in variants] == [1] * VARIANT_COUNT
    assert list(check_counts.values()) == [1] * (VARIANT_COUNT + 1)  # with the unrelated control


def test_deferred_image_is_repeated_unless_first_vote_is_refused(workspace):
    workspace.write_protocol("repeats = 2")
    workspace.set_judge_rule(lambda features, call: "refused" if features.marker_index % 4 == 0 else "same")
    workspace.run_protocol()
    request_counts = workspace.query_store("SELECT answer, count(*) FROM votes GROUP BY trial, judge, answer")
    assert {count for answer, count in request_counts if answer == "refused"} == {1}
    assert len(workspace.server.calls) == 2 * (2 * VARIANT_COUNT + 2 + 2) - request_counts.count(("refused", 1))


def test_steps_are_logged_at_info_and_requests_at_debug(workspace, caplog):
    with caplog.at_level(logging.DEBUG, "judgekit.engine"):
        workspace.run_protocol()
    records = [(record.levelname, record.getMessage()) for record in caplog.records]
    assert ("INFO", "toy-0001: finished with status valid") in records
    assert [level for level, text in records if text.endswith("sending request")] == ["DEBUG"] * len(
        workspace.server.calls
    )
