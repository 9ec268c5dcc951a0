"""Drives an opened turn until it finishes, waits, pauses or fails."""

import asyncio
from contextlib import suppress

from runtime.calls import LateResult
from runtime.cancel import Cancel
from runtime.context import Context, Place
from runtime.engine import ending
from runtime.engine.flow import Aborted, Halted, Interrupted, wait_shielded
from runtime.engine.lifecycle import close_with, run_agent
from runtime.engine.services import logger
from runtime.engine.turn import Turn
from runtime.errors import AgentError
from runtime.events import Error, View
from runtime.plugins.base import resolved


def root_context(turn: Turn) -> Context:
    tree, name = turn.services.tree, turn.checkpoint.agent
    lineage = tree.lineage(name) if name in tree else (tree.root,)
    address = "/".join(agent.name for agent in lineage)
    return Context(
        turn, Place(address=address, lineage=lineage, view=View(agent=lineage[-1].name), is_last=True)
    )


def launch(turn: Turn, failure: Exception | None = None) -> None:
    """Start the turn's task. With a `failure`, the turn fails with it and no agent runs."""
    if (seconds := turn.options.get("timeout")) is not None:
        turn.brakes.apply_after(seconds, Cancel("timeout", timeout=seconds))
    if handle := turn.options.get("cancel"):
        for early in handle._connect(turn.brakes.apply_threadsafe):
            turn.brakes.apply(early)
    turn.services.live[turn.session.key] = turn
    turn.task = asyncio.create_task(_drive(turn, failure), name=turn.checkpoint.invocation_id)
    turn.task.add_done_callback(lambda _: _tidy(turn))


async def _drive(turn: Turn, failure: Exception | None) -> None:
    root = root_context(turn)
    try:
        if failure:
            await ending.fail(root, failure)
        elif gone := _missing_agent(turn):
            await ending.finish(
                root, Error("config", f"The turn cannot go on: agent {gone!r} is gone.", False)
            )
        else:
            await _conclude(root, await _work(root))
    except Aborted:
        _note_unsaved_results(turn)
        return
    turn.over = True
    for after_run in root._hooks["after_run"]:
        try:
            await resolved(after_run(root))
        except Exception:
            logger.exception("An after_run hook failed.")


def _missing_agent(turn: Turn) -> str | None:
    """An agent that was at work when the checkpoint was saved, and that a deploy has since removed."""
    checkpoint, tree = turn.checkpoint, turn.services.tree
    if checkpoint.agent not in tree:
        return checkpoint.agent
    frames = [frame for frame in checkpoint.frames.values() if not frame.closed]
    names = (name for frame in reversed(frames) for name in (frame.agent, frame.transfer_to) if name)
    return next((name for name in names if name not in tree), None)


async def _work(root: Context) -> BaseException | None:
    """Run the agents, in a task that an immediate cancel can cut. Returns what unwound them, if anything."""

    async def work() -> None:
        root._turn.brakes.safe_point("immediate")
        answer = None if root.resumed else await root._hooks.first("before_run", root)
        try:
            await (run_agent(root) if answer is None else close_with(root, answer))
        except SystemExit as error:  # it would take the event loop, and every other turn, with it
            raise AgentError(f"An agent or a hook called exit({error.code!r}).") from error

    task = asyncio.create_task(work())
    root._turn.brakes.attach(task)
    with suppress(asyncio.CancelledError):  # the event loop is closing, and has cancelled `task` as well
        await wait_shielded([task])
    return Halted() if task.cancelled() else task.exception()


async def _conclude(root: Context, unwound: BaseException | None) -> None:
    turn, request = root._turn, root._turn.brakes.cancel
    if turn.broken:
        raise Aborted
    if turn.checkpoint.status == "finished":
        return
    if unwound is None:
        await ending.finish(root)
    elif isinstance(unwound, Halted) or (request and not request.keeps_checkpoint):
        await ending.cancel(root, request or Cancel("abandoned"))
    elif isinstance(unwound, Interrupted) and turn.checkpoint.interrupts:
        await ending.wait(root)
    else:
        await ending.fail(root, unwound)


def _note_unsaved_results(turn: Turn) -> None:
    for call in turn.unsaved_calls:
        if call.done and call.started_at and call.status != "unknown":
            status = call.response().status
            turn.services.note_late_result(turn.session.key, call.id, LateResult(status, call.result))


def _tidy(turn: Turn) -> None:
    turn.over = True
    turn.brakes.release()
    turn.outbox.close()
    if turn.services.live.get(turn.session.key) is turn:
        del turn.services.live[turn.session.key]
