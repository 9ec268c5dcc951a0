"""Publishes a session's steps, and the pieces of its replies in progress, to its subscribers."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentsite.ledger import models as rows
from agentsite.turns import loop
from agentsite.turns.live import broadcast
from runtime.events import Event

# Pieces are sent in rounds. Each takes the replies that have waited longest, and any that cannot wait longer.
ROUND_SECONDS = 0.04
REPLIES_PER_ROUND = 32
MAX_WAIT_SECONDS = 0.24
# While more replies than this wait, each is read only for its round, since waking for every piece is costly.
MANY_REPLIES = 100

MAX_STEP_BYTES = 256 * 1024  # subscribers read a larger one from the database


@dataclass(eq=False)
class _Stream:
    """A reply's text or its thought."""

    sent: list[str] = field(default_factory=list)
    offset: int = 0
    unsent: list[str] = field(default_factory=list)

    def take(self, whole: bool) -> tuple[int, str]:
        offset, new = self.offset, "".join(self.unsent)
        self.sent.append(new)
        self.offset, self.unsent = offset + len(new), []
        return (0, "".join(self.sent)) if whole else (offset, new)


@dataclass(eq=False)
class _Draft:
    publisher: "Publisher"
    first: Event
    attempt: int = 0  # incremented when the model starts the reply again
    text: _Stream = field(default_factory=_Stream)
    thought: _Stream = field(default_factory=_Stream)
    readable: asyncio.Event = field(default_factory=asyncio.Event)

    def send(self, *, whole: bool = False) -> None:
        self.stop_waiting()
        first = self.first
        self.publisher.send(
            "piece",
            id=first.id,
            origin=[first.invocation_id, first.author, first.run_path, first.branch, first.parent_call_id],
            attempt=self.attempt,
            text=self.text.take(whole),
            thought=self.thought.take(whole),
        )

    def stop_waiting(self) -> None:
        _waiting.pop(self, None)
        self.readable.set()


_waiting: dict[_Draft, float] = {}  # those with unsent pieces, and since when
_flusher: asyncio.Task[None] | None = None


class Publisher:
    """One for each lease, whose number lets subscribers tell a fenced worker's messages from the holder's."""

    def __init__(self, session: rows.Session) -> None:
        self._topic = broadcast.session_topic(session.pk)
        self._lease = [session.lease_number, session.lease_holder]
        self._last_seq = session.last_seq
        self._drafts: dict[str, _Draft] = {}

    def send(self, kind: str, **fields: object) -> None:
        broadcast.post(
            self._topic, {"type": kind, "lease": self._lease, "last_seq": self._last_seq, **fields}
        )

    def piece(self, event: Event) -> asyncio.Event | None:
        """Until the event that this may return is set, no further piece would be sent."""
        global _flusher
        draft = self._drafts.get(event.id)
        if draft is None or event.restarts:
            attempt = self._discard(event.id).attempt + 1 if draft else 0
            draft = self._drafts[event.id] = _Draft(self, event, attempt)
        text = event.text
        draft.text.unsent.append(text)
        draft.thought.unsent.append(event.thought)
        if not draft.text.sent or (text and not draft.text.offset):
            draft.send()  # the first piece is sent at once
            return None
        if draft not in _waiting:
            _waiting[draft] = time.monotonic()
            if len(_waiting) > MANY_REPLIES:
                draft.readable.clear()
        if _flusher is None or _flusher.done():
            _flusher = loop.spawn(_flush_periodically())
        return None if draft.readable.is_set() else draft.readable

    def repeat_drafts(self) -> None:
        """For a subscriber that joined late or lost a piece."""
        for draft in self._drafts.values():
            draft.send(whole=True)

    def end_drafts(self, events: Sequence[Event]) -> None:
        """Send the last pieces of the replies that these events close, so they do not wait for the commit."""
        for event in events:
            if (draft := self._drafts.get(event.id)) in _waiting:
                draft.send()

    def step(self, session: rows.Session, events: Sequence[Event], bodies: list[str]) -> None:
        closed = {event.id for event in events} if session.turn_status == "running" else set(self._drafts)
        for draft_id in closed & self._drafts.keys():
            self._discard(draft_id)
        self._last_seq = session.last_seq
        post_step(session, bodies)

    def close(self) -> None:
        for draft_id in list(self._drafts):
            self._discard(draft_id)

    def _discard(self, draft_id: str) -> _Draft:
        (draft := self._drafts.pop(draft_id)).stop_waiting()
        return draft


def post_step(session: rows.Session, bodies: Sequence[str] = ()) -> None:
    """An action's change is a step with no events, so a subscriber that has the whole log reads nothing."""
    step = {
        "type": "step",
        "lease": [session.lease_number, session.lease_holder],
        "last_seq": session.last_seq,
        "version": session.version,
        "turn": [session.turn_id, session.turn_status],
        "events": list(bodies) if sum(map(len, bodies)) <= MAX_STEP_BYTES else [],
    }
    broadcast.post(broadcast.session_topic(session.pk), step)


async def _flush_periodically() -> None:
    due: list[_Draft] = []
    now = time.monotonic()
    while _waiting or due:
        await asyncio.sleep(ROUND_SECONDS)
        before, now = now, time.monotonic()
        next_round = now + (now - before)  # rounds are further apart on a busy loop
        due = [
            draft
            for n, (draft, since) in enumerate(_waiting.items())
            if n < REPLIES_PER_ROUND or next_round - since > MAX_WAIT_SECONDS
        ]
        for draft in due:
            draft.readable.set()
        await asyncio.sleep(0)  # they read what has arrived meanwhile
        for draft in due:
            if draft in _waiting:
                draft.send()
