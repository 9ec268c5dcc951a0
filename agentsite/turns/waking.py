"""Publishes an action's change: first to the database, then by notifications that may be lost."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from django.db import transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce, Least, Now

from agentsite.ledger import models as rows
from agentsite.ledger import sql
from agentsite.ledger.sessions import has_work
from agentsite.turns.live import broadcast
from agentsite.turns.live.publisher import post_step
from agentsite.turns.tasks import run_session

logger = logging.getLogger(__name__)


def save(session: rows.Session, *fields: str) -> None:
    """Save a change to a locked session that its subscribers should see."""
    session.version += 1
    sql.save(session, ["version", *fields])
    transaction.on_commit(partial(post_step, session))


def wake(session: rows.Session, *fields: str) -> None:
    """Save a change to a locked session that its runner must see too."""
    session.inbox_version += 1
    session.wake_at = min(session.wake_at or session.now, session.now)
    transaction.on_commit(partial(_notify, session.pk, session.lease_holder if session.leased else None))
    save(session, "inbox_version", "wake_at", *fields)


def announce_deletion(session: rows.Session) -> None:
    transaction.on_commit(partial(broadcast.post, broadcast.session_topic(session.pk), {"type": "changed"}))


@contextmanager
def changing_holds(sessions: QuerySet[rows.Session]) -> Iterator[None]:
    """A transaction that puts a hold on many sessions, or lifts one. Workers see it at a sweep or renewal."""
    with transaction.atomic():
        _wake_all(sessions)  # first: the lock order is session, then budget, as in a step
        yield
        # Again, for a session that got work meanwhile and read the old hold.
        transaction.on_commit(partial(_wake_all, sessions))


@transaction.atomic
def _wake_all(sessions: QuerySet[rows.Session]) -> None:
    in_order = sessions.filter(has_work()).order_by("pk").select_for_update(of=["self"], no_key=True)
    rows.Session.objects.filter(pk__in=in_order.values("pk")).update(
        version=F("version") + 1,
        inbox_version=F("inbox_version") + 1,
        wake_at=Least(Coalesce("wake_at", Now()), Now()),
    )


def _notify(session_id: int, holder: str | None) -> None:
    if holder:
        broadcast.post(broadcast.worker_topic(holder), {"type": "inbox", "session": session_id})
        return
    try:
        run_session.delay(session_id)
    except Exception as error:
        logger.warning("No task was sent (%r). A sweep will find session %s.", error, session_id)
