"""Plugins, and the twelve hooks through which they observe and change a turn."""

import asyncio
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from runtime import callables
from runtime.context import Context, ToolContext
from runtime.errors import ConfigError, PluginCloseError
from runtime.events import Event
from runtime.models.base import ModelRequest, ModelResponse
from runtime.tools.base import Tool

HOOKS = (
    *("on_user_message", "on_event", "before_run", "after_run", "before_agent", "after_agent"),
    *("before_model", "after_model", "on_model_error", "before_tool", "after_tool", "on_tool_error"),
)


#: True inside a hook. A resume does not replay hooks in order, so their operations are not recorded.
in_hook = ContextVar("in_hook", default=False)


class Plugin:
    """Override the hooks you need, async or sync (on a thread). The first that returns a value wins."""

    def __init_subclass__(cls) -> None:
        for hook in HOOKS:
            if f"{hook}_callback" in vars(cls) and hook not in vars(cls):  # as ADK names them
                raise ConfigError(f"{cls.__name__}.{hook}_callback would never be called. Name it {hook}.")

    @property
    def name(self) -> str:
        return type(self).__name__

    def tools(self) -> Sequence[Tool]:
        """Tools for each LLM agent that this plugin applies to."""
        return ()

    async def close(self) -> None:
        """Called when the Runner closes."""

    async def on_user_message(self, ctx: Context, message: Event) -> Event | str | None:
        """Replace a message before it is stored."""

    async def on_event(self, ctx: Context, event: Event) -> Event | None:
        """Replace an event, partial or complete, before it is stored or yielded."""

    async def before_run(self, ctx: Context) -> Event | str | None:
        """Answer in place of the whole turn."""

    async def after_run(self, ctx: Context) -> None:
        """The turn has finished, failed, paused or begun to wait."""

    async def before_agent(self, ctx: Context) -> Event | str | None:
        """Answer in place of the agent."""

    async def after_agent(self, ctx: Context) -> Event | str | None:
        """Add an event after the agent's last."""

    async def before_model(self, ctx: Context, request: ModelRequest) -> ModelResponse | str | None:
        """Change the request in place, or reply in place of the model."""

    async def after_model(self, ctx: Context, response: ModelResponse) -> ModelResponse | str | None:
        """Replace the reply."""

    async def on_model_error(
        self, ctx: Context, request: ModelRequest, error: Exception
    ) -> ModelResponse | str | None:
        """Recover with a reply."""

    async def before_tool(self, ctx: ToolContext, tool: Tool, args: dict[str, Any]) -> Any:
        """Change the arguments in place, ahead of any approval, or give a result in place of the tool."""

    async def after_tool(self, ctx: ToolContext, tool: Tool, args: dict[str, Any], result: Any) -> Any:
        """Replace the result."""

    async def on_tool_error(
        self, ctx: ToolContext, tool: Tool, args: dict[str, Any], error: Exception
    ) -> Any:
        """Recover with a result."""


class Callbacks(Plugin):
    """A plugin made of plain functions: `Callbacks(before_tool=check, after_model=log)`."""

    def __init__(self, **hooks: Callable[..., Any]) -> None:
        if unknown := hooks.keys() - HOOKS:
            raise ConfigError(f"There is no hook named {unknown.pop()!r}. The hooks are: {', '.join(HOOKS)}.")
        vars(self).update(hooks)


def as_plugins(plugins: Plugin | Iterable[Plugin]) -> tuple[Plugin, ...]:
    listed = tuple(plugins) if isinstance(plugins, Iterable) else (plugins,)
    for plugin in listed:
        if not isinstance(plugin, Plugin):
            raise ConfigError(f"{plugin!r} is not a Plugin. Wrap a function as Callbacks(before_model=...).")
    return listed


class Hooks:
    """The hooks that some plugins override, in order."""

    def __init__(self, plugins: Sequence[Plugin]) -> None:
        self.plugins = plugins
        self._hooks: dict[str, list[Callable[..., Any]]] = {}

    def __getitem__(self, name: str) -> list[Callable[..., Any]]:
        if name not in self._hooks:
            hooks = (getattr(plugin, name) for plugin in self.plugins)
            self._hooks[name] = [h for h in hooks if getattr(h, "__func__", h) is not getattr(Plugin, name)]
        return self._hooks[name]

    async def first(self, name: str, *args: Any) -> Any:
        for hook in self[name]:
            try:
                with callables.setting(in_hook, True):
                    value = await callables.call(hook, *args)
            except Exception as error:
                owner = next(plugin for plugin in self.plugins if getattr(plugin, name) == hook)
                vars(error).setdefault("culprit", f"The {name} hook of {owner.name}")
                raise
            if value is not None:
                return value
        return None


async def close_all(plugins: Iterable[Plugin], timeout: float) -> None:
    async def close(plugin: Plugin) -> None:
        if inspect.iscoroutinefunction(plugin.close):
            await plugin.close()
        else:
            await asyncio.to_thread(plugin.close)  # type: ignore[unused-coroutine]

    closing = {asyncio.create_task(close(plugin)): plugin.name for plugin in plugins}
    if not closing:
        return
    await asyncio.wait(closing, timeout=timeout)
    failures = defaultdict(list)
    for task, name in closing.items():
        if task.cancel():
            failures[name].append(f"did not close within {timeout:g} seconds")
        elif error := task.exception():
            failures[name].append(f"failed to close: {error!r}")
    if failures:
        raise PluginCloseError({name: ", and another ".join(causes) for name, causes in failures.items()})
