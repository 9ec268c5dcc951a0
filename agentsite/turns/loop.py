"""The event loop that all turns of this process share. Daphne has another, so a turn cannot delay a page.

A serving process runs it on the main thread, where the watchdog can interrupt code that blocks it.
Any other process starts a thread for it on first use.
"""

import asyncio
import contextvars
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from agentsite.ledger import database
from agentsite.turns import watchdog

T = TypeVar("T")

logger = logging.getLogger(__name__)

DEFAULT_EXECUTOR_THREADS = 1024

_loop: asyncio.AbstractEventLoop | None = None
_on_main_thread = False
_lock = threading.Lock()
_tasks: set[asyncio.Task[Any]] = set()


def use_main_thread() -> None:
    """Call it before any other use. The loop then runs whenever the main thread is in `wait_for`."""
    global _loop, _on_main_thread
    assert _loop is None, "The loop already has a thread."
    _loop, _on_main_thread = _new_loop(), True


def get() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = _new_loop()
            threading.Thread(target=_run_until, args=(_loop, Future()), name="turns", daemon=True).start()
        return _loop


def call(function: Callable[..., object], *args: Any) -> None:
    """Schedule a call on the loop, from any thread. Calls run in order."""
    get().call_soon_threadsafe(function, *args, context=contextvars.Context())


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the loop and return its result. For a thread that is not running an event loop."""
    loop = get()
    outcome = contextvars.Context().run(asyncio.run_coroutine_threadsafe, coroutine, loop)
    if _on_main_thread and threading.current_thread() is threading.main_thread():
        outcome.add_done_callback(lambda _: loop.stop())
        with watchdog.watching(loop):
            _run_until(loop, outcome)
    return outcome.result()


def spawn(coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task on the running loop that belongs to the process, not to the current request or turn."""
    task = asyncio.create_task(coroutine, context=contextvars.Context())
    _tasks.add(task)
    task.add_done_callback(_reap)
    return task


def _reap(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    if not task.cancelled() and (error := task.exception()):
        logger.error("A background task failed.", exc_info=error)


class _DefaultExecutor(ThreadPoolExecutor):
    """For `asyncio.to_thread`. Tools share it with DNS lookups, so hung tools could fill the stock pool."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return super().submit(database.as_tool, partial(fn, *args, **kwargs))


def _new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_task_factory(watchdog.create_task)
    loop.set_default_executor(_DefaultExecutor(DEFAULT_EXECUTOR_THREADS, "asyncio"))
    return loop


def _run_until(loop: asyncio.AbstractEventLoop, outcome: Future[Any]) -> None:
    """SystemExit in any task stops an asyncio loop. Only that task should end, so restart the loop."""
    while not outcome.done():
        try:
            loop.run_forever()
        except watchdog.LoopBlocked:
            pass  # already logged
        except (SystemExit, KeyboardInterrupt) as error:
            source = watchdog.describe_source(error)
            logger.error("%s tried to exit the process. Only its task has ended.", source, exc_info=error)
