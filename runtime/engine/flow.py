"""How control leaves an agent early, and how concurrent work is gathered."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from runtime.events import Signal

T = TypeVar("T")


class Unwind(BaseException):
    """Not an Exception, so that an agent's or a tool's `except Exception` lets it pass."""


class Aborted(Unwind):
    """A commit failed. What is in memory is void, and nothing more may be written."""


class Halted(Unwind):
    """A cancel has reached its safe point."""


class Interrupted(Unwind):
    """Something waits for a person."""


class Signalled(Unwind):
    """An agent asked to exit, escalate or break the loop."""

    def __init__(self, signal: Signal) -> None:
        self.signal = signal


async def gather(jobs: Sequence[Coroutine[Any, Any, object]]) -> None:
    """Run jobs concurrently. One that fails cancels the rest; one that only unwinds lets them finish."""
    if len(jobs) == 1:
        await jobs[0]
        return
    tasks = [asyncio.create_task(job) for job in jobs]
    running = set(tasks)
    try:
        while running:
            done, running = await asyncio.wait(running, return_when=asyncio.FIRST_EXCEPTION)
            for task in done:
                if (error := task.exception()) and not isinstance(error, Halted | Interrupted | Signalled):
                    raise error
    finally:
        for task in running:
            task.cancel()
        await wait_shielded(tasks)
    if unwinds := [error for task in tasks if (error := task.exception())]:
        raise min(unwinds, key=_precedence)


def _precedence(unwind: BaseException) -> int:
    kind = unwind.signal if isinstance(unwind, Signalled) else type(unwind)
    return [Halted, Interrupted, "exit", "escalate", "break_loop"].index(kind)


async def wait_shielded(tasks: Iterable[asyncio.Future[Any]]) -> None:
    """Wait for tasks even if cancelled meanwhile; the cancellation is raised afterwards."""
    tasks, cancelled = list(tasks), None
    while running := [task for task in tasks if not task.done()]:
        try:
            await asyncio.wait(running)
        except asyncio.CancelledError as error:
            cancelled = error
    for task in tasks:
        if not task.cancelled():
            task.exception()  # seen, so that asyncio does not log it
    if cancelled:
        raise cancelled


async def uninterrupted(job: Coroutine[Any, Any, T]) -> T:
    task = asyncio.create_task(job)
    await wait_shielded([task])
    return task.result()


async def run_with_grace(job: Coroutine[Any, Any, None], *, timeout: float | None, grace: float) -> None:
    """Run a job for up to `timeout` seconds. If cancelled meanwhile, give it `grace` seconds more."""
    task = asyncio.create_task(job)
    try:
        await asyncio.wait([task], timeout=timeout)
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=grace)
        raise
    finally:
        task.cancel()
        await wait_shielded([task])
    if not task.cancelled():
        task.result()
