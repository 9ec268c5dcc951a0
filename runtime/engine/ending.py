"""The last step of a run: the turn finishes, waits, pauses, fails or is cancelled."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Literal

from runtime.cancel import Cancel
from runtime.checkpoint import TurnStatus
from runtime.engine.services import logger
from runtime.errors import AgentError
from runtime.events import Actions, Error, Event
from runtime.models.base import Usage
from runtime.prompt import texts
from runtime.tools.results import give_up, mark_reported, results_event

if TYPE_CHECKING:
    from runtime.context import Context

_CANCELLED = {
    "stop": "The turn was stopped.",
    "preempt": "A newer message took this turn's place.",
    "abandoned": "The turn was stopped because its reader left before the last event.",
}


async def finish(root: Context, error: Error | None = None) -> None:
    """End the turn for good. Each call still open gets a true result."""
    turn = root._turn
    events, usage = _close_drafts(root, "stopped")
    calls = [call for call in turn.calls.values() if not call.reported]
    for call in calls:
        if not call.done:
            give_up(call, texts.TURN_ENDED(root.language), root.language)
    innermost_first = sorted(calls, key=lambda call: (-call.agent_address.count("/"), call.agent_address))
    events += [results_event(list(same)) for _, same in groupby(innermost_first, lambda c: c.agent_address)]
    if error:
        events.append(_from_root(root, Event(error=error, usage=usage)))

    def close_calls() -> None:
        turn.withdraw()
        mark_reported(turn, calls)

    await _commit(root, "finished", events, close_calls)


async def cancel(root: Context, request: Cancel) -> None:
    if request.keeps_checkpoint:
        events, usage = _close_drafts(root, "paused")
        if request.reason == "handover":  # another worker is about to write the same reply again
            events = []
        elif usage:
            events.append(_from_root(root, Event(usage=usage, finish_reason="paused")))
        await _commit(root, "paused", events)
    elif request.reason == "timeout":
        subject = f"Agent {request.agent!r}" if request.agent else "The turn"
        await finish(root, Error("timeout", f"{subject} ran past its {request.timeout:g} s limit.", False))
    else:
        await finish(root, Error("cancelled", _CANCELLED[request.reason], False))


async def wait(root: Context) -> None:
    interrupts = list(root._turn.checkpoint.interrupts.values())
    event = _from_root(root, Event(actions=Actions(interrupted=interrupts)), interrupts[0].run_path)
    await _commit(root, "waiting", [event])


async def fail(root: Context, error: BaseException) -> None:
    """The checkpoint and the open calls are kept, so that a retry repeats nothing."""
    run_path = getattr(error, "run_path", root.run_path)
    if isinstance(error, AgentError):
        failure = Error(error.kind, str(error), False)
    else:
        culprit = getattr(error, "failed_hook", f"Agent {run_path[-1]!r}")
        logger.error("%s failed.", culprit, exc_info=error)
        failure = Error("agent", f"{culprit} raised {type(error).__name__}: {error}", False)
    await _commit(root, "failed", [_from_root(root, Event(error=failure), run_path)], root._turn.withdraw)


def _close_drafts(
    root: Context, finish_reason: Literal["stopped", "paused"]
) -> tuple[list[Event], Usage | None]:
    """Events for the text already streamed, and the usage of the model calls that had shown none."""
    drafts = root._turn.drafts.values()
    closed = [draft.closed(finish_reason) for draft in drafts]
    silent = [event.usage for event in closed if event.usage and not event.content]
    shown = [replace(event, timestamp=time.time()) for event in closed if event.content]
    return shown, sum(silent, Usage()) if silent else None


def _from_root(root: Context, event: Event, run_path: tuple[str, ...] = ()) -> Event:
    run_path = run_path or root.run_path
    return replace(event, invocation_id=root.invocation_id, author=run_path[-1], run_path=run_path)


async def _commit(
    root: Context, status: TurnStatus, events: list[Event], alongside: Callable[[], None] | None = None
) -> None:
    def apply() -> None:
        root._turn.checkpoint.status = status
        if alongside:
            alongside()

    await root._turn.commit([await _screened(root, event) for event in events], alongside=apply)


async def _screened(root: Context, event: Event) -> Event:
    """A broken hook must not keep a turn from ending."""
    try:
        return (await root._speaker.through_hooks(event)).cleaned()
    except Exception:
        logger.exception("An on_event hook failed on one of a turn's last events.")
        return event.cleaned()
