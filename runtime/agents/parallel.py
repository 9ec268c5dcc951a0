from runtime.agents.base import Agent
from runtime.context import Context


class ParallelAgent(Agent):
    """Runs its sub-agents at once. They do not see each other's events; later agents see them all."""

    async def run(self, ctx: Context) -> None:
        await ctx.run_parallel(self.sub_agents)
