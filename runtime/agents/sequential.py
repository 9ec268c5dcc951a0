from dataclasses import replace

from runtime.agents.base import Agent
from runtime.context import Context
from runtime.engine.lifecycle import run_child


class SequentialAgent(Agent):
    """Runs its sub-agents one after another."""

    async def run(self, ctx: Context) -> None:
        for child in self.sub_agents:
            is_last = child is self.sub_agents[-1] and ctx._speaker.is_last
            await run_child(ctx, replace(ctx._place_for(child), is_last=is_last))
