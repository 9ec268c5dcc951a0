"""The runtime's inbox items, as rows."""

from typing import Any

from django.db.models import QuerySet
from pydantic import TypeAdapter

from agentsite import prepared
from agentsite.ledger import models as rows
from runtime.inbox import Incoming, Item, Reply, Retry, Stop

_KINDS: dict[type[Item], str] = {Incoming: "message", Reply: "reply", Stop: "stop", Retry: "retry"}
_CODECS: dict[str, TypeAdapter[Any]] = {kind: TypeAdapter(item) for item, kind in _KINDS.items()}


@prepared.Query
def _stored(session_id: int) -> QuerySet[rows.InboxItem, tuple[str, str]]:
    return rows.InboxItem.objects.filter(session=session_id).order_by("pk").values_list("kind", "body")


def add(session: rows.Session, item: Item) -> None:
    kind = _KINDS[type(item)]
    body = _CODECS[kind].dump_json(item).decode()
    prepared.insert(rows.InboxItem(session_id=session.pk, item_id=item.id, kind=kind, body=body))


def read(session_id: int) -> list[Item]:
    """In the order they were accepted."""
    return [_CODECS[kind].validate_json(body) for kind, body in _stored(session_id)]


def remove(session_id: int, item_ids: list[str]) -> int:
    return sum(prepared.delete(rows.InboxItem, session=session_id, item_id=each) for each in item_ids)
