"""The recorded outcomes of a turn's operations."""

from collections.abc import Sequence

from agentsite import prepared
from agentsite.ledger import models as rows
from runtime.jsondata import digest
from runtime.operations import Operation


def of_turn(session_id: int, turn_id: str) -> list[Operation]:
    """In the order they were recorded."""
    stored = rows.Operation.objects.filter(session=session_id, turn_id=turn_id).order_by("pk")
    return [Operation.from_json(body) for body in stored.values_list("body", flat=True)]


def record(session_id: int, turn_id: str, operations: Sequence[Operation]) -> None:
    for each in operations:
        row = rows.Operation(
            session_id=session_id, turn_id=turn_id, digest=digest(each.key), body=each.to_json()
        )
        prepared.insert(row, key=("session", "turn_id", "digest"))
