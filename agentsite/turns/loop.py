"""The one event loop of this process: daphne's if it serves the site, else a thread's of its own."""

import asyncio
import contextvars
import logging
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from django.dispatch import receiver

from agentsite import lifecycle

T = TypeVar("T")

logger = logging.getLogger(__name__)

_loop: asyncio.AbstractEventLoop | None = None
_lock = threading.Lock()
_tasks: set[asyncio.Task[Any]] = set()


@receiver(lifecycle.web_started)
def _adopt(loop: asyncio.AbstractEventLoop, **kwargs: Any) -> None:
    global _loop
    _loop = loop


def get() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="turns", daemon=True).start()
        return _loop


def call(function: Callable[..., object], *args: Any) -> None:
    """From any thread, and in order."""
    get().call_soon_threadsafe(function, *args, context=contextvars.Context())


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """From any thread but the loop's."""
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, coroutine, get()).result()


def spawn(coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that belongs to the process, and not to the request or turn that happened to need it."""
    task = asyncio.create_task(coroutine, context=contextvars.Context())
    _tasks.add(task)
    task.add_done_callback(_reap)
    return task


def _reap(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    if not task.cancelled() and (error := task.exception()):
        logger.error("A background task failed.", exc_info=error)
