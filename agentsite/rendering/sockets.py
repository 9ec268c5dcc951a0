"""Sockets that keep an open page up to date, for as long as its visitor is signed in."""

import asyncio
import logging
import time
from typing import Protocol

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.db.models import Max
from django.http import QueryDict
from django.utils import timezone

from agentsite.accounts.time_zones import zone_of
from agentsite.ledger import database
from agentsite.ledger import models as rows
from agentsite.rendering import sign_in
from agentsite.turns import actions, loop
from agentsite.turns.live import broadcast
from agentsite.turns.live.subscription import PAGE, Changed, Dropped, Piece, Quiet, subscribe
from runtime.errors import SessionNotFound
from runtime.events import Event

logger = logging.getLogger(__name__)

SIGNED_OUT, NOT_FOUND, BAD_CURSOR, TRY_AGAIN = 4401, 4404, 4409, 4503
RECHECK_SECONDS = 10  # no frame is sent on an older check of access


class CloseSocket(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class View(Protocol):
    """What one open page shows. Each method returns the swaps that bring it up to date."""

    def advance(self, events: list[Event]) -> str:
        """Runs off the event loop. With no events, something other than the log may have changed."""

    async def add(self, piece: Piece) -> str: ...

    def drop(self, reply_id: str) -> str: ...


class SignedInSocket(AsyncWebsocketConsumer):  # type: ignore[misc]
    channel_layer_alias = None  # the process has one channel for all its sockets
    _serving: asyncio.Task[None] | None = None
    _check: asyncio.Task[None] | None = None

    async def relay(self) -> None:
        """Check access, and then send frames for as long as the socket is open."""
        raise NotImplementedError

    def is_still_authorized(self) -> bool:
        return sign_in.is_valid(self._cookie, self.scope["user"])

    async def __call__(self, *arguments: object) -> None:
        try:
            await super().__call__(*arguments)
        finally:  # `disconnect` is not called if the server cancels the consumer
            if self._serving:
                self._serving.cancel()

    async def connect(self) -> None:
        self._cookie: str = self.scope["session"].session_key
        self._checked_at = time.monotonic()
        await self.accept()
        self._serving = loop.spawn(self._serve())

    async def _serve(self) -> None:
        topic = sign_in.topic(self._cookie)
        try:
            await broadcast.listen(topic, self._signed_out)
            await self.relay()
        except CloseSocket as closing:
            await self.close(closing.code)
        except (SessionNotFound, actions.NotFound):
            await self.close(NOT_FOUND)
        except Exception as error:
            if not isinstance(error, database.OUTAGES):
                logger.exception("The socket %r failed.", self.scope["path"])
            await self.close(TRY_AGAIN)
        finally:
            broadcast.unlisten(topic, self._signed_out)
            if self._check:
                self._check.cancel()

    def _signed_out(self, message: broadcast.Message) -> None:
        loop.spawn(self.close(SIGNED_OUT))

    async def send_frame(self, frame: str) -> None:
        if not frame:
            return
        age = time.monotonic() - self._checked_at
        if self._check is None and age > RECHECK_SECONDS / 2:  # early, so that a stream need not wait for it
            self._check = asyncio.create_task(self._check_access())
        if (check := self._check) and (check.done() or age > RECHECK_SECONDS):
            await check
        await self.send(frame)

    async def _check_access(self) -> None:
        asked_at = time.monotonic()
        if not await database.run(self.is_still_authorized):
            raise CloseSocket(SIGNED_OUT)
        self._checked_at, self._check = asked_at, None


class SessionSocket(SignedInSocket):
    def open_view(self) -> tuple[View, int]:
        """Check access. Returns the page's view, and the number of the last event that it shows."""
        raise NotImplementedError

    @property
    def session_id(self) -> int:
        return int(self.scope["url_route"]["kwargs"]["pk"])

    @property
    def query(self) -> QueryDict:
        return QueryDict(self.scope["query_string"])

    @property
    def language(self) -> str:
        asked = self.query.get("language", "")
        return asked if asked in dict(settings.LANGUAGES) else settings.LANGUAGE_CODE

    def _advance(self, view: View, events: list[Event]) -> str:
        with timezone.override(zone_of(self.scope["user"], self.scope["cookies"])):
            return view.advance(events)

    async def _show_expiry(self, view: View) -> bool:
        """Refresh the page if a request has a deadline. Returns whether one is still ahead."""
        pending = rows.Approval.objects.filter(session=self.session_id, status=rows.Approval.Status.PENDING)
        deadline = (await database.run(pending.aggregate, last=Max("expires_at")))["last"]
        is_ahead = deadline is not None and deadline > timezone.now()
        if deadline:
            await self.send_frame(await database.run(self._advance, view, []))
        return is_ahead

    async def relay(self) -> None:
        view, after = await database.run(self.open_view)
        events: list[Event] = []  # those of one step go in one frame, or of many if the page is behind
        may_expire = False  # under a hold a request expires without a step, so no change is announced
        async with subscribe(self.session_id, after) as updates:
            async for update in updates:
                if isinstance(update, Event):
                    events.append(update)
                    if len(events) < PAGE:
                        continue
                if isinstance(update, Changed):
                    if update.superseded:
                        continue
                    may_expire = update.turn_status in ("waiting", "paused")
                elif isinstance(update, Quiet) and may_expire and not events:
                    may_expire = await self._show_expiry(view)
                if isinstance(update, Changed) or (events and not isinstance(update, Dropped)):
                    await self.send_frame(await database.run(self._advance, view, events))
                    events = []
                if isinstance(update, Piece):
                    await self.send_frame(await view.add(update))
                elif isinstance(update, Dropped):
                    await self.send_frame(view.drop(update.id))
