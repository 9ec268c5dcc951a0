"""A map whose items look and then write, each time as far as a gate."""

from runtime import workflow
from tests.support.agents import bank


@workflow(tools=[bank.write, bank.slow_look, bank.slow_write])
async def batch(ctx, names: list[str]) -> list[str]:
    async def item(ctx, name):
        await ctx.call(bank.slow_look, gate=f"look-{name}")
        return await ctx.call(bank.slow_write, gate=name)

    await ctx.call(bank.write, label="opened")
    results = await ctx.map(item, names)
    await ctx.call(bank.write, label="closed")
    return results


root_agent = batch
