"""Writes one step of a turn. The caller holds the session's lock, so it all commits together."""

from collections.abc import Sequence
from typing import Any

from django.db.models import DurationField, ExpressionWrapper, F, Value

from agentsite.ledger import approvals, budgets, calls, checkpoints, inbox, log
from agentsite.ledger import models as rows
from runtime.errors import InboxChanged
from runtime.stores.sessions import Step

_WRITTEN = ["last_seq", "version", "turn_id", "turn_status", "checkpoint_id", "revision", "takeovers"]


def write(session: rows.Session, step: Step, tariff: log.Tariff = log.FREE) -> list[rows.Event]:
    checkpoint, first_seq = step.checkpoint, session.last_seq + 1
    checkpoints.save(session, checkpoint)
    events = log.append(session, step.events, tariff)
    approvals.mirror(session, step, calls.save(session, step.calls))
    if step.setups:
        setups = [rows.Setup(session=session, digest=key, body=body) for key, body in step.setups.items()]
        rows.Setup.objects.bulk_create(setups, ignore_conflicts=True)
    if tariff.budgeted:
        budgets.charge(session, events)

    fields = [*_WRITTEN, *(["state"] if any(event.actions.state_delta for event in step.events) else [])]
    if (session.turn_id, session.turn_status) != (checkpoint.invocation_id, checkpoint.status):
        _record_turn(session, step, events, first_seq, tariff)
        session.updated_at = session.now
        fields.append("updated_at")  # it is indexed, so it is left alone in the middle of a turn
    if step.events or any(call.done for call in step.calls):
        session.takeovers = 0
    session.turn_id, session.turn_status = checkpoint.invocation_id, checkpoint.status
    session.checkpoint_id, session.revision = checkpoint.id, checkpoint.revision
    session.version += 1
    session.save(update_fields=fields)
    return events


def use_up_inbox(session: rows.Session, step: Step) -> None:
    if step.handled and inbox.remove(session.pk, list(step.handled)) != len(step.handled):
        raise InboxChanged("A message was withdrawn just before its turn started.")


def _record_turn(
    session: rows.Session, step: Step, events: Sequence[rows.Event], first_seq: int, tariff: log.Tariff
) -> None:
    turn_id, status, now = step.checkpoint.invocation_id, step.checkpoint.status, session.now
    fields: dict[str, Any] = {"status": status, "changed_at": now}
    if session.turn_id != turn_id:
        rows.Turn.objects.create(
            session=session,
            turn_id=turn_id,
            first_seq=first_seq,
            started_at=now,
            model=tariff.model[:200],
            **fields,
        )
        return
    if (session.turn_status, status) == ("failed", "finished"):
        return  # the user has moved on from it, but it did fail
    if session.turn_status == "running":
        fields["worked"] = F("worked") + ExpressionWrapper(Value(now) - F("changed_at"), DurationField())
    errors = [event.error.kind for event in step.events if event.error and not event.error.recoverable]
    fields["error_kind"] = errors[-1][:40] if errors else ""
    if models := [event.model for event in events if event.model]:
        fields["model"] = models[-1]
    rows.Turn.objects.filter(session=session, turn_id=turn_id).update(**fields)
