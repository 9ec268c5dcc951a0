"""The runtime's inbox items, as rows."""

from typing import Any

from pydantic import TypeAdapter

from agentsite.ledger import models as rows
from runtime.inbox import Incoming, Item, Reply, Retry, Stop

_KINDS: dict[type[Item], str] = {Incoming: "message", Reply: "reply", Stop: "stop", Retry: "retry"}
_CODECS: dict[str, TypeAdapter[Any]] = {kind: TypeAdapter(item) for item, kind in _KINDS.items()}


def add(session: rows.Session, item: Item) -> None:
    kind = _KINDS[type(item)]
    body = _CODECS[kind].dump_json(item).decode()
    rows.InboxItem.objects.create(session=session, item_id=item.id, kind=kind, body=body)


def read(session_id: int) -> list[Item]:
    """In the order they were accepted."""
    stored = rows.InboxItem.objects.filter(session=session_id).order_by("pk").values_list("kind", "body")
    return [_CODECS[kind].validate_json(body) for kind, body in stored]


def remove(session_id: int, item_ids: list[str]) -> int:
    return rows.InboxItem.objects.filter(session=session_id, item_id__in=item_ids).delete()[0]
