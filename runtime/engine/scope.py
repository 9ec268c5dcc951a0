"""One agent's place in a turn: its path, its frame, its hooks, and the steps that it makes."""

import asyncio
import copy
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from runtime import callables
from runtime.agents.base import Agent
from runtime.calls import ToolCall
from runtime.checkpoint import Frame, is_within
from runtime.context import Context
from runtime.copying import evolve
from runtime.engine.cancellation import ControlRequested, Suspended, Transferred
from runtime.engine.journal import Changes
from runtime.engine.operations import Body, Operations, completed
from runtime.engine.turn import Draft, Turn
from runtime.errors import AgentError, ConfigError, StateConflict
from runtime.events import Actions, Event, View, new_id
from runtime.inbox import input_text
from runtime.jsondata import require_json
from runtime.models.base import Model
from runtime.operations import Operation
from runtime.options import designated_for
from runtime.plugins.base import Hooks, as_plugins, in_hook
from runtime.prompt.language import default_language
from runtime.state import State, StateChange, Updater
from runtime.stores.artifacts import Artifacts

REPLAYS_BETWEEN_YIELDS = 200


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentPath:
    """Where in the tree, and in the turn, an agent runs."""

    address: str  # the key of the operation that runs it
    lineage: tuple[Agent, ...]  # down from the root, or from the agent that runs as a tool
    view: View
    outer_path: tuple[str, ...] = ()  # the run path of whoever called that tool
    branch: str = ""
    is_last: bool = False  # nothing in the turn comes after this agent
    is_item: bool = False  # it is one item of the agent's `ctx.map`
    transfers: int = 0  # how many in a row led to it
    input: Any = None  # the typed input, if `view.request` is set
    model_calls: list[int] | None = None  # their number, for a run that has a limit of its own

    def below(self, address: str, lineage: tuple[Agent, ...]) -> "AgentPath":
        view = replace(self.view, agent=lineage[-1].name)
        return replace(
            self, address=address, lineage=lineage, view=view, is_last=False, is_item=False, transfers=0
        )


