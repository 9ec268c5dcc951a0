"""Keeps approval rows in step with a turn's interrupts and its unknown calls."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models.signals import pre_save
from django.dispatch import Signal, receiver

from agentsite.ledger import models as rows
from runtime.calls import ToolCall
from runtime.errors import AgentError
from runtime.events import new_id
from runtime.stores.sessions import Step

Kind, Status = rows.Approval.Kind, rows.Approval.Status

#: Sent after the commit, from a database thread, so receivers must be quick. Argument: `approvals`.
opened = Signal()


class NotApproved(AgentError):
    """A call was about to start on an approval that the database does not hold."""


def mirror(session: rows.Session, step: Step, calls: Sequence[ToolCall]) -> None:
    if new := [*_for_interrupts(session, step), *_for_unknown_calls(session, calls)]:
        rows.Approval.objects.bulk_create(new)
        transaction.on_commit(partial(opened.send_robust, None, approvals=new))
    for interrupt_id, closure in step.closed.items():
        still_pending = rows.Approval.objects.filter(pk=interrupt_id, status=Status.PENDING)
        still_pending.update(status=closure, decided_at=session.now)


def check_covers(session: rows.Session, call: ToolCall) -> None:
    """An approval covers one call id with its validated arguments, and nothing else."""
    approval = rows.Approval.objects.filter(
        pk=call.approval_id or "", session=session, call_id=call.id, status=Status.APPROVED
    ).first()
    if approval is None or approval.final_args != call.args:
        raise NotApproved(f"Approval {call.approval_id} does not cover call {call.id} to {call.tool}.")


def _for_interrupts(session: rows.Session, step: Step) -> Iterator[rows.Approval]:
    for interrupt in step.opened:
        if interrupt.kind != "unknown_outcome":
            expires_at = interrupt.expires_at
            yield _new(
                session,
                id=interrupt.id,
                kind=interrupt.kind,
                turn_id=step.checkpoint.invocation_id,
                run_path=interrupt.run_path,
                call_id=interrupt.call_id or "",
                tool=interrupt.tool or "",
                args=interrupt.args,
                payload=interrupt.payload,
                deciders=interrupt.deciders,
                allow_self=interrupt.allow_self,
                expires_at=None if expires_at is None else datetime.fromtimestamp(expires_at, UTC),
            )


def _for_unknown_calls(session: rows.Session, calls: Sequence[ToolCall]) -> Iterator[rows.Approval]:
    """These follow the call, not an interrupt: the question stands even after its turn has moved on."""
    for call in calls:
        if not call.unsettled or call.settlement:
            continue
        asked = session.approvals.filter(call_id=call.id, kind=Kind.UNKNOWN_OUTCOME, status=Status.PENDING)
        if not asked.exists():
            yield _new(
                session,
                id=f"unk_{new_id()}",
                kind=Kind.UNKNOWN_OUTCOME,
                turn_id=call.invocation_id,
                run_path=call.run_path,
                call_id=call.id,
                tool=call.tool,
                args=call.args,
                deciders="operators",
            )


def _new(session: rows.Session, **fields: Any) -> rows.Approval:
    return rows.Approval(
        session=session,
        requester_id=session.user_id,
        app_name=session.app.name,
        username=session.user.username,
        session_public_id=session.public_id,
        **fields,
    )


@receiver(pre_save, sender=Group)
def _follow_rename(instance: Group, **kwargs: Any) -> None:
    for old in Group.objects.filter(pk=instance.pk).exclude(name=instance.name):
        waiting = rows.Approval.objects.filter(status=Status.PENDING, deciders=f"group:{old.name}")
        waiting.update(deciders=f"group:{instance.name}")
