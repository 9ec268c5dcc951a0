"""The `Context` that agents and hooks are given. Each method hands its work to the agent's scope."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NoReturn

from pydantic import BaseModel

from runtime.agents.base import Agent
from runtime.context import AgentLike, Context
from runtime.engine import agent_run, waits
from runtime.engine.call_scope import ScopeContext
from runtime.engine.journal import Changes
from runtime.engine.scope import Scope
from runtime.errors import ConfigError
from runtime.events import USER, Event
from runtime.jsondata import require_json


class AgentContext(ScopeContext, Context):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scope, scope.state, scope.artifacts, scope.operations)
        self.address, self.view = scope.path.address, scope.path.view
        self.streaming, self.resumed = scope.streaming, scope.resumed

    @property
    def request(self) -> str:
        if self.view.request is not None:
            return self.view.request
        this_turn = takewhile(
            lambda e: e.invocation_id in (self.invocation_id, ""), reversed(self.session.events)
        )
        return "\n".join(reversed([event.text for event in this_turn if event.author == USER and event.text]))

    async def emit(self, event: Event | str) -> None:
        await self._scope.emit(event)

    def check_cancel(self) -> None:
        self._scope.turn.cancel_scope.safe_point("after_tools")

    def load(self, model: type[BaseModel] | None = None) -> Any:
        saved = copy.deepcopy(self._scope.frame.state)
        return model.model_validate(saved) if model and saved is not None else saved

    def save(self, state: Any, *, new_round: bool = False) -> None:
        self._scope.update_frame(state=require_json(state, f"The state of agent {self.agent.name!r}"))
        self._operations.note_save(new_round)
        if new_round:
            self._scope.update_frame(forked_after=None)
            self._forget_answer()

    def interrupt(self, payload: Any = None) -> NoReturn:
        payload = require_json(payload, f"The interrupt of agent {self.agent.name!r}")
        self._forget_answer()
        journal, frame = self._scope.journal, self._scope.frame
        journal.defer(
            Changes(frames={self.address: replace(journal.frame(self.address), question=frame.question)})
        )
        raise waits.suspend(
            journal, self.address, self._slot, kind="question", run_path=self.run_path, payload=payload
        )

    @property
    def targeted(self) -> bool:
        return self._slot in waits.answers_at(self._scope.journal, self.address)

    @property
    def answer(self) -> Any:
        answer = waits.answers_at(self._scope.journal, self.address).get(self._slot)
        return answer and copy.deepcopy(answer.data)

    async def run(self, agent: AgentLike) -> str:
        child = self._sub_agent(agent)
        with self._operations.one_at_a_time():
            await self._scope.flush()
            return await agent_run.run_child(self._scope, agent_run.child_path(self._scope, child))

    async def run_parallel(self, agents: Sequence[AgentLike]) -> None:
        children = list(map(self._sub_agent, agents))
        if len(set(children)) < len(children):
            raise ConfigError(f"Agent {self.agent.name!r} runs one sub-agent twice in ctx.run_parallel.")
        with self._operations.one_at_a_time():
            await agent_run.run_parallel(self._scope, children)

    def _sub_agent(self, agent: AgentLike) -> Agent:
        for child in self._scope.agent.sub_agents:
            if child.name == agent.name:
                return child
        raise ConfigError(f"Agent {self.agent.name!r} runs {agent.name!r}, which is not in its sub_agents.")

    @property
    def _slot(self) -> str:
        """Of the agent's latest own interrupt."""
        return f"agent#{number}" if (number := self._scope.frame.question) else "agent"

    def _forget_answer(self) -> None:
        if self.targeted:
            self._scope.update_frame(question=self._scope.frame.question + 1)


def scope_of(ctx: Context) -> Scope:
    """For `LlmAgent`, whose model calls and tool rounds have no public form."""
    assert isinstance(ctx, AgentContext)
    return ctx._scope  # noqa: SLF001  # private, so that no agent of a user has a way into the engine
