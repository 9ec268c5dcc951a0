"""What `compile` refuses."""

import dataclasses
from collections.abc import Mapping, Sequence, Set
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from runtime.errors import ConfigError
from runtime.graph.nodes import Node, is_model
from runtime.graph.shape import END, START, Shape


def check(shape: Shape, interrupts: Sequence[str]) -> None:
    def refuse(problem: str) -> ConfigError:
        return ConfigError(f"Graph {shape.name!r} cannot be compiled. {problem}")

    named = [
        name for edge in shape.all_edges for name in (edge.source, edge.target) if name not in (START, END)
    ]
    for name in (*named, *interrupts):
        if name not in shape.nodes:
            raise refuse(f"There is no node {name!r}. The nodes are: {', '.join(shape.nodes) or 'none'}.")
    if any(edge.source == END or edge.target == START for edge in shape.all_edges):
        raise refuse("No edge can leave END or lead to START.")
    reached = shape.reachable([START])
    for name in shape.nodes:
        if name not in reached:
            raise refuse(f"Node {name!r} is unreachable: no edge leads to it from START.")
    for name in (*reversed(shape.nodes), START):
        if END not in shape.reachable([name]):
            raise refuse(f"Node {name!r} is a dead end: no edge leads from it to END.")
    for node in shape.nodes.values():
        if problem := _inputs_problem(shape, node) if node.inputs is not None else _edge_problem(shape, node):
            raise refuse(problem)


def _edge_problem(shape: Shape, node: Node) -> str | None:
    for edge in shape.all_edges:
        if edge.target == node.name and edge.source != START:
            given = dict if edge.join else shape.nodes[edge.source].returns
            reads_json = node.kind == "agent" and (given is str or node.accepts is str)
            if not (reads_json or _fits(given, node.accepts)):
                return (
                    f"The edge from {edge.source!r} to {node.name!r} cannot fit: it carries {_named(given)}, "
                    f"and {node.name!r} takes {_named(node.accepts)}."
                )
    return None


def _inputs_problem(shape: Shape, node: Node) -> str | None:
    assert node.inputs is not None
    sources = {"": node.inputs} if isinstance(node.inputs, str) else node.inputs
    parameters = node.parameters or {}
    if "" not in sources and len(parameters) > 1:
        if unknown := sources.keys() - parameters.keys():
            return (
                f"Node {node.name!r} has no parameter {unknown.pop()!r}. It takes: {', '.join(parameters)}."
            )
        if missing := [name for name in node.required if name not in sources]:
            return f"The inputs of node {node.name!r} give nothing for its parameter {missing[0]!r}."
    for parameter, path in sources.items():
        source, *fields = path.split(".")
        if source != START and source not in shape.nodes:
            return f"Node {node.name!r} takes an input from {source!r}, and there is no such node."
        if node.name not in shape.reachable([source]):
            return f"Node {node.name!r} takes an input from {source!r}, but no edges lead from there to it."
        given: Any = Any if source == START else shape.nodes[source].returns
        for field in fields:
            if is_model(given) and not (field in given.model_fields or hasattr(given, field)):
                return f"Node {node.name!r} takes {path!r}, but {_named(given)} has no field {field!r}."
            given = (
                given.model_fields[field].annotation
                if is_model(given) and field in given.model_fields
                else Any
            )
        wanted = parameters.get(parameter, Any)
        if not _fits(given, wanted):
            return f"The input {path!r} of {node.name!r} is {_named(given)}, and cannot fit {_named(wanted)}."
    return None


def _fits(given: Any, wanted: Any) -> bool:
    """False only when no value of the one type could be taken as the other."""
    if len(_options(given)) > 1 or len(_options(wanted)) > 1:
        return any(_fits(one, other) for one in _options(given) for other in _options(wanted))
    [given], [wanted] = _options(given), _options(wanted)
    if is_model(given) and is_model(wanted):
        required = (name for name, field in wanted.model_fields.items() if field.is_required())
        return all(name in given.model_fields or hasattr(given, name) for name in required)
    kinds = _kind(given), _kind(wanted)
    if kinds == ("list", "list") and len(get_args(given)) == len(get_args(wanted)) == 1:
        return _fits(*get_args(given), *get_args(wanted))
    return None in kinds or kinds[0] == kinds[1]


def _options(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _options(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [option for each in get_args(annotation) for option in _options(each)]
    return [annotation]


def _kind(annotation: Any) -> str | None:
    """As JSON sees it. None for a type that may be parsed from several kinds, such as a date."""
    kind = get_origin(annotation) or annotation
    if not isinstance(kind, type):
        return None
    if (
        issubclass(kind, Mapping)
        or dataclasses.is_dataclass(kind)
        or (is_model(kind) and "root" not in getattr(kind, "model_fields", ()))
    ):
        return "record"
    if kind in (list, tuple, set, frozenset, Sequence, Set):
        return "list"
    return {str: "text", int: "number", float: "number", bool: "bool", NoneType: "none"}.get(kind)


def _named(annotation: Any) -> str:
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)
