from pydantic import BaseModel

from runtime import Context, tool, workflow


class Job(BaseModel):
    start: int
    count: int


@tool(effect="idempotent")
async def increment(value: int) -> int:
    """Add one."""
    return value + 1


@workflow(tools=[increment])
async def steps(ctx: Context, job: Job) -> int:
    value = job.start
    for _ in range(job.count):
        value = await ctx.call(increment, value=value)
    return value


root_agent = steps
