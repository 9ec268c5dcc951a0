"""Carries a turn's events to its reader."""

import asyncio
from collections import deque

from runtime.events import Event


class Outbox:
    """Partial events pile up freely. After a complete one, the turn waits for its reader."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque()
        self._news = asyncio.Event()
        self._wanted = asyncio.Event()
        self._closed = False

    def put(self, event: Event) -> None:
        self._events.append(event)
        self._wanted.clear()
        self._news.set()

    def close(self) -> None:
        self._closed = True
        self._news.set()

    async def wanted(self) -> None:
        """Return once the reader has taken everything and asks for more."""
        await self._wanted.wait()

    async def get(self) -> Event | None:
        """The next event, or None after the last."""
        while not self._events:
            if self._closed:
                return None
            self._news.clear()
            self._wanted.set()
            await self._news.wait()
        return self._events.popleft()
