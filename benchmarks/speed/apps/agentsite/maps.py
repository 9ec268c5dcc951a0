from runtime import Context, tool, workflow


@tool(effect="idempotent")
async def increment(value: int) -> int:
    """Add one."""
    return value + 1


@workflow(tools=[increment])
async def maps(ctx: Context, items: int) -> int:
    return sum(await ctx.map(lambda ctx, item: ctx.call(increment, value=item), range(items)))


root_agent = maps
