"""Deferred callbacks that run once their input has been idle."""

import threading
from collections.abc import Callable, Hashable


class Debouncer:
    """Runs the latest callback for each key on a timer thread, `delay_seconds` after it was scheduled."""

    def __init__(self, delay_seconds: float) -> None:
        self._delay_seconds = delay_seconds
        self._pending: dict[Hashable, tuple[threading.Timer, Callable[[], None]]] = {}
        self._lock = threading.RLock()
        self._callback_lock = threading.Lock()  # held while a callback runs, so that `flush` waits for it

    def schedule(self, key: Hashable, callback: Callable[[], None]) -> None:
        """Schedule `callback`, replacing the pending callback for `key`."""
        timer = threading.Timer(self._delay_seconds, self._run_pending, [key])
        timer.daemon = True
        with self._lock:
            self.cancel(key)
            self._pending[key] = timer, callback
        timer.start()

    def cancel(self, key: Hashable) -> Callable[[], None] | None:
        """Cancel and return the pending callback for `key`, if there is one."""
        with self._lock:
            if key not in self._pending:
                return None
            timer, callback = self._pending.pop(key)
        timer.cancel()
        return callback

    def flush(self) -> None:
        """Run every pending callback now, and wait for one that is running."""
        with self._lock:
            keys = list(self._pending)
        for key in keys:
            self._run_pending(key)
        with self._callback_lock:
            pass

    def _run_pending(self, key: Hashable) -> None:
        with self._callback_lock:
            if callback := self.cancel(key):
                callback()
