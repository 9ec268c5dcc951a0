from collections.abc import Sequence

from runtime.agents.base import Agent
from runtime.context import AgentLike, Context
from runtime.errors import ConfigError, LimitExceeded
from runtime.plugins.base import Plugin

RUNAWAY_ITERATIONS = 1000


class LoopAgent(Agent):
    """Runs its sub-agents in order, again and again, until one breaks the loop or `max_iterations` pass."""

    repeats = True

    def __init__(
        self,
        name: str,
        description: str = "",
        *,
        sub_agents: Sequence[AgentLike],
        max_iterations: int | None = None,
        callbacks: Plugin | Sequence[Plugin] = (),
    ) -> None:
        super().__init__(name, description, sub_agents=sub_agents, callbacks=callbacks)
        if not sub_agents or (max_iterations is not None and max_iterations < 1):
            raise ConfigError(f"Loop {name!r} needs at least one sub-agent and one iteration.")
        self.max_iterations = max_iterations

    async def run(self, ctx: Context) -> None:
        for finished in range(ctx.load() or 0, self.max_iterations or RUNAWAY_ITERATIONS):
            for child in self.sub_agents:
                await ctx.run(child)
            ctx.save(finished + 1, new_round=True)
        if self.max_iterations is None:
            raise LimitExceeded(f"Loop {self.name!r} ran {RUNAWAY_ITERATIONS} times. Give it max_iterations.")
