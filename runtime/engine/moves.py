"""The queue and preempt rules: what a TurnLoop does next, given its inbox and its checkpoint."""

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from runtime.cancel import PREEMPT, Cancel
from runtime.checkpoint import Checkpoint
from runtime.inbox import Incoming, Mail, Reply, Retry, Stop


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


Move = Start | Resume | End


def cancels_for(mail: Mail, turn_id: str) -> list[Cancel]:
    """A stop or a preempt names the turn its sender saw, so it never reaches a later one."""
    stops = [item.cancel for item in mail.items if isinstance(item, Stop) and item.turn_id == turn_id]
    return stops + [message.cancel or PREEMPT for message in mail.messages if message.preempts == turn_id]


def next_move(mail: Mail, checkpoint: Checkpoint | None) -> Move | None:
    """For a loop with no turn running. None means that only news can change anything."""
    if checkpoint and checkpoint.status in ("running", "waiting", "paused"):
        if cancels := cancels_for(mail, checkpoint.invocation_id):
            return End(cancels[0])
        if mail.hold:
            return None
        resume = _resume(mail, checkpoint)
        expired = any(interrupt.has_expired(mail.now) for interrupt in checkpoint.interrupts.values())
        if checkpoint.status != "waiting" or resume.answers or expired:
            return resume
        return End(PREEMPT) if any(message.alone for message in mail.messages) else None

    if mail.hold:
        return None
    if retries := _retries(mail, checkpoint):
        return Resume({}, retries)
    if not (messages := mail.messages):
        return None
    return Start(messages[:1] if messages[0].alone else list(takewhile(lambda m: not m.alone, messages)))


def left_after(move: Move, mail: Mail) -> Mail:
    """The messages that start a turn cannot also preempt it."""
    taken = move.messages if isinstance(move, Start) else []
    return replace(mail, items=[item for item in mail.items if item not in taken])


def stale_items(mail: Mail, checkpoint: Checkpoint | None) -> list[str]:
    """Commands and answers for what is already over."""
    live = {message.id for message in mail.messages} | set(_retries(mail, checkpoint))
    turns = {message.turn_id for message in mail.messages}
    if checkpoint and checkpoint.status in ("running", "waiting", "paused"):
        turns.add(checkpoint.invocation_id)
        live.update(_resume(mail, checkpoint).handled)
    live.update(item.id for item in mail.items if isinstance(item, Stop) and item.turn_id in turns)
    return [item.id for item in mail.items if item.id not in live]


def next_expiry(checkpoint: Checkpoint | None) -> float | None:
    interrupts = checkpoint.interrupts.values() if checkpoint else ()
    return min((each.expires_at for each in interrupts if each.expires_at is not None), default=None)


def _resume(mail: Mail, checkpoint: Checkpoint) -> Resume:
    resume = Resume({}, [])
    for item in mail.items:
        if isinstance(item, Reply):
            for interrupt in checkpoint.interrupts.values():
                # Only an unknown outcome is answered by call id: a call may ask for other things later.
                by_call = interrupt.kind == "unknown_outcome" and item.target == interrupt.call_id
                if (item.target == interrupt.id or by_call) and interrupt.id not in resume.answers:
                    resume.answers[interrupt.id] = item.data
                    resume.handled.append(item.id)
    return resume


def _retries(mail: Mail, checkpoint: Checkpoint | None) -> list[str]:
    failed = checkpoint.invocation_id if checkpoint and checkpoint.status == "failed" else None
    return [item.id for item in mail.items if isinstance(item, Retry) and item.turn_id == failed]
