"""What one Runner's turns share, one run of a turn, and the stream that carries its events to a reader."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Literal, Self

from runtime.agents.tree import AgentTree
from runtime.calls import LateResult
from runtime.cancel import ABANDON
from runtime.checkpoint import Checkpoint, SessionKey
from runtime.engine.cancellation import CancelScope, wait_shielded
from runtime.engine.journal import Journal
from runtime.errors import SessionNotFound, logger
from runtime.events import USER, Event
from runtime.host import Controls, SignalUrl, ToolExecutor, ValueSource
from runtime.models.base import Model, Usage, estimate_tokens
from runtime.options import RunOptions, checked_options
from runtime.parts import Part, Text, Thought
from runtime.plugins.base import Plugin
from runtime.stores.artifacts import ArtifactStore
from runtime.stores.checkpoints import CheckpointStore
from runtime.stores.memory import MemoryStore
from runtime.stores.sessions import Session, SessionStore
from runtime.users import UserLookup


@dataclass(slots=True, kw_only=True)
class Services:
    tree: AgentTree
    model: Model | None
    sessions: SessionStore
    checkpoints: CheckpointStore
    artifacts: ArtifactStore | None
    memory: MemoryStore | None
    plugins: tuple[Plugin, ...]
    defaults: RunOptions
    auto_create_session: bool
    threads: Executor
    executor: ToolExecutor | None
    value_source: ValueSource | None
    signal_url: SignalUrl | None
    user_lookup: UserLookup
    live: dict[SessionKey, "Turn"] = field(default_factory=dict)
    background: set[asyncio.Task[None]] = field(default_factory=set)

    def options(self, given: RunOptions) -> RunOptions:
        return self.defaults | checked_options(given, self.tree)

    async def load(self, key: SessionKey) -> tuple[Session, Checkpoint | None]:
        """A session, and the checkpoint of its latest turn."""
        session = await self.sessions.get(key)
        if session is None:
            if not self.auto_create_session:
                raise SessionNotFound(
                    f"There is no {key}. Create it first, or pass auto_create_session=True."
                )
            session = await self.sessions.create(key)
        checkpoint = await self.checkpoints.load(session.checkpoint_id) if session.checkpoint_id else None
        return session, checkpoint if checkpoint and checkpoint.session == key else None

    async def note_late_result(self, key: SessionKey, call_id: str, late: LateResult) -> None:
        try:
            await self.sessions.note_late_result(key, call_id, late)
        except Exception:
            logger.exception("Call %s ended late as %r, and that could not be noted.", call_id, late.status)

    def in_background(self, job: Coroutine[Any, Any, None]) -> None:
        """The Runner waits for these when it closes."""
        self.background.add(task := asyncio.create_task(job))
        task.add_done_callback(self.background.discard)


class Turn:
    """One run of a turn, from its start or a resume until it finishes, waits, pauses or fails."""

    def __init__(
        self, services: Services, session: Session, checkpoint: Checkpoint, options: RunOptions
    ) -> None:
        self.services = services
        self.options = options
        self.cancel_scope = cancel_scope = CancelScope()
        self.queue = EventQueue()
        self.journal = Journal(
            session,
            checkpoint,
            stores=(services.sessions, services.checkpoints),
            on_event=self.queue.put,
            on_failure=lambda: cancel_scope.apply_threadsafe(ABANDON),
        )
        self.session, self.checkpoint = session, checkpoint
        self.controls = Controls()
        self.drafts: dict[str, Draft] = {}  # by address
        self.token_budgets: dict[str, int] = {}  # learned from overflows, by model
        self.task: asyncio.Task[None] | None = None
        self.replayed = 0  # operations that this run has found recorded
        self.takes_answers = False  # its agents are running, so an answer can apply at once
        self.abandoned = False  # by its reader
        self._messages: list[Event] = []

    @property
    def messages(self) -> list[Event]:
        """The user's messages that started the turn, once they are in the log."""
        if not self._messages:
            ours = (self.checkpoint.invocation_id, "")
            events = takewhile(lambda event: event.invocation_id in ours, reversed(self.session.events))
            turns_own = [event for event in events if event.invocation_id and event.author == USER]
            self._messages = [event for event in reversed(turns_own) if event.content]
        return self._messages


