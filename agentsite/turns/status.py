"""A session's status, as pages and API clients show it."""

from dataclasses import dataclass
from typing import Any, Literal

from agentsite.ledger import inbox, locking, steps
from agentsite.ledger import models as rows
from agentsite.turns.holds import Hold, hold_on
from runtime.events import USER
from runtime.inbox import InboxSnapshot, Incoming, Item, Reply
from runtime.scheduler import cancels_for

State = Literal["idle", "queued", "running", "waiting", "paused"]

TRAILING_EVENTS = 20  # a call that is settled late logs its state after its turn's last event


@dataclass(frozen=True, slots=True)
class Status:
    session: rows.Session
    items: list[Item]
    hold: Hold | None
    overdue: bool = False  # an approval has expired, and the hold blocks the turn from resuming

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
        latest = self.session.events.filter(seq__lte=self.session.last_seq).exclude(author=USER)
        for event in (
            row.parsed for row in latest.order_by("-seq").only("session", "body")[:TRAILING_EVENTS]
        ):
            if not event.call_id:
                return event.output if event.invocation_id == self.session.turn_id else None
        return None

    @property
    def state(self) -> State:
        status = self.session.turn_status
        due = self.session.wake_at is not None and self.session.wake_at <= self.session.now
        if status == "running" and (due or not self.hold):  # else a hold came before its takeover
            return "running"
        if self.stopping:
            return "queued"
        answered = any(isinstance(item, Reply) or getattr(item, "alone", False) for item in self.items)
        could_run = self.turn_id and (status != "waiting" or answered or self.overdue)
        if self.session.paused_by or (self.hold and could_run):
            return "paused"
        if status == "waiting" and not answered:
            return "waiting"
        return "queued" if self.turn_id else "idle"


def status_of(ref: locking.SessionRef) -> Status:
    """Checks no permission. Raises SessionNotFound."""
    session = locking.find(ref)
    while True:
        # A step moves an item from the inbox to the row. Read in the middle, it would be in neither.
        items, again = inbox.read(session.pk), locking.find(session.pk)
        if (again.turn_id, again.turn_status) == (session.turn_id, session.turn_status):
            hold = hold_on(again)
            return Status(again, items, hold, bool(hold) and _is_overdue(again))
        session = again


def current_turn(session: rows.Session, items: list[Item]) -> str | None:
    """The turn that is under way, or else the one that is about to be."""
    return session.turn_id if session.under_way else InboxSnapshot(items).next_turn_id


def _is_overdue(session: rows.Session) -> bool:
    expired = session.approvals.filter(status=rows.Approval.Status.PENDING, expires_at__lte=session.now)
    return session.turn_status == "waiting" and expired.exists()
