"""Reads a function's parameters and docstring, as a model is told of them."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, create_model

from runtime.context import ToolContext
from runtime.errors import ConfigError

# Where a docstring documents parameters, in Google's, NumPy's and Sphinx's styles.
_PARAMETER_DOCS = re.compile(
    r"""
      ^(?:Args|Arguments|Parameters|Params): [ ]*\n (?:[ \t]+.*\n? | \n)*
    | ^Parameters\n-+\n (?:(?!\w[\w ]*\n-{3}) .*\n?)*
    | ^[:@](?:param|parameter|arg|argument|type)\b .*\n? (?:[ \t]+.*\n?)*
    """,
    re.VERBOSE | re.MULTILINE,
)


class Signature:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        inner = unwrapped(function)
        self.bound: dict[str, Any] = function.keywords if isinstance(function, partial) else {}
        self.context_names: list[str] = []
        parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in self.bound]
        #: It was read in a class body, and needs an instance.
        self.is_method = inspect.isfunction(function) and [p.name for p in parameters[:1]] in (
            ["self"],
            ["cls"],
        )
        annotated = inner if inspect.isroutine(inner) else type(inner).__call__
        hints = {} if inspect.isclass(inner) else get_type_hints(annotated, include_extras=True)
        returns = hints.get("return", Any)  # its constraints and validators are for input
        self.returns = get_args(returns)[0] if get_origin(returns) is Annotated else returns
        self.description, documented = _read_docstring(inner)

        fields: dict[str, Any] = {}
        for index, parameter in enumerate(parameters[self.is_method :]):
            declared = Any if parameter.annotation is parameter.empty else parameter.annotation
            hint = hints.get(parameter.name, declared)
            if ToolContext in (hint, *get_args(hint)):
                self.context_names.append(parameter.name)
                continue
            _check(name, parameter)
            details: dict[str, Any] = (
                {"description": text} if (text := documented.get(parameter.name)) else {}
            )
            default = ... if parameter.default is parameter.empty else parameter.default
            # An alias lets a parameter have any name, even one that pydantic reserves.
            fields[f"p{index}"] = (Annotated[hint, Field(alias=parameter.name, **details)], default)
        config = ConfigDict(extra="forbid", allow_inf_nan=False)
        self.model: type[BaseModel] = create_model(name, __config__=config, **fields)

    def keywords(self, parsed: BaseModel) -> dict[str, Any]:
        return {str(field.alias): getattr(parsed, key) for key, field in self.model.model_fields.items()}


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(function, partial):
        function = function.func
    return function


def _check(tool: str, parameter: inspect.Parameter) -> None:
    if parameter.name in ("ctx", "tool_context") and parameter.annotation is parameter.empty:
        raise ConfigError(f"Tool {tool!r} must annotate {parameter.name}: ToolContext, to be given one.")
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise ConfigError(f"Tool {tool!r} takes {parameter}, but a model can only pass named arguments.")


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str | None]]:
    """What it says of each parameter, for the schema, and all the rest."""
    text = inspect.getdoc(function) or ""
    documented = {each.arg_name: each.description for each in docstring_parser.parse(text).params}
    if documented and documented.keys() <= inspect.signature(function).parameters.keys():
        text = _PARAMETER_DOCS.sub("", text)
    return text.strip(), documented
