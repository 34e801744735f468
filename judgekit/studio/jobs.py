"""Long-running work on a background thread, which continues after the browser tab is closed."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import override

from judgekit.records.progress import Progress


class _JobStoppedError(Exception):
    """Raised inside a job's thread to unwind it after a stop request."""

    pass


class BackgroundJob[T](Progress):
    """Runs `task` on a daemon thread, starting immediately, and records its progress and its result or error."""

    def __init__(self, task: Callable[[Progress], T]) -> None:
        self.result: T | None = None
        self.error: Exception | None = None
        self.is_stopping = False
        self.notes: list[str] = []
        self._lock, self._total_steps, self._completed_steps = threading.Lock(), Counter[str](), Counter[str]()
        self._thread = threading.Thread(target=self._run_task, args=(task,), daemon=True)
        self._thread.start()

    @property
    def is_finished(self) -> bool:
        """Return whether the task has returned, failed or been stopped."""
        return not self._thread.is_alive()

    @property
    def stages(self) -> list[tuple[str, int, int]]:
        """Return (name, completed steps, total steps) for each stage that has steps."""
        with self._lock:
            return [(stage, self._completed_steps[stage], total) for stage, total in self._total_steps.items() if total]

    def request_stop(self) -> None:
        """Make the task stop the next time that it reports progress."""
        self.is_stopping = True

    def wait_until_finished(self, timeout_seconds: float) -> None:
        """Block until the task finishes or the timeout expires."""
        self._thread.join(timeout_seconds)

    @override
    def note(self, text: str) -> None:
        self.notes.append(text)

    @override
    def expect(self, stage: str, steps: int) -> None:
        with self._lock:
            self._total_steps[stage] += steps

    @override
    def advance(self, stage: str) -> None:
        with self._lock:
            self._completed_steps[stage] += 1
        self.pulse()

    @override
    def pulse(self) -> None:
        if self.is_stopping:
            raise _JobStoppedError

    def _run_task(self, task: Callable[[Progress], T]) -> None:
        try:
            self.result = task(self)
        except _JobStoppedError:
            pass
        except Exception as error:  # displayed on the job's page
            self.error = error
