"""Calls users' functions, which may be sync or async."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from runtime.threads import TOOL_THREADS

T = TypeVar("T")

#: The threads of the turn that this code runs in. Outside a turn it is None.
turn_executor: contextvars.ContextVar[Executor | None] = contextvars.ContextVar("executor", default=None)


#: The thread of each turn that is running in this process.
turn_threads: dict[object, int] = {}


def may_be_in_turn() -> bool:
    """A thread that a tool starts does not inherit its context, so any other thread may be a turn's."""
    if turn_executor.get():
        return True
    event_loops = {threading.main_thread().ident, *list(turn_threads.values())}
    return bool(turn_threads) and threading.get_ident() not in event_loops


@contextmanager
def setting(variable: contextvars.ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A sync function runs on a thread, where it may block and use the ORM."""
    if is_async(function):
        return await function(*args, **kwargs)
    return await resolved(await asyncio.wrap_future(submit(partial(function, *args, **kwargs))))


def submit(function: Callable[[], T]) -> Future[T]:
    def job() -> T:
        try:
            return function()
        except (StopIteration, SystemExit) as error:  # neither can cross into a coroutine
            raise RuntimeError(repr(error)) from error

    return (turn_executor.get() or TOOL_THREADS).submit(contextvars.copy_context().run, job)


def from_any_thread(function: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
    """An async function of the running loop, which sync code on another thread calls with no `await`."""
    loop, thread = asyncio.get_running_loop(), threading.get_ident()

    def call_on_loop(*args: Any) -> Any:
        if threading.get_ident() == thread:
            return function(*args)
        return asyncio.run_coroutine_threadsafe(function(*args), loop).result()

    return call_on_loop


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def resolved(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
