"""Runs a compiled graph.

Where the graph splits, its parts run as the items of a `ctx.map`. A node that several edges lead to runs in
the innermost part that alone can reach it, once nothing more can arrive. So the order in which concurrent
nodes finish decides nothing, and a resume takes the same way.
"""

import copy
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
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


Outputs = dict[str, tuple[int, Any]]  # each node's latest, with its step


@dataclass(frozen=True, slots=True)
class _Arrival:
    edge: Edge
    value: Any
    step: int  # how many nodes lead up to it
    merged: bool = False  # nothing more can arrive at its target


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
        arrivals = await self._leave(ctx, START, value, 0)
        if not (arrivals := await self._run(ctx, arrivals, {START: (0, value)}, {END})):
            raise ConfigError(f"Nothing reached the END of graph {self.name!r}: a branch chose no target.")
        return self._merged(arrivals).value

    def _input(self, ctx: Context) -> Any:
        given = ctx.request if ctx.input is None and ctx.view.request is None else ctx.input
        if not isinstance(given, str) or self.input_type in (str, Any):
            return given
        try:
            return json.loads(given)
        except (ValueError, RecursionError) as error:
            if self.input_schema is None:
                return given
            raise InvalidInput(f"The input of {self.name!r} must be JSON: {error}") from None

    async def _run(
        self, ctx: Context, pending: list[_Arrival], outputs: Outputs, shared: set[str]
    ) -> list[_Arrival]:
        """Run nodes until all that is left waits at a `shared` one, which a concurrent part can reach too."""
        while names := self._ready(pending, shared):
            ready = {
                name: self._merged([each for each in pending if each.edge.target == name]) for name in names
            }
            pending = [each for each in pending if each.edge.target not in ready]
            if len(ready) == 1:
                pending += await self._run_node(ctx, ready[names[0]], outputs)
            else:
                waiting = [each.edge.target for each in pending]
                pending += await self._run_parts(
                    ctx, ready, outputs, shared | {*waiting} | self.shape.reachable(waiting)
                )
        return pending

    async def _run_parts(
        self, ctx: Context, ready: dict[str, _Arrival], outputs: Outputs, shared: set[str]
    ) -> list[_Arrival]:
        async def run_part(ctx: Context, names: list[str]) -> tuple[list[_Arrival], Outputs]:
            own, others = dict(outputs), self.shape.reachable(ready.keys() - names)
            return await self._run(ctx, [ready[name] for name in names], own, shared | others), own

        results = await ctx.map(run_part, self.shape.parts(list(ready)), concurrency=len(ready))
        for _, own in results:
            outputs |= {
                name: output for name, output in own.items() if output[0] >= outputs.get(name, output)[0]
            }
        return [arrival for arrivals, _ in results for arrival in arrivals]

    async def _run_node(self, ctx: Context, arrival: _Arrival, outputs: Outputs) -> list[_Arrival]:
        node = self.shape.nodes[arrival.edge.target]
        if (step := arrival.step + 1) > self._max_steps:
            raise LimitExceeded(
                f"Graph {self.name!r} would run {node.name!r} as step {step}, past its limit of "
                f"{self._max_steps}. If that is no endless cycle, compile it with a higher max_steps."
            )
        value = arrival.value if node.inputs is None else _mapped(node, outputs)
        self._interrupt(ctx, "before", node, value)
        await ctx.emit(Event(node=NodeStep(node.name, "started", step, _shown(value))))
        output = await node.run(ctx, value)
        await ctx.emit(Event(node=NodeStep(node.name, "finished", step, _shown(output))))
        self._interrupt(ctx, "after", node, output)
        outputs[node.name] = step, output
        return await self._leave(ctx, node.name, output, step)

    def _interrupt(self, ctx: Context, when: str, node: Node, value: Any) -> None:
        if node.name in self._interrupts[when]:
            ctx.interrupt({"node": node.name, "when": when, "value": _shown(value)})

    async def _leave(self, ctx: Context, name: str, output: Any, step: int) -> list[_Arrival]:
        edges = [edge for edge in self.shape.edges if edge.source == name]
        for branch in self.shape.branches:
            if branch.source == name:
                edges += [Edge(name, target) for target in await self._choose(ctx, branch, output)]
        return [_Arrival(edge, output, step, merged=edge.target not in self.shape.merges) for edge in edges]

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

    def _ready(self, pending: list[_Arrival], shared: set[str]) -> list[str]:
        """The nodes that have their input, and that nothing else is on its way to."""
        waiting = list(dict.fromkeys(each.edge.target for each in pending))
        complete = {each.edge.target for each in pending if each.merged}
        ours = [name for name in waiting if name in complete or name not in shared]
        ready = [name for name in ours if name in complete or not self._expects_more(name, waiting, pending)]
        return ready or ours[:1]  # in a cycle, two nodes may each be on the way to the other

    def _expects_more(self, name: str, waiting: list[str], pending: list[_Arrival]) -> bool:
        shape, others = self.shape, [other for other in waiting if other != name]
        edges = [each.edge for each in pending if each.edge.target == name]
        if missing := {source for edge in edges for source in edge.join} - {edge.source for edge in edges}:
            return bool(missing & {*others, *shape.reachable(others, avoiding=name)})
        upstream = [other for other in others if other not in shape.reachable([name])]
        return name in shape.reachable(upstream) | shape.reachable(others, forward_only=True)

    def _merged(self, arrivals: list[_Arrival]) -> _Arrival:
        first, senders = arrivals[0], {each.edge.source for each in arrivals}
        if first.merged and len(arrivals) == 1:
            return first
        is_join = first.edge.join and all(each.edge.join == first.edge.join for each in arrivals)
        if is_join and len(senders) < len(arrivals):
            raise ConfigError(
                f"In graph {self.name!r}, a source of the join at {first.edge.target!r} has run several "
                "times, and the join takes one value from each. Lead to it only when the cycle ends, with a "
                "branch."
            )
        if len(arrivals) > 1 and not is_join:
            sources, target = [each.edge.source for each in arrivals], first.edge.target
            raise ConfigError(
                f"In graph {self.name!r}, values from {' and '.join(map(repr, sources))} reach {target!r} at "
                f"once. Join them: add_edge({sources!r}, {END if target == END else repr(target)}) passes "
                "their outputs together, by name."
            )
        values = {each.edge.source: each.value for each in arrivals}
        joined = {source: values[source] for source in first.edge.join if source in values}
        return _Arrival(
            first.edge, joined if is_join else first.value, max(each.step for each in arrivals), merged=True
        )


def _mapped(node: Node, outputs: Outputs) -> Any:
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