class Scope:
    """It keeps the agent's changes until the agent's own next step, so that no sibling's step stores half."""

    def __init__(self, turn: Turn, path: AgentPath, make_context: Callable[["Scope"], Context]) -> None:
        self.turn, self.journal, self.path = turn, turn.journal, path
        self.agent = path.lineage[-1]
        self.run_path = (*path.outer_path, *(agent.name for agent in path.lineage))
        self.options = designated_for(turn.options, self.agent.name)
        self.language = self.options.get("language") or turn.options.get("language") or default_language()
        self.streaming = self.options.get("streaming", turn.options.get("streaming", False))
        self.run_plugins = tuple(
            plugin
            for given in (turn.options, self.options)
            for plugin in as_plugins(given.get("callbacks", ()))
        )
        self.hooks = Hooks((*turn.services.plugins, *self.run_plugins, *self.agent.callbacks))
        self.frame = self.journal.frame(path.address)
        self.resumed = self.frame.agent is not None
        self._replays = self.agent.replays or path.is_item
        self.operations = Operations(
            self.journal, path.address, f"Agent {self.agent.name!r}", self.frame.epoch
        )
        self.operations.has_saved = self.frame.state is not None
        self.state = self.new_state(self._update_state)
        self.artifacts = Artifacts(turn.services.artifacts, turn.session.key)
        self._read: dict[str, Any] = {}  # what the state changes of the prepared event were computed from
        self.question_ahead: Operation | None = None  # its own interrupt, until replayed code comes to it
        self._held = Actions()  # what replayed code had changed when it began to wait
        self._writes_seen = len(self.journal.state_writes)
        self._make_context = make_context
        self.context = make_context(self)

    def child(self, path: AgentPath) -> "Scope":
        return Scope(self.turn, path, self._make_context)

    def new_state(self, updater: Updater) -> State:
        checkpoint = self.turn.checkpoint
        own_values = checkpoint.agent_values.get(self.agent.name, {})
        layers = (own_values, checkpoint.values, self.turn.session.state)
        return State(*layers, updater=callables.from_any_thread(updater))

    @property
    def model(self) -> Model:
        agents = (self.turn.services.tree[name] for name in reversed(self.run_path))
        if model := next((agent.model for agent in agents if agent.model), self.turn.services.model):
            return model
        raise ConfigError(f"Agent {self.agent.name!r} has no model. Give one to it or to the Runner.")

    @property
    def is_last(self) -> bool:
        return self.path.is_last and not self.hooks["after_agent"]

    @property
    def replays(self) -> bool:
        """Whether the code that is running repeats all that it did, in the same order, on resume."""
        return self._replays and not in_hook.get()

    def update_frame(self, **fields: Any) -> None:
        self.frame = replace(self.frame, **fields)

    # Operations

    async def perform(self, operation: Operation, body: Body) -> Any:
        """Run an operation of the agent's code. What the code changed before it is stored as it opens."""
        with self.operations.one_at_a_time():
            if not self.operations.begun(operation.key):
                if self.question_ahead:
                    self.operations.require_same(self.question_ahead, operation)
                self.turn.cancel_scope.between_operations()
                await self.flush(self.operations.opening(operation))
            elif self.replays:
                await self.skip_stored_changes()
            else:
                await self.flush()
            try:
                return await self.operations.run(operation, body)
            finally:
                self.accept_own_writes()

    def accept_own_writes(self) -> None:
        """Tell `state` what this agent's own calls and children have written. Others' writes may collide."""
        own: dict[str, Any] = {}
        for event, values in self.journal.state_writes[self._writes_seen :]:
            on_branch = not self.path.branch or f"{event.branch}.".startswith(f"{self.path.branch}.")
            if on_branch and event.run_path[: len(self.run_path)] == self.run_path:
                own |= values
        self._writes_seen = len(self.journal.state_writes)
        self.state.accept(own)

    def suspend(self, suspended: Suspended, *, first_time: bool) -> Suspended:
        """The code waits here, on an interrupt of its own. What it does while it unwinds does not count."""
        self.operations.unwinding = suspended
        if self.replays and first_time:
            self._held = self._take_actions()
        return suspended

    async def flush_before_waiting(self) -> None:
        if self._replays:  # its `finally` blocks have run, and will run again when it really ends
            self.discard_changes()
        if not self.path.is_item or self._held != Actions():
            await self.flush()

    async def mark(self, operation: Operation) -> None:
        """An operation that only notes that the code has come this far."""
        await self.perform(
            operation, lambda: self.journal.commit(completed(operation, None, Changes(lazy=True)))
        )

    async def skip_stored_changes(self) -> None:
        """Replayed code makes its state changes again, but they were stored the first time."""
        self.discard_changes()
        self.turn.replayed += 1
        if self.turn.replayed % REPLAYS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)  # other turns share the event loop

    def discard_changes(self) -> None:
        self.operations.record_failures()
        self.state.take_changes()
        self.state.accept({})
        self.turn.drafts.pop(self.path.address, None)

    async def reach_end(self) -> None:
        """Replayed code must not end before it has asked for all that it did before."""
        end = Operation(key=self.operations.key_by_position(), name="the end")
        if (
            self.journal.fatal
            or self.question_ahead
            or self.operations.begun(end.key)
            or (self.path.is_item and self.state.changes())
        ):
            await self.mark(end)

    async def end_item(self) -> None:
        await self.reach_end()
        if self.path.address in self.turn.drafts or self.artifacts.has_delta:
            await self.flush()
        self.operations.record_failures()
        if self.path.address in self.turn.checkpoint.frames:
            self.journal.defer(Changes(ended=[self.path.address]))

    # Streaming

    def draft(self) -> Draft:
        if self.path.address not in self.turn.drafts:
            self.turn.drafts[self.path.address] = Draft(self.stamp(Event()))
        return self.turn.drafts[self.path.address]

    async def stream(self, partial: Event, *, buffered: bool = False) -> None:
        """Pieces that are `buffered` pile up while they are not read, so a host may have them read later."""
        draft = self.draft()
        partial.id = draft.event.id
        self.stamp(partial)
        if self.hooks["on_event"]:
            partial = replace(await self.through_hooks(partial), partial=True)
        draft.add(partial)
        wanted = self.turn.queue.put_partial(partial) if self.streaming else None
        if wanted and buffered and not self.hooks["on_event"]:  # a hook could not catch up at once
            await wanted.wait()

    def drop_drafts(self) -> None:
        for address in [other for other in self.turn.drafts if is_within(other, self.path.address)]:
            del self.turn.drafts[address]

    # Steps: `prepare` an event, make its `changes`, add to them, and `commit`. `emit` does all that.

    async def emit(self, said: Event | str) -> None:
        event = as_event(said)
        if not self.journal.opened:
            raise ConfigError("An on_user_message hook cannot emit an event, since its turn has not begun.")
        if self.replays:
            self.operations.refuse_while_unwinding()
        if event.partial:
            await self.stream(event.cleaned())
        elif not self.replays:
            await self.commit(self.changes(await self.prepare_own(event)))
        elif self.operations.begun(self.operations.next_key) or self.journal.outcome(
            key := self.operations.key_by_name(f"emit:{self.operations.position}")
        ):
            await self.skip_stored_changes()
        else:
            changes = self.changes(await self.prepare_own(event))
            changes.lazy = event.node is not None
            await self.commit(completed(Operation(key=key, name="emit"), None, changes))

    async def prepare_own(self, event: Event) -> Event:
        """`prepare`, for an event that the agent's or a hook's code made."""
        if event.error and not event.error.recoverable:
            failure = AgentError(event.error.message)
            failure.kind = event.error.kind
            raise failure
        draft = self.turn.drafts.get(self.path.address)
        closes_draft = draft and draft.prompt_tokens is None and event.content
        event_id = draft.event.id if draft and closes_draft else new_id()
        return await self.prepare(replace(event, id=event_id, model_call=None))

    async def prepare(self, event: Event) -> Event:
        """The event as it will be stored: stamped, passed through the hooks, with the pending changes.

        It changes the event that it is given, which must be the caller's own.
        """
        actions = self._take_actions().merged(event.actions)
        event.actions, event.timestamp = actions, time.time()
        self.stamp(event)
        if self.hooks["on_event"]:
            with self.state.showing(actions.state_delta):
                event = await self.through_hooks(event)
                event.actions = event.actions.merged(self._take_actions())
        event.partial = False
        return event.clean()

    def changes(self, event: Event | None = None, **frame: Any) -> Changes:
        """A step of this agent: a prepared event, and its frame as it will be after that."""
        self.operations.record_failures()
        if (self.frame.agent, self.frame.epoch) != (self.agent.name, self.operations.epoch):
            frame |= {"agent": self.agent.name, "epoch": self.operations.epoch}
        if event is None:
            return Changes(frames={self.path.address: self._frame_with(frame)})
        actions = event.actions
        if actions.transfer_to_agent:
            self.turn.services.tree.transfer(self.path.lineage, actions.transfer_to_agent)
        if event.answer and not actions.summarizes_through:
            frame["last_answer"] = event.id
            frame.setdefault("output", None if event.output is None else self.frame.output)
        if actions.control:
            frame |= {"finished": True, "signal": actions.control}
        elif target := actions.transfer_to_agent:
            frame |= {
                "finished": True,
                "transfer_to": target,
                "transfer_key": self.operations.key_by_name(target),
            }
        after, read, self._read = self._frame_with(frame), self._read, {}
        draft = self.turn.drafts.get(self.path.address)
        setups = draft.setups if draft and event.model_call else {}
        return Changes(events=[event], read=read, setups=setups, frames={self.path.address: after})

    async def commit(self, changes: Changes) -> None:
        """Store a step, and wait for the reader. An event that ends the agent unwinds it."""
        frame, [event] = changes.frames[self.path.address], changes.events
        if self.is_last and frame.finished and not frame.transfer_to and self._leaves_nothing_open(changes):
            changes.status = "finished"  # saves the turn a step of its own for that
        draft = self.turn.drafts.get(self.path.address)
        if draft and draft.event.id == event.id:
            del self.turn.drafts[self.path.address]
        await self.journal.commit(changes)
        self.frame = frame
        if changes.status != "finished" and not changes.lazy:
            await self.turn.queue.drained()
        if event.actions.control:
            raise ControlRequested(event.actions.control)
        if event.actions.transfer_to_agent:
            raise Transferred

    async def flush(self, frames: Mapping[str, Frame] = MappingProxyType({})) -> None:
        """Before control leaves the agent: close what it streamed, and hand over its pending changes."""
        draft = self.turn.drafts.pop(self.path.address, None)
        actions, event = self._take_actions(), None
        if (draft and (draft.text or draft.thought)) or actions.state_delta or actions.artifact_delta:
            said = draft.closed("stop") if draft else Event()
            event = await self.prepare(replace(said, actions=actions, model_call=None))
        changes = self.changes(event)
        changes.frames = {**changes.frames, **frames}
        if event:
            await self.commit(changes)
        else:
            self.journal.defer(changes)
            self.frame = changes.frames[self.path.address]

    async def through_hooks(self, event: Event) -> Event:
        replacement = await self.hooks.first("on_event", self.context, event)
        return event if replacement is None else in_place_of(event, replacement)

    async def state_event(self, call: ToolCall, change: StateChange) -> Event:
        """The event that logs a call's state changes. Those that a settlement confirms were hooked before."""
        event = call.state_event(change.values)
        return event if call.settlement else (await self.through_hooks(event)).cleaned()

    def stamp(self, event: Event) -> Event:
        event.invocation_id, event.author = self.turn.checkpoint.invocation_id, self.agent.name
        event.run_path, event.branch = self.run_path, self.path.branch
        event.parent_call_id = self.path.view.parent_call_id
        return event

    def _frame_with(self, fields: dict[str, Any]) -> Frame:
        return evolve(self.frame, **fields) if fields else self.frame

    def _take_actions(self) -> Actions:
        change = self.state.take_changes()
        self._read = change.read | self._read
        actions, self._held = self._held, Actions()
        actions.state_delta |= change.values
        actions.artifact_delta |= self.artifacts.take_delta()
        return actions

    def _leaves_nothing_open(self, changes: Changes) -> bool:
        calls = self.journal.calls | {call.id: call for call in changes.calls}
        return not self.turn.checkpoint.interrupts and all(call.reported for call in calls.values())

    async def _update_state(self, state: State, key: str, function: Callable[[Any], Any]) -> Any:
        if not self.journal.opened:  # the first step is made again if this collides, so it is atomic too
            state[key] = await callables.resolved(function(state.get(key)))
            return state[key]
        if self.journal.closed:
            raise ConfigError("The run has ended, so its state cannot change.")

        def step(event: Event, value: Any) -> Changes:
            changes = replace(self.changes(), events=[event])
            return completed(operation, value, changes) if operation else changes

        async def update() -> Any:
            return await update_state(self, state, key, function, step)

        operation = (
            Operation(key=self.operations.key_by_position(), name=f"update {key}") if self.replays else None
        )
        return copy.deepcopy(await self.perform(operation, update)) if operation else await update()


