"""Stop, pause, resume and retry.

A page passes `seen_version`, the session's `inbox_version` when it was rendered. Each action bumps it, so
a repeated request, or one from a stale page, cannot act on a pause or a failure that its sender never saw.
"""

import math
from typing import get_args

from django.contrib.auth.models import User
from django.db import transaction
from django.utils.translation import gettext as _

from agentsite.ledger import inbox
from agentsite.ledger import models as rows
from agentsite.ledger.locking import SessionRef
from agentsite.turns import waking
from agentsite.turns.actions import access
from agentsite.turns.actions.idempotency import once
from agentsite.turns.actions.refusals import Conflict, Forbidden, Invalid
from agentsite.turns.status import current_turn
from runtime.cancel import Cancel, CancelMode
from runtime.inbox import Retry, Stop

Pauser = rows.Session.Pauser


@transaction.atomic
def cancel(
    actor: User,
    ref: SessionRef,
    mode: CancelMode = "immediate",
    *,
    timeout: float | None = None,
    seen_turn: str | None = None,
    as_operator: bool = False,
) -> bool:
    """End the current turn, but never a later one than `seen_turn`. False if there was none to end."""
    session = access.lock(actor, ref, as_operator=as_operator)
    _check_cancel(mode, timeout)
    items = inbox.read(session.pk)
    turn_id = current_turn(session, items)
    if turn_id is None or seen_turn not in (None, turn_id):
        return False
    stop = Stop(turn_id=turn_id, cancel=Cancel("stop", mode, timeout))
    if not any(
        isinstance(item, Stop) and (item.turn_id, item.cancel) == (turn_id, stop.cancel) for item in items
    ):
        inbox.add(session, stop)
    lift_own_pause(session)
    waking.wake(session, "paused_by")
    return True


@transaction.atomic
def pause(
    actor: User,
    ref: SessionRef,
    mode: CancelMode = "immediate",
    *,
    timeout: float | None = None,
    seen_version: str | None = None,
    as_operator: bool = False,
) -> None:
    """Pause the running turn, and start no other, until `resume`."""
    session = access.lock(actor, ref, as_operator=as_operator)
    _check_cancel(mode, timeout)
    # Pausing is safe, so a stale page may still do it, but only once.
    _result, repeated = once(actor, seen_version and f"pause {session.pk} {seen_version}", lambda: None)
    if repeated and not session.paused_by:
        raise _changed()
    if as_operator or session.paused_by != Pauser.OPERATOR:
        session.paused_by = Pauser.OPERATOR if as_operator else Pauser.USER
        session.pause = {"mode": mode, "timeout": timeout}
        waking.wake(session, "paused_by", "pause")


@transaction.atomic
def resume(
    actor: User, ref: SessionRef, *, seen_version: str | None = None, as_operator: bool = False
) -> None:
    session = access.lock(actor, ref, as_operator=as_operator, to_run=True)
    if session.paused_by == Pauser.OPERATOR and not as_operator:
        raise Forbidden(_("An operator paused this session, so only an operator can resume it."))
    _check_unchanged(session, seen_version)
    session.paused_by = ""
    waking.wake(session, "paused_by")


@transaction.atomic
def retry(
    actor: User, ref: SessionRef, *, seen_version: str | None = None, as_operator: bool = False
) -> None:
    """Resume the failed turn from its last step. No finished tool runs again."""
    session = access.lock(actor, ref, as_operator=as_operator, to_run=True)
    if session.turn_status != "failed":
        raise Conflict(_("There is no failed turn to retry."))
    _check_unchanged(session, seen_version)
    if not any(isinstance(item, Retry) for item in inbox.read(session.pk)):
        inbox.add(session, Retry(turn_id=session.turn_id))
    waking.wake(session)


def lift_own_pause(session: rows.Session) -> None:
    """Ending a turn that the user paused ends that pause too."""
    if session.paused_by == Pauser.USER:
        session.paused_by = ""


def _check_unchanged(session: rows.Session, seen_version: str | None) -> None:
    if seen_version and seen_version != str(session.inbox_version):
        raise _changed()


def _changed() -> Conflict:
    return Conflict(_("The session has changed since the page showed it, so nothing was done. Look again."))


def _check_cancel(mode: str, timeout: float | None) -> None:
    if mode not in get_args(CancelMode):
        raise Invalid(_("The mode is one of: %(modes)s.") % {"modes": ", ".join(get_args(CancelMode))})
    if timeout is not None and not 0 <= timeout < math.inf:
        raise Invalid(_("The timeout is a number of seconds, 0 or more."))
