"""Runs one agent as an operation: its hooks, its body, and the transfer it may end with."""

import inspect
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from runtime.agents.base import Agent
from runtime.cancel import Cancel
from runtime.engine.concurrency import gather
from runtime.engine.operations import Operations, completed
from runtime.engine.scope import AgentPath, Scope, as_event
from runtime.engine.unwind import ControlRequested, Suspended, Transferred
from runtime.errors import ConfigError
from runtime.operations import Failure, Operation


async def run_child(parent: Scope, path: AgentPath) -> str:
    """Run an agent below another. Its exit or break goes on up if there is something above for it to end."""
    outcome = await run_agent(parent, parent.operations, path)
    parent.state.forget_reads()
    if outcome["answer"]:
        parent.update_frame(last_answer=outcome["answer"])
    control = outcome["control"]
    if control and (control == "exit" or any(agent.repeats for agent in parent.path.lineage)):
        raise ControlRequested(control)
    return text_of(parent, outcome)


async def run_parallel(parent: Scope, agents: Sequence[Agent]) -> None:
    """Each agent gets a branch, and does not see the events of the other branches."""
    if parent.frame.forked_after is None:
        parent.update_frame(forked_after=parent.journal.last_seq)
    stem = ".".join(filter(None, [parent.path.branch, parent.agent.name]))
    branches = [f"{stem}.{agent.name}" for agent in agents]

    def on_branch(agent: Agent, branch: str) -> AgentPath:
        path = child_path(parent, agent)
        hidden = tuple((other, parent.frame.forked_after or 0) for other in branches if other != branch)
        return replace(path, branch=branch, view=replace(path.view, hidden=path.view.hidden + hidden))

    await parent.flush()
    paths = list(map(on_branch, agents, branches))
    try:
        await gather(parent.journal, [partial(run_child, parent, path) for path in paths])
    except Exception as error:  # if the parent catches it, a resume must not continue the cancelled ones
        unfinished = (_run_of(path) for path in paths if not parent.journal.outcome(path.address))
        parent.operations.failures = [replace(run, failure=Failure.of(error)) for run in unfinished]
        raise


def child_path(parent: Scope, agent: Agent) -> AgentPath:
    return parent.path.below(parent.operations.key_by_name(agent.name), (*parent.path.lineage, agent))


async def run_agent(caller: Scope, operations: Operations, path: AgentPath) -> dict[str, Any]:
    """The outcome has the id of the agent's last `answer`, and the `control` action that it ended with."""
    operation = _run_of(path)
    outcome: dict[str, Any] = await operations.run(operation, lambda: _run(caller.child(path), operation))
    return outcome


async def run_root(scope: Scope) -> None:
    """The root's failure is the turn's own, so it is not recorded."""
    operation = _run_of(scope.path)
    if scope.journal.outcome(operation.key):
        return
    answer = None if scope.resumed else await scope.hooks.first("before_run", scope.context)
    await (_run(scope, operation) if answer is None else _close(scope, operation, answer))


def _run_of(path: AgentPath) -> Operation:
    return Operation(key=path.address, name=f"run {path.lineage[-1].name}")


def text_of(scope: Scope, outcome: dict[str, Any]) -> str:
    return scope.journal.event(outcome["answer"]).answer if outcome["answer"] else ""


async def _run(scope: Scope, operation: Operation) -> None:
    """Does only what the agent's frame says is left to do."""
    cancel_scope, timer = scope.turn.cancel_scope, None
    if not scope.resumed:
        cancel_scope.between_operations()
    if (seconds := scope.options.get("timeout")) is not None:
        timer = cancel_scope.apply_after(seconds, Cancel("timeout", timeout=seconds, agent=scope.agent.name))
    try:
        await _close(scope, operation, await _run_stages(scope))
    except Exception as error:
        vars(error).setdefault("run_path", scope.run_path)  # the innermost agent is the one to blame
        scope.drop_drafts()  # its parent may catch this, and go on without it
        raise
    finally:
        if timer:
            timer.cancel()


async def _close(scope: Scope, operation: Operation, last_word: object) -> None:
    """Record the run's outcome, in one step with the event that a hook ends it with, if there is one."""
    if last_word is None:
        await scope.flush()
        event = None
    else:
        event = await scope.prepare_own(replace(as_event(last_word), turn_complete=True))
    changes = scope.changes(event, finished=True)
    frame = changes.frames[scope.path.address]
    changes = completed(operation, {"answer": frame.last_answer, "control": frame.signal}, changes)
    if event is None:
        scope.journal.defer(changes)
    else:
        with suppress(ControlRequested, Transferred):  # the outcome has it
            await scope.commit(changes)


async def _run_stages(scope: Scope) -> object:
    """Returns the last word of a hook, or None."""
    if not scope.resumed and (answer := await scope.hooks.first("before_agent", scope.context)) is not None:
        if not as_event(answer).actions.transfer_to_agent:
            return answer
        with suppress(ControlRequested, Transferred):  # the frame has it
            await scope.emit(answer)
    if not scope.frame.finished:
        await _run_body(scope)
    if target := scope.frame.transfer_to:
        lineage = scope.turn.services.tree.transfer(scope.path.lineage, target)
        path = scope.path.below(scope.frame.transfer_key, lineage)
        try:
            await run_child(scope, replace(path, is_last=scope.is_last))
        except ControlRequested as control:
            scope.update_frame(signal=control.action)
    return await scope.hooks.first("after_agent", scope.context)


async def _run_body(scope: Scope) -> None:
    await scope.flush()
    try:
        running = scope.agent.run(scope.context)
        if inspect.isasyncgen(running):
            async with aclosing(running):
                async for event in running:
                    await scope.emit(as_event(event))
        elif inspect.isawaitable(running):
            if (said := await running) is not None:
                await scope.emit(said)
        else:
            raise ConfigError(f"The run method of agent {scope.agent.name!r} must be `async def`.")
    except ControlRequested as control:
        ends_here = control.action == "break_loop" and scope.agent.repeats
        scope.update_frame(signal=None if ends_here else control.action)
    except Transferred:
        pass
    except Suspended:
        await scope.flush()
        raise
    scope.update_frame(finished=True)
    await scope.flush()
