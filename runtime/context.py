"""What an agent is given while it runs."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, overload

from pydantic import BaseModel

from runtime.engine.flow import gather
from runtime.engine.lifecycle import run_child
from runtime.engine.speaker import Speaker
from runtime.errors import ConfigError
from runtime.events import USER, Event, View
from runtime.jsondata import require_json
from runtime.models.base import Model
from runtime.options import AgentOptions, designated_for
from runtime.plugins.base import Hooks, as_plugins
from runtime.prompt.language import Language, default_language
from runtime.state import State, Values
from runtime.stores.artifacts import Artifacts
from runtime.stores.memory import UserMemory
from runtime.stores.sessions import Session

if TYPE_CHECKING:
    from runtime.agents.base import Agent, AgentLike
    from runtime.engine.turn import Turn

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_OWN_INTERRUPT = "agent"


@dataclass(frozen=True, slots=True, kw_only=True)
class Place:
    """Where in the tree, and in the turn, an agent runs."""

    address: str
    lineage: tuple[Agent, ...]  # down from the root, or from the agent that runs as a tool
    view: View
    outer_path: tuple[str, ...] = ()  # the run path of whoever called that tool
    branch: str = ""
    is_last: bool = False  # nothing in the turn comes after this agent


class BaseContext:
    """What agents and tools both have."""

    def __init__(self, turn: Turn, place: Place) -> None:
        self._turn = turn
        self._place = place
        self.agent = place.lineage[-1]
        self.run_path = (*place.outer_path, *(agent.name for agent in place.lineage))
        self.app_name, self.user_id, self.session_id = turn.session.key
        self.invocation_id = turn.checkpoint.invocation_id
        own_values = turn.checkpoint.agent_values.get(self.agent.name, {})
        self.state = State(own_values, turn.checkpoint.values, turn.session.state)
        self.values = Values(self.state)
        self.artifacts = Artifacts(turn.services.artifacts, turn.session.key)

    @property
    def session(self) -> Session:
        """The session as stored so far. Read it; write through `state` and events."""
        return self._turn.session

    @property
    def memory(self) -> UserMemory:
        if (store := self._turn.services.memory) is None:
            raise ConfigError("This Runner has no memory store. Give it one with memory_store=.")
        return UserMemory(store, self.session)

    @cached_property
    def language(self) -> Language:
        return self._designated.get("language") or self._turn.options.get("language") or default_language()

    def option(self, kind: type[T]) -> T | None:
        """The run's custom option of this type, if it has one for this agent."""
        options = (*self._designated.get("options", ()), *self._turn.options.get("options", ()))
        return next((option for option in options if isinstance(option, kind)), None)

    @cached_property
    def _designated(self) -> AgentOptions:
        return designated_for(self._turn.options, self.agent.name)


