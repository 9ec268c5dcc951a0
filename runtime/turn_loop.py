"""Runs one session's turns, one at a time, from an inbox that anyone may add to."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, Unpack

from runtime import scheduler, typed
from runtime.callables import resolved
from runtime.cancel import PAUSE, PREEMPT, WRITE_GRACE_SECONDS, Cancel, CancelMode
from runtime.checkpoint import Checkpoint, SessionKey
from runtime.engine import driver
from runtime.engine.cancellation import Aborted, wait_shielded
from runtime.engine.journal import Changes
from runtime.engine.turn import EventStream, OnPartial, Turn
from runtime.engine.waits import check_answer, expire, find_interrupt, record_answers
from runtime.errors import ConfigError, InboxChanged, LimitExceeded, ResumeError
from runtime.events import Event
from runtime.host import Controls
from runtime.inbox import (
    MAX_SIGNAL_CHARS,
    Inbox,
    InboxSnapshot,
    Incoming,
    InMemoryInbox,
    Input,
    Item,
    Reply,
    Retry,
    Signal,
    Stop,
    as_messages,
    check_signal_name,
    has_room_for,
)
from runtime.interrupts import EXPIRED
from runtime.jsondata import to_json
from runtime.options import RunOptions
from runtime.runner import Runner
from runtime.stores.sessions import Session

EXPIRY_TICK_SECONDS = 0.01  # between checks of a deadline that the inbox's clock has not reached yet


@dataclass(frozen=True, slots=True)
class Leftovers:
    """What a stopped loop left undone. A new loop given `inbox=` runs the messages."""

    checkpoint_id: str | None
    messages: list[Incoming]
    inbox: Inbox


class _InboxControls(Controls):
    def __init__(self, loop: "TurnLoop") -> None:
        self._loop = loop

    async def check_stop(self) -> None:
        await self._loop.look()

    async def check_budget(self) -> None:
        if await self._loop.inbox.expire_hold():
            await self._loop.look()

    async def check_signals(self) -> None:
        await self._loop.look()
        self._loop.inbox.changed.set()  # so that the watcher learns of the new deadline


class TurnLoop:
    """Use it with `async with`. A host that stores the inbox in a database calls `drain` instead."""

    def __init__(
        self,
        runner: Runner,
        user_id: str,
        session_id: str,
        *,
        on_event: Callable[[Event], Any] | None = None,
        on_partial: OnPartial | None = None,  # for a host that gets the rest from its store
        inbox: Inbox | None = None,
        unfinished: Literal["resume", "discard"] | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        self.inbox = inbox or InMemoryInbox()
        self.checkpoint: Checkpoint | None = None  # of the latest turn
        self._services = runner.services
        self._key = SessionKey(runner.app_name, user_id, session_id)
        self._options = runner.services.options(options)
        self._on_event, self._on_partial = on_event, on_partial
        self._unfinished = unfinished
        self._loaded = False
        self._preloaded: Session | None = None  # loaded, and not yet used
        self._turn: Turn | None = None
        self._taken: set[str] = set()  # the inbox items that the running turn has been given
        self._stopping = False
        self._stop_cancels: list[Cancel] = []
        self._task: asyncio.Task[None] | None = None
        self._idle = asyncio.Event()

    # Sending. None of these blocks.

    def push(self, message: Input | None = None, *, input: Any = None) -> None:
        """Queue a message. Those queued during a turn start the next one together, except for a workflow."""
        for incoming in as_messages(message, input):
            self._post(incoming)

    def preempt(
        self, message: Input, mode: CancelMode = "immediate", *, timeout: float | None = None
    ) -> None:
        """Queue a message, and cancel the turn that is under way."""
        cancel, seen = replace(PREEMPT, mode=mode, timeout=timeout), self._current_turn()
        for incoming in as_messages(message):
            self._post(replace(incoming, preempts=seen, cancel=cancel))

    def cancel(self, mode: CancelMode = "immediate", *, timeout: float | None = None) -> None:
        """End the turn that is under way. The loop goes on."""
        if seen := self._current_turn():
            self._post(Stop(turn_id=seen, cancel=Cancel("stop", mode, timeout)))

    def pause(self, mode: CancelMode = "immediate", *, timeout: float | None = None) -> None:
        """Pause the running turn, and start no other, until `resume`."""
        self._own_inbox().hold = replace(PAUSE, mode=mode, timeout=timeout)
        self._wake()

    def resume(self) -> None:
        self._own_inbox().hold = None
        self._wake()

    def retry(self) -> None:
        """Resume a failed turn from its last step."""
        if not self.checkpoint or self.checkpoint.status != "failed":
            raise ResumeError("There is no failed turn to retry.")
        self._post(Retry(turn_id=self.checkpoint.invocation_id))

    async def answer(self, target: str, data: Any) -> None:
        """Answer an interrupt, named as in `Runner.resume`."""
        if not self.checkpoint:
            raise ResumeError("No turn is waiting.")
        interrupt = find_interrupt(self.checkpoint, target)
        checked = await check_answer(self._services, interrupt, data, self.checkpoint.session.user_id)
        if interrupt.has_expired(time.time()):
            raise ResumeError(f"Interrupt {interrupt.id} has expired.")
        if any(isinstance(item, Reply) and item.target == interrupt.id for item in self._own_inbox().items):
            raise ResumeError(f"Interrupt {interrupt.id} is answered already.")
        expires = checked is EXPIRED
        self._post(Reply(target=interrupt.id, data=None if expires else checked, expires=expires))

    def signal(self, name: str, data: Any = None, *, key: str | None = None) -> bool:
        """Send a signal to the current turn, which may wait for it later. False if `key` was used before."""
        inbox, data = self._own_inbox(), typed.as_input(data, "The signal's data")
        if (check_signal_name(name), key) in inbox.signal_keys:
            return False
        turn_id = self._current_turn()
        if turn_id is None and self.checkpoint:
            if self.checkpoint.status == "finished":
                raise ResumeError("No turn is under way, and a later one must not take this signal.")
            turn_id = self.checkpoint.invocation_id
        if len(to_json(data)) > MAX_SIGNAL_CHARS:
            raise LimitExceeded(f"A signal's data is at most {MAX_SIGNAL_CHARS:,} characters of JSON.")
        if not has_room_for(name, self._untaken(InboxSnapshot(inbox.items)).items):
            raise LimitExceeded("Too many signals are kept that the turn has not waited for yet.")
        self._post(Signal(name=name, data=data, turn_id=turn_id))
        inbox.signal_keys.update([(name, key)] if key else [])
        return True

    # Starting and stopping

    async def __aenter__(self) -> Self:
        await self._first_load()
        self._task = asyncio.create_task(self._serve())
        self._task.add_done_callback(lambda _: self._idle.set())
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *exc_info: object) -> None:
        """Leaving the block finishes what is queued, unless an exception is leaving it."""
        try:
            if error_type is None:
                await self.idle()
        finally:
            await self.stop("immediate")

    async def idle(self) -> None:
        """Wait until nothing can run: the inbox is empty, or what it holds is waiting."""
        if self._task is None:
            raise ConfigError("This TurnLoop has not started. Use it with `async with`.")
        self._check_not_in_on_event()
        if not self._task.done():
            await self._idle.wait()
        if self._task.done():
            self._task.result()

    async def stop(
        self, when: Literal["after_turn"] | CancelMode = "after_turn", *, timeout: float | None = None
    ) -> Leftovers:
        """Stop the loop. A turn that is cut short keeps its checkpoint."""
        self._check_not_in_on_event()
        self._request_stop(
            None if when == "after_turn" else Cancel("pause", when, timeout, WRITE_GRACE_SECONDS)
        )
        if self._task:
            await wait_shielded([self._task])
            self._task.result()
        unfinished = self.checkpoint.id if self.checkpoint and self.checkpoint.status != "finished" else None
        return Leftovers(unfinished, (await self.inbox.read()).messages, self.inbox)

    def hand_over(self, grace: float) -> None:
        """Make `drain` return soon, with the turn ready for another process. Running tools get `grace`."""
        self._request_stop(Cancel("handover", grace=grace))

    # Running

    async def drain(self) -> None:
        """Run turns until nothing can run."""
        while await self.run_next():
            pass

    async def run_next(self) -> bool:
        """Start, resume or end one turn. False if there was nothing to do."""
        if not self._loaded:
            await self._first_load()
        if self._stopping:
            return False
        self.inbox.changed.clear()
        snapshot = await self.inbox.read()
        if stale := scheduler.stale_items(snapshot, self.checkpoint):
            await self.inbox.discard(stale)
            # Reload: a stale settlement is also on its call's row, which may have been read before it.
            self._preloaded = None
        tree = self._services.tree  # a message is a workflow's whole input, unless a model reads it first
        separately = not tree.root.converses and any(agent.replays for agent in tree.values())
        if (action := scheduler.next_action(snapshot, self.checkpoint, separately=separately)) is None:
            self._preloaded = None
            return False
        session, self._preloaded = self._preloaded or await self._load(), None
        try:
            turn = await self._open(action, session, snapshot)
            await self._run(turn, scheduler.remaining_after(action, snapshot))
        except InboxChanged:
            self._preloaded = await self._load()
        finally:
            self._turn = None
        return True

    async def look(self) -> None:
        """Read the inbox now, and apply its stops, answers and signals to the running turn."""
        self._apply(await self.inbox.read())

    async def _serve(self) -> None:
        while not self._stopping:
            await self.drain()
            if not self.inbox.changed.is_set():
                self._idle.set()
            expiry = None if (await self.inbox.read()).hold else scheduler.next_expiry(self.checkpoint)
            with suppress(TimeoutError):
                async with asyncio.timeout(expiry and expiry - time.time()):
                    if not self._stopping:
                        await self.inbox.changed.wait()
            self._idle.clear()

    async def _load(self) -> Session:
        session, self.checkpoint = await self._services.load(self._key)
        return session

    async def _first_load(self) -> None:
        session, self._loaded = await self._load(), True
        over = not self.checkpoint or self.checkpoint.status in ("finished", "failed")
        if over or self._unfinished == "resume":
            self._preloaded = session
            return
        if self._unfinished != "discard":
            raise ConfigError(
                f"The {self._key} has an unfinished turn. "
                'Declare unfinished="resume" or unfinished="discard".'
            )
        await self._run(await self._open(scheduler.End(Cancel()), session, InboxSnapshot()), InboxSnapshot())
        self._turn = None

    async def _open(self, action: scheduler.Action, session: Session, snapshot: InboxSnapshot) -> Turn:
        services, checkpoint, options = self._services, self.checkpoint, self._options
        if isinstance(action, scheduler.Start):
            turn = await driver.start(
                services, session, checkpoint, action.messages, options, snapshot.failure
            )
            self.inbox.used([message.id for message in action.messages])
            return turn
        assert checkpoint
        if isinstance(action, scheduler.End):
            return await driver.end(services, session, checkpoint, options, action.cancel)
        turn = await driver.resume(
            services,
            session,
            checkpoint,
            action.answers,
            options,
            now=snapshot.now,
            handled=action.handled,
            failure=snapshot.failure,
        )
        self.inbox.used(action.handled)
        return turn

    async def _run(self, turn: Turn, snapshot: InboxSnapshot) -> None:
        self._turn, self.checkpoint, turn.controls = turn, turn.checkpoint, _InboxControls(self)
        turn.queue.on_partial = self._on_partial
        self._apply(snapshot)
        watcher = asyncio.create_task(self._watch(turn))
        try:
            async with EventStream.of(turn) as events:
                async for event in events:
                    if self._on_event:
                        await resolved(self._on_event(event))
        finally:
            watcher.cancel()
            await wait_shielded([watcher])
            if taken := self._taken:
                self._taken = set()
                self.inbox.used(list(taken.difference(turn.journal.deferred_inbox_items)))

    async def _watch(self, turn: Turn) -> None:
        while True:
            deadline = scheduler.next_expiry(turn.checkpoint)
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline and max(deadline - time.time(), EXPIRY_TICK_SECONDS)):
                    await self.inbox.changed.wait()
            self.inbox.changed.clear()
            try:
                await self.look()
                await self._expire(turn)
            except Aborted:
                return
            except Exception as error:  # a turn that cannot receive a stop must not go on
                turn.journal.abort(error)
                return

    async def _expire(self, turn: Turn) -> None:
        """End the overdue waits of some branches while others run."""
        if (deadline := scheduler.next_expiry(turn.checkpoint)) is None:
            return
        if (now := (await self.inbox.read()).now) < deadline or not turn.takes_answers:
            return
        with suppress(InboxChanged):  # an answer or a signal that came in time may be unread
            await turn.journal.commit(Changes(guarded=True))
            await self.look()
            if turn.takes_answers:
                expire(turn.journal, now)

    def _apply(self, snapshot: InboxSnapshot) -> None:
        if turn := self._turn:
            cancels = scheduler.cancels_for(snapshot, turn.checkpoint.invocation_id)
            for cancel in (*cancels, *filter(None, [snapshot.hold]), *self._stop_cancels):
                turn.cancel_scope.apply(cancel)
            if turn.takes_answers and turn.checkpoint.interrupts:
                resume = scheduler.answers_for(self._untaken(snapshot), turn.checkpoint)
                record_answers(turn.journal, resume.answers, resume.handled)
                self._taken.update(resume.handled)

    def _untaken(self, snapshot: InboxSnapshot) -> InboxSnapshot:
        """An item stays in the inbox until a step uses it up, and no second wait may take it meanwhile."""
        return replace(snapshot, items=[item for item in snapshot.items if item.id not in self._taken])

    def _request_stop(self, cancel: Cancel | None) -> None:
        self._stopping = True
        self._stop_cancels += filter(None, [cancel])
        self._apply(InboxSnapshot())
        self.inbox.changed.set()

    def _current_turn(self) -> str | None:
        """The turn that is running, waiting or paused, or else the one about to start."""
        if self.checkpoint and self.checkpoint.status in ("running", "waiting", "paused"):
            return self.checkpoint.invocation_id
        return InboxSnapshot(self._own_inbox().items).next_turn_id

    def _check_not_in_on_event(self) -> None:
        if asyncio.current_task() is self._task:
            raise ConfigError("on_event cannot wait for its own TurnLoop. Call cancel() or pause() there.")

    def _own_inbox(self) -> InMemoryInbox:
        if not isinstance(self.inbox, InMemoryInbox):
            raise ConfigError("This TurnLoop reads an inbox kept elsewhere. Add to that inbox instead.")
        return self.inbox

    def _post(self, item: Item) -> None:
        if self._task and self._task.done():
            raise ConfigError("This TurnLoop has stopped, so nobody would read that. Start a new one.")
        self._own_inbox().items.append(item)
        self._wake()

    def _wake(self) -> None:
        self._idle.clear()
        self.inbox.changed.set()
