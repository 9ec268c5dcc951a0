from runtime.agents.base import Agent
from runtime.context import Context


class SequentialAgent(Agent):
    """Runs its sub-agents one after another."""

    async def run(self, ctx: Context) -> None:
        for child in self.sub_agents:
            await ctx.run(child)
