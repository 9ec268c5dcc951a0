"""Logs that this process has read, so that a long session's next turn reads and renders only what is new."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from agentsite.ledger import models as rows
from runtime.events import Event

# Roughly what an event takes in memory, with its rendered message and wire form.
BYTES_PER_EVENT = 2500
COPIES_OF_TEXT = 2
# A shorter log is quick to read again. Most get no second turn, and would push out the long ones.
MIN_EVENTS = 6


@dataclass(slots=True)
class CachedLog:
    """Events are append-only, so what is here is always a true prefix of the log."""

    events: list[Event] = field(default_factory=list)
    memo: dict[Hashable, Any] = field(default_factory=dict)
    setups: set[str] = field(default_factory=set)  # the digests known to be stored
    size: int = 0

    def count(self, bodies: list[str]) -> None:
        self.size += sum(BYTES_PER_EVENT + COPIES_OF_TEXT * len(body) for body in bodies)


class LogCache:
    """A log is taken out while its session runs, so one that a failure may have corrupted is never reused."""

    def __init__(self) -> None:
        self._logs: OrderedDict[Hashable, CachedLog] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def take(self, session: rows.Session) -> CachedLog:
        with self._lock:
            log = self._logs.pop((session.pk, session.created_at), None) or CachedLog()
            self._size -= log.size
        return log if len(log.events) <= session.last_seq else CachedLog()

    def put(self, session: rows.Session, log: CachedLog) -> None:
        if len(log.events) < MIN_EVENTS:
            return
        with self._lock:
            self._logs[session.pk, session.created_at] = log
            self._size += log.size
            while self._size > settings.AGENTSITE_LOG_CACHE_MB * 1024 * 1024:
                self._size -= self._logs.popitem(last=False)[1].size
