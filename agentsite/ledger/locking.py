"""Finds a session's row, and locks it."""

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from agentsite.ledger import models as rows
from runtime.checkpoint import SessionKey
from runtime.errors import SessionNotFound
from runtime.storable import clean_text

#: A session's primary key, or its names.
SessionRef = int | SessionKey


def matching(ref: SessionRef) -> Q:
    if isinstance(ref, int):
        return Q(pk=ref)
    app_name, username, public_id = map(clean_text, ref)
    return Q(app__name=app_name, user__username=username, public_id=public_id)


def timed() -> QuerySet[rows.Session]:
    """Sessions with their app, their user and the database's clock."""
    return rows.Session.objects.select_related("app", "user").annotate(now=Now())  # type: ignore[no-redef]


def with_budgeted(sessions: QuerySet[rows.Session]) -> QuerySet[rows.Session]:
    budgets = rows.Budget.objects.covering(OuterRef("app"), OuterRef("user"))
    return sessions.annotate(budgeted=Exists(budgets))  # type: ignore[no-redef]


def locked(ref: SessionRef) -> rows.Session:
    """The row, locked until the transaction ends."""
    return one(timed().select_for_update(of=["self"], no_key=True), ref)


def one(sessions: QuerySet[rows.Session], ref: SessionRef) -> rows.Session:
    try:
        return sessions.get(matching(ref))
    except rows.Session.DoesNotExist:
        raise SessionNotFound(f"There is no {'such session' if isinstance(ref, int) else ref}.") from None
