"""Random agent trees whose work is the same however often it is interrupted."""

import asyncio
import itertools
import random
from collections import Counter

from runtime import (
    Agent,
    AgentTool,
    Callbacks,
    LlmAgent,
    LoopAgent,
    ParallelAgent,
    SequentialAgent,
    ToolContext,
    tool,
)
from runtime.errors import ModelError
from runtime.models.scripted import ScriptedModel, call
from runtime.tools.control import break_loop, escalate, exit_turn


class World:
    """What lies outside the runtime, and so outlives its crashes."""

    def __init__(self, *, asks):
        self.asks = asks  # whether tools and agents wait for a person
        self.writes = Counter()  # by label
        self.reads = Counter()
        self.written_keys = []  # the idempotency key of each write
        self.replies = 0
        self.on_moment = lambda: None
        self.model_fails = lambda: False

    async def moment(self):
        """A point in the middle of some work, at which other things may happen."""
        self.on_moment()
        await asyncio.sleep(0)

    def tools(self):
        async def write(label: str, ctx: ToolContext) -> str:
            await self.moment()
            self.writes[label] += 1
            self.written_keys.append(ctx.idempotency_key)
            await self.moment()
            return tally(ctx, f"write_{label}")

        async def ask(label: str, ctx: ToolContext) -> str:
            for question in ("Sure?", "Really?") if self.asks else ():
                assert ctx.interrupt(question) == f"Yes to {question}"
            return await write(label, ctx)

        async def look(label: str, ctx: ToolContext) -> str:
            await self.moment()
            self.reads[label] += 1
            return tally(ctx, f"read_{label}")

        return [
            tool(write),
            tool(write, name="gated", approval=lambda: self.asks),
            tool(write, name="conclude", skip_summarization=True),
            tool(ask),
            tool(look, effect="read"),
            break_loop,
            escalate,
            exit_turn,
        ]


def tally(ctx, key):
    ctx.state[key] = ctx.state.get(key, 0) + 1
    return key


def answer_to(interrupt):
    return True if interrupt.kind == "approval" else f"Yes to {interrupt.payload}"


def planned(name, world, plan, *, tools, **options):
    """An LLM agent that goes round its plan. Its place is read from its prompt, as a real model's is."""

    async def reply(request):
        await world.moment()
        if world.model_fails():
            return ModelError("The provider is down.")
        world.replies += 1
        laps, place = divmod(sum(message.role == "assistant" for message in request.messages), len(plan))
        transfers = getattr(plan[place], "name", "") == "transfer_to_agent"
        return f"{name} stays" if laps and transfers else plan[place]

    model = ScriptedModel(otherwise=reply)
    return LlmAgent(name, "Works.", model=model, tools=tools, **{"output_key": f"said_{name}"} | options)


class Foreman(Agent):
    """A custom agent: it speaks, asks, runs its sub-agents, and speaks again."""

    def __init__(self, name, world, sub_agents=()):
        super().__init__(name, "Works.", sub_agents=sub_agents)
        self.world = world

    async def run(self, ctx):
        if ctx.load() is None:
            ctx.save("begun")
            yield tally(ctx, f"begun_{self.name}")
        if self.world.asks:
            if not ctx.targeted:
                ctx.interrupt("Go on?")
            assert ctx.answer == "Yes to Go on?"
        for child in self.sub_agents:
            await self.world.moment()
            await ctx.run(child)
        if ctx.load() != "ended":
            ctx.save("ended")
            yield tally(ctx, f"ended_{self.name}")


def random_tree(seed, world, depth=3):
    chance, numbers, tools = random.Random(seed), itertools.count(), world.tools()

    def some_call(*names):
        return call(chance.choice(names), label=str(next(numbers)))

    def llm(name, depth, parent):
        plan = [
            [some_call("write", "gated", "ask", "look") for _ in range(chance.randint(1, 3))]
            for _ in range(chance.randint(0, 2))
        ]
        helpers = [AgentTool(agent(depth - 1)) for _ in range(chance.randint(0, 2) if depth else 0)]
        if helpers:
            plan.append([some_call("gated", "look"), *(call(each.name, request="help") for each in helpers)])
        children = [agent(depth - 1, parent=name)] if depth and chance.random() < 0.6 else []
        plan += [call("transfer_to_agent", agent_name=child.name) for child in children]
        endings = [f"{name} is done"] * 5 + [some_call("conclude"), call("break_loop"), call("escalate")]
        endings += [call("exit_turn", answer="Out")] + [call("transfer_to_agent", agent_name=parent)] * (
            5 if parent else 0
        )
        plan.append(chance.choice(endings))
        signs_off = [Callbacks(after_agent=lambda ctx: f"{name} signs off")] if chance.random() < 0.2 else []
        return planned(name, world, plan, tools=[*tools, *helpers], sub_agents=children, callbacks=signs_off)

    def agent(depth, parent=None):
        name = f"a{next(numbers)}"
        kinds = (
            ["llm", "llm", "custom", "sequence", "parallel", "loop"] if depth else ["llm", "llm", "custom"]
        )
        if (kind := chance.choice(kinds)) == "llm":
            return llm(name, depth, parent)
        children = [agent(depth - 1) for _ in range(chance.randint(1, 2) + (kind == "parallel")) if depth]
        if kind == "custom":
            return Foreman(name, world, children)
        if kind == "loop":
            return LoopAgent(name, "Works.", sub_agents=children, max_iterations=2)
        return (SequentialAgent if kind == "sequence" else ParallelAgent)(name, "Works.", sub_agents=children)

    return agent(depth)


def what_was_said(events):
    """A log without its order, which parallel work does not fix, and without what only a wait adds."""
    return Counter(
        (
            event.run_path,
            event.text,
            tuple((call.name, str(call.args)) for call in event.function_calls),
            tuple((response.name, response.status) for response in event.function_responses),
        )
        for event in events
        if event.content and event.finish_reason != "paused"
    )
