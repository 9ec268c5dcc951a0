"""The threads that run sync tools, predicates, instruction functions and hooks."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

logger = logging.getLogger("runtime")

MAX_WAIT_SECONDS = 0.2
IDLE_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class _Job:
    function: Callable[[], Any]
    future: Future[Any]
    overdue_at: float

    def run(self) -> None:
        if self.future.set_running_or_notify_cancel():
            try:
                self.future.set_result(self.function())
            except BaseException as error:
                self.future.set_exception(error)


class ElasticThreadPool(Executor):
    """A pool that slow or hung jobs cannot use up.

    It starts up to `size` threads as they are needed. Beyond that, a job waits `max_wait` seconds for a free
    thread and then gets a new one. Idle threads end, and none of them delays the exit of the process.
    """

    def __init__(self, size: int, *, max_wait: float = MAX_WAIT_SECONDS) -> None:
        self._size = size
        self._max_wait = max_wait
        self._queue: deque[_Job] = deque()
        self._queued = threading.Condition()  # guards every field
        self._threads = 0
        self._idle = 0
        self._growing = False

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        job = _Job(partial(fn, *args, **kwargs), Future(), time.monotonic() + self._max_wait)
        with self._queued:
            if self._idle <= len(self._queue):  # no idle thread is left for this job
                if self._threads < self._size:
                    self._start_thread(job)
                    return job.future
                if not self._growing:
                    threading.Thread(target=self._grow, name="tool-pool", daemon=True).start()
                    self._growing = True
            self._queue.append(job)
            self._queued.notify()
        return job.future

    def _start_thread(self, first: _Job) -> None:
        # In a list that the thread empties, or its arguments would keep the job's result alive.
        threading.Thread(target=self._work, args=([first],), name="tool", daemon=True).start()
        self._threads += 1

    def _work(self, jobs: list[_Job]) -> None:
        while jobs:
            jobs.pop().run()
            with self._queued:
                self._idle += 1
                if self._queued.wait_for(lambda: self._queue, IDLE_SECONDS):
                    jobs.append(self._queue.popleft())
                else:
                    self._threads -= 1
                self._idle -= 1

    def _grow(self) -> None:
        """Give each overdue job a thread, until the queue is empty."""
        while True:
            with self._queued:
                if not self._queue:
                    self._growing = False
                    return
                wait = self._queue[0].overdue_at - time.monotonic()
                if wait <= 0:
                    try:
                        self._start_thread(self._queue[0])
                        self._queue.popleft()
                    except RuntimeError as error:  # the operating system's limit
                        logger.warning("A job waits, with %d threads running: %s", self._threads, error)
                        wait = 1
            time.sleep(max(wait, 0))


TOOL_THREADS = ElasticThreadPool(32)
