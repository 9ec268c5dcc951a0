"""Random workflows and graphs whose effects and output are the same however often they are interrupted."""

import itertools
import random

from runtime import END, START, Graph, ToolError, ToolFailed, tool, workflow
from runtime.models.scripted import call
from tests.runtime.trees import planned, tally


def random_workflow(seed, world, depth=1):
    chance, numbers = random.Random(seed), itertools.count()

    async def decline(label: str) -> str:
        raise ToolError("Declined.")

    async def look(label: str) -> str:
        return label

    peek = tool(look, effect="read", approval=lambda: world.asks)
    tools = [*world.tools()[:5], tool(decline)]
    by_name = {each.name: each for each in tools}

    def some_agent(depth):
        name = f"a{next(numbers)}"
        if depth and chance.random() < 0.8:
            return chance.choice([some_workflow, some_graph])(name, depth - 1)
        return planned(
            name, world, [call("look", label=name), f"{name} is done"], tools=[peek], output_key=None
        )

    def some_step(depth, agents):
        """An async function of a context and of a text that tells its runs apart."""
        label = str(next(numbers))
        kind = chance.choice(["write", "gated", "ask", "look", "decline", "say", "run"] + ["map"] * 2 * depth)
        inner = [some_step(depth - 1, agents) for _ in range(2)] if kind == "map" else []
        agent = some_agent(depth) if kind == "run" else None
        agents += filter(None, [agent])

        async def item(ctx, where):
            return [await each(ctx, where) for each in inner]

        async def step(ctx, where):
            await world.moment()
            if kind == "map":
                return await ctx.map(item, [f"{where}.{n}" for n in range(3)], concurrency=2)
            if kind == "run":
                return await ctx.run(agent, where)
            if kind == "say":
                await ctx.emit(tally(ctx, f"said_{label}_{where}"))
                return await ctx.record(lambda: label)
            try:
                await ctx.call(by_name[kind], label=f"{label}_{where}")
            except ToolFailed as failure:
                return failure.status, await ctx.call(by_name["look"], label=f"{label}_{where}")

        return step

    def some_workflow(name, depth):
        agents = []
        steps = [some_step(depth, agents) for _ in range(chance.randint(2, 3))]

        async def flow(ctx, where: str):
            return [await step(ctx, where[:40]) for step in steps] if where != "hello" else "Hello."

        return workflow(flow, name=name, tools=tools, sub_agents=agents)

    def some_graph(name, depth):
        """Two or three ways that are joined, in a cycle that runs twice."""
        graph, ends = Graph(name), []
        graph.add_node("lap", lambda laps: f"{laps[:30]}+").add_edge(START, "lap")
        for way in range(chance.randint(2, 3)):
            graph.add_node(f"name{way}", lambda laps, way=way: f"{name}_{way}_{laps}")
            action = (
                some_agent(depth) if chance.random() < 0.3 else by_name[chance.choice(["write", "gated"])]
            )
            graph.add_node(f"do{way}", action).add_edge(f"name{way}", f"do{way}")
            ends.append(f"do{way}")
        taken = [f"name{way}" for way in range(len(ends))]
        graph.add_branch("lap", lambda laps: taken[laps.endswith("++") :], taken)
        graph.add_node("join", lambda laps: laps, inputs="lap").add_edge(ends, "join")
        graph.add_branch("join", lambda laps: END if laps.endswith("++") else "lap", [END, "lap"])
        return graph.compile()

    return some_workflow("root", depth)
