"""The tools of an MCP server. Our options set their approval and effect; the server's hints do not."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, get_args
from urllib.parse import urlsplit

import jsonschema
from referencing.exceptions import Unresolvable

from runtime.calls import Effect
from runtime.context import ToolContext
from runtime.errors import (
    AgentError,
    ConfigError,
    InvalidArguments,
    NotSent,
    OutcomeUnknown,
    ToolError,
    ToolsUnavailable,
    logger,
)
from runtime.interrupts import Approval
from runtime.jsondata import clean_text, coerce_json
from runtime.models.base import ToolSpec
from runtime.tools.base import DEFAULT_TIMEOUT, Tool, Toolset
from runtime.tools.function import as_policy
from runtime.tools.mcp_connection import Connection, Transport, http_transport, stdio_transport
from runtime.tools.mcp_formats import provider_names, provider_schema, read_result

if TYPE_CHECKING:
    from mcp.types import Tool as Listed

__all__ = ["McpToolError", "McpToolset"]


class McpToolError(AgentError):
    """The server answered that the call failed. That does not say whether it took effect first."""


class McpOptions(TypedDict, total=False):
    """Tools are named here as the server names them, without the prefix. Times are in seconds."""

    prefix: str
    tool_filter: Collection[str] | None  # offer only these
    approval: bool | Approval | Collection[str]  # a collection names the tools that need none
    effect: Effect | Mapping[str, Effect]
    timeout: float | None  # for one call
    connect_timeout: float  # to connect and list the tools
    idle_timeout: float
    cache_seconds: float  # how long the list of tools is cached


class McpToolset(Toolset):
    """Make one with `http` or `stdio`, and reuse it: it holds the connection and the list of tools."""

    def __init__(self, name: str, transport: Transport, **options: Unpack[McpOptions]) -> None:
        _check(options)
        self._options = options
        self._connection = Connection(
            name,
            transport,
            timeout=options.get("connect_timeout", 30),
            idle_timeout=options.get("idle_timeout", 300),
        )
        self._tools: Sequence[Tool] = ()
        self._fresh_until = 0.0

    @classmethod
    def http(cls, url: str, headers: Mapping[str, str] | None = None, **options: Unpack[McpOptions]) -> Self:
        """A server that uses the streamable HTTP transport."""
        parts = urlsplit(url := url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ConfigError("The URL of an MCP server starts with http:// or https:// and a host.")
        trimmed = {name.strip(): value.strip() for name, value in (headers or {}).items()}
        for name, value in trimmed.items():
            if not ((name + value).isascii() and (name + value).isprintable()):
                raise ConfigError(f"The header {name!r} must be one line of ASCII text.")
        host = parts.netloc.rpartition("@")[2]  # errors reach users, and the rest of a URL may be secret
        options.setdefault("connect_timeout", 10)
        return cls(f"at {host}", partial(http_transport, url, trimmed), **options)

    @classmethod
    def stdio(
        cls,
        command: str,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        *,
        cwd: str | os.PathLike[str] | None = None,
        **options: Unpack[McpOptions],
    ) -> Self:
        """A server run as a child process. Beside `env`, it inherits only basics such as PATH and HOME."""
        if isinstance(args, str):
            raise ConfigError(f"args= is a list of arguments, such as {args.split()!r}.")
        transport = partial(
            stdio_transport,
            command=command,
            args=list(args),
            env=env and dict(env),
            cwd=cwd and os.fspath(cwd),
        )
        return cls(repr(os.path.basename(command)), transport, **options)

    async def tools(self) -> Sequence[Tool]:
        """Raises ToolsUnavailable if the server cannot be reached."""
        if time.monotonic() >= self._fresh_until:
            async with self._connection.use() as (_, listed):
                self._tools = self._wrap(listed)
            self._fresh_until = time.monotonic() + self._options.get("cache_seconds", 30)
        return self._tools

    async def close(self) -> None:
        """Disconnect now, rather than when idle. Using the toolset again reconnects."""
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    def _wrap(self, listed: Sequence[Listed]) -> list[Tool]:
        wanted, effect = self._options.get("tool_filter"), self._options.get("effect", "write")
        offered = {t.name: t for t in listed if (wanted is None or t.name in wanted) and _is_usable(t)}
        names = provider_names(offered, self._options.get("prefix", ""))
        return [
            _McpTool(
                self._connection,
                remote.name,
                name=names[remote.name],
                description=clean_text(remote.description or remote.title or ""),
                parameters=coerce_json(remote.input_schema),
                effect=effect if isinstance(effect, str) else effect.get(remote.name, "write"),
                approval=self._policy(remote.name),
                timeout=self._options.get("timeout", DEFAULT_TIMEOUT),
            )
            for remote in offered.values()
        ]

    def _policy(self, name: str) -> Approval | None:
        approval = self._options.get("approval", True)
        return as_policy(name not in approval if isinstance(approval, Collection) else approval)


class _McpTool(Tool):
    uses_state = False

    def __init__(self, connection: Connection, remote_name: str, **declared: Any) -> None:
        super().__init__(**declared)
        self.remote_name = remote_name
        self._connection = connection
        self._spec = ToolSpec(self.name, str(self.description), provider_schema(self.parameters))

    def spec(self, language: str) -> ToolSpec:
        return self._spec

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            return super().validate(args)
        except Unresolvable as error:
            raise InvalidArguments(f"The tool's schema refers to {error.ref}, which is not in it.") from None

    async def run(self, args: dict[str, Any], ctx: ToolContext) -> Any:
        from mcp import MCPError, types

        async with AsyncExitStack() as stack:
            try:
                client, _ = await stack.enter_async_context(self._connection.use())
            except ToolsUnavailable as outage:
                raise NotSent(str(outage)) from None
            ctx.ensure_owner()  # again, since connecting may have taken a while
            try:
                result = await client.call_tool(self.remote_name, args)
            except Exception as error:
                if isinstance(error, MCPError) and error.code in (
                    types.INVALID_PARAMS,
                    types.METHOD_NOT_FOUND,
                ):
                    raise ToolError(error.message) from None
                raise OutcomeUnknown(
                    f"The MCP server {self._connection.name} gave no result: {error}"
                ) from error
        content = await read_result(result, ctx)
        if result.is_error:
            raise McpToolError(content)
        return content


def _is_usable(remote: Listed) -> bool:
    """A provider would refuse every request that held a broken schema, so such a tool is left out."""
    try:
        jsonschema.validators.validator_for(remote.input_schema).check_schema(remote.input_schema)
    except jsonschema.SchemaError as error:
        logger.warning("The MCP tool %r is left out. Its schema is invalid: %s", remote.name, error.message)
        return False
    return True


def _check(options: McpOptions) -> None:
    if unknown := options.keys() - McpOptions.__annotations__.keys():
        raise ConfigError(
            f"There is no option {unknown.pop()!r}. The options: {[*McpOptions.__annotations__]}."
        )
    approval, effect = options.get("approval", True), options.get("effect", "write")
    if isinstance(approval, str | Mapping) or not isinstance(approval, bool | Approval | Collection):
        raise ConfigError(
            f"approval= is True, False, an Approval or a list of the tools that need none, not {approval!r}."
        )
    if isinstance(options.get("tool_filter"), str):
        raise ConfigError("tool_filter= is a list of names, not one name.")
    if not {*([effect] if isinstance(effect, str) else effect.values())} <= {*get_args(Effect)}:
        raise ConfigError(f"An effect is one of {get_args(Effect)}. Got {effect!r}.")
