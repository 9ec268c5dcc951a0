"""Tool-call rows, and the settling of those whose outcome is unknown."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from django.db.models import QuerySet

from agentsite import prepared
from agentsite.ledger import approvals
from agentsite.ledger import models as rows
from runtime.calls import LateResult, ToolCall
from runtime.errors import ResumeError
from runtime.interrupts import Settlement
from runtime.stores.sessions import settlement_after

_CHANGING = ("status", "effect", "open", "body", "settlement")


def open_calls(session_id: int) -> list[ToolCall]:
    return [row.parsed for row in _open(session_id)]


@prepared.Query
def _open(session_id: int) -> QuerySet[rows.ToolCall]:
    return rows.ToolCall.objects.filter(session=session_id, open=True).order_by("pk")


def save(session: rows.Session, calls: Sequence[ToolCall]) -> list[ToolCall]:
    """Store calls, keeping any settlement that came meanwhile. Returns them as stored."""
    doubtful = [call.id for call in calls if call.status == "unknown"]
    stored = session.calls.filter(call_id__in=doubtful) if doubtful else []
    settled = {row.call_id: row.parsed.settlement for row in stored}
    calls = [replace(call, settlement=settlement_after(call, settled.get(call.id))) for call in calls]
    for call in calls:
        prepared.insert(_as_row(session, call), key=("session", "call_id"), replacing=_CHANGING)
    return calls


def settle(session: rows.Session, call_id: str, settlement: Settlement) -> None:
    row = rows.ToolCall.objects.filter(session=session, call_id=call_id).first()
    if row is None or not row.parsed.unsettled:
        raise ResumeError(f"The {session.key} has no unsettled call {call_id!r}.")
    save(session, [replace(row.parsed, settlement=settlement)])


def note_late_result(session_id: int, call_id: str, late: LateResult) -> None:
    """The one write that needs no lease."""
    rows.ToolCall.objects.filter(session=session_id, call_id=call_id).update(late_result=asdict(late))
    approvals.record_late_result(session_id, call_id, late)


def _as_row(session: rows.Session, call: ToolCall) -> rows.ToolCall:
    return rows.ToolCall(
        session_id=session.pk,
        call_id=call.id,
        tool=call.tool,
        status=call.status,
        effect=call.effect,
        open=not call.reported or call.unsettled,
        body=replace(call, settlement=None).to_json(),
        settlement=call.settlement and asdict(call.settlement),
    )
