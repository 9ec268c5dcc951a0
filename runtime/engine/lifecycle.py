"""Runs one agent: its hooks, its body, and the transfer it may end with."""

from __future__ import annotations

import inspect
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from runtime.cancel import Cancel
from runtime.engine.flow import Interrupted, Signalled
from runtime.engine.speaker import Finished, as_event
from runtime.errors import ConfigError

if TYPE_CHECKING:
    from runtime.context import Context, Place


async def run_child(parent: Context, place: Place) -> str:
    """Run an agent below another. A signal goes on up if there is something above for it to end."""
    await parent._speaker.flush()
    child = parent._at(place)
    await run_agent(child)
    frame = child._speaker.frame
    if frame.last_answer:
        parent._speaker.stage(last_answer=frame.last_answer)
    if frame.signal and (frame.signal == "exit" or any(agent.repeats for agent in parent._place.lineage)):
        raise Signalled(frame.signal)
    return last_text(child)


def last_text(ctx: Context) -> str:
    wanted = ctx._speaker.frame.last_answer
    return (
        next(event.answer for event in reversed(ctx.session.events) if event.id == wanted) if wanted else ""
    )


async def run_agent(ctx: Context) -> None:
    """Does only what the agent's frame says is left to do."""
    if ctx._speaker.frame.closed:
        return
    brakes, timer = ctx._turn.brakes, None
    if not ctx.resumed:
        brakes.between_agents()
    if (seconds := ctx._designated.get("timeout")) is not None:
        timer = brakes.apply_after(seconds, Cancel("timeout", timeout=seconds, agent=ctx.agent.name))
    try:
        await _run_stages(ctx)
    except Exception as error:
        vars(error).setdefault("run_path", ctx.run_path)  # the innermost agent is the one to blame
        ctx._turn.drop_drafts(ctx.address)  # its parent may catch this, and go on without it
        raise
    finally:
        if timer:
            timer.cancel()


async def _run_stages(ctx: Context) -> None:
    speaker = ctx._speaker
    if not ctx.resumed and (answer := await ctx._hooks.first("before_agent", ctx)) is not None:
        if not as_event(answer).actions.transfer_to_agent:
            await close_with(ctx, answer)
            return
        with suppress(Signalled, Finished):  # the frame has recorded it
            await speaker.emit(answer)
    if not speaker.frame.finished:
        await _run_body(ctx)
    if target := speaker.frame.transfer_to:
        lineage = ctx._turn.services.tree.transfer(ctx._place.lineage, target)
        try:
            await run_child(ctx, replace(ctx._place_below(lineage), is_last=speaker.is_last))
        except Signalled as signalled:
            speaker.stage(signal=signalled.signal)
    await close_with(ctx, await ctx._hooks.first("after_agent", ctx))


async def _run_body(ctx: Context) -> None:
    speaker = ctx._speaker
    await speaker.flush()
    try:
        running = ctx.agent.run(ctx)
        if inspect.isasyncgen(running):
            async with aclosing(running):
                async for event in running:
                    await speaker.emit(as_event(event))
        elif inspect.isawaitable(running):
            if (said := await running) is not None:
                await speaker.emit(said)
        else:
            raise ConfigError(f"The run method of agent {ctx.agent.name!r} must be `async def`.")
    except Signalled as signalled:
        speaker.stage(signal=signalled.signal)
    except Finished:
        pass
    except Interrupted:
        await speaker.flush()
        raise
    speaker.stage(finished=True)
    await speaker.flush()


async def close_with(ctx: Context, last_word: object) -> None:
    speaker = ctx._speaker
    speaker.stage(finished=True, closed=True)
    if last_word is None:
        await speaker.flush()
    else:
        with suppress(Signalled, Finished):  # the frame has recorded it
            await speaker.emit(replace(as_event(last_word), turn_complete=True))
    ctx._turn.forget_below(ctx.address)
