"""The session store of one lease: every step it commits is fenced, and then announced."""

import copy
from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction
from django.dispatch import Signal

from agentsite.ledger import approvals, calls, checkpoints, locking, log, operations, state, steps
from agentsite.ledger import models as rows
from agentsite.ledger.stores import DjangoCheckpointStore, DjangoSessionStore
from agentsite.turns.live.publisher import Publisher
from agentsite.turns.worker import leases
from agentsite.turns.worker.inbox import Reading, StoredInbox
from agentsite.turns.worker.log_cache import CachedLog
from agentsite.turns.worker.shortcut import Shortcut
from runtime.calls import LateResult, ToolCall
from runtime.checkpoint import Checkpoint, SessionKey
from runtime.errors import InboxChanged
from runtime.events import Event
from runtime.operations import Operation
from runtime.stores.checkpoints import CheckpointStore
from runtime.stores.sessions import Session, Step

#: Sent on the event loop after each step, so receivers must be quick. Arguments: `store` and `step`.
committed = Signal()

#: The row, the state patches that others have logged meanwhile, and the step's own events.
Written = tuple[rows.Session, list[str], list[str]]

# Few steps need the session's app and user.
_locked_alone = locking.Finder(lambda: locking.for_update(locking.timed().select_related(None)))


@dataclass(slots=True)
class Contents:
    """All that a turn needs of a session, but the events that are cached."""

    state: dict[str, Any]
    bodies: list[str]
    calls: list[ToolCall]
    checkpoint: Checkpoint | None
    operations: list[Operation]

    @staticmethod
    def of(row: rows.Session, cached: CachedLog) -> "Contents":
        return Contents(
            state.whole_state(row),
            log.bodies(row.pk, after=len(cached.events), through=row.last_seq),
            calls.open_calls(row.pk) if row.last_seq else [],
            checkpoints.load(row.checkpoint_id, row.key) if row.checkpoint_id else None,
            [] if row.turn_status == "finished" else operations.of_turn(row.pk, row.turn_id),
        )


class _LoadedCheckpoint(DjangoCheckpointStore):
    """The site keeps one checkpoint a session, and reads it along with the rest."""

    latest: Checkpoint | None = None

    async def load(self, checkpoint_id: str) -> Checkpoint | None:
        return self.latest


class LeasedSessionStore(DjangoSessionStore):
    checkpoints: _LoadedCheckpoint

    def __init__(self, lease: leases.Lease, reading: Reading, cached: CachedLog, contents: Contents) -> None:
        self.lease = lease
        self.log = cached
        self.inbox = StoredInbox(lease, reading)
        self.publisher = Publisher(reading.row)
        self.checkpoints = _LoadedCheckpoint()
        self.pricing = log.FREE
        self.key = reading.row.key
        self.checkpoint_id = reading.row.checkpoint_id or f"session_{lease.session_id}"
        self.takeovers = reading.row.takeovers
        self._unread: Contents | None = contents
        self._session = Session(self.key)
        self._shortcut: Shortcut | None = Shortcut(reading.row)

    async def get(self, key: SessionKey) -> Session:
        contents, self._unread = self._unread or await leases.retry_on_outage(self._read), None
        self._extend_log(contents.bodies)
        self.checkpoints.latest = contents.checkpoint and replace(contents.checkpoint, session=self.key)
        self._session = Session(
            self.key,
            contents.state,
            self.log.events,
            contents.calls,
            self.checkpoint_id,
            memo=self.log.memo,
            operations=contents.operations,
        )
        return self._session

    async def commit(self, step: Step, checkpoints: CheckpointStore) -> None:
        step = replace(step, setups={key: step.setups[key] for key in step.setups.keys() - self.log.setups})
        known, heard = len(self.log.events), self.inbox.row.inbox_version
        self.pricing = replace(self.pricing, budgeted=self.inbox.row.budgeted)  # one may be made mid-turn
        try:
            row, patches, bodies = await leases.retry_on_outage(self._write, step, known, heard)
        except InboxChanged:
            self.inbox.notify()
            raise
        patched = {k: v for patch in self._extend_log(patches) for k, v in patch.actions.state_delta.items()}
        for key in patched.keys() - {key for event in step.events for key in event.actions.state_delta}:
            self._session.state[key] = copy.deepcopy(patched[key])
        self.log.count(bodies)
        self.log.setups.update(step.setups)
        self.takeovers = row.takeovers
        self.publisher.step(row, step.events, bodies)
        committed.send_robust(None, store=self, step=step)
        if row.inbox_version != self.inbox.row.inbox_version:
            self.inbox.notify()

    async def note_late_result(self, key: SessionKey, call_id: str, late: LateResult) -> None:
        await leases.retry_on_outage(calls.note_late_result, self.lease.session_id, call_id, late)

    async def shared_state(self, key: SessionKey) -> dict[str, Any]:
        return await leases.retry_on_outage(state.shared_state, self.inbox.row.app_id, self.inbox.row.user_id)

    def ensure_owner(self) -> None:
        self.lease.check_deadline()

    def _extend_log(self, bodies: list[str]) -> list[Event]:
        events = [Event.from_json(body) for body in bodies]
        self.log.events.extend(events)
        self.log.count(bodies)
        return events

    def _read(self) -> Contents:
        row = locking.budgeted(self.lease.session_id)
        self.lease.check(row)
        self._shortcut = Shortcut(row)
        return Contents.of(row, self.log)

    def _write(self, step: Step, known: int, heard: int) -> Written:
        shortcut, self._shortcut = self._shortcut, None
        if shortcut and (done := shortcut.commit(step, self.pricing, known, heard)):
            written: Written = done[0], [], [event.body for event in done[1]]
        else:
            written = self._write_under_lock(step, known, heard)
        self._shortcut = Shortcut(written[0])
        return written

    @transaction.atomic
    def _write_under_lock(self, step: Step, known: int, heard: int) -> Written:
        row = _locked_alone(self.lease.session_id)
        self.lease.check(row)
        if row.revision == step.checkpoint.revision:  # it was committed, and only the reply was lost
            return row, *self._recall(row, step, known)
        if step.guarded and row.inbox_version != heard:
            raise InboxChanged
        if step.starting and step.starting.approval_id:
            approvals.check_covers(row, step.starting)
        patches = log.bodies(row.pk, after=known, through=row.last_seq)
        steps.use_up_inbox(row, step)
        return row, patches, [event.body for event in steps.write(row, step, self.pricing)]

    def _recall(self, row: rows.Session, step: Step, known: int) -> tuple[list[str], list[str]]:
        before = step.events[0].seq - 1 if step.events else row.last_seq
        return log.bodies(row.pk, after=known, through=before), [event.to_json() for event in step.events]
