"""A workflow that maps over payments. Its tools note their runs in the data folder; see `Effects`."""

import asyncio
import json
from datetime import date
from decimal import Decimal
from typing import Literal

from django.conf import settings
from pydantic import BaseModel, Field

from runtime import Approval, Context, ToolError, tool, workflow


def note(tool_name, **args):
    with (settings.AGENTSITE_DATA_DIR / "effects").open("a") as effects:
        effects.write(json.dumps({"tool": tool_name, "args": args}) + "\n")


def is_open(gate):
    return (settings.AGENTSITE_DATA_DIR / f"gate-{gate}").exists()


@tool
async def transfer(to: str) -> str:
    """To "slow…", it takes until that gate opens. To "closed…", it fails until then."""
    if to.startswith("closed") and not is_open(to):
        raise ToolError("The account is closed.")
    note("transfer", to=to)
    while to.startswith("slow") and not is_open(to):
        await asyncio.sleep(0.02)
    return f"sent to {to}"


@tool(approval=Approval(by="user"))
def large_transfer(to: str) -> str:
    """Needs the user's approval."""
    note("large_transfer", to=to)
    return f"sent much to {to}"


@tool(effect="read")
async def check(number: int) -> int:
    """Has no effect."""
    return number


class Batch(BaseModel):
    reference: str = Field(min_length=2, description="As on the <b>statement</b>.")
    payees: list[str] = []
    amount: Decimal = Field(Decimal("9.50"), gt=0)
    currency: Literal["EUR", "USD"] = "EUR"
    due: date | None = None
    notify: bool = True
    checks: int = Field(0, ge=0)


@workflow(tools=[transfer, large_transfer, check])
async def payouts(ctx: Context, batch: Batch) -> dict:
    """Pays a batch."""

    async def pay(ctx, to):
        return await ctx.call(large_transfer if to.startswith("large") else transfer, to=to)

    await ctx.map(lambda ctx, number: ctx.call(check, number=number), range(batch.checks))
    results = await ctx.map(pay, batch.payees, concurrency=2)
    return {"results": results, "batch": batch.model_dump(mode="json", exclude={"payees", "checks"})}


root_agent = payouts