async def update_state(
    scope: Scope,
    state: State,
    key: str,
    function: Callable[[Any], Any],
    step: Callable[[Event, Any], Changes],
    call_id: str | None = None,
) -> Any:
    """Compare and swap, until no other writer comes between the read and the commit."""
    pending: StateChange = state.take_changes(only=key)
    while True:
        stored = scope.turn.session.state | scope.turn.checkpoint.values
        before = (stored | pending.merged_into(stored)).get(key)
        value = require_json(await callables.resolved(function(require_json(before, key))), f"state.{key}")
        event = scope.stamp(Event(actions=Actions(state_delta={key: value}), call_id=call_id))
        if scope.hooks["on_event"] and not in_hook.get():
            event = (await scope.through_hooks(event)).cleaned()
            value = event.actions.state_delta.get(key, before)
        changes = step(event, value)
        try:
            await scope.journal.commit(replace(changes, read={key: stored.get(key)}, merge=False))
        except StateConflict:
            continue
        state.accept({key: value})
        return require_json(value, key)


def as_event(said: object) -> Event:
    if isinstance(said, str):
        return Event.say(said)
    if not isinstance(said, Event):
        raise ConfigError(f"An agent or a hook must give an Event or a string, not a {type(said).__name__}.")
    return replace(said)


def in_place_of(original: Event, replacement: object) -> Event:
    """A hook changes what an event says, never whose it is, where it belongs or what it cost."""
    kept = ("id", "timestamp", "invocation_id", "author", "operator", "branch", "run_path", "parent_call_id")
    fields = {name: getattr(original, name) for name in (*kept, "usage", "model_call", "restarts", "call_id")}
    event = as_event(replacement)
    if isinstance(replacement, str):
        fields["actions"] = original.actions
    if original.node:
        fields["node"] = replace(original.node, value=event.node.value if event.node else None)
    if event.text != original.text:  # a typed copy of the old text would undo a redaction
        if original.output is not None and event.output == original.output:
            fields |= {"output": None, "custom_output": None}
        if event.input == original.input and original.text == input_text(original.input):
            fields["input"] = None
    return replace(event, **fields)
