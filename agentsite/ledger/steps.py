"""Writes one step of a turn. The caller holds the session's lock, so it all commits together."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet

from agentsite import prepared
from agentsite.ledger import approvals, budgets, calls, checkpoints, inbox, log, operations, state
from agentsite.ledger import models as rows
from runtime.errors import InboxChanged
from runtime.state import scope_of
from runtime.stores.sessions import Step

_WRITTEN = ["last_seq", "version", "turn_id", "turn_status", "checkpoint_id", "revision", "takeovers"]


def write(session: rows.Session, step: Step, pricing: log.Pricing = log.FREE) -> list[rows.Event]:
    checkpoint, first_seq = step.checkpoint, session.last_seq + 1
    state.lock_and_check(session, step)
    checkpoints.save(session, checkpoint)
    operations.record(session.pk, checkpoint.invocation_id, step.operations)
    events = log.append(session, step.events, pricing)
    approvals.mirror(session, step, calls.save(session, step.calls))
    for digest, body in step.setups.items():
        prepared.insert(
            rows.Setup(session_id=session.pk, digest=digest, body=body), key=("session", "digest")
        )
    if pricing.budgeted:
        budgets.charge(session, events)

    fields = [*_WRITTEN, *(["state"] if any(event.actions.state_delta for event in step.events) else [])]
    if (session.turn_id, session.turn_status) != (checkpoint.invocation_id, checkpoint.status):
        _record_turn(session, step, events, first_seq, pricing)
        session.updated_at = session.now
        fields.append("updated_at")  # it is indexed, so it is left alone in the middle of a turn
    if step.events or any(call.done for call in step.calls):
        session.takeovers = 0
    session.turn_id, session.turn_status = checkpoint.invocation_id, checkpoint.status
    session.checkpoint_id, session.revision = checkpoint.id, checkpoint.revision
    session.version += 1
    prepared.save(session, *fields)
    return events


def stays_in_its_session(step: Step, pricing: log.Pricing) -> bool:
    """Whether `write` touches only what the session's runner alone changes, and so can go in a batch."""
    shared = (scope_of(key) != "session" for event in step.events for key in event.actions.state_delta)
    decided = map(approvals.is_audited, step.calls)
    return not (
        step.opened or step.closed or step.expected_state or pricing.budgeted or any(shared) or any(decided)
    )


def use_up_inbox(session: rows.Session, step: Step) -> None:
    if step.handled and inbox.remove(session.pk, list(step.handled)) != len(step.handled):
        raise InboxChanged("A message was withdrawn just before its turn started.")


def _record_turn(
    session: rows.Session, step: Step, events: Sequence[rows.Event], first_seq: int, pricing: log.Pricing
) -> None:
    turn_id, status, now = step.checkpoint.invocation_id, step.checkpoint.status, session.now
    fields: dict[str, Any] = {"status": status, "changed_at": now}
    if session.turn_id != turn_id:
        fields |= {"first_seq": first_seq, "started_at": now, "model": pricing.model[:200]}
        prepared.insert(rows.Turn(session_id=session.pk, turn_id=turn_id, **fields))
        return
    if (session.turn_status, status) == ("failed", "finished"):
        return  # the user has moved on from it, but it did fail
    if session.turn_status == "running":
        for worked, since in _time_of(session.pk, turn_id):
            fields["worked"] = worked + (now - since)
    errors = [event.error.kind for event in step.events if event.error and not event.error.recoverable]
    fields["error_kind"] = errors[-1][:40] if errors else ""
    if models := [event.model for event in events if event.model]:
        fields["model"] = models[-1]
    prepared.update(rows.Turn, {"session": session.pk, "turn_id": turn_id}, **fields)


@prepared.Query
def _time_of(session_id: int, turn_id: str) -> QuerySet[rows.Turn, tuple[timedelta, datetime]]:
    return rows.Turn.objects.filter(session=session_id, turn_id=turn_id).values_list("worked", "changed_at")
