"""The queue and preempt rules: what a TurnLoop does next, given its inbox and its checkpoint."""

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, TypeGuard

from runtime.cancel import PREEMPT, Cancel
from runtime.checkpoint import Checkpoint
from runtime.inbox import InboxSnapshot, Incoming, Item, Reply, Retry, Stop


@dataclass(frozen=True)
class Start:
    messages: list[Incoming]


@dataclass(frozen=True)
class Resume:
    answers: dict[str, Any]  # by interrupt id
    handled: list[str]


@dataclass(frozen=True)
class End:
    cancel: Cancel


Action = Start | Resume | End


def cancels_for(snapshot: InboxSnapshot, turn_id: str) -> list[Cancel]:
    """A stop or a preempt names the turn its sender saw, so it never reaches a later one."""
    stops = [item.cancel for item in snapshot.items if _stops(item, turn_id)]
    return stops + [message.cancel or PREEMPT for message in snapshot.messages if message.preempts == turn_id]


def next_action(
    snapshot: InboxSnapshot, checkpoint: Checkpoint | None, *, separately: bool = False
) -> Action | None:
    """For a loop with no turn running. None means that there is nothing to do until the inbox changes."""
    if checkpoint and _is_active(snapshot, checkpoint):
        if cancels := cancels_for(snapshot, checkpoint.invocation_id):
            return End(cancels[0])
        if snapshot.hold:  # pause a turn whose process died, so that its unknown calls are reported
            return End(snapshot.hold) if checkpoint.status == "running" else None
        resume = answers_for(snapshot, checkpoint)
        expired = any(interrupt.has_expired(snapshot.now) for interrupt in checkpoint.interrupts.values())
        if checkpoint.status != "waiting" or resume.answers or expired:
            return resume
        return End(PREEMPT) if any(message.alone for message in snapshot.messages) else None
    return _start(snapshot, separately) if snapshot.messages else None


def remaining_after(action: Action, snapshot: InboxSnapshot) -> InboxSnapshot:
    """The messages that start a turn cannot also preempt it."""
    taken = action.messages if isinstance(action, Start) else []
    return replace(snapshot, items=[item for item in snapshot.items if item not in taken])


def stale_items(snapshot: InboxSnapshot, checkpoint: Checkpoint | None) -> list[str]:
    """Commands and answers for what is already over."""
    live = {message.id for message in snapshot.messages}
    turns = {message.turn_id for message in snapshot.messages}
    if checkpoint and _is_active(snapshot, checkpoint):
        turns.add(checkpoint.invocation_id)
        live.update(answers_for(snapshot, checkpoint).handled)
    live.update(item.id for item in snapshot.items if isinstance(item, Stop) and item.turn_id in turns)
    return [item.id for item in snapshot.items if item.id not in live]


def next_expiry(checkpoint: Checkpoint | None) -> float | None:
    interrupts = checkpoint.interrupts.values() if checkpoint else ()
    return min((each.expires_at for each in interrupts if each.expires_at is not None), default=None)


def _start(snapshot: InboxSnapshot, separately: bool) -> Start | None:
    """A stop ends what was sent before it, even under a hold, and nothing that was sent after."""
    first = snapshot.messages[0]
    before_stop = list(takewhile(lambda item: not _stops(item, first.turn_id), snapshot.items))
    if snapshot.hold and len(before_stop) == len(snapshot.items):
        return None
    sent = [] if separately else InboxSnapshot(before_stop).messages
    return Start(
        list(takewhile(lambda message: not message.alone and message.input is None, sent)) or [first]
    )


def _is_active(snapshot: InboxSnapshot, checkpoint: Checkpoint) -> bool:
    return checkpoint.status in ("running", "waiting", "paused") or bool(_retries(snapshot, checkpoint))


def _stops(item: Item, turn_id: str) -> TypeGuard[Stop]:
    return isinstance(item, Stop) and item.turn_id == turn_id


def answers_for(snapshot: InboxSnapshot, checkpoint: Checkpoint) -> Resume:
    resume = Resume({}, _retries(snapshot, checkpoint))
    for item in snapshot.items:
        if isinstance(item, Reply):
            for interrupt in checkpoint.interrupts.values():
                # Only an unknown outcome is answered by call id: a call may ask for other things later.
                by_call = interrupt.kind == "unknown_outcome" and item.target == interrupt.call_id
                if (item.target == interrupt.id or by_call) and interrupt.id not in resume.answers:
                    resume.answers[interrupt.id] = item.data
                    resume.handled.append(item.id)
    return resume


def _retries(snapshot: InboxSnapshot, checkpoint: Checkpoint) -> list[str]:
    failed = checkpoint.invocation_id if checkpoint.status == "failed" else None
    return [item.id for item in snapshot.items if isinstance(item, Retry) and item.turn_id == failed]
