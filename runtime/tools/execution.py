"""Runs a started call's body, and works out what is true of it when it does not return."""

import asyncio
import copy
import traceback
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import httpx

from runtime.calls import LateResult, ToolCall
from runtime.engine.flow import Aborted, Unwind
from runtime.engine.services import logger
from runtime.errors import OutcomeUnknown
from runtime.jsondata import coerce_json
from runtime.prompt import texts
from runtime.tools.base import Tool
from runtime.tools.context import Asked, ToolContext
from runtime.tools.results import give_up

CLEAN_UP_SECONDS = 0.25  # how long a cancelled body may take to unwind before we stop waiting

_LOST_CONTACT = (OutcomeUnknown, ConnectionError, TimeoutError, httpx.TransportError)
_DB_API_LOST = ("OperationalError", "InterfaceError")  # every database driver has its own, by these names


async def execute(ctx: ToolContext, tool: Tool, call: ToolCall) -> None:
    if tool.delegates:
        _succeed(ctx, call, await tool.run(copy.deepcopy(call.args), ctx))
        return
    body = asyncio.create_task(_body(ctx, tool, call), name=call.id)
    try:
        await asyncio.wait([body], timeout=tool.timeout)
    except asyncio.CancelledError:
        await _cut_short(ctx, tool, call, body)
        raise
    timed_out = not body.done()
    if not await _stop(ctx, call, body):
        cause = texts.TIMED_OUT(ctx.language, seconds=tool.timeout) if timed_out else "it was cancelled."
        await _fail(ctx, tool, call, TimeoutError(cause))
    elif isinstance(error := body.exception(), Exception):
        logger.info("Tool %r failed.", tool.name, exc_info=error)
        await _fail(ctx, tool, call, error)
    elif isinstance(error, Aborted):
        call.status = "pending"  # fenced just before the body
        give_up(call, texts.FENCED(ctx.language), ctx.language)
        raise error
    else:
        _succeed(ctx, call, body.result())


async def _body(ctx: ToolContext, tool: Tool, call: ToolCall) -> Any:
    ctx._turn.ensure_owner()
    try:
        return await tool.run(copy.deepcopy(call.args), ctx)
    except SystemExit as error:
        raise RuntimeError(repr(error)) from error


async def _cut_short(ctx: ToolContext, tool: Tool, call: ToolCall, body: asyncio.Task[Any]) -> None:
    """The turn is unwinding. A call that can safely run again stays open, for a resume."""
    with suppress(asyncio.CancelledError):
        await ctx._turn.brakes.allow_grace(body, tool.effect)
    if not await _stop(ctx, call, body):
        if call.status == "started" and tool.effect == "write":
            give_up(call, texts.TURN_ENDED(ctx.language), ctx.language)
    elif isinstance(error := body.exception(), Exception):
        _record_error(ctx, call, error)
    elif isinstance(error, Asked | Aborted):
        call.status = "pending"
    elif error is None:
        _succeed(ctx, call, body.result())
    ctx._turn.save_call(call)


async def _stop(ctx: ToolContext, call: ToolCall, body: asyncio.Task[Any]) -> bool:
    """Cancel a body that is still running. True if it ended by itself; else any late end will be noted."""
    if body.cancel():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([body], timeout=CLEAN_UP_SECONDS)
    if body.done() and not body.cancelled():
        return True
    if ctx._thread_job and ctx._thread_job.cancel():
        call.status = "pending"  # it never got a thread
    else:
        _note_when_done(ctx, call, ctx._thread_job or body)
    return False


def _note_when_done(ctx: ToolContext, call: ToolCall, job: Future[Any] | asyncio.Task[Any]) -> None:
    loop, services, key = asyncio.get_running_loop(), ctx._turn.services, ctx.session.key

    def note(_: object) -> None:
        if job.cancelled() or isinstance(error := job.exception(), Unwind):
            return
        outcome = {"error": _describe(error)} if error else job.result()
        late = LateResult("error" if error else "ok", coerce_json(outcome))
        with suppress(RuntimeError):  # the loop has closed, and there is nobody left to tell
            loop.call_soon_threadsafe(services.note_late_result, key, call.id, late)

    job.add_done_callback(note)


def _succeed(ctx: ToolContext, call: ToolCall, result: Any) -> None:
    call.finish("ok", result)
    try:
        call.actions = call.actions.merged(ctx._take_actions())
    except Exception as error:  # it has run, so it keeps its result
        logger.exception("The state that tool %r changed could not be saved.", call.tool)
        call.note = "\n".join(filter(None, [call.note, str(error)]))


async def _fail(ctx: ToolContext, tool: Tool, call: ToolCall, error: Exception) -> None:
    _record_error(ctx, call, error)
    recovered = await ctx._caller._hooks.first("on_tool_error", ctx, tool, copy.deepcopy(call.args), error)
    if recovered is None:
        return
    if call.status == "unknown":  # a hook cannot know what became of it either
        call.note = "\n".join(filter(None, [call.note, call.result["error"]]))
        call.result = coerce_json(recovered)
    else:
        _succeed(ctx, call, recovered)


def _record_error(ctx: ToolContext, call: ToolCall, error: Exception) -> None:
    call.traceback = coerce_json("".join(traceback.format_exception(error)))
    if call.status == "pending" or (call.effect == "write" and _lost_contact(error)):
        give_up(call, _describe(error), ctx.language)
    else:
        call.finish("error", _describe(error))


def _lost_contact(error: BaseException | None, depth: int = 0) -> bool:
    """Client libraries wrap a broken connection in errors of their own, so look at the causes too."""
    if error is None or depth > 10:
        return False
    causes = (error.__cause__ or error.__context__, *getattr(error, "exceptions", ()))
    lost = isinstance(error, _LOST_CONTACT) or any(
        kind.__name__ in _DB_API_LOST for kind in type(error).__mro__
    )
    return lost or any(_lost_contact(cause, depth + 1) for cause in causes)


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".rstrip(": ")
