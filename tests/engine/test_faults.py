"""After any fault, rerunning the command gives the verdicts of an uninterrupted run and a consistent database."""

import os
import random
import shutil
import signal
import time
from collections import Counter

import pytest

import judgekit
from tests.support import synthetic_character
from tests.support.mock_server import TRANSIENT_FAULTS, UNREADABLE_FAULTS
from tests.support.processes import start_run_process, wait_for_exit_code

pytestmark = pytest.mark.slow

VARIANT_COUNT, CONCURRENCY = 12, 2
DISPUTED_COUNT, SAMPLE_SIZE = 5, 1
CONTROL_CALL_COUNT = 2 * 2  # at the start, behind the first votes and at the end; again if a resumed run sends an image
VARIANT_CALL_COUNT = 2 * (VARIANT_COUNT + DISPUTED_COUNT + SAMPLE_SIZE)
CALL_COUNT = VARIANT_CALL_COUNT + 3 * CONTROL_CALL_COUNT
MAX_CALLS_PER_RESUME = 2 * CONCURRENCY + CONTROL_CALL_COUNT


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def summarize_result(result):
    return result.run, result.status, [(t.id, t.variant, t.verdict, [v.answer for v in t.votes]) for t in result.trials]


def answer_by_marker(features, call):
    return (
        "different"
        if features.marker_index % 4 == 0 or (features.marker_index % 5 == 0 and call.api == "messages")
        else "same"
    )


@pytest.fixture
def baseline(workspace):
    workspace.write_numbered_variants(VARIANT_COUNT)
    workspace.write_protocol(judge_settings=f"concurrency = {CONCURRENCY}")
    workspace.set_judge_rule(answer_by_marker)
    result = workspace.run_protocol(runs="baseline")
    assert {trial.verdict for trial in result.trials} == {"same", "different", "boundary"}
    assert len(workspace.pop_calls()) == CALL_COUNT
    return summarize_result(result)


def assert_store_matches_baseline(workspace, baseline):
    assert summarize_result(judgekit.show()) == baseline
    assert (
        workspace.query_store("PRAGMA integrity_check") == [("ok",)]
        and workspace.query_store("PRAGMA foreign_key_check") == []
    )
    assert workspace.query_store(
        """SELECT count(*) FROM replies r JOIN trials t ON (t.run, t.id) = (r.run, r.trial)
        WHERE r.answer IN ('same', 'different') AND t.role = 'variant'"""
    ) == [(VARIANT_CALL_COUNT,)]
    assert workspace.query_store("SELECT count(*) FROM measured") == [(VARIANT_COUNT,)]


def test_run_recovers_from_100_random_kills(workspace, baseline):
    workspace.server.delay_seconds = 0.02
    assert wait_for_exit_code(start_run_process(workspace, "--runs", "warm-up")) == 0
    started = time.monotonic()
    assert wait_for_exit_code(start_run_process(workspace, "--runs", "timed")) == 0
    run_seconds, rng, total_kill_count = time.monotonic() - started, random.Random(5), 0
    while total_kill_count < 100:
        shutil.rmtree("runs", ignore_errors=True)
        workspace.pop_calls()
        kill_count = 0
        while kill_count < 10:
            process = start_run_process(workspace)
            process.join(rng.uniform(0, 0.7 * run_seconds))
            process.kill()
            if wait_for_exit_code(process) == 0:
                break
            assert process.exitcode == -signal.SIGKILL
            kill_count += 1
        assert wait_for_exit_code(start_run_process(workspace)) == 0
        assert_store_matches_baseline(workspace, baseline)
        assert len(workspace.server.calls) <= CALL_COUNT + kill_count * MAX_CALLS_PER_RESUME
        total_kill_count += kill_count


def test_run_resumes_after_sigint(workspace, baseline):
    workspace.server.delay_seconds = 0.1
    process = start_run_process(workspace)
    wait_until(lambda: len(workspace.server.calls) > 8)
    os.kill(process.pid, signal.SIGINT)
    assert (wait_for_exit_code(process), judgekit.show().status) == (130, "incomplete")
    workspace.server.delay_seconds = 0
    workspace.run_protocol()
    assert_store_matches_baseline(workspace, baseline)
    assert len(workspace.server.calls) <= CALL_COUNT + MAX_CALLS_PER_RESUME