class Context(BaseContext):
    def __init__(self, turn: Turn, place: Place) -> None:
        super().__init__(turn, place)
        self.address = place.address
        self.resumed = place.address in turn.checkpoint.frames
        self.streaming = self._designated.get("streaming", turn.options.get("streaming", False))
        self._hooks = Hooks(
            (
                *turn.services.plugins,
                *as_plugins(turn.options.get("callbacks", ())),
                *as_plugins(self._designated.get("callbacks", ())),
                *self.agent.callbacks,
            )
        )
        self._speaker = Speaker(self)
        self._children_run: set[str] = set()
        self._in_child: asyncio.Task[Any] | None = None

    @property
    def model(self) -> Model:
        """The agent's own model, or the nearest ancestor's, or the Runner's."""
        agents = (self._turn.services.tree[name] for name in reversed(self.run_path))
        if model := next((agent.model for agent in agents if agent.model), self._turn.services.model):
            return model
        raise ConfigError(f"Agent {self.agent.name!r} has no model. Give one to it or to the Runner.")

    @property
    def request(self) -> str:
        """What this agent was asked: the request of its tool call, or else the turn's messages."""
        if self._place.view.request is not None:
            return self._place.view.request
        this_turn = takewhile(
            lambda e: e.invocation_id in (self.invocation_id, ""), reversed(self.session.events)
        )
        return "\n".join(reversed([event.text for event in this_turn if event.author == USER and event.text]))

    async def emit(self, event: Event | str) -> None:
        """The same as yielding it, for hooks and for agents written as coroutines."""
        await self._speaker.emit(event)

    # Private state

    @overload
    def load(self) -> Any: ...
    @overload
    def load(self, model: type[M]) -> M | None: ...
    def load(self, model: type[M] | None = None) -> Any:
        """What this agent last saved in this turn, or None."""
        saved = copy.deepcopy(self._speaker.frame.state)
        return model.model_validate(saved) if model and saved is not None else saved

    def save(self, state: Any, *, new_round: bool = False) -> None:
        """Save private state. It is stored together with this agent's next event, interrupt or child.

        `new_round` forgets which sub-agents have finished, so that they can run again, and the last answer.
        """
        self._speaker.stage(state=require_json(state, f"The state of agent {self.agent.name!r}"))
        if new_round:
            self._speaker.start_round()
            self._children_run.clear()

    # Interrupts

    def interrupt(self, payload: Any = None) -> NoReturn:
        """Make the turn wait for a person. On resume, `run` starts again from its top."""
        payload = require_json(payload, f"The interrupt of agent {self.agent.name!r}")
        self._turn.update_frame(self.address, answers={})
        raise self._turn.interrupt(
            self.address, _OWN_INTERRUPT, kind="question", run_path=self.run_path, payload=payload
        )

    @property
    def targeted(self) -> bool:
        """Whether a resume has answered this agent's latest interrupt."""
        return _OWN_INTERRUPT in self._speaker.frame.answers

    @property
    def answer(self) -> Any:
        """The data that it was answered with, or None."""
        return copy.deepcopy(self._speaker.frame.answers[_OWN_INTERRUPT].data) if self.targeted else None

    # Sub-agents

    async def run(self, agent: AgentLike) -> str:
        """Run a sub-agent and return its last text. One that finished before a resume does not run again."""
        if self._in_child:
            self._in_child.cancel()  # asyncio.gather would leave it running
            raise ConfigError(f"Agent {self.agent.name!r} runs two sub-agents at once. Use ctx.run_parallel.")
        self._in_child = asyncio.current_task()
        try:
            return await run_child(self, self._place_for(agent))
        finally:
            self._in_child = None

    async def run_parallel(self, agents: Sequence[AgentLike]) -> None:
        """Run sub-agents at once, each blind to the others. If one fails, the rest are cancelled."""
        places = [self._place_for(agent) for agent in agents]
        if self._speaker.frame.forked_after is None:
            self._speaker.stage(forked_after=self._turn.last_seq)
        await self._speaker.flush()
        forked_after = self._speaker.frame.forked_after or 0
        stem = ".".join(filter(None, [self._place.branch, self.agent.name]))
        branches = [f"{stem}.{agent.name}" for agent in agents]

        def on_branch(place: Place, branch: str) -> Place:
            siblings = tuple((other, forked_after) for other in branches if other != branch)
            return replace(
                place, branch=branch, view=replace(place.view, hidden=place.view.hidden + siblings)
            )

        await gather([run_child(self, on_branch(*pair)) for pair in zip(places, branches, strict=True)])

    def _place_for(self, agent: AgentLike) -> Place:
        child = next((child for child in self.agent.sub_agents if child.name == agent.name), None)
        if child is None:
            raise ConfigError(
                f"Agent {self.agent.name!r} runs {agent.name!r}, which is not in its sub_agents."
            )
        if child.name in self._children_run:
            raise ConfigError(
                f"Agent {self.agent.name!r} runs {child.name!r} twice. "
                "Call ctx.save(state, new_round=True) in between, so that a resume knows which run it is in."
            )
        self._children_run.add(child.name)
        return self._place_below((*self._place.lineage, child))

    def _place_below(self, lineage: tuple[Agent, ...]) -> Place:
        name = lineage[-1].name
        view = replace(self._place.view, agent=name)
        return replace(
            self._place, address=f"{self.address}/{name}", lineage=lineage, view=view, is_last=False
        )

    def _at(self, place: Place) -> Context:
        return Context(self._turn, place)


Instruction = str | Callable[[Context], Any]
