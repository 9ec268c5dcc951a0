"""Database work for coroutines: one sync function a transaction, on a small pool of threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from django.conf import settings
from django.db import InterfaceError, InternalError, OperationalError, close_old_connections, transaction

P = ParamSpec("P")
T = TypeVar("T")

#: The database is away, or ended our transaction. Trying again may work.
OUTAGES = (OperationalError, InterfaceError, InternalError)

_threads = ThreadPoolExecutor(settings.AGENTSITE_DATABASE_THREADS, thread_name_prefix="database")


async def run(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    job = partial(function, *args, **kwargs)
    return await asyncio.get_running_loop().run_in_executor(_threads, with_connection, job)


def with_connection(job: Callable[[], T]) -> T:
    """Outside a request, nothing else returns a thread's connection to the pool or replaces a broken one."""
    try:
        return job()
    finally:
        close_old_connections()


async def atomically(function: Callable[[], T]) -> T:
    return await run(transaction.atomic(function))
