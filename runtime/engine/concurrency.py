"""Runs the branches of a turn at once. A branch that waits runs again as soon as it has an answer."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from math import inf
from typing import Any, TypeVar

from runtime.engine.cancellation import ControlRequested, Suspended, TurnCancelled, wait_shielded
from runtime.engine.journal import Changes, Journal

T = TypeVar("T")

#: Starts a branch. Calling it again resumes that branch from the journal.
Branch = Callable[[], Coroutine[Any, Any, T]]

_PRECEDENCE = ("exit", "escalate", "break_loop")


async def gather(
    journal: Journal, branches: Sequence[Branch[T]], *, limit: float = inf, max_waiting: float = inf
) -> list[T]:
    """Their results, in order. A branch that fails cancels the rest; one that only unwinds lets them end.

    At most `limit` run at once, and no more start while `max_waiting` of them wait.
    """
    if len(branches) == 1:
        return [await branches[0]()]
    ready = deque(range(len(branches)))
    running: dict[asyncio.Task[T], int] = {}
    results: dict[int, T] = {}
    waiting: dict[int, Suspended] = {}
    controls: list[ControlRequested] = []
    cancelled = False

    def can_start() -> bool:
        return bool(ready) and not cancelled and len(running) < limit and len(waiting) < max_waiting

    try:
        while running or can_start():
            while can_start():
                index = ready.popleft()
                running[asyncio.create_task(branches[index]())] = index
            news: list[asyncio.Future[Any]] = [*running, journal.next_answer()]
            await asyncio.wait(news, return_when=asyncio.FIRST_COMPLETED)
            waited = len(waiting)
            for task in [task for task in running if task.done()]:
                index = running.pop(task)
                try:
                    results[index] = task.result()
                except Suspended as suspended:
                    waiting[index] = suspended
                except ControlRequested as control:
                    controls.append(control)
                except TurnCancelled:
                    cancelled = True
            if len(waiting) > waited and (running or can_start()):
                await journal.commit(Changes())  # so that people can answer while the others run
            for index in [index for index in waiting if not journal.still_waits(waiting[index])]:
                del waiting[index]
                ready.appendleft(index)
    finally:
        for task in running:
            task.cancel()
        await wait_shielded(running)
    if cancelled:
        raise TurnCancelled
    if waiting:
        raise Suspended(each for suspended in waiting.values() for each in suspended.interrupt_ids)
    if controls:
        raise min(controls, key=lambda control: _PRECEDENCE.index(control.action))
    return [results[index] for index in range(len(branches))]
