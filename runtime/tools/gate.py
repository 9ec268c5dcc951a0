"""The one gate that every tool call passes, on its first run and on every resume."""

import asyncio
import copy
from typing import Any

from runtime.calls import ToolCall
from runtime.checkpoint import Answer
from runtime.context import Context
from runtime.engine.flow import Halted, run_with_grace
from runtime.errors import InboxChanged, InvalidArguments
from runtime.interrupts import Approval, Decision
from runtime.jsondata import coerce_json, to_json
from runtime.prompt import texts
from runtime.tools.base import Tool
from runtime.tools.context import Asked, ToolContext
from runtime.tools.execution import execute
from runtime.tools.results import give_up, settle

HOOK_GRACE_SECONDS = 0.5  # how long a cancel waits for an after-tool hook

_OPERATORS = Approval()


async def pass_gate(caller: Context, tools: dict[str, Tool], call: ToolCall) -> None:
    """Return once the call has its result. Raises Interrupted if it waits for a person."""
    ctx = ToolContext(caller, call)
    try:
        await _advance(ctx, tools, call)
    except Asked as asked:
        if asked.kind in ("approval", "question"):
            call.status = "waiting"
        raise ctx._wait_for(asked) from None
    finally:
        if call.done:
            ctx._turn.save_call(call)
            ctx._turn.forget_below(call.address)
            ctx._turn.checkpoint.frames.pop(call.address, None)


async def _advance(ctx: ToolContext, tools: dict[str, Tool], call: ToolCall) -> None:
    """Each step may give the call its result, which ends the way through."""
    if call.status == "unknown":
        _await_settlement(ctx, call)
    if call.done or (tool := _find_tool(ctx, tools, call)) is None:
        return
    if call.status == "detached":
        await _await_result(ctx, tool, call)
        return
    if not call.schema:
        await _admit(ctx, tool, call)
    if not call.done:
        await _await_approval(ctx, tool, call)
    if call.done:
        return
    await _start(ctx, call)
    await _run(ctx, tool, call)


async def _run(ctx: ToolContext, tool: Tool, call: ToolCall) -> None:
    try:
        await execute(ctx, tool, call)
    except asyncio.CancelledError:  # the body may have finished all the same, within its grace
        await _after_body(ctx, tool, call, patience=HOOK_GRACE_SECONDS)
        raise
    await _after_body(ctx, tool, call)
    if call.status == "detached":
        await _await_result(ctx, tool, call)


def _await_settlement(ctx: ToolContext, call: ToolCall) -> None:
    if call.settlement is None:
        raise Asked("unknown_outcome", f"outcome:{call.attempts}", None, _OPERATORS)
    ctx._turn.withdraw(call.address)
    settle(call, ctx.language)


def _find_tool(ctx: ToolContext, tools: dict[str, Tool], call: ToolCall) -> Tool | None:
    tool, language = tools.get(call.tool), ctx.language
    if tool is None:
        give_up(call, texts.NO_SUCH_TOOL(language, tool=call.tool, known=", ".join(tools) or "-"), language)
    elif call.schema not in ("", tool.schema_digest) and call.status != "detached":
        give_up(call, texts.SCHEMA_CHANGED(language), language)
    elif call.status == "started" and tool.effect == "write":  # it was declared harmless before a deploy
        call.status, call.effect = "unknown", "write"
        _await_settlement(ctx, call)
    else:
        call.effect = tool.effect
    return None if call.done else tool


async def _admit(ctx: ToolContext, tool: Tool, call: ToolCall) -> None:
    """Fix the arguments for good, so that predicate, approver and tool all see the same values."""
    hooks = ctx._caller._hooks
    try:
        args = tool.validate(call.args)
        result = await hooks.first("before_tool", ctx, tool, args)
        if hooks["before_tool"] and result is None:
            args = tool.validate(args)
    except InvalidArguments as error:
        give_up(call, texts.INVALID_ARGUMENTS(ctx.language, problems=error), ctx.language)
        return
    call.args, call.schema, call.actions = coerce_json(args), tool.schema_digest, ctx._take_actions()
    if result is not None:
        call.finish("ok", result)
        await _conclude(ctx, tool, call)


