"""Commits a step in one statement, where the general way locks, reads and writes in about seven.

Between two steps, usually nobody else has touched the session. So the step is worked out from the row as this
worker last saw it, and its writes hold only if the row's version and lease are still those.
"""

import copy
import time
from datetime import timedelta

from django.db.models import QuerySet
from django.db.models.functions import Now

from agentsite import prepared
from agentsite.ledger import log, steps
from agentsite.ledger import models as rows
from runtime.stores.sessions import Step


class Shortcut:
    def __init__(self, row: rows.Session) -> None:
        self._row = copy.copy(row)
        self._seen_at = time.monotonic()

    def commit(
        self, step: Step, pricing: log.Pricing, known: int, heard: int
    ) -> tuple[rows.Session, list[rows.Event]] | None:
        """None if nothing was written. Call it once only: it changes its row either way."""
        row = self._row
        up_to_date = (row.last_seq, row.inbox_version, row.revision + 1) == (
            known,
            heard,
            step.checkpoint.revision,
        )
        if not (up_to_date and steps.stays_in_its_session(step, pricing)):
            return None
        unchanged = _unchanged.statement(row.pk, row.version, row.lease_number)
        row.now += timedelta(seconds=time.monotonic() - self._seen_at)
        with (batch := prepared.Batch()).collecting():
            steps.use_up_inbox(row, step)
            events = steps.write(row, step, pricing)
        return (row, events) if batch.commit_if(unchanged) else None


@prepared.Query
def _unchanged(session_id: int, version: int, lease_number: int) -> QuerySet[rows.Session, tuple[int]]:
    """It waits for no lock, since the lease could run out meanwhile."""
    leased = rows.Session.objects.filter(pk=session_id, lease_number=lease_number, lease_until__gt=Now())
    return leased.filter(version=version).select_for_update(skip_locked=True, no_key=True).values_list("id")
