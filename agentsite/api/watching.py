"""Follows one turn for /run and /run_sse, until it ends or waits. The turn does not depend on this."""

from collections.abc import AsyncGenerator

from agentsite.api import adk_events, outputs
from agentsite.api.notes import NO_NOTES, updated
from agentsite.api.starting import Started
from agentsite.ledger import database
from agentsite.turns.holds import Reason
from agentsite.turns.live.subscription import Changed, Dropped, Piece, Quiet, subscribe
from agentsite.turns.status import Status, status_of
from runtime.events import USER, Error, Event

_HOLDS: dict[Reason, str] = {
    "user": "The session is paused",
    "operator": "An operator has paused the session",
    "app": "An operator has paused the app",
    "budget": "A budget is used up",
}


class Watch:
    def __init__(self, started: Started, *, streaming: bool) -> None:
        self.failure: Error | None = None
        self._session, self._turn_id = started.session, started.turn_id
        self._partials = adk_events.Partials() if streaming else None
        self._notes = NO_NOTES
        self._seq = self._session.last_seq
        self._begun = self._session.turn_id == self._turn_id
        # The first update is about the previous turn. Skip its status query, unless a pause is known.
        self._expects_start = not (self._begun or self._session.paused_by or self._session.app.paused)

    async def events(self) -> AsyncGenerator[outputs.Event | Quiet, None]:
        async with subscribe(self._session.pk, self._seq) as updates:
            async for update in updates:
                if isinstance(update, Event):
                    self._notes = await updated(self._notes, self._session.pk, update)
                if isinstance(update, Event | Piece | Dropped):
                    for event in filter(None, self._translate(update)):
                        yield event
                    continue
                if isinstance(update, Quiet):
                    yield update
                elif self._has_ended(update):
                    return
                elif self._expects_start or update.turn_status == "running":
                    self._expects_start = False
                    continue
                if (status := await self._status_if_stopped()) is not None:
                    if notice := self._explain(status):
                        yield notice
                    return

    def _translate(self, update: Event | Piece | Dropped) -> list[outputs.Event | None]:
        partials = self._partials
        if isinstance(update, Dropped):
            return [partials.dropped(update)] if partials else []
        if isinstance(update, Event):
            self._seq = update.seq
        if update.invocation_id != self._turn_id:
            return []
        self._begun, self._expects_start = True, False
        if isinstance(update, Piece):
            return [partials.piece(update)] if partials and not update.parent_call_id else []
        if update.error and not update.error.recoverable and update.error.kind != "cancelled":
            self.failure = update.error
        if update.author == USER or (shown := adk_events.for_adk(update, self._notes)) is None:
            return []
        return [partials.rest(update) if partials and "content" in shown else None, shown]

    def _has_ended(self, now: Changed) -> bool:
        return self._begun and (now.turn_id != self._turn_id or now.turn_status in ("finished", "failed"))

    async def _status_if_stopped(self) -> Status | None:
        """The session's status, if the turn is blocked or gone and all its events have been yielded."""
        try:
            status = await database.run(status_of, self._session.pk)
        except database.OUTAGES:
            return None
        if status.session.last_seq > self._seq:
            return None
        is_current = status.session.turn_id == self._turn_id
        can_progress = status.state != "paused" and not (is_current and status.state == "waiting")
        return None if can_progress and self._is_alive(status) else status

    def _is_alive(self, status: Status) -> bool:
        return self._turn_id in (status.turn_id, *(message.turn_id for message in status.queued))

    def _explain(self, status: Status) -> outputs.Event | None:
        author = self._session.app.name
        if status.state == "paused" and status.hold and self._is_alive(status):
            message = f"{_HOLDS[status.hold.reason]}. The turn is kept, and goes on when that ends."
            return adk_events.notice(self._turn_id, author, "PAUSED", message)
        if not self._begun:
            return adk_events.notice(self._turn_id, author, "CANCELLED", "The message was withdrawn.")
        return None