async def _await_approval(ctx: ToolContext, tool: Tool, call: ToolCall) -> None:
    decided = [answer for answer in ctx._answers.values() if answer.interrupt.kind == "approval"]
    for answer in decided:
        await _apply_decision(ctx, tool, call, answer)
        if call.done:
            return
    still_open = (each for each in ctx._turn.checkpoint.interrupts.values() if each.address == call.address)
    if waiting := next(still_open, None):
        raise Asked(waiting.kind, waiting.slot, waiting.payload)
    if call.attempts or any(answer.interrupt.deciders != "user" for answer in decided):
        return
    try:
        policy = None if decided else await tool.approval_for(copy.deepcopy(call.args))
    except Exception as error:  # a broken predicate must not let a call through
        give_up(call, f"{type(error).__name__}: {error}", ctx.language)
        return
    may_repeat = any(other.tool == call.tool and other.unsettled for other in ctx._turn.calls.values())
    if policy and (policy.by == "user" or not may_repeat):
        raise Asked("approval", "approval", None, policy)
    if may_repeat:  # the user cannot know whether it does, so their consent is not enough
        declared = tool.approval if tool.approval and tool.approval.by != "user" else _OPERATORS
        raise Asked("approval", "after_unknown", texts.AFTER_UNKNOWN(ctx.language), declared)


async def _apply_decision(ctx: ToolContext, tool: Tool, call: ToolCall, answer: Answer) -> None:
    decision, language = Decision(**answer.data), ctx.language
    if decision.expired:
        give_up(call, texts.EXPIRED(language), language)
    elif not decision.approved:
        reason = texts.REASON(language, reason=decision.reason) if decision.reason else ""
        give_up(call, texts.DENIED(language, reason=reason), language)
    else:
        call.approval_id = answer.interrupt.id
        if decision.args is not None and decision.args != call.args:
            await _admit_edit(ctx, tool, call, decision.args)


async def _admit_edit(ctx: ToolContext, tool: Tool, call: ToolCall, edited: dict[str, Any]) -> None:
    """Hooks guard an edit too. But what they would rewrite is not what was approved, and does not run."""
    args, language = copy.deepcopy(edited), ctx.language
    result = await ctx._caller._hooks.first("before_tool", ctx, tool, args)
    call.args, call.note = edited, texts.EDITED(language, args=to_json(edited))
    call.edits += 1
    call.actions = call.actions.merged(ctx._take_actions())
    if result is not None:
        call.finish("ok", result)
        await _conclude(ctx, tool, call)
    elif coerce_json(args) != edited:
        give_up(call, texts.EDIT_REWRITTEN(language), language)


async def _start(ctx: ToolContext, call: ToolCall) -> None:
    """Commit the call as started. The store refuses while its inbox may hold a stop that we have not read."""
    turn, before = ctx._turn, copy.copy(call)
    try:
        while call.attempts == before.attempts:
            turn.brakes.safe_point("after_model")
            try:
                await turn.commit(starting=call)
            except InboxChanged:
                assert turn.read_inbox
                await turn.read_inbox()
        turn.brakes.safe_point("after_model")
    except (Halted, asyncio.CancelledError):
        call.status, call.attempts = before.status, before.attempts  # we know that it did not run
        call.started_at, call.settlement = before.started_at, before.settlement
        turn.save_call(call)
        raise


async def _after_body(ctx: ToolContext, tool: Tool, call: ToolCall, patience: float | None = None) -> None:
    if call.status != "ok":
        return
    if tool.long_running:  # what it returned is only a ticket; its result is supplied later
        call.status, call.finished_at = "detached", None
    else:
        await _conclude(ctx, tool, call, patience)


async def _await_result(ctx: ToolContext, tool: Tool, call: ToolCall) -> None:
    if (answer := ctx._answers.get("result")) is None:
        raise Asked("result", "result", call.result)
    call.finish("ok", answer.data)
    await _conclude(ctx, tool, call)


async def _conclude(ctx: ToolContext, tool: Tool, call: ToolCall, patience: float | None = None) -> None:
    """The call is done already, so a hook that fails or is cancelled here cannot make it run again."""
    call.actions.skip_summarization |= tool.skip_summarization
    hooks = ctx._caller._hooks
    if not hooks["after_tool"]:
        return
    # A hook may be there to redact, so a result that it has not passed is never stored.
    result, call.result = call.result, texts.WITHHELD(ctx.language)

    async def screen() -> None:
        replacement = await hooks.first("after_tool", ctx, tool, copy.deepcopy(call.args), result)
        call.result = coerce_json(result if replacement is None else replacement)
        call.actions = call.actions.merged(ctx._take_actions())

    await run_with_grace(screen(), timeout=patience, grace=HOOK_GRACE_SECONDS)
