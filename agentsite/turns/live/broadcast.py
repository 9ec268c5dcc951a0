"""This process's one channel on the channel layer. Its messages are only nudges, so nothing here raises."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from channels.layers import get_channel_layer

from agentsite.turns import loop

Message = dict[str, Any]
Listener = Callable[[Message], None]

logger = logging.getLogger(__name__)

MAX_UNSENT = 10_000
TIMEOUT_SECONDS = 2
REJOIN_SECONDS = 1


def session_group(session_id: int) -> str:
    return f"session.{session_id}"


def worker_group(name: str) -> str:
    return f"worker.{name}"


class _Line:
    def __init__(self) -> None:
        self._unsent: deque[Message] = deque(maxlen=MAX_UNSENT)
        self._sending = False
        self._listeners: dict[str, set[Listener]] = {}
        self._joined: set[str] = set()
        self._channel: str | None = None
        self._membership = asyncio.Lock()
        self._failing = False

    def send(self, group: str, message: Message) -> None:
        """Messages leave in the order they were given."""
        self._unsent.append({**message, "group": group})
        if not self._sending:
            self._sending = True
            loop.spawn(self._send_all())

    async def listen(self, group: str, listener: Listener) -> None:
        self._listeners.setdefault(group, set()).add(listener)
        if not await self._attempt(self._align(group)):
            loop.spawn(self._keep_trying(group))

    def forget(self, group: str, listener: Listener) -> None:
        self._listeners[group].discard(listener)
        if not self._listeners[group]:
            del self._listeners[group]
            loop.spawn(self._attempt(self._align(group)))

    async def _send_all(self) -> None:
        try:
            while self._unsent:
                batch, self._unsent = self._unsent, deque(maxlen=MAX_UNSENT)
                if not await self._attempt(_publish([(message["group"], message) for message in batch])):
                    self._unsent.clear()  # by the time the layer is back, listeners have read the database
        finally:
            self._sending = False

    async def _align(self, group: str) -> None:
        """Be in the group if anyone here listens to it, and else not."""
        layer = get_channel_layer()
        async with self._membership:
            if self._channel is None:
                self._channel = await layer.new_channel()
                loop.spawn(self._receive(self._channel))
            if group not in self._listeners:
                self._joined.discard(group)
                await layer.group_discard(group, self._channel)
            elif group not in self._joined:
                await layer.group_add(group, self._channel)
                self._joined.add(group)

    async def _keep_trying(self, group: str) -> None:
        while group in self._listeners and not await self._attempt(self._align(group)):
            await asyncio.sleep(REJOIN_SECONDS)

    async def _receive(self, channel: str) -> None:
        while True:
            message = await get_channel_layer().receive(channel)
            for listener in tuple(self._listeners.get(message["group"], ())):
                try:
                    listener(message)
                except Exception:
                    logger.exception("A listener to %s failed.", message["group"])

    async def _attempt(self, operation: Awaitable[None]) -> bool:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await operation
        except Exception as error:
            if not self._failing:
                logger.warning("The channel layer is away (%r). Pages and turns follow the database.", error)
            self._failing = True
        else:
            self._failing = False
        return not self._failing


async def _publish(messages: list[tuple[str, Message]]) -> None:
    layer = get_channel_layer()
    if hasattr(type(layer), "group_send_many"):
        await layer.group_send_many(messages)
        return
    for group, message in messages:
        await layer.group_send(group, message)


# These three are for the process's loop.
_line = _Line()
send, listen, forget = _line.send, _line.listen, _line.forget


def post(group: str, message: Message) -> None:
    """`send`, from any thread."""
    loop.call(send, group, message)
