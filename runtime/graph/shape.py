"""The nodes and edges of a compiled graph, and what can be reached along them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from runtime.graph.nodes import Node

START, END = "START", "END"


@dataclass(frozen=True, slots=True)
class Edge:
    source: str
    target: str
    join: tuple[str, ...] = ()  # all the sources whose outputs the target takes together


@dataclass(frozen=True, slots=True)
class Branch:
    source: str
    choose: Callable[[Any], Any]
    targets: tuple[str, ...]


@dataclass(frozen=True)
class Shape:
    name: str
    nodes: dict[str, Node]
    edges: tuple[Edge, ...]
    branches: tuple[Branch, ...]

    @cached_property
    def all_edges(self) -> list[Edge]:
        """With one for each way that a branch may take."""
        return [
            *self.edges,
            *(Edge(each.source, target) for each in self.branches for target in each.targets),
        ]

    @cached_property
    def merges(self) -> set[str]:
        """The nodes that more than one edge leads to."""
        targets = [edge.target for edge in self.all_edges]
        return {END, *(edge.target for edge in self.all_edges if edge.join or targets.count(edge.target) > 1)}

    @cached_property
    def back_edges(self) -> set[tuple[str, str]]:
        """Those that close a cycle, in a depth-first walk from START."""
        found, seen, path = set(), {START}, {START: iter(self.successors(START))}
        while path:
            node = next(reversed(path))
            if (target := next(path[node], None)) is None:
                del path[node]
            elif target in path:
                found.add((node, target))
            elif target not in seen:
                seen.add(target)
                path[target] = iter(self.successors(target))
        return found

    def successors(self, node: str) -> list[str]:
        return self._successors.get(node, [])

    @cached_property
    def _successors(self) -> dict[str, list[str]]:
        successors: dict[str, list[str]] = {}
        for edge in self.all_edges:
            successors.setdefault(edge.source, []).append(edge.target)
        return successors

    def reachable(self, nodes: Iterable[str], *, avoiding: str = "", forward_only: bool = False) -> set[str]:
        """What lies one or more edges on from any of these nodes, on ways that do not pass `avoiding`."""
        found, todo = set(), list(nodes)
        while todo:
            node = todo.pop()
            for target in self.successors(node):
                if target not in found and not (forward_only and (node, target) in self.back_edges):
                    found.add(target)
                    todo += [target] * (target != avoiding)
        return found

    def parts(self, nodes: list[str]) -> list[list[str]]:
        """Splits nodes that run at once. Those whose ways meet before all the ways do are one part."""
        reach = {node: self.reachable([node]) for node in nodes}
        common = set.intersection(*reach.values())
        parts: list[list[str]] = []
        for node in nodes:
            meets = [part for part in parts if any(reach[node] & reach[other] - common for other in part)]
            parts = [part for part in parts if part not in meets]
            parts.append([*(other for part in meets for other in part), node])
        return parts if len(parts) > 1 else [[node] for node in nodes]
