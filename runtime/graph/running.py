"""Runs a compiled graph.

A value travels on by itself, and splits where the graph does, until it arrives at a node that several edges
lead to. Those nodes run once nothing else can still arrive. So the order in which concurrent nodes finish
decides nothing, and a resume takes the same way.
"""

import copy
import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runtime import callables
from runtime.agents.base import Agent
from runtime.context import Context
from runtime.errors import ConfigError, InvalidInput, LimitExceeded
from runtime.events import Event, NodeStep
from runtime.graph.nodes import Node, is_model
from runtime.graph.shape import END, START, Branch, Edge, Shape
from runtime.jsondata import coerce_json, to_json
from runtime.plugins.base import Plugin
from runtime.tools.base import Tool

MAX_SHOWN_CHARS = 20_000  # of a node's input or output, in its event


@dataclass(frozen=True, slots=True)
class _Arrival:
    edge: Edge
    value: Any
    outputs: dict[str, tuple[int, Any]]  # of the nodes on its way, each with its step
    step: int


class CompiledGraph(Agent):
    replays = True

    def __init__(
        self,
        shape: Shape,
        description: str,
        *,
        max_steps: int,
        interrupt_before: Collection[str],
        interrupt_after: Collection[str],
        callbacks: Plugin | Sequence[Plugin],
    ) -> None:
        actions = list({id(node.action): node.action for node in shape.nodes.values()}.values())
        super().__init__(
            shape.name,
            description,
            sub_agents=[action for action in actions if isinstance(action, Agent)],
            tools=[action for action in actions if isinstance(action, Tool)],
            callbacks=callbacks,
        )
        self.shape = shape
        self._max_steps = max_steps
        self._interrupts = {"before": set(interrupt_before), "after": set(interrupt_after)}
        first = [shape.nodes[name] for name in shape.successors(START) if name != END]
        declared = [node.accepts for node in first if node.inputs is None and node.accepts is not Any]
        self.input_type = declared[0] if declared and declared.count(declared[0]) == len(declared) else Any
        self.input_schema = self.input_type.model_json_schema() if is_model(self.input_type) else None
        last = [edge for edge in shape.all_edges if edge.target == END]
        if len(last) == 1 and last[0].source != START:
            self.output_type = dict if last[0].join else shape.nodes[last[0].source].returns

    async def run(self, ctx: Context) -> Any:
        value = self._input(ctx)
        pending = await self._follow(ctx, _Arrival(Edge(START, START), value, {START: (0, value)}, 0))
        while ready := self._ready(pending):
            merged = [self._merged([each for each in pending if each.edge.target == name]) for name in ready]
            pending = [each for each in pending if each.edge.target not in ready]
            pending += await self._run_all(ctx, merged)
        if not pending:
            raise ConfigError(f"Nothing reached the END of graph {self.name!r}: a branch chose no target.")
        return self._merged(pending).value

    def _input(self, ctx: Context) -> Any:
        if ctx.input is not None or self.input_type in (str, Any):
            return ctx.request if ctx.input is None else ctx.input
        try:
            return json.loads(ctx.request)
        except (ValueError, RecursionError) as error:
            if self.input_schema is None:
                return ctx.request
            raise InvalidInput(f"The input of {self.name!r} must be JSON: {error}") from None

    async def _run_all(self, ctx: Context, arrivals: list[_Arrival]) -> list[_Arrival]:
        """Run these nodes at once, and what follows them as far as the next merges."""
        if len(arrivals) == 1:
            return await self._follow(ctx, arrivals[0])
        by_target = {arrival.edge.target: arrival for arrival in arrivals}
        reached = await ctx.map(
            lambda ctx, name: self._follow(ctx, by_target[name]), by_target, concurrency=len(arrivals)
        )
        return [arrival for each in reached for arrival in each]

    async def _follow(self, ctx: Context, arrival: _Arrival) -> list[_Arrival]:
        at_merges: list[_Arrival] = []
        while True:
            if (name := arrival.edge.target) != START:
                arrival = await self._run_node(ctx, self.shape.nodes[name], arrival)
            onward = await self._edges_from(ctx, name, arrival)
            at_merges += [each for each in onward if each.edge.target in self.shape.merges]
            onward = [each for each in onward if each.edge.target not in self.shape.merges]
            if len(onward) != 1:
                return at_merges + (await self._run_all(ctx, onward) if onward else [])
            [arrival] = onward

    async def _run_node(self, ctx: Context, node: Node, arrival: _Arrival) -> _Arrival:
        if (step := arrival.step + 1) > self._max_steps:
            raise LimitExceeded(
                f"Graph {self.name!r} would run {node.name!r} as step {step}, past its limit of "
                f"{self._max_steps}. If that is no endless cycle, compile it with a higher max_steps."
            )
        value = arrival.value if node.inputs is None else _mapped(node, arrival.outputs)
        self._interrupt(ctx, "before", node, value)
        await ctx.emit(Event(node=NodeStep(node.name, "started", step, _shown(value))))
        output = await node.run(ctx, value)
        await ctx.emit(Event(node=NodeStep(node.name, "finished", step, _shown(output))))
        self._interrupt(ctx, "after", node, output)
        return _Arrival(arrival.edge, output, arrival.outputs | {node.name: (step, output)}, step)

    def _interrupt(self, ctx: Context, when: str, node: Node, value: Any) -> None:
        if node.name in self._interrupts[when]:
            ctx.interrupt({"node": node.name, "when": when, "value": _shown(value)})

    async def _edges_from(self, ctx: Context, name: str, arrival: _Arrival) -> list[_Arrival]:
        edges = [edge for edge in self.shape.edges if edge.source == name]
        for branch in self.shape.branches:
            if branch.source == name:
                edges += [Edge(name, target) for target in await self._choose(ctx, branch, arrival.value)]
        return [replace(arrival, edge=edge) for edge in edges]

    async def _choose(self, ctx: Context, branch: Branch, value: Any) -> list[str]:
        async def choose() -> list[str]:
            chosen = await callables.call(branch.choose, copy.deepcopy(value))
            targets = list(chosen) if isinstance(chosen, list | tuple | set | frozenset) else [chosen]
            for target in targets:
                if target not in branch.targets:
                    raise ConfigError(
                        f"The branch after {branch.source!r} chose {target!r}, which is not one of its "
                        f"targets: {', '.join(branch.targets)}."
                    )
            return [target for target in branch.targets if target in targets]

        choose.__name__ = f"branch after {branch.source}"
        chosen: list[str] = await ctx.record(choose)
        return chosen

    def _ready(self, pending: list[_Arrival]) -> list[str]:
        """The merges, END aside, that no other pending value is on its way to."""
        waiting = list(dict.fromkeys(each.edge.target for each in pending if each.edge.target != END))
        ready = [name for name in waiting if not self._expects_more(name, waiting, pending)]
        return ready or waiting[:1]  # in a cycle, two merges may each be on the way to the other

    def _expects_more(self, name: str, waiting: list[str], pending: list[_Arrival]) -> bool:
        shape, others = self.shape, [other for other in waiting if other != name]
        edges = [each.edge for each in pending if each.edge.target == name]
        if missing := {source for edge in edges for source in edge.join} - {edge.source for edge in edges}:
            return bool(missing & {*others, *shape.reachable(others, avoiding=name)})
        upstream = [other for other in others if other not in shape.reachable([name])]
        return name in shape.reachable(upstream) | shape.reachable(others, forward_only=True)

    def _merged(self, arrivals: list[_Arrival]) -> _Arrival:
        first, by_join = arrivals[0], defaultdict(list)
        for arrival in arrivals:
            by_join[arrival.edge.join].append(arrival)
        if len(by_join) > 1 or (len(arrivals) > 1 and not first.edge.join):
            sources, target = [each.edge.source for each in arrivals], first.edge.target
            raise ConfigError(
                f"In graph {self.name!r}, values from {' and '.join(map(repr, sources))} reach {target!r} at "
                f"once. Join them: add_edge({sources!r}, {END if target == END else repr(target)}) passes "
                "their outputs together, by name."
            )
        if not first.edge.join:
            return first
        values = {each.edge.source: each.value for each in arrivals}
        outputs = sorted(
            (item for each in arrivals for item in each.outputs.items()), key=lambda item: item[1][0]
        )
        joined = {source: values[source] for source in first.edge.join if source in values}
        return _Arrival(first.edge, joined, dict(outputs), max(each.step for each in arrivals))


def _mapped(node: Node, outputs: Mapping[str, tuple[int, Any]]) -> Any:
    """A source that has not run, since a branch went another way, is left out."""

    def value_at(path: str) -> Any:
        source, *fields = path.split(".")
        value = outputs[source][1]
        for field in fields:
            try:
                if isinstance(value, list | tuple) and field.isdecimal():
                    value = value[int(field)]
                else:
                    value = value[field] if isinstance(value, Mapping) else getattr(value, field)
            except (LookupError, AttributeError):
                raise ConfigError(f"Node {node.name!r} takes {path!r}, but that has no {field!r}.") from None
        return value

    if isinstance(node.inputs, str):
        return value_at(node.inputs) if node.inputs.partition(".")[0] in outputs else None
    paths = (node.inputs or {}).items()
    return {name: value_at(path) for name, path in paths if path.partition(".")[0] in outputs}


def _shown(value: Any) -> Any:
    text = to_json(data := coerce_json(value))
    return data if len(text) <= MAX_SHOWN_CHARS else f"{text[:MAX_SHOWN_CHARS]}…"
