"""The socket of a session's page: /sessions/PK/socket/?after=N&language=en, with cookie and Origin.

The client sends nothing. N is the number of the last event that it shows. Each frame is a run of
`<div hx-swap-oob="HOW:#ID">HTML</div>`, to be applied in order:

    beforeend:#log           a new turn, which holds `#entries-TURN` and `#foot-TURN`
    beforeend:#entries-TURN  an entry `#event-ID`: a whole one, or the empty start of a reply
    beforeend:#tip-ID        more of that reply's text, escaped; most frames are just this
    innerHTML:#open-ID       its last Markdown block again, formatted, with `#tip-ID` at the end
    beforebegin:#open-ID     its finished blocks, each sent once
    delete:#open-ID          the reply is complete
    delete:#event-ID         the reply is void
    innerHTML:#standing      the queue and what waits, in an element whose `data-state` is the session's state
    innerHTML:#cursor        the N for the next connection, which must first forget incomplete replies

The first frame comes at once and has `#standing`. Others fill `#title`, `#todos` and parts of tool cards.
It closes with 4401 on sign-out, 4404 if the session is not there or not the user's, 4409 if N is past the
log's end, and 4503 to ask for another try.
"""

import asyncio
import logging
import time
from contextlib import suppress

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.http import QueryDict

from agentsite.chat.live import sign_in
from agentsite.chat.live.mirror import Mirror
from agentsite.ledger import database
from agentsite.turns import actions, broadcast, loop
from agentsite.turns.following import PAGE, Changed, Dropped, Piece, follow
from runtime.errors import SessionNotFound
from runtime.events import Event

logger = logging.getLogger(__name__)

SIGNED_OUT, NOT_FOUND, BAD_CURSOR, TRY_AGAIN = 4401, 4404, 4409, 4503
TRUST_SECONDS = 10  # nothing is sent on a sign-in that was last checked longer ago


class _Closing(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class SessionConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    channel_layer_alias = None  # the process has one channel for all its sockets
    _serving: asyncio.Task[None] | None = None

    async def __call__(self, *arguments: object) -> None:
        try:
            await super().__call__(*arguments)
        finally:  # `disconnect` is not called if the server cancels the consumer
            if self._serving:
                self._serving.cancel()

    async def connect(self) -> None:
        self._session_id: int = self.scope["url_route"]["kwargs"]["pk"]
        self._cookie: str = self.scope["session"].session_key
        self._checked_at = time.monotonic()
        await self.accept()
        self._serving = loop.spawn(self._serve())

    async def _serve(self) -> None:
        group = sign_in.group(self._cookie)
        try:
            await broadcast.listen(group, self._signed_out)
            await self._relay()
        except _Closing as closing:
            await self.close(closing.code)
        except (SessionNotFound, actions.NotFound):
            await self.close(NOT_FOUND)
        except Exception as error:
            if not isinstance(error, database.OUTAGES):
                logger.exception("The socket of session %s failed.", self._session_id)
            await self.close(TRY_AGAIN)
        finally:
            broadcast.forget(group, self._signed_out)

    def _signed_out(self, message: broadcast.Message) -> None:
        loop.spawn(self.close(SIGNED_OUT))

    async def _relay(self) -> None:
        mirror, after = await database.run(self._open)
        events: list[Event] = []  # those of one step go in one frame
        async with follow(self._session_id, after) as updates:
            async for update in updates:
                if isinstance(update, Event):
                    events.append(update)
                    if len(events) < PAGE:
                        continue
                if isinstance(update, Changed) or (events and not isinstance(update, Dropped)):
                    await self._send_frame(await database.run(mirror.advance, events))
                    events = []
                if isinstance(update, Piece):
                    await self._send_frame(await mirror.add(update))
                elif isinstance(update, Dropped):
                    await self._send_frame(mirror.drop(update.id))

    def _open(self) -> tuple[Mirror, int]:
        session = actions.own_session(self.scope["user"], self._session_id)
        query = QueryDict(self.scope["query_string"])
        language = query.get("language", "")
        if language not in dict(settings.LANGUAGES):
            language = settings.LANGUAGE_CODE
        after = -1
        with suppress(ValueError):
            after = int(query.get("after", "0"))
        if not 0 <= after <= session.last_seq:
            raise _Closing(BAD_CURSOR)
        return Mirror(session, after, language), after

    async def _send_frame(self, frame: str) -> None:
        if not frame:
            return
        if time.monotonic() - self._checked_at > TRUST_SECONDS:
            if not await database.run(sign_in.is_valid, self._cookie):
                raise _Closing(SIGNED_OUT)
            self._checked_at = time.monotonic()
        await self.send(frame)
