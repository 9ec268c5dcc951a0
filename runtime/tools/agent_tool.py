"""An agent as another agent's tool."""

from collections.abc import Callable
from typing import Any

from runtime.agents.base import Agent, AgentLike, as_agent
from runtime.context import Place
from runtime.engine.lifecycle import last_text, run_agent
from runtime.errors import ConfigError
from runtime.events import View
from runtime.interrupts import Approval
from runtime.tools.base import Tool, object_schema
from runtime.tools.context import ToolContext
from runtime.tools.function import as_policy


class AgentTool(Tool):
    """The agent sees only the request. It shares state, artifacts and plugins, and gives its last text."""

    delegates = True

    def __init__(
        self,
        agent: AgentLike,
        *,
        approval: bool | Callable[..., Any] | Approval | None = None,
        skip_summarization: bool = False,
    ) -> None:
        self.agents = (as_agent(agent),)
        if not agent.description.strip():
            raise ConfigError(f"Agent {agent.name!r} needs a description: a model picks its tools by that.")
        super().__init__(
            name=agent.name,
            description=agent.description,
            parameters=object_schema(request={"type": "string"}),
            effect="read",
            approval=as_policy(approval),
            skip_summarization=skip_summarization,
        )

    async def run(self, args: dict[str, Any], ctx: ToolContext) -> str:
        return await delegate(ctx, self.agents[0], args["request"])


async def delegate(ctx: ToolContext, agent: Agent, request: str) -> str:
    """Run an agent inside a call. Its exit, escalate and break-loop go no further than this."""
    inner = ctx._caller._at(
        Place(
            address=f"{ctx._call.address}/{agent.name}",
            lineage=(agent,),
            view=View(agent=agent.name, parent_call_id=ctx.call_id, request=request),
            outer_path=ctx.run_path,
            branch=ctx._place.branch,
        )
    )
    await run_agent(inner)
    return last_text(inner)
