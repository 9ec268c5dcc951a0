"""Stops the turns and re-runs of a user whose access has ended."""

from functools import partial
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.dispatch import receiver

from agentsite.accounts.deactivation import access_ended
from agentsite.ledger import inbox, locking
from agentsite.ledger import models as rows
from agentsite.ledger.sessions import has_work
from agentsite.turns import waking
from agentsite.turns.models import Rerun
from runtime.cancel import Cancel
from runtime.inbox import Incoming, Retry, Stop

STOP = Cancel("stop", "immediate")


@receiver(access_ended)
def _stop_work(user: User, **kwargs: Any) -> None:
    Rerun.objects.unfinished().filter(started_by=user.username).update(status=Rerun.Status.STOPPED)
    _stop_turns(user.pk)
    if not user.is_active:  # again, for a message that was accepted before this change became visible
        transaction.on_commit(partial(_stop_turns, user.pk))


@transaction.atomic
def _stop_turns(user_id: int) -> None:
    sessions = rows.Session.objects.filter(user=user_id).order_by("pk")
    list(locking.for_update(sessions).values_list("pk"))  # idle ones too, to wait for a send in progress
    for session_id in sessions.filter(has_work()).values_list("pk", flat=True):
        _stop_session(locking.locked(session_id))


def _stop_session(session: rows.Session) -> None:
    """Queued messages still reach the log, each in a turn that stops before anything runs."""
    items = inbox.read(session.pk)
    turns = {item.turn_id for item in items if isinstance(item, Incoming | Retry)}
    if session.under_way:
        turns.add(session.turn_id)
    turns -= {item.turn_id for item in items if isinstance(item, Stop) and item.cancel == STOP}
    for turn_id in turns:
        inbox.add(session, Stop(turn_id=turn_id, cancel=STOP))
    if turns:
        waking.wake(session)
