"""The agent that talks to a model and calls tools."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from runtime import callables, typed
from runtime.agents.base import Agent
from runtime.agents.tree import transfer_targets
from runtime.context import AgentLike, Context, Instruction
from runtime.engine.contexts import agent_scope
from runtime.engine.journal import Changes
from runtime.engine.model_call import call_model
from runtime.engine.scope import Scope
from runtime.engine.tool_calls import prepare_calls, run_round
from runtime.errors import ModelError, ToolsUnavailable
from runtime.events import Error, Event
from runtime.jsondata import NotData, clean_text
from runtime.models.base import GenerationSettings, Model, ModelRequest, checked_model
from runtime.plugins.base import Plugin
from runtime.prompt import texts
from runtime.prompt.history import build_history
from runtime.prompt.template import fill
from runtime.tools import arguments
from runtime.tools.base import Tool, Toolset, describe_errors
from runtime.tools.control import TransferTool
from runtime.tools.toolbox import gather_tools


class LlmAgent(Agent):
    converses = True

    def __init__(
        self,
        name: str,
        description: str = "",
        *,
        instruction: Instruction = "",
        model: Model | None = None,
        tools: Sequence[Tool | Toolset | Callable[..., Any]] = (),
        sub_agents: Sequence[AgentLike] = (),
        output_key: str | None = None,
        output_schema: type[BaseModel] | None = None,
        settings: GenerationSettings | None = None,
        callbacks: Plugin | Sequence[Plugin] = (),
    ) -> None:
        super().__init__(name, description, sub_agents=sub_agents, callbacks=callbacks, tools=tools)
        self.instruction = instruction
        self.model = checked_model(model, f"agent {name!r}")
        self.output_key = output_key
        self.output_schema = output_schema
        self.output_type = output_schema or str
        self.settings = settings or GenerationSettings()

    async def run(self, ctx: Context) -> None:
        """The model loop. Its position is the frame's open round, so a resume enters it like any pass."""
        scope = agent_scope(ctx)
        cancel_scope = scope.turn.cancel_scope
        tools = await self._gather_tools(scope)
        while not scope.frame.finished:
            if not scope.frame.round:
                cancel_scope.safe_point("after_tools")
                reply = await call_model(scope, await self._build_request(scope, tools))
                await (
                    self._request_calls(scope, reply, tools)
                    if reply.function_calls
                    else self._answer(scope, reply)
                )
            if scope.frame.round:
                cancel_scope.safe_point("after_model")
                await run_round(scope, tools, scope.frame.round, partial(self._report_results, scope))

    async def _gather_tools(self, scope: Scope) -> dict[str, Tool]:
        targets = list(transfer_targets(scope.path.lineage))
        outages: list[ToolsUnavailable] = []
        tools = await gather_tools(
            [*self.tools, *([TransferTool(targets)] if targets else [])], scope.hooks.plugins, outages
        )
        calls = [scope.journal.calls[call_id] for call_id in scope.frame.round]
        for outage in outages:
            if any(not call.done and call.tool not in tools for call in calls):
                raise outage  # a failed turn keeps its open calls and their approvals for a retry
            await scope.emit(Event(error=Error(outage.kind, str(outage))))
        return tools

    async def _build_request(self, scope: Scope, tools: dict[str, Tool]) -> ModelRequest:
        sections, session = (
            [await self._fill_instruction(scope.context), _describe_targets(scope)],
            scope.turn.session,
        )
        return ModelRequest(
            instruction=clean_text("\n\n".join(filter(None, sections))),
            messages=build_history(session.events, scope.path.view, scope.language, session.memo),
            tools=[tool.spec(scope.language) for tool in tools.values()],
            settings=self.settings,
            output_schema=self.output_schema.model_json_schema() if self.output_schema else None,
            stream=scope.streaming,
        )

    async def _fill_instruction(self, ctx: Context) -> str:
        if callable(self.instruction):
            return str(await callables.call(self.instruction, ctx))

        async def load_artifact(name: str) -> str:
            return (await ctx.artifacts.load(name)).text

        return await fill(self.instruction, agent=self.name, state=ctx.state, load_artifact=load_artifact)

    async def _request_calls(self, scope: Scope, reply: Event, tools: dict[str, Tool]) -> None:
        event, calls = await prepare_calls(scope, reply, tools)
        # A hook may have taken the calls out of the reply.
        changes = scope.changes(event, round=tuple(call.id for call in calls), finished=not calls)
        await scope.commit(replace(changes, calls=calls))

    async def _report_results(self, scope: Scope, results: Event) -> Changes:
        final = results.turn_complete = results.actions.skip_summarization
        results = await scope.prepare(results)
        if final and self.output_key:
            results.actions.state_delta[self.output_key] = results.answer
        return scope.changes(results, round=(), finished=final)

    async def _answer(self, scope: Scope, reply: Event) -> None:
        reply = await scope.prepare(replace(reply, turn_complete=True))
        output: Any = reply.text
        if self.output_schema:
            parsed = self._parse_output(self.output_schema, reply.text)
            output = arguments.complete_output(parsed, json.loads(_unfenced(reply.text)))
            reply.output = reply.custom_output = output
            with suppress(NotData):  # `ctx.run` then gives the text
                scope.update_frame(output=(typed.encode(parsed),))
        if self.output_key:
            reply.actions.state_delta[self.output_key] = output
        await scope.commit(scope.changes(reply.cleaned(), finished=True))

    def _parse_output(self, schema: type[BaseModel], text: str) -> BaseModel:
        try:
            return schema.model_validate_json(_unfenced(text))
        except ValidationError as error:
            raise ModelError(
                f"The reply of agent {self.name!r} is no {schema.__name__}. {describe_errors(error)}"
            ) from None


def _describe_targets(scope: Scope) -> str:
    targets = [lineage[-1] for lineage in transfer_targets(scope.path.lineage).values()]
    agents = "\n".join(f"- {agent.name}: {agent.description}".rstrip(": ") for agent in targets)
    return texts.TRANSFER_TARGETS(scope.language, name=scope.agent.name, agents=agents) if targets else ""


def _unfenced(text: str) -> str:
    return text.strip().removeprefix("```json").removeprefix("```").removesuffix("```")
