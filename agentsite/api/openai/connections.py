"""Whether a request's answer is still owed, and whether a client waits for it.

This is kept in the cache, since a retry may reach another web process. If the cache loses it, the answer
counts as given, and a retry is refused.
"""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.core.cache import cache

from agentsite.turns import loop

REFRESH_SECONDS = 0.5
CONNECTED_SECONDS = 2  # so it expires soon after its web process is killed
OWED_SECONDS = 86_400
POLL_SECONDS = 0.1


def owe_answer(session_id: int) -> None:
    cache.set(_connected_key(session_id), True, CONNECTED_SECONDS)
    cache.set(_owed_key(session_id), True, OWED_SECONDS)


def is_owed(session_id: int) -> bool:
    return cache.has_key(_owed_key(session_id))


def is_connected(session_id: int) -> bool:
    return cache.has_key(_connected_key(session_id))


def claim(session_id: int, retries: int) -> bool:
    """So that identical requests, cut and retried at once, do not all ask for the same answer."""
    return cache.add(f"openai-claimed:{session_id}:{retries}", True, CONNECTED_SECONDS)


@contextmanager
def connected(session_id: int, timeout: timedelta | None = None) -> Iterator[None]:
    """Around a reply, which a disconnect cancels. After `timeout` the client is gone, even behind a proxy."""
    answered: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
    deadline = time.monotonic() + (timeout.total_seconds() if timeout else math.inf)
    loop.spawn(_report(session_id, answered, deadline))
    is_answered = False
    try:
        yield
        is_answered = time.monotonic() < deadline
    finally:
        answered.set_result(is_answered)


async def take_over(session_id: int) -> bool:
    """Become the client of an answer that is owed. We may notice a disconnect after its retry arrives."""
    for _ in range(round((CONNECTED_SECONDS + REFRESH_SECONDS) / POLL_SECONDS)):
        if await asyncio.to_thread(cache.add, _connected_key(session_id), True, CONNECTED_SECONDS):
            return await asyncio.to_thread(is_owed, session_id)
        await asyncio.sleep(POLL_SECONDS)
    return False


async def _report(session_id: int, answered: asyncio.Future[bool], deadline: float) -> None:
    while not answered.done() and time.monotonic() < deadline:
        await asyncio.to_thread(cache.set, _connected_key(session_id), True, CONNECTED_SECONDS)
        await asyncio.wait([answered], timeout=REFRESH_SECONDS)
    if answered.done() and answered.result():
        await asyncio.to_thread(cache.delete, _owed_key(session_id))
    await asyncio.to_thread(cache.delete, _connected_key(session_id))


def _owed_key(session_id: int) -> str:
    return f"openai-owed:{session_id}"


def _connected_key(session_id: int) -> str:
    return f"openai-connected:{session_id}"
