"""An agent as another agent's tool."""

from collections.abc import Callable
from typing import Any

from runtime.agents.base import Agent, as_agent
from runtime.context import AgentLike, ToolContext
from runtime.errors import ConfigError
from runtime.interrupts import Approval
from runtime.tools.base import Tool, object_schema
from runtime.tools.function import as_policy


class AgentTool(Tool):
    """The agent sees only the request. It shares state, artifacts and plugins, and gives its output."""

    delegates = True
    agents: tuple[Agent]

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
        schema = dict(self.agents[0].input_schema or {"type": "string"})
        definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        super().__init__(
            name=agent.name,
            description=agent.description,
            parameters=object_schema(request=schema) | definitions,
            effect="read",
            approval=as_policy(approval),
            skip_summarization=skip_summarization,
        )

    async def run(self, args: dict[str, Any], ctx: ToolContext) -> Any:
        return await ctx.delegate(self.agents[0], args["request"])
