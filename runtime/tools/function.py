"""Tools made from Python functions."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import (
    Annotated,
    Any,
    Generic,
    ParamSpec,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    get_type_hints,
    overload,
)

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from runtime.calls import Effect
from runtime.errors import ConfigError, InvalidArguments
from runtime.interrupts import Approval
from runtime.jsondata import coerce_json
from runtime.plugins.base import resolved
from runtime.prompt.language import Phrase
from runtime.tools.base import Tool, describe_errors, without_keywords
from runtime.tools.context import ToolContext

P = ParamSpec("P")
R = TypeVar("R")


class ToolOptions(TypedDict, total=False):
    name: str
    description: str | Phrase
    effect: Effect
    approval: bool | Callable[..., Any] | Approval | None
    timeout: float | None
    long_running: bool
    skip_summarization: bool


class FunctionTool(Tool, Generic[P, R]):
    """The schema comes from the type hints and the docstring. A sync function runs on a thread."""

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError(f"Tool {function.__name__!r} yields, but a tool must return its result.")
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        name = options.pop("name", None) or getattr(function, "__name__", type(function).__name__)
        self.function = function
        try:
            self._arguments, self._context_names = _read_signature(name, function, docstring)
            schema = self._arguments.model_json_schema()
        except (PydanticUserError, NameError) as error:
            raise ConfigError(
                f"The type hints of tool {name!r} do not make a JSON schema: {error}"
            ) from error
        description = options.pop("description", None) or (docstring.description or "").strip()
        approval = as_policy(options.pop("approval", None))
        others: dict[str, Any] = dict(options)
        parameters = without_keywords(schema, "title")
        super().__init__(
            name=name, description=description, parameters=parameters, approval=approval, **others
        )
        if approval and approval.when:
            self._predicate_arguments(approval.when, dict.fromkeys(schema["properties"]))

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the plain function, as a unit test would."""
        return self.function(*args, **kwargs)

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        checked: dict[str, Any] = coerce_json(self._parse(args).model_dump(mode="json", by_alias=True))
        return checked

    async def approval_for(self, args: dict[str, Any]) -> Approval | None:
        policy = self.approval
        if policy is None or policy.when is None:
            return policy
        needed = await resolved(policy.when(**self._predicate_arguments(policy.when, self._keywords(args))))
        return policy if needed else None

    async def run(self, args: dict[str, Any], ctx: ToolContext) -> Any:
        function: Callable[..., Any] = self.function
        call = partial(function, **self._keywords(args), **dict.fromkeys(self._context_names, ctx))
        return await resolved(
            call() if inspect.iscoroutinefunction(self.function) else await ctx._on_thread(call)
        )

    def _parse(self, args: dict[str, Any]) -> BaseModel:
        try:
            return self._arguments.model_validate(args)
        except ValidationError as error:
            raise InvalidArguments(describe_errors(error)) from None

    def _keywords(self, args: dict[str, Any]) -> dict[str, Any]:
        parsed = self._parse(args)
        return {str(field.alias): getattr(parsed, key) for key, field in self._arguments.model_fields.items()}

    def _predicate_arguments(self, predicate: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """A predicate names the parameters it wants, or takes them all as `args` or as `**kwargs`."""
        wanted = inspect.signature(predicate).parameters.values()
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted):
            return keywords
        offered = {"args": keywords, **keywords}
        for parameter in wanted:
            if parameter.name not in offered and parameter.default is parameter.empty:
                raise ConfigError(
                    f"The approval predicate of tool {self.name!r} takes {parameter.name!r}. "
                    f"It can take {', '.join(keywords)}, or all of them as a dict named args."
                )
        return {parameter.name: offered[parameter.name] for parameter in wanted if parameter.name in offered}


def as_policy(approval: bool | Callable[..., Any] | Approval | None) -> Approval | None:
    if approval is None or isinstance(approval, Approval):
        return approval
    if isinstance(approval, bool):
        return Approval() if approval else None
    if callable(approval):
        return Approval(when=approval)
    raise ConfigError(f"approval= is True, a predicate or an Approval, not {approval!r}.")


def _read_signature(
    name: str, function: Callable[..., Any], docstring: docstring_parser.Docstring
) -> tuple[type[BaseModel], list[str]]:
    """A model of the arguments, and the names of the parameters that take the context."""
    hints = get_type_hints(function, include_extras=True) if inspect.isroutine(function) else {}
    documented = {parameter.arg_name: parameter.description for parameter in docstring.params}
    fields: dict[str, Any] = {}
    context_names = []
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        hint = hints.get(
            parameter.name, Any if parameter.annotation is parameter.empty else parameter.annotation
        )
        if ToolContext in (hint, *get_args(hint)):
            context_names.append(parameter.name)
            continue
        if parameter.name in ("ctx", "tool_context") and parameter.annotation is parameter.empty:
            raise ConfigError(f"Tool {name!r} must annotate {parameter.name}: ToolContext, to be given one.")
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ConfigError(f"Tool {name!r} takes {parameter}, but a model can only pass named arguments.")
        details: dict[str, Any] = {"description": text} if (text := documented.get(parameter.name)) else {}
        default = ... if parameter.default is parameter.empty else parameter.default
        # An alias lets a parameter have any name, even one that pydantic reserves.
        fields[f"p{index}"] = (Annotated[hint, Field(alias=parameter.name, **details)], default)
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    return create_model(name, __config__=config, **fields), context_names


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a function a tool. Declare its `effect`: the default, "write", is never repeated unasked."""
    return partial(FunctionTool, **options) if function is None else FunctionTool(function, **options)
