"""Messages between processes, by topic. They are only notifications, so nothing here raises.

A topic is `KIND.NAME`, and each kind is one group of the channel layer. A process joins a group once and
picks out the topics that it wants, so one layer message carries a round of all its streams, and opening a
stream costs no round trip.

The layer is used from one event loop: daphne's if the process has it, else the turns'.
"""

import asyncio
import contextvars
import logging
import threading
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings
from django.dispatch import receiver

from agentsite import lifecycle
from agentsite.turns import loop

Message = dict[str, Any]
Listener = Callable[[Message], None]

logger = logging.getLogger(__name__)

MAX_UNSENT = 10_000
TIMEOUT_SECONDS = 2
REJOIN_SECONDS = 1
ECHO_SECONDS = 3
MAX_LOST_ECHOES = 2


def session_topic(session_id: int) -> str:
    return f"session.{session_id}"


def worker_topic(name: str) -> str:
    return f"worker.{name}"


def _group_of(topic: str) -> str:
    return topic.partition(".")[0]


class _Channel:
    def __init__(self) -> None:
        self.web_loop: asyncio.AbstractEventLoop | None = None
        self._unsent: deque[tuple[str, Message]] = deque(maxlen=MAX_UNSENT)
        self._flush_due = False
        self._sending = False
        self._failing = False
        self._receivers: dict[str, asyncio.Task[None]] = {}  # by group
        self._own_channel: str | None = None  # any one that has joined
        self._lost_echoes = 0
        self._lock = threading.Lock()  # for the next two
        self._listeners: dict[str, dict[Listener, asyncio.AbstractEventLoop]] = {}
        self._first_tries: dict[str, Future[None]] = {}  # at joining each group

    def post(self, topic: str, message: Message) -> None:
        """From any thread. The messages of one kind of topic are sent in order."""
        self._unsent.append((topic, message))
        if self._is_on_loop():  # each further pass of a busy loop would delay the round
            self._flush()
        elif not self._flush_due:
            self._flush_due = True
            self._call(self._flush)

    async def listen(self, topic: str, listener: Listener) -> None:
        """The listener is called on the caller's event loop."""
        group = _group_of(topic)
        with self._lock:  # the inner dict is replaced, since `_deliver` may be reading it
            self._listeners[topic] = self._listeners.get(topic, {}) | {listener: asyncio.get_running_loop()}
            if (tried := self._first_tries.get(group)) is None:
                tried = self._first_tries[group] = Future()
                self._call(lambda: self._start_receiving(group))
        if not tried.done():
            await asyncio.shield(asyncio.wrap_future(tried))

    def unlisten(self, topic: str, listener: Listener) -> None:
        with self._lock:
            if others := {key: value for key, value in self._listeners[topic].items() if key != listener}:
                self._listeners[topic] = others
            else:
                del self._listeners[topic]

    @property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return self.web_loop or loop.get()

    def _is_on_loop(self) -> bool:
        try:
            return asyncio.get_running_loop() is self._loop
        except RuntimeError:
            return False

    def _call(self, function: Callable[[], object]) -> None:
        self._loop.call_soon_threadsafe(function, context=contextvars.Context())

    def _flush(self) -> None:
        self._flush_due = False
        if not self._sending:
            self._sending = True
            loop.spawn(self._send_all())

    async def _send_all(self) -> None:
        """What is posted while one round is being sent makes up the next."""
        try:
            while self._unsent:
                rounds = defaultdict(list)
                for _ in range(len(self._unsent)):
                    topic, message = self._unsent.popleft()
                    rounds[_group_of(topic)].append((topic, message))
                for group, messages in rounds.items():
                    sending = get_channel_layer().group_send(group, {"type": "round", "messages": messages})
                    if not await self._attempt(sending):
                        self._unsent.clear()  # listeners will have read the database meanwhile
                        break
        finally:
            self._sending = False

    def _start_receiving(self, group: str) -> None:
        if not (self._receivers or settings.AGENTSITE_EMBEDDED):
            loop.spawn(self._watch())
        self._receivers[group] = loop.spawn(self._receive(group))

    async def _watch(self) -> None:
        """A subscriber waits for no reply, so only a message to itself reveals a silent connection."""
        layer = get_channel_layer()
        while True:
            await asyncio.sleep(ECHO_SECONDS)
            if self._lost_echoes >= MAX_LOST_ECHOES:
                await self._reconnect()
            elif self._own_channel and await self._attempt(layer.send(self._own_channel, {"messages": []})):
                self._lost_echoes += 1  # until anything arrives

    async def _reconnect(self) -> None:
        logger.warning("The channel layer's subscription is silent, and is opened again.")
        self._own_channel, self._lost_echoes = None, 0
        await self._attempt(get_channel_layer().flush())
        for group, task in self._receivers.items():
            task.cancel()
            self._start_receiving(group)

    async def _receive(self, group: str) -> None:
        layer, channel = get_channel_layer(), None

        async def join() -> None:
            nonlocal channel
            channel = channel or await layer.new_channel()
            await layer.group_add(group, channel)

        joined = await self._attempt(join())
        if not self._first_tries[group].done():
            self._first_tries[group].set_result(None)
        while not joined:
            await asyncio.sleep(REJOIN_SECONDS)
            joined = await self._attempt(join())
        self._own_channel = channel
        while True:
            received = await layer.receive(channel)
            self._lost_echoes = 0
            for topic, message in received["messages"]:
                if topic in self._listeners:
                    self._deliver(topic, message)

    def _deliver(self, topic: str, message: Message) -> None:
        for listener, its_loop in self._listeners.get(topic, {}).items():
            try:
                if its_loop is self._loop:
                    listener(message)
                else:
                    its_loop.call_soon_threadsafe(listener, message)
            except Exception:
                logger.exception("A listener to %s failed.", topic)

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


_channel = _Channel()
post, listen, unlisten = _channel.post, _channel.listen, _channel.unlisten


@receiver(lifecycle.web_starting)
def _use_web_loop(loop: asyncio.AbstractEventLoop, **kwargs: Any) -> None:
    _channel.web_loop = loop
