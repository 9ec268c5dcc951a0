"""The first step of a run: it starts a turn from messages, or takes one up from its checkpoint."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from runtime.cancel import PREEMPT, Cancel
from runtime.checkpoint import Checkpoint
from runtime.context import Context
from runtime.engine import ending
from runtime.engine.driver import launch, root_context
from runtime.engine.flow import Aborted
from runtime.engine.services import Services
from runtime.engine.speaker import in_place_of
from runtime.engine.turn import Turn
from runtime.errors import ConfigError
from runtime.events import USER, Actions, Event
from runtime.inbox import Incoming
from runtime.interrupts import Decision, Settlement
from runtime.jsondata import coerce_json, require_json
from runtime.options import RunOptions
from runtime.parts import File
from runtime.state import as_temp
from runtime.stores.sessions import Session


async def start(
    services: Services,
    session: Session,
    previous: Checkpoint | None,
    messages: Sequence[Incoming],
    options: RunOptions,
    failure: Exception | None = None,
) -> Turn:
    """Store the messages and launch their turn. An earlier turn that is unfinished ends first."""
    invocation_id = messages[0].turn_id
    checkpoint = Checkpoint(
        id=options.get("checkpoint_id", invocation_id),
        session=session.key,
        invocation_id=invocation_id,
        agent=services.tree.first_speaker(session.events),
    )
    reused = (
        previous
        if previous and previous.id == checkpoint.id
        else await services.checkpoints.load(checkpoint.id)
    )
    if reused and reused.status != "finished" and reused.session != session.key:
        raise ConfigError(f"Checkpoint {checkpoint.id!r} holds an unfinished turn of the {reused.session}.")
    if previous and previous.status != "finished":
        await end(services, session, previous, options, None if previous.status == "failed" else PREEMPT)
    checkpoint.revision = reused.revision if reused else 0

    turn = Turn(services, session, checkpoint, options)
    _take_values(turn)
    root = root_context(turn)
    events = []
    for message in messages:
        event = _user_event(root, message)
        try:
            event = await _admitted(root, event)
        except Exception as error:
            failure = failure or error  # the message is kept all the same
        events.append(event.cleaned())
    changes = Actions(
        state_delta=root.state.take_delta() | require_json(options.get("state_delta", {}), "state_delta")
    )
    events[-1].actions = events[-1].actions.merged(changes)
    await _launch_after(turn, turn.commit(events, handled=[message.id for message in messages]), failure)
    return turn


async def resume(
    services: Services,
    session: Session,
    checkpoint: Checkpoint,
    answers: Mapping[str, Any],
    options: RunOptions,
    *,
    now: float,
    handled: Sequence[str] = (),
    failure: Exception | None = None,
) -> Turn:
    """Store checked answers, by interrupt id, and launch the turn. Overdue approvals expire here."""
    turn = Turn(services, session, checkpoint, options)
    _take_values(turn)
    if checkpoint.status == "failed":
        checkpoint.model_calls.clear()
    checkpoint.status = "running"
    if not checkpoint.frames and checkpoint.agent not in services.tree:  # nothing of it has run
        checkpoint.agent = services.tree.first_speaker(session.events)
    _doubt_started_writes(turn)
    expired = False
    for interrupt in list(checkpoint.interrupts.values()):
        if interrupt.id in answers:
            turn.answer(interrupt, coerce_json(answers[interrupt.id]))
            if interrupt.kind == "unknown_outcome" and interrupt.call_id:
                call = turn.calls[interrupt.call_id]
                call.settlement = Settlement(**coerce_json(answers[interrupt.id]))
                turn.save_call(call)
        elif interrupt.has_expired(now):
            turn.answer(interrupt, coerce_json(Decision(False, expired=True)), "expired")
            expired = True
    events = []
    if delta := options.get("state_delta"):
        events.append(_user_event(root_context(turn), Incoming(parts=(), state_delta=delta)).cleaned())
    await _launch_after(turn, turn.commit(events, handled=handled, guarded=expired), failure)
    return turn


async def end(
    services: Services, session: Session, checkpoint: Checkpoint, options: RunOptions, cancel: Cancel | None
) -> Turn:
    """End a turn that is not running. No agent runs. The turn returned holds the events this made."""
    turn = Turn(services, session, checkpoint, options)
    _doubt_started_writes(turn)
    root = root_context(turn)
    await _unless_aborted(turn, ending.cancel(root, cancel) if cancel else ending.finish(root))
    turn.outbox.close()
    return turn


def _doubt_started_writes(turn: Turn) -> None:
    """A write that started and has no result was caught by a crash."""
    for call in list(turn.calls.values()):
        if call.status == "started" and call.effect == "write":
            call.status = "unknown"
            turn.save_call(call)


def _take_values(turn: Turn) -> None:
    checkpoint = turn.checkpoint
    checkpoint.values |= as_temp(turn.options.get("values", {}))
    for name, designated in turn.options.get("for_agents", {}).items():
        if values := designated.get("values"):
            checkpoint.agent_values[name] = checkpoint.agent_values.get(name, {}) | as_temp(values)


def _user_event(root: Context, message: Incoming) -> Event:
    return Event(
        id=message.id,
        content=list(message.parts),
        actions=Actions(state_delta=dict(message.state_delta)),
        invocation_id=root.invocation_id,
        author=root.agent.name if message.from_agent else USER,
        operator=message.operator,
    )


async def _admitted(root: Context, event: Event) -> Event:
    if event.author != USER:
        return event
    if (replacement := await root._hooks.first("on_user_message", root, event)) is not None:
        event = in_place_of(event, replacement)
    if root._turn.options.get("save_input_blobs_as_artifacts"):
        for index, part in enumerate(event.content):
            if isinstance(part, File) and part.data is not None:
                version = await root.artifacts.save(part.name, part.data, part.mime_type)
                event.content[index] = replace(part, data=None, version=version)
    event.actions.artifact_delta |= root.artifacts.take_delta()
    return event


async def _launch_after(turn: Turn, first_step: Awaitable[None], failure: Exception | None) -> None:
    revision = turn.checkpoint.revision
    try:
        await _unless_aborted(turn, first_step)
    except asyncio.CancelledError:
        if turn.checkpoint.revision > revision:  # it is stored as running, and nobody else would end it
            await _unless_aborted(turn, ending.cancel(root_context(turn), Cancel("abandoned")))
        raise
    launch(turn, failure)


async def _unless_aborted(turn: Turn, step: Awaitable[None]) -> None:
    """Nothing is running yet, so the store's own error can go straight to the caller."""
    try:
        await step
    except Aborted:
        assert turn.broken
        raise turn.broken from None
