"""An app for tests, with hooks, defaults and state. Its tools note their runs as the bank's do."""

import asyncio
import json
import time
from typing import Annotated

from django.conf import settings
from pydantic import AfterValidator

from runtime import Approval, Callbacks, LlmAgent, ToolContext, ToolError, tool

Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]


def note(tool_name, **args):
    with (settings.AGENTSITE_DATA_DIR / "effects").open("a") as effects:
        effects.write(json.dumps({"tool": tool_name, "args": args}) + "\n")


def is_open(gate):
    return (settings.AGENTSITE_DATA_DIR / f"gate-{gate}").exists()


def wait_at(gate):
    while not is_open(gate):
        time.sleep(0.02)


def shipment(name, policy):
    @tool(name=name, approval=policy)
    def ship(price: Cents, fee: Cents = 30, city: str = None) -> str:  # noqa: RUF013
        """Ship a parcel."""
        note(name, price=price, fee=fee, city=city)
        return "shipped"

    return ship


@tool(approval=True)
def pay(amount: int, ctx: ToolContext) -> str:
    """Pay once the user has confirmed it too."""
    ctx.require_approval(policy=Approval(by="user"))
    note("pay", amount=amount)
    return f"paid {amount}"


@tool(approval=True, effect="read")
def quote(ending: str) -> str:
    """End as told: "declined", "broken", or well."""
    note("quote", ending=ending)
    if ending == "declined":
        raise ToolError("There is no quote.")
    if ending == "broken":
        raise ConnectionError("The service is down.")
    return "quoted"


@tool
def charge(ctx: ToolContext, gate: str = "") -> str:
    """Take effect, and then wait at a gate. Without one, lose the reply."""
    note("charge")
    if gate:
        wait_at(gate)
    ctx.state["app:receipts"] = [*ctx.state.get("app:receipts", []), "r1"]
    ctx.state["charges"] = ctx.state.get("charges", 0) + 1
    if not gate:
        raise ConnectionError("The reply was lost.")
    return "charged"


@tool
def add(item: str, ctx: ToolContext, gate: str = "") -> list[str]:
    """Append to a list that all sessions share, waiting between the read and the write."""
    items = ctx.state.get("app:items", [])
    note("add", item=item)
    if gate:
        wait_at(gate)
    ctx.state["app:items"] = [*items, item]
    return ctx.state["app:items"]


@tool
async def take_number(gate: str, ctx: ToolContext) -> int:
    """Take the next number of a counter that all sessions share."""
    note("take_number", seen=ctx.state.get("app:number"))
    while not is_open(gate):
        await asyncio.sleep(0.02)
    return await ctx.state.update("app:number", lambda number: (number or 0) + 1)


def screen(ctx, message):
    if "secret" in message.text and not is_open("screening"):
        raise RuntimeError(f"Cannot screen {message.text}")


def recover(ctx, tool, args, error):
    return "no quote today" if tool.name == "quote" else None


plugins = [Callbacks(on_user_message=screen, on_tool_error=recover)]

root_agent = LlmAgent(
    "clerk",
    "Runs a shop's till.",
    instruction="Charges so far: {charges?}.",
    tools=[
        shipment("ship", True),
        shipment("confirm_ship", Approval(by="user")),
        *(pay, quote, charge, add, take_number),
    ],
)
