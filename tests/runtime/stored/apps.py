"""The apps whose unfinished turns are frozen in this folder. They use the documented API only.

An app is one of `SITUATIONS`, in which the agent "clerk" stops, inside one of `NESTS`. Changing a name or a
tool's parameters here is a deploy to the frozen turns, so add and do not edit.
"""

from typing import Literal

from pydantic import BaseModel

from runtime import (
    Agent,
    AgentTool,
    Approval,
    Callbacks,
    LlmAgent,
    LoopAgent,
    ParallelAgent,
    SequentialAgent,
    ToolContext,
    tool,
)
from runtime.models.scripted import ScriptedModel, call


class World:
    """What is seen from outside the engine."""

    def __init__(self):
        self.effects = []
        self.model_calls = []

    async def reach(self, point):
        """Where `freeze.py` pauses, fails or crashes the turn."""


class Account(BaseModel):
    holder: str
    currency: Literal["EUR", "USD"] = "EUR"


def make_tools(world):
    @tool
    async def pay(ctx: ToolContext, payee: str) -> str:
        """Pay someone."""
        world.effects.append(f"pay {payee}")
        ctx.state[payee] = ctx.state.get(payee, 0) + 1
        return "Paid."

    @tool(approval=True)
    async def refund(amount: int, account: Account, note: str | None = None) -> str:
        """Refund an order.

        Args:
            amount: In euros.
            account: Where the money goes.

        Returns:
            A receipt.
        """
        world.effects.append(f"refund {amount} {account.currency} to {account.holder}")
        return "Refunded."

    @tool
    async def book(ctx: ToolContext) -> str:
        """Book a table."""
        guests, day = ctx.interrupt("For how many?"), ctx.interrupt("Which day?")
        world.effects.append(f"book {guests} on {day}")
        return "Booked."

    @tool(approval=Approval(by="user"))
    async def wire(ctx: ToolContext, amount: int) -> str:
        """Wire money abroad."""
        ctx.require_approval("It leaves the country.")
        world.effects.append(f"wire {amount}")
        return "Wired."

    @tool(long_running=True)
    async def export() -> str:
        """Start an export."""
        world.effects.append("export")
        return "ticket-1"

    @tool
    async def ship() -> str:
        """Ship the order."""
        world.effects.append("ship")
        await world.reach("tool")
        return "Shipped."

    @tool(effect="read")
    async def track() -> str:
        """Find the parcel."""
        world.effects.append("track")
        await world.reach("tool")
        return "In Lyon."

    return [pay, refund, book, wire, export, ship, track]


def scripted(world, name, *rounds, tools=(), **options):
    """It makes these rounds of calls and then answers. Its place is read from the request, not kept."""

    async def reply(request):
        world.model_calls.append(name)
        made = 0
        for message in request.messages:
            if message.role == "tool":
                made += 1
            elif message.text == f"{name} is done.":
                made = 0
        await world.reach(f"{name} after {made}")
        return rounds[made] if made < len(rounds) else f"{name} is done."

    model = ScriptedModel(otherwise=reply)
    return LlmAgent(name, "Helps.", model=model, tools=[*make_tools(world), *tools], **options)


def payer(world, name):
    return scripted(world, name, call("pay", payee=name))


def clerk(*rounds):
    return lambda world, **options: scripted(world, "clerk", call("pay", payee="clerk"), *rounds, **options)


class AskingClerk(Agent):
    def __init__(self, world, **options):
        super().__init__(
            "clerk", "Asks.", sub_agents=[payer(world, "drafter"), payer(world, "sender")], **options
        )
        self.world = world

    async def run(self, ctx):
        if ctx.load() is None:
            ctx.save({"announced": True})
            yield "Drafting."
        draft = await ctx.run(self.sub_agents[0])
        if not ctx.targeted:
            ctx.interrupt({"draft": draft})
        await ctx.run(self.sub_agents[1])
        self.world.effects.append(f"heard {ctx.answer} to {draft}")
        yield "clerk is done."


REFUND = call("refund", amount=20, account={"holder": "Ann"})

SITUATIONS = {
    "approval": clerk(REFUND),
    "second_question": clerk(call("book")),
    "second_approval_after_edit": clerk(call("wire", amount=500)),
    "long_running": clerk(call("export")),
    "half_a_round": clerk([call("pay", payee="courier"), REFUND]),
    "agent_interrupt": AskingClerk,
    "agent_interrupt_answered_then_paused": AskingClerk,
    "paused": clerk(call("ship")),
    "failed": clerk(call("ship")),
    "crashed_in_write": clerk(call("ship")),
    "crashed_in_read": clerk(call("track")),
}


def in_sequence(world, make):
    return SequentialAgent("root", sub_agents=[payer(world, "before"), make(world), payer(world, "after")])


def in_parallel(world, make):
    both = ParallelAgent("both", sub_agents=[payer(world, "before"), make(world)])
    return SequentialAgent("root", sub_agents=[both, payer(world, "after")])


def in_second_iteration(world, make):
    only_second = Callbacks(before_agent=lambda ctx: None if ctx.state["before"] == 2 else "Not now.")
    steps = [payer(world, "before"), make(world, callbacks=[only_second]), payer(world, "after")]
    return LoopAgent("root", sub_agents=steps, max_iterations=3)


def after_transfer(world, make):
    rounds = call("pay", payee="before"), call("transfer_to_agent", agent_name="clerk")
    return scripted(world, "root", *rounds, sub_agents=[make(world)])


def in_agent_tool(world, make):
    rounds = call("pay", payee="before"), call("clerk", request="See to it."), call("pay", payee="after")
    return scripted(world, "root", *rounds, tools=[AgentTool(make(world))])


class Manager(Agent):
    async def run(self, ctx):
        if ctx.load() is None:
            ctx.save("begun")
            yield "Starting."
        reports = [await ctx.run(agent) for agent in self.sub_agents]
        yield " ".join(reports)


def in_custom_agent(world, make):
    return Manager(
        "root", "Manages.", sub_agents=[payer(world, "before"), make(world), payer(world, "after")]
    )


NESTS = {
    "sequential": in_sequence,
    "parallel": in_parallel,
    "loop": in_second_iteration,
    "transfer": after_transfer,
    "agent_tool": in_agent_tool,
    "custom": in_custom_agent,
}


def build(world, situation, nest):
    return NESTS[nest](world, SITUATIONS[situation])
