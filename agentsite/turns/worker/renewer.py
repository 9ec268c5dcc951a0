"""Renews this process's leases, on a thread and a connection of its own."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import DatabaseError, connection
from django.db.models.functions import Now

from agentsite.ledger import sql
from agentsite.turns import loop, watchdog
from agentsite.turns.models import HEARTBEAT, Worker
from agentsite.turns.worker import leases
from agentsite.turns.worker.store import LeasedSessionStore

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.5  # also the delay of a stop whose notification was lost


class LeaseRenewer(threading.Thread):
    def __init__(
        self, holder: str, stores: Mapping[int, LeasedSessionStore], is_stalled: Callable[[], bool]
    ) -> None:
        super().__init__(name="leases", daemon=True)
        self._holder = holder
        self._stores = stores
        self._is_stalled = is_stalled
        self._reported_stalled = False
        self._stopping = threading.Event()
        self._next_heartbeat = 0.0

    def stop(self) -> None:
        self._stopping.set()
        if self.is_alive():
            self.join(timeout=2)

    def run(self) -> None:
        failing = False
        while not self._stopping.is_set():
            try:
                self._tick(dict(self._stores))
                failing = False
            except Exception as error:
                if not failing:
                    logger.warning("Leases cannot be renewed: %r", error)
                failing, self._next_heartbeat = True, 0.0
                connection.close()
            self._stopping.wait(min(TICK_SECONDS, settings.AGENTSITE_LEASE_SECONDS / 8))
        with suppress(DatabaseError):
            Worker.objects.filter(name=self._holder).delete()
        connection.close()

    def _tick(self, stores: dict[int, LeasedSessionStore]) -> None:
        if watchdog.stalled_seconds() > 1.5 * watchdog.limit_seconds():
            return  # interrupting has failed, so this worker is not running its turns
        if aging := [session_id for session_id, store in stores.items() if store.lease.is_due_for_renewal()]:
            leases.renew(self._holder, aging)
        if stores:
            self._reconcile(stores)
        stalled = self._is_stalled()
        if time.monotonic() >= self._next_heartbeat or stalled != self._reported_stalled:
            self._send_heartbeat(len(stores), stalled)
            if sql.POSTGRESQL:
                connection.connection.end_stalled_clients()

    def _send_heartbeat(self, turns: int, stalled: bool) -> None:
        self._next_heartbeat, self._reported_stalled = time.monotonic() + HEARTBEAT.total_seconds(), stalled
        state = {"seen_at": Now(), "turns": turns, "stalled": stalled}
        if not Worker.objects.filter(name=self._holder).update(**state):
            Worker.objects.filter(seen_at__lt=Now() - timedelta(hours=1)).delete()
            Worker.objects.create(name=self._holder, **state)

    def _reconcile(self, stores: Mapping[int, LeasedSessionStore]) -> None:
        """Extend local deadlines, and wake the turns that missed a notification or lost their lease."""
        asked_at = time.monotonic()
        held = sql.select(sql.HELD_LEASES, ids=list(stores), holder=self._holder)
        unconfirmed = dict(stores)
        for session_id, number, inbox_version, until, now in held:
            if number == stores[session_id].lease.number:
                store = unconfirmed.pop(session_id)
                store.lease.extend(asked_at + (sql.moment(until) - sql.moment(now)).total_seconds())
                if inbox_version > store.inbox.row.inbox_version:
                    loop.call(store.inbox.notify)
        for lost in unconfirmed.values():
            lost.lease.deadline = 0
            loop.call(lost.inbox.notify)
