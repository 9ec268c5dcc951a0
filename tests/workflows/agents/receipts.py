"""A workflow that needs the typed result of a payment whose reply is lost."""

from pydantic import BaseModel

from runtime import tool, workflow


class Receipt(BaseModel):
    cents: int


@tool
def pay() -> Receipt:
    """Loses the bank's reply."""
    raise ConnectionError("The connection dropped.")


@workflow(tools=[pay])
async def receipts(ctx) -> int:
    return (await ctx.call(pay)).cents


root_agent = receipts
