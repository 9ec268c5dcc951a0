"""Database work for coroutines: one sync function a transaction, on a small pool of threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from functools import cache, partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, ParamSpec, TypeVar

from django.conf import settings
from django.db import (
    InterfaceError,
    InternalError,
    OperationalError,
    close_old_connections,
    connection,
    transaction,
)

P = ParamSpec("P")
T = TypeVar("T")

#: The database is unreachable, or ended our transaction. Trying again may work.
OUTAGES = (OperationalError, InterfaceError, InternalError)

# Taking a connection from the pool costs as much as a short job, so a thread holds it this long for reuse.
LINGER_SECONDS = 0.05

_jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()


async def run(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    _start_threads()
    outcome: Future[T] = Future()
    _jobs.put((partial(function, *args, **kwargs), outcome))
    return await asyncio.wrap_future(outcome)


async def atomically(function: Callable[[], T]) -> T:
    return await run(transaction.atomic(function))


def with_connection(job: Callable[[], T]) -> T:
    """Outside a request, nothing else returns a thread's connection to the pool or replaces a broken one."""
    try:
        return job()
    finally:
        close_old_connections()


def as_tool(job: Callable[[], T]) -> T:
    """Run an app's sync code. It may be slow, so it must not keep a connection that turns and pages need."""
    with getattr(connection, "sharing", nullcontext)():  # SQLite has no pool
        return with_connection(job)


@cache
def _start_threads() -> None:
    for number in range(settings.AGENTSITE_DATABASE_THREADS):
        Thread(target=_serve, name=f"database_{number}", daemon=True).start()


def _serve() -> None:
    while True:
        with suppress(Exception):  # no job came, or the connection was too broken to close
            with_connection(_work_while_busy)


def _work_while_busy() -> None:
    _work(*_jobs.get())
    while not connection.errors_occurred:
        _work(*_jobs.get(timeout=LINGER_SECONDS))


def _work(job: Callable[[], T], outcome: Future[T]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(error)
