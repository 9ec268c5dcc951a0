"""The runtime's inbox items, as rows."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet
from pydantic import TypeAdapter

from agentsite.ledger import models as rows
from agentsite.ledger import sql
from runtime.inbox import Incoming, Item, Reply, Retry, Signal, Stop

_KINDS: dict[type[Item], str] = {
    Incoming: "message",
    Reply: "reply",
    Signal: "signal",
    Stop: "stop",
    Retry: "retry",
}
_CODECS: dict[str, TypeAdapter[Any]] = {kind: TypeAdapter(item) for item, kind in _KINDS.items()}


def add(session: rows.Session, item: Item) -> None:
    kind = _KINDS[type(item)]
    body = _CODECS[kind].dump_json(item).decode()
    sql.execute(sql.ADD_TO_INBOX, session_id=session.pk, item_id=item.id, kind=kind, body=body)


def read(session_id: int) -> list[Item]:
    """In the order they were accepted."""
    return [_CODECS[kind].validate_json(body) for kind, body in sql.select(sql.INBOX, session_id=session_id)]


def read_during(session: rows.Session) -> list[Item] | None:
    """None if the session has changed since this row was read, other than by its running turn's steps."""
    names = ("id", "turn_id", "turn_status", "inbox_version", "version")
    found = sql.select(sql.INBOX_DURING, **{name: getattr(session, name) for name in names})
    return [_CODECS[kind].validate_json(body) for kind, body in found if kind] if found else None


def work() -> QuerySet[rows.InboxItem]:
    """The items that give a session something to do. A signal that no wait has taken is only kept."""
    return rows.InboxItem.objects.exclude(kind=_KINDS[Signal])


def replies() -> QuerySet[rows.InboxItem]:
    return rows.InboxItem.objects.filter(kind=_KINDS[Reply])


def remove(session_id: int, item_ids: Sequence[str]) -> None:
    for item_id in item_ids:
        sql.execute(sql.REMOVE_FROM_INBOX, session_id=session_id, item_id=item_id)
