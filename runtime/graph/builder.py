"""How a graph or a chain is declared."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

from runtime.agents.base import check_name
from runtime.errors import ConfigError
from runtime.graph.checks import check
from runtime.graph.nodes import Inputs, Node
from runtime.graph.running import CompiledGraph
from runtime.graph.shape import END, START, Branch, Edge, Shape
from runtime.plugins.base import Plugin

SPARE_STEPS = 100  # beyond one for each node

_NODE_NAME = re.compile(r"[^.\n]{1,64}")


class Graph:
    def __init__(self, name: str, description: str = "") -> None:
        self.name, self.description = check_name(name), description
        self._nodes: dict[str, Node] = {}
        self._edges: list[Edge] = []
        self._branches: list[Branch] = []

    def add_node(self, name: str, action: Any, *, inputs: Inputs | None = None) -> Self:
        """An agent, a tool, a plain function or a compiled graph. `inputs` maps fields of earlier nodes."""
        if not isinstance(name, str) or not _NODE_NAME.fullmatch(name) or name in (START, END):
            raise ConfigError(
                f"A node's name is 1 to 64 characters, with no dot, and not START or END: {name!r}."
            )
        if name in self._nodes:
            raise ConfigError(f"Graph {self.name!r} has a node {name!r} already.")
        paths = inputs.values() if isinstance(inputs, Mapping) else [inputs or ""]
        if not all(isinstance(path, str) for path in paths):
            raise ConfigError(
                f'The inputs of node {name!r} are paths, such as {{"amount": "classify.amount"}}.'
            )
        self._nodes[name] = Node(name, action, inputs)
        return self

    def add_edge(self, source: str | Sequence[str], target: str) -> Self:
        """With several sources it is a join: the target waits for them, and gets their outputs by name."""
        join = () if isinstance(source, str) else tuple(source)
        edges = (
            [Edge(source, target)] if isinstance(source, str) else [Edge(each, target, join) for each in join]
        )
        self._edges += [edge for edge in edges if edge not in self._edges]
        return self

    def add_branch(self, source: str, choose: Callable[[Any], Any], targets: Sequence[str]) -> Self:
        """`choose` gets the source's output, and returns one of `targets` or a list of them."""
        if isinstance(targets, str) or not targets or not callable(choose):
            raise ConfigError(f"The branch after {source!r} takes a function, and a list of its targets.")
        self._branches.append(Branch(source, choose, tuple(dict.fromkeys(targets))))
        return self

    def compile(
        self,
        *,
        max_steps: int | None = None,
        interrupt_before: Collection[str] = (),
        interrupt_after: Collection[str] = (),
        callbacks: Plugin | Sequence[Plugin] = (),
    ) -> CompiledGraph:
        """An agent. Raises ConfigError, naming the node, if the graph cannot work."""
        before, after = (
            [each] if isinstance(each, str) else each for each in (interrupt_before, interrupt_after)
        )
        shape = Shape(self.name, dict(self._nodes), tuple(self._edges), tuple(self._branches))
        check(shape, [*before, *after])
        return CompiledGraph(
            shape,
            self.description,
            max_steps=len(shape.nodes) + SPARE_STEPS if max_steps is None else max_steps,
            interrupt_before=before,
            interrupt_after=after,
            callbacks=callbacks,
        )


class Chain(CompiledGraph):
    """Each step's output is the next one's input. It is an agent as it is."""

    def __init__(
        self, name: str, *steps: Any, description: str = "", callbacks: Plugin | Sequence[Plugin] = ()
    ) -> None:
        nodes: dict[str, Node] = {}
        for number, step in enumerate(steps, 1):
            own = str(getattr(step, "name", None) or getattr(step, "__name__", ""))
            label = own if own.isidentifier() and own not in (START, END, *nodes) else f"step {number}"
            nodes[label] = Node(label, step, None)
        edges = tuple(Edge(source, target) for source, target in pairwise([START, *nodes, END]))
        check(shape := Shape(check_name(name), nodes, edges, ()), ())
        super().__init__(
            shape,
            description,
            max_steps=len(nodes),
            interrupt_before=(),
            interrupt_after=(),
            callbacks=callbacks,
        )
