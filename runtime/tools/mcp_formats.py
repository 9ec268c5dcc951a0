"""Turns what an MCP server sends into what a provider and a model accept."""

from __future__ import annotations

import base64
import mimetypes
import re
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from runtime.context import ToolContext
from runtime.jsondata import digest
from runtime.prompt.language import Phrase

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ContentBlock

MAX_NAME_LENGTH = 64

SAVED = Phrase(
    en="[Saved as the artifact {name} ({mime_type}).]", zh="[已保存为文件 {name}（{mime_type}）。]"
)
NOT_SAVED = Phrase(
    en="[A file ({mime_type}) could not be saved: {cause}]", zh="[无法保存一个文件（{mime_type}）：{cause}]"
)

_REFUSED_AT_THE_TOP = ("$schema", "allOf", "anyOf", "oneOf", "not", "enum")


def provider_names(names: Collection[str], prefix: str) -> dict[str, str]:
    """A distinct name for each tool that every provider accepts, whatever order they are listed in."""
    plain = {name: re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-]|$)", "_", prefix + name) for name in names}
    uses = Counter(plain.values())

    def distinct(name: str, cleaned: str) -> str:
        if len(cleaned) <= MAX_NAME_LENGTH and (uses[cleaned] == 1 or cleaned == prefix + name):
            return cleaned
        return f"{cleaned[: MAX_NAME_LENGTH - 9]}_{digest(name)[:8]}"

    return {name: distinct(name, cleaned) for name, cleaned in plain.items()}


def provider_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A looser schema that providers take. Arguments are still checked against the server's own."""
    properties = dict(schema.get("properties", {}))
    for keyword in ("allOf", "anyOf", "oneOf"):
        for branch in schema.get(keyword, ()):
            if isinstance(branch, dict):
                properties = branch.get("properties", {}) | properties
    kept = {key: value for key, value in schema.items() if key not in _REFUSED_AT_THE_TOP}
    loosened: dict[str, Any] = _with_items(kept | {"type": "object", "properties": properties})
    return loosened


def _with_items(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_with_items(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    filled = {key: _with_items(value) for key, value in schema.items()}
    return {"items": {}} | filled if schema.get("type") == "array" else filled


async def read_result(result: CallToolResult, ctx: ToolContext) -> Any:
    """Its text, with any file saved as an artifact; or its structured content if that is all it has."""
    if not result.content and result.structured_content is not None:
        return result.structured_content
    blocks = enumerate(result.content, 1)
    return "\n".join([await _read_block(block, f"{ctx.call_id}-{n}", ctx) for n, block in blocks])


async def _read_block(block: ContentBlock, stem: str, ctx: ToolContext) -> str:
    from mcp import types

    item = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(item, types.TextContent | types.TextResourceContents):
        return item.text
    if isinstance(item, types.ResourceLink):
        return f"[{item.name}]({item.uri})"
    encoded = item.blob if isinstance(item, types.BlobResourceContents) else item.data
    mime_type = item.mime_type or "application/octet-stream"
    name = stem + (mimetypes.guess_extension(mime_type) or "")
    try:
        await ctx.artifacts.save(name, base64.b64decode(encoded), mime_type)
    except Exception as error:  # the call has run, and must not be reported as failed
        return NOT_SAVED(ctx.language, mime_type=mime_type, cause=error)
    return SAVED(ctx.language, name=name, mime_type=mime_type)
