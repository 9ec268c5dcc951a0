"""The tools of the MCP servers in the admin, under the approval that an administrator chose."""

import copy
from collections.abc import Sequence
from functools import lru_cache

from agentsite.catalog.models import McpServer
from runtime import Approval
from runtime.tools.base import Tool, Toolset
from runtime.tools.mcp import McpToolset


class ServerTools(Toolset):
    def __init__(self, server: McpServer) -> None:
        self._remote = _shared_connection(server.name, server.url, *server.open_headers().items())
        self._policy = server.policy()
        self._trusted = frozenset(server.trusted_tools)

    async def tools(self) -> Sequence[Tool]:
        listed = await self._remote.tools()
        return [with_approval(tool, None if tool.name in self._trusted else self._policy) for tool in listed]


def with_approval(tool: Tool, policy: Approval | None) -> Tool:
    changed = copy.copy(tool)  # other apps share the original
    changed.approval = policy
    return changed


def connect(name: str, url: str, *headers: tuple[str, str]) -> McpToolset:
    """Its tools are named after the server, since two servers may each have a `search`."""
    return McpToolset.http(url, dict(headers), prefix=f"{name}_")


_shared_connection = lru_cache(maxsize=256)(connect)
