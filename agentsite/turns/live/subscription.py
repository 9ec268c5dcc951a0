"""Subscribes to a session: each stored event once and in order, and the replies in progress between them.

    async with subscribe(session.pk, after=12) as updates:
        async for update in updates: ...

Chat, console and API all read through this. It checks no permission, and holds no thread or connection.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from agentsite.ledger import database, log, sql
from agentsite.ledger import models as rows
from agentsite.turns import loop
from agentsite.turns.live import broadcast
from agentsite.turns.live.broadcast import Message
from runtime.errors import SessionNotFound
from runtime.events import Event

POLL_SECONDS = 1.0  # how soon a lost last message is noticed
QUIET_SECONDS = 15.0
PAGE = 200
MAX_BACKLOG = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class Piece:
    """What to add to the reply that the event `id` will close. That event holds all of it, and maybe more."""

    id: str
    invocation_id: str
    author: str
    run_path: tuple[str, ...]
    branch: str
    parent_call_id: str | None
    text: str
    thought: str


@dataclass(frozen=True, slots=True)
class Dropped:
    """Discard the pieces of this reply. Any that follow begin it again."""

    id: str


@dataclass(frozen=True, slots=True)
class Changed:
    """Something other than the log may have changed. Every event from before that has been yielded."""

    turn_id: str
    turn_status: str
    superseded: bool = field(default=False, compare=False)  # a later change is already waiting to be read


@dataclass(frozen=True, slots=True)
class Quiet:
    """Nothing has happened for a while: a moment to send a keep-alive, or to check access again."""


Update = Event | Piece | Dropped | Changed | Quiet


@asynccontextmanager
async def subscribe(session_id: int, after: int) -> AsyncIterator[AsyncIterator[Update]]:
    """The updates never end, but raise SessionNotFound once the session is deleted."""
    global _polling
    subscription, topic = _Subscription(session_id, after), broadcast.session_topic(session_id)
    _subscriptions.add(subscription)
    if _polling is None or _polling.done():
        _polling = loop.spawn(_poll())
    try:
        await broadcast.listen(topic, subscription.on_message)
        async with aclosing(subscription.updates()) as updates:
            yield updates
    finally:
        _subscriptions.discard(subscription)
        broadcast.unlisten(topic, subscription.on_message)


@dataclass(slots=True)
class _Shown:
    attempt: int
    text: int = 0
    thought: int = 0


class _Subscription:
    def __init__(self, session_id: int, after: int) -> None:
        self.session_id = session_id
        self._seq = after
        self._version = self._polled_version = -1
        self._turn = Changed("", "")
        self._lease, self._holder = 0, ""
        self._shown: dict[str, _Shown] = {}
        self._closed: deque[str] = deque(maxlen=64)  # a reply's pieces may arrive after its event was read
        self._backlog: deque[Message] = deque([{"type": "changed"}])
        self._has_message = asyncio.Event()
        self._received_at = time.monotonic()
        self._asked_at = 0.0
        self._lacks_pieces = False

    def on_message(self, message: Message) -> None:
        if len(self._backlog) >= MAX_BACKLOG:  # a slow reader: the database has it all
            self._backlog.clear()
            message = {"type": "changed"}
        self._backlog.append(message)
        self._received_at = time.monotonic()
        self._has_message.set()

    def compare(self, version: int | None) -> None:
        """Catch up if the database's version is newer. None means that the session is gone."""
        if self._backlog:
            return
        # While messages flow, the latest version is most likely on its way. The next poll will know.
        awaited, self._polled_version = self._polled_version, version or 0
        flowing = time.monotonic() - self._received_at < POLL_SECONDS / 2
        if version is None or (awaited if flowing else version) > self._version:
            self.on_message({"type": "changed"})
        elif time.monotonic() - self._received_at > QUIET_SECONDS:
            self.on_message({"type": "quiet"})
        elif self._lacks_pieces:
            self._ask_for_drafts()

    async def updates(self) -> AsyncGenerator[Update, None]:
        while True:
            while not self._backlog:
                self._has_message.clear()
                await self._has_message.wait()
            message = self._backlog.popleft()
            if self._needs_database(message):
                async for update in self._catch_up():
                    yield update
            if message["type"] == "step":
                for update in self._step(message):
                    yield update
            elif message["type"] == "piece":
                for update in self._piece(message):
                    yield update
            elif message["type"] == "quiet":
                self._ask_for_drafts()
                yield Quiet()

    def _needs_database(self, message: Message) -> bool:
        match message["type"]:
            case "changed":
                return True
            case "step":
                return bool(message["last_seq"] - len(message["events"]) > self._seq)
            case "piece":
                return bool(message["last_seq"] > self._seq or message["lease"][0] > self._lease)
        return False

    async def _catch_up(self) -> AsyncIterator[Update]:
        while True:
            try:
                head, events = await database.run(_read_page, self.session_id, self._seq)
            except database.OUTAGES:
                self._version = -1  # so that the next poll that succeeds brings us back here
                return
            for event in events:
                yield self._advance(event)
            if self._seq >= head.last_seq:
                break
        turn = Changed(head.turn_id, head.turn_status)
        for update in self._apply_status(head.version, turn, head.lease_number, head.lease_holder):
            yield update
        self._ask_for_drafts()

    def _step(self, message: Message) -> Iterator[Update]:
        for event in map(Event.from_json, message["events"]):
            if event.seq == self._seq + 1:
                yield self._advance(event)
            elif self._shown.pop(event.id, None):
                yield Dropped(event.id)
        if message["version"] > self._version and self._seq >= message["last_seq"]:
            yield from self._apply_status(message["version"], Changed(*message["turn"]), *message["lease"])

    def _advance(self, event: Event) -> Event:
        self._seq = event.seq
        self._closed.append(event.id)
        self._shown.pop(event.id, None)
        return event

    def _apply_status(self, version: int, turn: Changed, lease: int, holder: str) -> Iterator[Update]:
        if lease != self._lease or turn != self._turn:  # the writer of those replies has stopped
            yield from map(Dropped, self._shown)
            self._closed.extend(self._shown)
            self._shown = {}
        self._version, self._turn, self._lease, self._holder = version, turn, lease, holder
        later = any(each["type"] == "step" and each["version"] > version for each in reversed(self._backlog))
        yield replace(turn, superseded=later)

    def _piece(self, message: Message) -> Iterator[Update]:
        draft_id, attempt = message["id"], message["attempt"]
        turn_id, author, run_path, branch, parent_call_id = message["origin"]
        current = self._turn == Changed(turn_id, "running") and message["lease"][0] == self._lease
        if not current or draft_id in self._closed or message["last_seq"] > self._seq:
            return
        shown = self._shown.get(draft_id)
        if shown and shown.attempt != attempt:
            del self._shown[draft_id]
            yield Dropped(draft_id)
        shown = self._shown.get(draft_id) or _Shown(attempt)
        (text_at, text), (thought_at, thought) = message["text"], message["thought"]
        if text_at > shown.text or thought_at > shown.thought:
            self._ask_for_drafts()
            return
        text, thought = text[shown.text - text_at :], thought[shown.thought - thought_at :]
        if text or thought:
            self._shown[draft_id] = _Shown(attempt, shown.text + len(text), shown.thought + len(thought))
            yield Piece(
                id=draft_id,
                invocation_id=turn_id,
                author=author,
                run_path=tuple(run_path),
                branch=branch,
                parent_call_id=parent_call_id,
                text=text,
                thought=thought,
            )

    def _ask_for_drafts(self) -> None:
        self._lacks_pieces = self._turn.turn_status == "running" and bool(self._holder)
        if self._lacks_pieces and time.monotonic() - self._asked_at > POLL_SECONDS / 4:
            self._lacks_pieces, self._asked_at = False, time.monotonic()
            broadcast.post(
                broadcast.worker_topic(self._holder), {"type": "drafts", "session": self.session_id}
            )


class _Head(NamedTuple):
    version: int
    last_seq: int
    turn_id: str
    turn_status: str
    lease_number: int
    lease_holder: str


def _read_page(session_id: int, after: int) -> tuple[_Head, list[Event]]:
    if not (found := sql.select(sql.SESSION_HEAD, id=session_id)):
        raise SessionNotFound("There is no such session.")
    head = _Head(*found[0])
    return head, log.read(session_id, after=after, through=min(head.last_seq, after + PAGE))


_subscriptions: set[_Subscription] = set()
_polling: asyncio.Task[None] | None = None


async def _poll() -> None:
    while _subscriptions:
        await asyncio.sleep(POLL_SECONDS)
        subscriptions = list(_subscriptions)
        with suppress(*database.OUTAGES):
            versions = await database.run(
                _versions, iter({subscription.session_id for subscription in subscriptions})
            )
            for subscription in subscriptions:
                subscription.compare(versions.get(subscription.session_id))


def _versions(session_ids: Iterator[int]) -> dict[int, int]:
    versions: dict[int, int] = {}
    while batch := list(islice(session_ids, 5000)):
        versions |= dict(rows.Session.objects.filter(pk__in=batch).values_list("pk", "version"))
    return versions
