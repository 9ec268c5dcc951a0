"""The agent that talks to a model and calls tools."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from runtime.agents.base import Agent, AgentLike
from runtime.agents.model_call import call_model
from runtime.agents.tree import transfer_targets
from runtime.context import Context, Instruction
from runtime.errors import ModelError, ToolsUnavailable
from runtime.events import Error, Event
from runtime.jsondata import clean_text
from runtime.models.base import GenerationSettings, Model, ModelRequest, checked_model
from runtime.plugins.base import Plugin, resolved
from runtime.prompt import texts
from runtime.prompt.history import build_history
from runtime.prompt.template import fill
from runtime.tools.base import Tool, Toolset, describe_errors
from runtime.tools.control import TransferTool
from runtime.tools.round import open_round, run_round
from runtime.tools.toolbox import as_tools, gather_tools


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
        super().__init__(name, description, sub_agents=sub_agents, callbacks=callbacks)
        self.instruction = instruction
        self.model = checked_model(model, f"agent {name!r}")
        self.tools = as_tools(tools)
        self.output_key = output_key
        self.output_schema = output_schema
        self.settings = settings or GenerationSettings()

    async def run(self, ctx: Context) -> None:
        """The model loop. Its position is the frame's open round, so a resume enters it like any pass."""
        speaker, brakes = ctx._speaker, ctx._turn.brakes
        tools = await self._gather_tools(ctx)
        while not speaker.frame.finished:
            if not speaker.frame.round:
                brakes.safe_point("after_tools")
                reply = await call_model(ctx, await self._build_request(ctx, tools))
                if not reply.function_calls:
                    await self._finish(ctx, await speaker.prepare(replace(reply, turn_complete=True)))
                    return
                await open_round(ctx, reply, tools)
            brakes.safe_point("after_model")
            await run_round(ctx, tools, output_key=self.output_key)

    async def _gather_tools(self, ctx: Context) -> dict[str, Tool]:
        targets = list(transfer_targets(ctx._place.lineage))
        outages: list[ToolsUnavailable] = []
        tools = await gather_tools(
            [*self.tools, *([TransferTool(targets)] if targets else [])], ctx._hooks.plugins, outages
        )
        calls = [ctx._turn.calls[call_id] for call_id in ctx._speaker.frame.round]
        for outage in outages:
            if any(not call.done and call.tool not in tools for call in calls):
                raise outage  # a failed turn keeps its open calls and their approvals for a retry
            await ctx.emit(Event(error=Error(outage.kind, str(outage))))
        return tools

    async def _build_request(self, ctx: Context, tools: dict[str, Tool]) -> ModelRequest:
        sections = [await self._fill_instruction(ctx), _describe_targets(ctx)]
        return ModelRequest(
            instruction=clean_text("\n\n".join(filter(None, sections))),
            messages=build_history(ctx.session.events, ctx._place.view, ctx.language, ctx.session.memo),
            tools=[tool.spec(ctx.language) for tool in tools.values()],
            settings=self.settings,
            output_schema=self.output_schema.model_json_schema() if self.output_schema else None,
            stream=ctx.streaming,
        )

    async def _fill_instruction(self, ctx: Context) -> str:
        if callable(self.instruction):
            return str(await resolved(self.instruction(ctx)))

        async def load_artifact(name: str) -> str:
            return (await ctx.artifacts.load(name)).text

        return await fill(self.instruction, agent=self.name, state=ctx.state, load_artifact=load_artifact)

    async def _finish(self, ctx: Context, reply: Event) -> None:
        output: Any = reply.text
        if self.output_schema:
            try:
                parsed = self.output_schema.model_validate_json(_unfenced(reply.text))
            except ValidationError as error:
                name = self.output_schema.__name__
                raise ModelError(
                    f"The reply of agent {self.name!r} is no {name}. {describe_errors(error)}"
                ) from None
            output = reply.custom_output = parsed.model_dump(mode="json")
        if self.output_key:
            reply.actions.state_delta[self.output_key] = output
        ctx._speaker.stage(finished=True)
        await ctx._speaker.commit(reply.cleaned())


def _describe_targets(ctx: Context) -> str:
    targets = [lineage[-1] for lineage in transfer_targets(ctx._place.lineage).values()]
    agents = "\n".join(f"- {agent.name}: {agent.description}".rstrip(": ") for agent in targets)
    return texts.TRANSFER_TARGETS(ctx.language, name=ctx.agent.name, agents=agents) if targets else ""


def _unfenced(text: str) -> str:
    return text.strip().removeprefix("```json").removeprefix("```").removesuffix("```")
