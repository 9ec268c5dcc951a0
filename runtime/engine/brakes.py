"""Applies the cancels that a running turn receives."""

import asyncio
from dataclasses import replace
from typing import Any

from runtime.calls import Effect
from runtime.cancel import WRITE_GRACE_SECONDS, Cancel, CancelMode
from runtime.engine.flow import Halted


class Brakes:
    def __init__(self) -> None:
        self.cancel: Cancel | None = None  # the one that decides how the turn ends
        self._modes: set[CancelMode] = set()
        self._received: set[Cancel] = set()
        self._cut_by: Cancel | None = None
        self._work: asyncio.Task[Any] | None = None
        self._timers: list[asyncio.TimerHandle] = []
        self._loop = asyncio.get_running_loop()
        self._no_more_grace: asyncio.Future[None] = self._loop.create_future()

    def attach(self, work: asyncio.Task[Any]) -> None:
        self._work = work

    def apply(self, cancel: Cancel) -> None:
        """Idempotent. Cancels add up: the earliest safe point applies, and ending beats pausing."""
        if cancel in self._received:
            return
        self._received.add(cancel)
        self._modes.add(cancel.mode)
        if self.cancel is None or (self.cancel.keeps_checkpoint and not cancel.keeps_checkpoint):
            self.cancel = cancel
        if cancel.mode == "immediate":
            self._cut(cancel)
        elif cancel.timeout is not None:
            self.apply_after(cancel.timeout, replace(cancel, mode="immediate", timeout=None))

    def apply_after(self, seconds: float, cancel: Cancel) -> asyncio.TimerHandle:
        self._timers.append(self._loop.call_later(seconds, self.apply, cancel))
        return self._timers[-1]

    def apply_threadsafe(self, cancel: Cancel) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.apply, cancel)

    def safe_point(self, mode: CancelMode) -> None:
        if mode in self._modes or "immediate" in self._modes:
            raise Halted

    def between_agents(self) -> None:
        """No model is speaking and no tool is running here, so it is safe for every mode."""
        if self.cancel:
            raise Halted

    async def allow_grace(self, body: asyncio.Future[Any], effect: Effect) -> None:
        """Let a tool whose turn was cut short go on for as long as the cancel allows."""
        cut = self._cut_by  # None when a failure, not a cancel, ends the work
        if effect == "write" or (cut and cut.reason == "handover"):
            seconds = cut.grace if cut else WRITE_GRACE_SECONDS
            await asyncio.wait(
                [body, self._no_more_grace], timeout=seconds, return_when=asyncio.FIRST_COMPLETED
            )

    def release(self) -> None:
        for timer in self._timers:
            timer.cancel()

    def _cut(self, cancel: Cancel) -> None:
        if not cancel.grace and not self._no_more_grace.done():
            self._no_more_grace.set_result(None)
        if self._cut_by is None:
            self._cut_by = cancel
            if self._work:
                self._work.cancel()
