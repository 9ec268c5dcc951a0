"""Tools made from Python functions."""

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import MethodType
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

from pydantic import PydanticUserError, ValidationError

from runtime import callables
from runtime.calls import Effect
from runtime.context import ToolContext
from runtime.errors import ConfigError, InvalidArguments
from runtime.interrupts import Approval
from runtime.prompt.language import Phrase
from runtime.tools import arguments
from runtime.tools.arguments import Arguments
from runtime.tools.base import Retry, Tool, describe_errors, without_keywords
from runtime.tools.signature import Signature, unwrapped

P = ParamSpec("P")
R = TypeVar("R")


class ToolOptions(TypedDict, total=False):
    name: str
    description: str | Phrase
    effect: Effect
    approval: bool | Callable[..., Any] | Approval | None
    timeout: float | None
    retries: Retry | None
    long_running: bool
    skip_summarization: bool


class FunctionTool(Tool, Generic[P, R]):
    """The schema comes from the type hints and the docstring. A sync function runs on a thread."""

    function: Callable[P, R]
    options: ToolOptions

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        if isinstance(inner := unwrapped(function), FunctionTool):  # it keeps its approval and its effect
            options = inner.options | options
            function = _rebound(function, inner.function)
            inner = unwrapped(function)
        name = options.get("name") or str(getattr(inner, "__name__", type(inner).__name__))
        if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
            raise ConfigError(f"Tool {name!r} yields, but a tool must return its result.")
        self.function, self.options = function, options
        try:
            self.signature = Signature(name, function)
            schema = self.signature.model.model_json_schema()
        except (PydanticUserError, NameError) as error:
            raise ConfigError(
                f"The type hints of tool {name!r} do not make a JSON schema: {error}"
            ) from error
        declared: dict[str, Any] = {
            **options,
            "name": name,
            "description": options.get("description") or self.signature.description,
            "approval": as_policy(options.get("approval")),
        }
        super().__init__(parameters=without_keywords(schema, "title"), **declared)
        self.uses_state = bool(self.signature.context_names)
        self.needs_instance, self.returns = self.signature.is_method, self.signature.returns
        if self.approval and self.approval.when:
            self._predicate_arguments(self.approval.when, dict.fromkeys(schema["properties"]))

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        """On a method, each instance has a tool of its own."""
        if instance is None or not self.needs_instance:
            return self
        bound = copy.copy(self)
        bound.function, bound.needs_instance = MethodType(self.function, instance), False
        return bound

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the plain function, as a unit test would."""
        if self.approval and callables.turn_executor.get():
            raise ConfigError(
                f"Tool {self.name!r} needs approval, so a turn cannot call it as a plain function. "
                "Let a model call it, or write `await ctx.call(tool, ...)` in an agent."
            )
        return self.function(*args, **kwargs)

    def validate(self, args: dict[str, Any]) -> Arguments:
        try:
            return arguments.complete(self.signature.model, Arguments.of(args))
        except ValidationError as error:
            raise InvalidArguments(describe_errors(error)) from None

    def accepts_format_1(self, args: Mapping[str, Any]) -> bool:
        return arguments.is_own_output(self.signature.model, args)

    async def approval_for(self, args: dict[str, Any]) -> Approval | None:
        policy = self.approval
        if policy is None or policy.when is None:
            return policy
        wanted = self._predicate_arguments(policy.when, self._keywords(args))
        return policy if await callables.call(policy.when, **wanted) else None

    async def run(self, args: dict[str, Any], ctx: ToolContext) -> Any:
        function: Callable[..., Any] = self.function
        call = partial(function, **self._keywords(args), **dict.fromkeys(self.signature.context_names, ctx))
        return await callables.resolved(call() if callables.is_async(function) else await ctx.run_sync(call))

    def _keywords(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            return self.signature.keywords(arguments.parse(self.signature.model, Arguments.of(args)))
        except ValidationError as error:
            raise InvalidArguments(describe_errors(error)) from None

    def _predicate_arguments(self, predicate: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """A predicate names the parameters it wants, or takes them all as `args` or as `**kwargs`."""
        wanted = inspect.signature(predicate).parameters.values()
        keywords = self.signature.bound | keywords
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


def _rebound(wrapper: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with whatever arguments `wrapper` binds."""
    if not isinstance(wrapper, partial):
        return function
    return partial(_rebound(wrapper.func, function), *wrapper.args, **wrapper.keywords)


def as_policy(approval: bool | Callable[..., Any] | Approval | None) -> Approval | None:
    if approval is None or isinstance(approval, Approval):
        return approval
    if isinstance(approval, bool):
        return Approval() if approval else None
    if callable(approval):
        return Approval(when=approval)
    raise ConfigError(f"approval= is True, a predicate or an Approval, not {approval!r}.")


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a function a tool. Declare its `effect`: the default, "write", is never repeated unasked."""
    return partial(FunctionTool, **options) if function is None else FunctionTool(function, **options)
