"""A round: the calls of one reply, run at once, and answered by one event."""

from dataclasses import replace

from runtime.calls import ToolCall
from runtime.context import Context
from runtime.engine.flow import Interrupted, gather
from runtime.events import Event, new_id
from runtime.parts import FunctionCall
from runtime.prompt import texts
from runtime.tools.base import Tool
from runtime.tools.gate import pass_gate
from runtime.tools.results import give_up, mark_reported, results_event


async def open_round(ctx: Context, reply: Event, tools: dict[str, Tool]) -> None:
    """Store a reply that calls tools, with a row for each call."""
    reply = _with_own_ids(reply, set())
    event = _with_own_ids(await ctx._speaker.prepare(reply), {call.id for call in reply.function_calls})
    calls = [_new_row(ctx, call) for call in event.function_calls]
    event.long_running_ids = tuple(c.id for c in calls if c.tool in tools and tools[c.tool].long_running)
    ctx._speaker.stage(round=tuple(call.id for call in calls), finished=not calls)

    def add_rows() -> None:
        for call in calls:
            ctx._turn.save_call(call)

    await ctx._speaker.commit(event, add_rows)


async def run_round(ctx: Context, tools: dict[str, Tool], *, output_key: str | None) -> None:
    """Take the open round as far as it can go, and log its results once they are all in."""
    turn, speaker = ctx._turn, ctx._speaker
    calls = [turn.calls[call_id] for call_id in speaker.frame.round]
    if not calls:  # a hook took them out of the reply
        return

    async def advance(call: ToolCall) -> None:
        try:
            await pass_gate(ctx, tools, call)
        except Interrupted:
            await turn.commit()
            raise
        if not all(each.done for each in calls):  # the last result is saved by the round's own step
            await turn.commit()

    await gather([advance(call) for call in calls if not call.done])

    event = results_event(calls)
    if final := event.actions.skip_summarization:
        event.turn_complete = True
        if output_key:
            event.actions.state_delta[output_key] = event.answer
    event = await speaker.prepare(event)
    speaker.stage(round=(), finished=final)
    await speaker.commit(event, lambda: mark_reported(turn, calls))


def _with_own_ids(event: Event, trusted: set[str]) -> Event:
    """An id is what an approval covers, so no provider or hook may choose or reuse one."""
    content = list(event.content)
    for index, part in enumerate(content):
        if isinstance(part, FunctionCall):
            if part.id not in trusted:
                content[index] = replace(part, id=f"call_{new_id()}")
            trusted.discard(part.id)
    return replace(event, content=content)


def _new_row(ctx: Context, asked: FunctionCall) -> ToolCall:
    call = ToolCall(
        id=asked.id,
        invocation_id=ctx.invocation_id,
        tool=asked.name,
        args=asked.args,
        agent_address=ctx.address,
        run_path=ctx.run_path,
        branch=ctx._place.branch,
        parent_call_id=ctx._place.view.parent_call_id,
    )
    if asked.raw_args is not None:
        give_up(call, texts.BAD_JSON(ctx.language), ctx.language)
    return call
