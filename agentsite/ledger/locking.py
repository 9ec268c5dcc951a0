"""Finds a session's row, and locks it."""

from collections.abc import Callable

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from agentsite.ledger import models as rows
from agentsite.prepared import Query
from runtime.checkpoint import SessionKey
from runtime.errors import SessionNotFound
from runtime.jsondata import clean_text

#: A session's primary key, or its names.
SessionRef = int | SessionKey


def matching(ref: SessionRef) -> Q:
    return Q(pk=ref) if isinstance(ref, int) else _named(*map(clean_text, ref))


def _named(app_name: str, username: str, public_id: str) -> Q:
    return Q(app__name=app_name, user__username=username, public_id=public_id)


def timed() -> QuerySet[rows.Session]:
    """Sessions with their app, their user and the database's clock."""
    return rows.Session.objects.select_related("app", "user").annotate(now=Now())  # type: ignore[no-redef]


def with_budgeted(sessions: QuerySet[rows.Session]) -> QuerySet[rows.Session]:
    budgets = rows.Budget.objects.covering(OuterRef("app"), OuterRef("user"))
    return sessions.annotate(budgeted=Exists(budgets))  # type: ignore[no-redef]


def for_update(sessions: QuerySet[rows.Session]) -> QuerySet[rows.Session]:
    """Their rows stay locked until the transaction ends."""
    return sessions.select_for_update(of=["self"], no_key=True)


def one(sessions: QuerySet[rows.Session], ref: SessionRef) -> rows.Session:
    return _found(next(iter(sessions.filter(matching(ref))), None), ref)


class Finder:
    """`one`, prepared. It is called with a session's ref, and then the arguments of its function."""

    def __init__(self, sessions: Callable[..., QuerySet[rows.Session]]) -> None:
        self._by_pk = Query(lambda pk, *rest: sessions(*rest).filter(pk=pk))
        self._by_names = Query(lambda *slots: sessions(*slots[3:]).filter(_named(*slots[:3])))

    def __call__(self, ref: SessionRef, *arguments: int | str) -> rows.Session:
        if not isinstance(ref, int):
            return _found(self._by_names.first(*map(clean_text, ref), *arguments), ref)
        return _found(self._by_pk.first(ref, *arguments) if abs(ref) < 2**63 else None, ref)


locked = Finder(lambda: for_update(timed()))
budgeted = Finder(lambda: with_budgeted(timed()))


def _found(session: rows.Session | None, ref: SessionRef) -> rows.Session:
    if session is None:
        raise SessionNotFound(f"There is no {'such session' if isinstance(ref, int) else ref}.")
    return session
