"""Why a session may not run. Each reason is read from the database, so none can be missed or go stale."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from agentsite.ledger import budgets
from agentsite.ledger import models as rows
from runtime.cancel import PAUSE, Cancel

Reason = Literal["user", "operator", "app", "budget"]

_BEFORE_THE_NEXT_MODEL_CALL = replace(PAUSE, mode="after_tools")


@dataclass(frozen=True, slots=True)
class Hold:
    reason: Reason
    cancel: Cancel  # how it pauses a running turn
    until: datetime | None = None  # when it ends by itself


def hold_on(session: rows.Session) -> Hold | None:
    """The row must come from `locking.find`."""
    if session.paused_by:
        reason: Reason = "operator" if session.paused_by == "operator" else "user"
        return Hold(reason, replace(PAUSE, **session.pause))
    if session.app.paused:
        return Hold("app", PAUSE)
    if session.budgeted and (used_up := budgets.used_up(session)):
        renewals = [budget.renews_at for budget in used_up if budget.renews_at]
        return Hold("budget", _BEFORE_THE_NEXT_MODEL_CALL, min(renewals, default=None))
    return None
