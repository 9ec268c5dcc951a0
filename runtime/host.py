"""The interfaces through which whatever hosts a turn steers it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from runtime.context import Context, ToolContext
from runtime.events import Actions
from runtime.operations import Operation
from runtime.parts import FunctionResponse
from runtime.tools.base import Tool


class Controls:
    """Checks that a turn makes before it acts. Each may cancel or pause it. A bare Runner needs neither."""

    async def check_stop(self) -> None:
        """The store refused to start a tool call, because its inbox has news that may be a stop."""

    async def check_budget(self) -> None:
        """A model is about to be called."""


@dataclass(frozen=True, slots=True)
class ToolOutcome:
    response: FunctionResponse
    actions: Actions = field(default_factory=Actions)
    typed: tuple[Any] | None = None  # see `ToolCall.typed`


class ToolExecutor(ABC):
    """Gives calls their outcomes in place of their tools, as a replay does. Their checks still apply."""

    @abstractmethod
    async def execute(self, tool: Tool, args: dict[str, Any], ctx: ToolContext) -> ToolOutcome | None:
        """The outcome as it is to be logged, with no hook after it. With None, the tool itself runs."""


class ValueSource(ABC):
    """Gives `ctx.record` its values in place of its functions, as a replay does."""

    @abstractmethod
    async def value(
        self, operation: Operation, function: Callable[[], Any], ctx: Context | ToolContext
    ) -> Any:
        """The value to record. It may come from calling `function`, and what this raises, that did."""
