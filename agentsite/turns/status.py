"""A session's status, as pages and API clients show it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from agentsite.ledger import inbox, locking, steps
from agentsite.ledger import models as rows
from agentsite.turns.holds import Hold, hold_on
from runtime.events import USER, Event
from runtime.inbox import InboxSnapshot, Incoming, Item, Reply, Signal
from runtime.interrupts import Interrupt
from runtime.scheduler import blocking, cancels_for, next_action

State = Literal["idle", "queued", "running", "waiting", "paused"]

TRAILING_EVENTS = 20  # a call that is settled late logs its state after its turn's last event


@dataclass(frozen=True, slots=True)
class Status:
    session: rows.Session
    items: list[Item]
    hold: Hold | None
    overdue: bool = False  # an approval has expired, and the hold blocks the turn from resuming
    answered: bool = False  # its turn waits, and the inbox holds what ends that

    @property
    def queued(self) -> list[Incoming]:
        """Messages that are accepted, and not in the log yet."""
        return InboxSnapshot(self.items).messages

    @property
    def turn_id(self) -> str | None:
        return current_turn(self.session, self.items)

    @property
    def stopping(self) -> bool:
        return self.session.under_way and bool(cancels_for(InboxSnapshot(self.items), self.session.turn_id))

    @property
    def can_retry(self) -> bool:
        return self.session.turn_status == "failed" and self.turn_id is None

    def failed_operations(self) -> list[str]:
        """The names of the tools whose failure ended a workflow's turn. Retry resumes at those calls."""
        frames = steps.checkpoint_of(self.session).frames.values() if self.can_retry else ()
        return sorted({frame.failed.name for frame in frames if frame.failed})

    def output(self) -> Any:
        """The latest turn's output, if it has finished with one and no other is about to start."""
        if self.turn_id or self.session.turn_status != "finished":
            return None
        return output_of(self.session.turn_id, latest_events(self.session))

    @property
    def state(self) -> State:
        status = self.session.turn_status
        due = self.session.wake_at is not None and self.session.wake_at <= self.session.now
        if status == "running" and (due or not self.hold):  # else a hold came before its takeover
            return "running"
        if self.stopping:
            return "queued"
        could_run = self.turn_id and (status != "waiting" or self.answered or self.overdue)
        if self.session.paused_by or (self.hold and could_run):
            return "paused"
        if status == "waiting" and not self.answered:
            return "waiting"
        return "queued" if self.turn_id else "idle"


def status_of(ref: locking.SessionRef) -> Status:
    """Checks no permission. Raises SessionNotFound."""
    while True:
        session = locking.find(ref)
        # A step moves an item from the inbox to the row. Read after that step, it would be in neither.
        if (items := inbox.read_during(session)) is not None:
            hold = hold_on(session)
            overdue = bool(hold) and _is_overdue(session)
            return Status(session, items, hold, overdue, _is_answered(session, items))


def latest_events(session: rows.Session) -> Iterator[Event]:
    """Enough to hold a turn's last, newest first."""
    latest = session.events.filter(seq__lte=session.last_seq).exclude(author=USER).order_by("-seq")
    for row in latest.only("session", "body")[:TRAILING_EVENTS]:
        yield row.parsed


def output_of(turn_id: str, newest_first: Iterable[Event]) -> Any:
    last = next((event for event in newest_first if not event.call_id), None)
    return last.output if last and last.invocation_id == turn_id else None


def current_turn(session: rows.Session, items: list[Item]) -> str | None:
    """The turn that is under way, or else the one that is about to be."""
    return session.turn_id if session.under_way else InboxSnapshot(items).next_turn_id


def waits_for_others(session: rows.Session, items: list[Item]) -> list[Interrupt]:
    """The other people, timers and signals that its turn has stopped for. A message queues behind them."""
    if session.turn_status not in ("waiting", "paused"):
        return []
    return blocking(InboxSnapshot(items, now=session.now.timestamp()), steps.checkpoint_of(session))


def _is_answered(session: rows.Session, items: list[Item]) -> bool:
    if session.turn_status != "waiting":
        return False
    if any(isinstance(item, Reply) for item in items):
        return True
    may_end_it = any(
        isinstance(item, Signal) or (isinstance(item, Incoming) and item.alone) for item in items
    )
    snapshot = InboxSnapshot(items, now=session.now.timestamp())
    return may_end_it and next_action(snapshot, steps.checkpoint_of(session)) is not None


def _is_overdue(session: rows.Session) -> bool:
    expired = session.approvals.filter(status=rows.Approval.Status.PENDING, expires_at__lte=session.now)
    return session.turn_status == "waiting" and expired.exists()