@pytest.mark.parametrize("max_file_bytes", [2_000, 400_000, 800_000])
def test_run_resumes_after_full_disk(workspace, baseline, max_file_bytes):
    assert wait_for_exit_code(start_run_process(workspace, max_file_bytes=max_file_bytes)) == 4
    workspace.run_protocol()
    assert_store_matches_baseline(workspace, baseline)
    assert len(workspace.server.calls) <= CALL_COUNT + MAX_CALLS_PER_RESUME


def test_run_completes_when_30_percent_of_calls_fail(workspace, baseline):
    rng, fault_counts, respond_normally = (
        random.Random(2),
        Counter(),
        synthetic_character.make_judge_callback(answer_by_marker),
    )
    all_faults = [*TRANSIENT_FAULTS, *UNREADABLE_FAULTS]

    def respond_with_faults(call):
        if rng.random() >= 0.3:
            return respond_normally(call)
        fault_counts[fault := all_faults[fault_counts.total() % len(all_faults)]] += 1
        return fault

    workspace.server.decide_response = respond_with_faults
    while len(fault_counts) < len(all_faults):
        shutil.rmtree("runs", ignore_errors=True)
        workspace.run_protocol()
        assert_store_matches_baseline(workspace, baseline)


@pytest.mark.parametrize("options", [[], ["--fresh"]])
def test_same_run_started_twice_sends_each_request_once(workspace, baseline, options):
    workspace.server.delay_seconds = 0.25
    assert [
        wait_for_exit_code(process)
        for process in [start_run_process(workspace, *options), start_run_process(workspace, *options)]
    ] == [0, 0]
    assert_store_matches_baseline(workspace, baseline)
    assert len(workspace.server.calls) == CALL_COUNT


def test_two_runs_share_a_store(workspace, baseline):
    workspace.server.delay_seconds = 0.02
    (workspace.directory / "second.toml").write_text(
        (workspace.directory / "character.toml").read_text().replace('"Toy"', '"Two"')
    )
    processes = [
        start_run_process(workspace, "--fresh"),
        start_run_process(workspace, "--fresh", "--character", "second.toml"),
    ]
    assert [wait_for_exit_code(process) for process in processes] == [0, 0]
    assert [summarize_result(judgekit.show(run))[1:] for run in ("toy-0001", "two-0001")] == [baseline[1:]] * 2


def kill_with_outstanding_batches(workspace):
    workspace.server.batches.is_paused = True
    process = start_run_process(workspace, "--batch")
    wait_until(lambda: len(workspace.server.batches.created_batches) == 2)
    process.kill()
    process.join()
    workspace.server.batches.is_paused = False


@pytest.mark.parametrize("resume_with_batch", [True, False])
def test_a_batch_is_collected_after_a_kill_and_never_submitted_twice(workspace, baseline, resume_with_batch):
    kill_with_outstanding_batches(workspace)
    workspace.run_protocol(batch=resume_with_batch)
    assert_store_matches_baseline(workspace, baseline)
    assert (len(workspace.server.batches.created_batches), len(workspace.server.calls)) == (
        4 if resume_with_batch else 2,
        CALL_COUNT,
    )


def test_a_batch_is_not_paid_twice_after_an_edit_to_the_spec(workspace, baseline):
    kill_with_outstanding_batches(workspace)
    with (workspace.directory / "character.toml").open("a") as spec:
        spec.write('elements.e0.description = "reworded"')
    assert summarize_result(workspace.run_protocol(batch=True)) == ("toy-0002", *baseline[1:])
    assert (len(workspace.server.batches.created_batches), len(workspace.server.calls)) == (4, CALL_COUNT + 4)


def test_a_live_resume_collects_the_repeats_in_an_outstanding_batch(workspace):
    workspace.write_numbered_variants(VARIANT_COUNT)
    workspace.write_protocol("repeats = 2")
    kill_with_outstanding_batches(workspace)
    assert workspace.run_protocol().status == "valid"
    assert len(workspace.server.calls) == 2 * (2 * VARIANT_COUNT + 2 + 2)
