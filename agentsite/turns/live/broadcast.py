"""This process's one channel on the channel layer. Messages are only notifications, so nothing here raises.

The layer is used from one event loop: daphne's if the process has it, else the turns'.
"""

import asyncio
import contextvars
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from channels.layers import get_channel_layer
from django.dispatch import receiver

from agentsite import lifecycle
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


class _Channel:
    def __init__(self) -> None:
        self.web_loop: asyncio.AbstractEventLoop | None = None
        self._unsent: deque[Message] = deque(maxlen=MAX_UNSENT)
        self._flush_due = False
        self._sending = False
        self._listeners: dict[str, dict[Listener, asyncio.AbstractEventLoop]] = {}
        self._joined: set[str] = set()
        self._name: str | None = None
        self._membership = asyncio.Lock()
        self._failing = False

    def post(self, group: str, message: Message) -> None:
        """From any thread. Messages are sent in order."""
        self._unsent.append({**message, "group": group})
        if not self._flush_due:
            self._flush_due = True
            self._call(self._flush)

    async def listen(self, group: str, listener: Listener) -> None:
        """The listener is called on the caller's event loop."""
        join = self._join(group, listener, asyncio.get_running_loop())
        joining = contextvars.Context().run(asyncio.run_coroutine_threadsafe, join, self._loop)
        await asyncio.shield(asyncio.wrap_future(joining))

    def unlisten(self, group: str, listener: Listener) -> None:
        self._call(lambda: loop.spawn(self._leave(group, listener)))

    @property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return self.web_loop or loop.get()

    def _call(self, function: Callable[[], object]) -> None:
        self._loop.call_soon_threadsafe(function, context=contextvars.Context())

    async def _join(self, group: str, listener: Listener, its_loop: asyncio.AbstractEventLoop) -> None:
        self._listeners.setdefault(group, {})[listener] = its_loop
        if not await self._attempt(self._sync_membership(group)):
            loop.spawn(self._retry_join(group))

    async def _leave(self, group: str, listener: Listener) -> None:
        self._listeners[group].pop(listener, None)
        if not self._listeners[group]:
            del self._listeners[group]
            await self._attempt(self._sync_membership(group))

    def _flush(self) -> None:
        self._flush_due = False
        if not self._sending:
            self._sending = True
            loop.spawn(self._send_all())

    async def _send_all(self) -> None:
        try:
            while self._unsent:
                batch = [self._unsent.popleft() for _ in range(len(self._unsent))]
                if not await self._attempt(_publish([(message["group"], message) for message in batch])):
                    self._unsent.clear()  # by the time the layer is back, listeners have read the database
        finally:
            self._sending = False

    async def _sync_membership(self, group: str) -> None:
        """Join the group if this process has a listener for it, and otherwise leave it."""
        layer = get_channel_layer()
        async with self._membership:
            if self._name is None:
                self._name = await layer.new_channel()
                loop.spawn(self._receive(self._name))
            if group not in self._listeners:
                self._joined.discard(group)
                await layer.group_discard(group, self._name)
            elif group not in self._joined:
                await layer.group_add(group, self._name)
                self._joined.add(group)

    async def _retry_join(self, group: str) -> None:
        while group in self._listeners and not await self._attempt(self._sync_membership(group)):
            await asyncio.sleep(REJOIN_SECONDS)

    async def _receive(self, channel: str) -> None:
        while True:
            message = await get_channel_layer().receive(channel)
            for listener, its_loop in self._listeners.get(message["group"], {}).items():
                try:
                    if its_loop is self._loop:
                        listener(message)
                    else:
                        its_loop.call_soon_threadsafe(listener, message)
                except Exception:
                    logger.exception("A listener to %s failed.", message["group"])

    async def _attempt(self, operation: Awaitable[None]) -> bool:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await operation
        except Exception as error:
            if not self._failing:
                logger.warning(
                    "The channel layer is unreachable (%r). Pages and turns poll the database.", error
                )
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


_channel = _Channel()
post, listen, unlisten = _channel.post, _channel.listen, _channel.unlisten


@receiver(lifecycle.web_starting)
def _use_web_loop(loop: asyncio.AbstractEventLoop, **kwargs: Any) -> None:
    _channel.web_loop = loop
