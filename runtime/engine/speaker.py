"""Turns what one agent says and saves into steps."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from runtime.checkpoint import Frame
from runtime.engine.draft import Draft
from runtime.engine.flow import Signalled, Unwind
from runtime.errors import AgentError, ConfigError
from runtime.events import Actions, Event, new_id

if TYPE_CHECKING:
    from runtime.context import Context


class Finished(Unwind):
    """The agent's last event transfers the turn, so its own work is over."""


class Speaker:
    """Holds an agent's changes back until its own next step, so that no parallel sibling stores half."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._turn = ctx._turn
        self._place = ctx._place
        self._staged: dict[str, Any] = {}
        self._new_round = False

    @property
    def frame(self) -> Frame:
        return replace(self._turn.frame(self._place.address), **self._staged)

    @property
    def is_last(self) -> bool:
        return self._place.is_last and not self._ctx._hooks["after_agent"]

    def stage(self, **frame: Any) -> None:
        self._staged |= frame

    def start_round(self) -> None:
        self._new_round = True
        self.stage(forked_after=None, answers={})

    async def emit(self, said: Event | str) -> None:
        event = as_event(said)
        if event.partial:
            await self.stream(event.cleaned())
            return
        if event.error and not event.error.recoverable:
            failure = AgentError(event.error.message)
            failure.kind = event.error.kind
            raise failure
        draft = self._turn.drafts.get(self._place.address)
        closes_draft = draft and draft.prompt_tokens is None and event.content
        event_id = draft.event.id if draft and closes_draft else new_id()
        await self.commit(await self.prepare(replace(event, id=event_id, model_call=None)))

    def draft(self) -> Draft:
        if self._place.address not in self._turn.drafts:
            self._turn.drafts[self._place.address] = Draft(self._stamp(Event()))
        return self._turn.drafts[self._place.address]

    async def stream(self, partial: Event) -> None:
        draft = self.draft()
        partial.id = draft.event.id
        self._stamp(partial)
        if self._ctx._hooks["on_event"]:
            partial = replace(await self.through_hooks(partial), partial=True)
        draft.add(partial)
        if self._ctx.streaming:
            self._turn.outbox.put(partial)

    async def prepare(self, event: Event) -> Event:
        """The event as it will be stored: stamped, passed through the hooks, with the pending changes."""
        event = self._stamp(
            replace(event, actions=self._pending().merged(event.actions), timestamp=time.time())
        )
        event = await self.through_hooks(event)
        return replace(event, actions=event.actions.merged(self._pending()), partial=False).cleaned()

    async def through_hooks(self, event: Event) -> Event:
        replacement = await self._ctx._hooks.first("on_event", self._ctx, event)
        return event if replacement is None else in_place_of(event, replacement)

    async def commit(self, event: Event, alongside: Callable[[], None] | None = None) -> None:
        """Store a prepared event with what is staged. An event that ends the agent unwinds it."""
        actions, address = event.actions, self._place.address
        if actions.transfer_to_agent:
            self._turn.services.tree.transfer(self._place.lineage, actions.transfer_to_agent)
        if event.answer and not actions.summarizes_through:
            self.stage(last_answer=event.id)
        if actions.signal or actions.transfer_to_agent:
            transfer_to = None if actions.signal else actions.transfer_to_agent
            self.stage(finished=True, signal=actions.signal, transfer_to=transfer_to)

        def apply() -> None:
            if (draft := self._turn.drafts.get(address)) and draft.event.id == event.id:
                del self._turn.drafts[address]
            self._apply_staged()
            if alongside:
                alongside()
            frame = self._turn.frame(address)
            if self.is_last and frame.finished and not frame.transfer_to and self._turn.has_nothing_open:
                self._turn.checkpoint.status = "finished"  # saves the turn a step of its own for that

        await self._turn.commit([event], alongside=apply)
        if self._turn.checkpoint.status != "finished":
            await self._turn.outbox.wanted()
        if actions.signal:
            raise Signalled(actions.signal)
        if actions.transfer_to_agent:
            raise Finished

    async def flush(self) -> None:
        """Before control leaves the agent: close what it streamed, and let go of what it holds back."""
        draft = self._turn.drafts.pop(self._place.address, None)
        event = draft.closed("stop") if draft else Event()
        event.actions = self._pending()
        if event.content or event.actions.state_delta or event.actions.artifact_delta:
            await self.commit(await self.prepare(event))
        else:
            self._apply_staged()

    def _apply_staged(self) -> None:
        if self._new_round:
            self._turn.forget_below(self._place.address)
        self._turn.update_frame(self._place.address, agent=self._ctx.agent.name, **self._staged)
        self._staged, self._new_round = {}, False

    def _pending(self) -> Actions:
        return Actions(
            state_delta=self._ctx.state.take_delta(), artifact_delta=self._ctx.artifacts.take_delta()
        )

    def _stamp(self, event: Event) -> Event:
        event.invocation_id, event.author = self._ctx.invocation_id, self._ctx.agent.name
        event.run_path, event.branch = self._ctx.run_path, self._place.branch
        event.parent_call_id = self._place.view.parent_call_id
        return event


def as_event(said: object) -> Event:
    if isinstance(said, str):
        return Event.say(said)
    if not isinstance(said, Event):
        raise ConfigError(f"An agent or a hook must give an Event or a string, not a {type(said).__name__}.")
    return replace(said)


def in_place_of(original: Event, replacement: object) -> Event:
    """A hook changes what an event says, never whose it is, where it belongs or what it cost."""
    kept = ("id", "timestamp", "invocation_id", "author", "operator", "branch", "run_path", "parent_call_id")
    fields = {name: getattr(original, name) for name in (*kept, "usage", "model_call", "restarts")}
    if isinstance(replacement, str):
        fields["actions"] = original.actions
    return replace(as_event(replacement), **fields)
