import queue

from judgekit.report.debouncer import Debouncer


def test_flush_runs_latest_uncancelled_callback_of_each_key_once():
    debouncer, calls = Debouncer(delay_seconds=60), []
    for key, value in (("a", 1), ("b", 2), ("a", 3), ("c", 4)):
        debouncer.schedule(key, lambda value=value: calls.append(value))
    debouncer.cancel("c")
    assert calls == []
    debouncer.flush()
    debouncer.flush()
    assert calls == [2, 3]


def test_callback_runs_after_delay():
    calls = queue.Queue()
    Debouncer(delay_seconds=0.01).schedule("a", lambda: calls.put("called"))
    assert calls.get(timeout=20) == "called"
