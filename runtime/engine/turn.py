"""One turn's working copy of its session, and the only place that commits it."""

import asyncio
import copy
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from runtime.calls import ToolCall
from runtime.cancel import WRITE_GRACE_SECONDS, Cancel
from runtime.checkpoint import Answer, Checkpoint, Frame, is_within
from runtime.engine.brakes import Brakes
from runtime.engine.draft import Draft
from runtime.engine.flow import Aborted, Interrupted, uninterrupted
from runtime.engine.outbox import Outbox
from runtime.engine.services import Services
from runtime.errors import InboxChanged
from runtime.events import USER, Event, new_id
from runtime.interrupts import Interrupt
from runtime.options import RunOptions
from runtime.state import in_scope
from runtime.stores.sessions import Closure, Session, Step

_EMPTY = Frame()


class Turn:
    """Changes to the checkpoint and to calls are made in memory, and the next commit carries them all.

    So a change is made directly only if it is true whichever commit carries it. One that is true only
    together with an event is passed to `commit` as `alongside`.
    """

    def __init__(
        self, services: Services, session: Session, checkpoint: Checkpoint, options: RunOptions
    ) -> None:
        self.services = services
        self.session = session
        self.checkpoint = checkpoint
        self.options = options
        self.calls = {call.id: call for call in session.calls}
        self.drafts: dict[str, Draft] = {}  # by address
        self.setups: dict[str, str] = {}
        self.token_budgets: dict[str, int] = {}  # learned from overflows, by model
        self.brakes = Brakes()
        self.outbox = Outbox()
        self.task: asyncio.Task[None] | None = None
        self.read_inbox: Callable[[], Awaitable[None]] | None = None
        self.broken: Exception | None = None
        self.abandoned = False  # by its reader
        self.over = False
        self._lock = asyncio.Lock()
        self._changed_calls: dict[str, ToolCall] = {}
        self._opened: dict[str, Interrupt] = {}
        self._closed: dict[str, Closure] = {}

    @property
    def last_seq(self) -> int:
        return self.session.events[-1].seq if self.session.events else 0

    @property
    def has_nothing_open(self) -> bool:
        return not self.checkpoint.interrupts and all(call.reported for call in self.calls.values())

    # Frames

    def frame(self, address: str) -> Frame:
        return self.checkpoint.frames.get(address, _EMPTY)

    def update_frame(self, address: str, **changes: Any) -> None:
        self.checkpoint.frames[address] = replace(self.frame(address), **changes)

    def forget_below(self, address: str) -> None:
        frames = self.checkpoint.frames
        for below in [other for other in frames if other.startswith(f"{address}/")]:
            del frames[below]
        self.withdraw(address)

    def drop_drafts(self, address: str) -> None:
        for within in [other for other in self.drafts if is_within(other, address)]:
            del self.drafts[within]

    # Interrupts

    def open_interrupt(self, address: str, slot: str) -> Interrupt | None:
        interrupts = self.checkpoint.interrupts.values()
        return next((each for each in interrupts if (each.address, each.slot) == (address, slot)), None)

    def interrupt(self, address: str, slot: str, **fields: Any) -> Interrupted:
        """Open an interrupt, unless that one is open already, and return what to raise."""
        if not self.open_interrupt(address, slot):
            opened = Interrupt(id=f"int_{new_id()}", address=address, slot=slot, **fields)
            self.checkpoint.interrupts[opened.id] = self._opened[opened.id] = opened
        return Interrupted()

    def answer(self, interrupt: Interrupt, data: Any, closure: Closure = "answered") -> None:
        answers = self.frame(interrupt.address).answers | {interrupt.slot: Answer(interrupt, data)}
        self.update_frame(interrupt.address, answers=answers)
        self._close(interrupt, closure)

    def withdraw(self, address: str | None = None) -> None:
        """Withdraw the open interrupts at and below an address, or all of them."""
        for interrupt in list(self.checkpoint.interrupts.values()):
            if address is None or is_within(interrupt.address, address):
                self._close(interrupt, "withdrawn")

    def _close(self, interrupt: Interrupt, closure: Closure) -> None:
        del self.checkpoint.interrupts[interrupt.id]
        self._closed[interrupt.id] = closure

    # Calls

    def save_call(self, call: ToolCall) -> None:
        self.calls[call.id] = self._changed_calls[call.id] = call

    @property
    def unsaved_calls(self) -> list[ToolCall]:
        return list(self._changed_calls.values())

    def ensure_owner(self) -> None:
        """Safe to call from a tool's thread."""
        try:
            self.services.sessions.ensure_owner()
        except Exception as error:
            raise self.abort(error) from error

    # Commits

    async def commit(
        self,
        events: Sequence[Event] = (),
        *,
        alongside: Callable[[], None] | None = None,
        handled: Sequence[str] = (),
        starting: ToolCall | None = None,
        guarded: bool = False,
    ) -> None:
        """Store one step. A cancel waits for it, so that memory always knows what the store holds."""

        async def write() -> None:
            async with self._lock:
                if self.broken or self.over:
                    raise Aborted
                if alongside:
                    alongside()
                await self._write(self._next_step(events, handled, starting, guarded))

        await uninterrupted(write())

    def _next_step(
        self, events: Sequence[Event], handled: Sequence[str], starting: ToolCall | None, guarded: bool
    ) -> Step:
        for event in events:
            for key in in_scope(event.actions.state_delta, "temp"):
                self.checkpoint.values[key] = event.actions.state_delta.pop(key)
        calls = {call.id: call.as_stored() for call in self._changed_calls.values()}
        if starting:
            starting = calls[starting.id] = replace(
                starting,
                status="started",
                attempts=starting.attempts + 1,
                started_at=time.time(),
                settlement=None,
            )
        return Step(
            checkpoint=self.checkpoint.next_revision(),
            events=events,
            calls=list(calls.values()),
            opened=list(self._opened.values()),
            closed=dict(self._closed),
            setups={e.model_call.setup: self.setups[e.model_call.setup] for e in events if e.model_call},
            handled=handled,
            starting=starting,
            guarded=guarded or starting is not None,
        )

    async def _write(self, step: Step) -> None:
        unsaved = self._changed_calls, self._opened, self._closed
        self._changed_calls, self._opened, self._closed = {}, {}, {}
        try:
            await self.services.sessions.commit(step, self.services.checkpoints)
        except Exception as error:
            self._changed_calls = unsaved[0] | self._changed_calls
            self._opened, self._closed = unsaved[1] | self._opened, unsaved[2] | self._closed
            if isinstance(error, InboxChanged):
                raise
            raise self.abort(error) from error

        self.checkpoint.revision = step.checkpoint.revision
        if started := step.starting:
            call = self.calls[started.id]
            call.status, call.attempts, call.started_at = started.status, started.attempts, started.started_at
            call.settlement = None
        for event in step.events:
            self.session.events.append(event)
            self.session.state |= copy.deepcopy(event.actions.state_delta)
            if event.author != USER and not step.handled:
                self.outbox.put(event.cleaned())  # a copy, which its reader may change

    def abort(self, error: Exception) -> Aborted:
        self.broken = self.broken or error
        self.brakes.apply_threadsafe(Cancel("abandoned", grace=WRITE_GRACE_SECONDS))
        return Aborted()
