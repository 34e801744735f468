"""Helpers for thread pools, concurrent coroutines, file locks, and calling async code synchronously."""

import asyncio
import os
import sys
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from filelock import AsyncFileLock, Timeout

WORKER_COUNT = min(os.process_cpu_count() or 1, 8)
_HEARTBEAT_INTERVAL_SECONDS = 0.2
_WORKER_NICENESS = 10


def _lower_thread_priority() -> None:
    """Let the event loop preempt image work, so that a free connection does not wait for a core."""
    if sys.platform == "linux":  # elsewhere, niceness applies to the whole process
        os.nice(_WORKER_NICENESS)


_executor = ThreadPoolExecutor(WORKER_COUNT, "images", initializer=_lower_thread_priority)


async def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return `function` applied to each of `items` on the shared thread pool, in input order."""
    return [result async for result in map_in_order(function, items)]


async def map_in_order[T, R](function: Callable[[T], R], items: Iterable[T]) -> AsyncGenerator[R]:
    """Yield `function` applied to each of `items` on the shared thread pool, in input order.

    Closing the generator cancels the pending calls and waits for the running ones.
    """
    futures = deque(_executor.submit(function, item) for item in items)
    try:
        while futures:
            yield await asyncio.wrap_future(futures[0])
            futures.popleft()
    finally:
        wait([future for future in futures if not future.cancel()])


async def run_with_heartbeat[T](coroutine: Coroutine[Any, Any, T], on_heartbeat: Callable[[], None]) -> T:
    """Await `coroutine`, calling `on_heartbeat` periodically. An exception from it cancels the coroutine."""
    task = asyncio.ensure_future(coroutine)
    try:
        while not (await asyncio.wait([task], timeout=_HEARTBEAT_INTERVAL_SECONDS))[0]:
            on_heartbeat()
        return task.result()
    finally:
        task.cancel()
        await asyncio.wait([task])


async def gather_tasks[T](coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run `coroutines` concurrently. The first exception cancels the others and is raised without a group."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
    except BaseExceptionGroup as error_group:
        raise error_group.exceptions[0] from None
    return [task.result() for task in tasks]


@asynccontextmanager
async def acquire_file_lock(lock_path: Path, on_wait: Callable[[], None]) -> AsyncIterator[bool]:
    """Hold an inter-process lock, and yield whether it had to be waited for, in which case `on_wait` is called.

    The operating system releases the lock of a killed process.
    """
    lock, waited = AsyncFileLock(lock_path, run_in_executor=False), False
    try:
        await lock.acquire(timeout=0)
    except Timeout:
        on_wait()
        waited = True
        await lock.acquire()
    try:
        yield waited
    finally:
        await lock.release()


def run_sync[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` to completion from synchronous code, even if this thread has a running event loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_new_thread(coroutine)
    return asyncio.run(coroutine)


def _run_in_new_thread[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on a new event loop, since a running one (as in a notebook) is not reentrant."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    try:
        with ThreadPoolExecutor(1) as executor:
            try:
                return executor.submit(loop.run_until_complete, task).result()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)
                raise
    finally:
        loop.close()