OnPartial = Callable[[Event], asyncio.Event | None]


class EventQueue:
    """Carries events to the reader. Partial ones pile up; after a complete one, the turn waits for it."""

    def __init__(self) -> None:
        self.on_partial: OnPartial | None = None  # takes the place of a reader
        self._events: deque[Event] = deque()
        self._filled = asyncio.Event()
        self._drained = asyncio.Event()
        self._closed = False

    @property
    def has_reader(self) -> bool:
        return self.on_partial is None

    def put_partial(self, event: Event) -> asyncio.Event | None:
        """A host that has no use for the next one yet returns an event, and sets it when it has."""
        if self.on_partial:
            return self.on_partial(event)
        self.put(event)
        return None

    def put(self, event: Event) -> None:
        if self.on_partial:
            return
        self._events.append(event if event.partial else event.cleaned())  # its reader may change it
        self._drained.clear()
        self._filled.set()

    def close(self) -> None:
        self._closed = True
        self._filled.set()

    async def drained(self) -> None:
        """Return once the reader has taken everything and asks for more."""
        if self.has_reader:
            await self._drained.wait()

    async def get(self) -> Event | None:
        """The next event, or None after the last."""
        while not self._events:
            if self._closed:
                return None
            self._filled.clear()
            self._drained.set()
            await self._filled.wait()
        return self._events.popleft()


@dataclass(slots=True)
class Draft:
    """A reply in progress, kept so that a stop can store what was already shown."""

    event: Event  # stamped but empty; its id is the one that the partial and the closing events share
    prompt_tokens: int | None = None  # set when a model is writing it
    setup: str = ""  # of that model call
    text: list[str] = field(default_factory=list)
    thought: list[str] = field(default_factory=list)

    @property
    def setups(self) -> dict[str, str]:
        return {self.event.model_call.setup: self.setup} if self.event.model_call else {}

    def add(self, partial: Event) -> None:
        if partial.restarts:
            self.text, self.thought = [], []
        for part in partial.content:
            if isinstance(part, Text):
                self.text.append(part.text)
            elif isinstance(part, Thought):
                self.thought.append(part.text)

    def closed(self, finish_reason: Literal["stop", "stopped", "paused"]) -> Event:
        text, thought = "".join(self.text), "".join(self.thought)
        parts: list[Part] = [part for part in (Thought(thought), Text(text)) if part.text]
        usage = None
        if self.prompt_tokens is not None:
            usage = Usage(self.prompt_tokens, estimate_tokens(text + thought), estimated=True)
        return replace(self.event, content=parts, finish_reason=finish_reason, usage=usage)


class EventStream:
    """What `Runner.run` returns. Nothing happens until it is read. Dropping it stops the turn."""

    def __init__(self, open_turn: Callable[[], Awaitable[Turn]] | None, turn: Turn | None = None) -> None:
        self._open_turn = open_turn
        self._turn = turn

    @classmethod
    def of(cls, turn: Turn) -> Self:
        return cls(None, turn)

    @property
    def checkpoint_id(self) -> str | None:
        """What to pass to `Runner.resume`. It is known once reading has begun."""
        return self._turn.checkpoint.id if self._turn else None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if open_turn := self._open_turn:
            self._open_turn = None
            self._turn = await open_turn()
        if (turn := self._turn) is None:
            raise StopAsyncIteration
        try:
            event = await turn.queue.get()
        except BaseException:  # the reader was cancelled
            await self.aclose()
            raise
        if event:
            return event
        if turn.task:
            turn.task.result()
        raise turn.journal.failure or StopAsyncIteration

    async def aclose(self) -> None:
        self._open_turn = None
        if self._turn and self._turn.task:
            self._turn.cancel_scope.apply(ABANDON)
            await wait_shielded([self._turn.task])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    def __del__(self) -> None:
        turn = self._turn
        if turn and not turn.journal.closed and turn.checkpoint.status == "running":
            logger.warning(
                "The events of the %s were left half-read, so its turn is stopped.", turn.session.key
            )
            turn.abandoned = True
            turn.cancel_scope.apply_threadsafe(ABANDON)
