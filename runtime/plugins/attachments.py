"""Lets agents read the files that a user attaches, whatever tools they were given."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeGuard

from runtime.context import Context
from runtime.errors import ArtifactNotFound, ConfigError, ToolError
from runtime.events import Event
from runtime.models.base import ModelRequest
from runtime.parts import File
from runtime.plugins.base import Plugin
from runtime.prompt.language import Phrase
from runtime.tools.artifacts import MORE, first_tokens, read_artifact, text_or_companion
from runtime.tools.base import Tool
from runtime.tools.function import FunctionTool

EXCERPT_TOKENS = 16_000  # for all the files of one message
EXCERPTS_PER_WINDOW = 4

READ = Phrase(
    en="Read more of a file that the user attached. `offset` and `limit` count characters.",
    zh="继续读取用户上传的文件。`offset` 和 `limit` 以字符计。",
)

read_attachment = FunctionTool(
    read_artifact.function, name="read_attachment", description=READ, effect="read"
)


class Attachments(Plugin):
    """A message that names an artifact is stored with the start of its text, and a tool reads the rest."""

    def tools(self) -> Sequence[Tool]:
        return (read_attachment,)

    async def on_user_message(self, ctx: Context, message: Event) -> None:
        """Edits the message in place, since returning it would skip later plugins."""
        files = {index: part for index, part in enumerate(message.content) if _may_have_text(part)}
        for index, file in files.items():
            with suppress(ArtifactNotFound, ToolError):  # the model still gets its name
                text = await text_or_companion(ctx, file.name, file.version)
                excerpt = first_tokens(text, _excerpt_budget(ctx) // len(files))
                if len(excerpt) < len(text):
                    excerpt += MORE(ctx.language, start=0, end=len(excerpt), size=len(text))
                message.content[index] = replace(file, excerpt=excerpt)

    async def before_model(self, ctx: Context, request: ModelRequest) -> None:
        """Offer the tool only if text is attached and the model does not have `read_artifact`."""
        if not _has_text_attached(ctx) or any(tool.name == read_artifact.name for tool in request.tools):
            request.tools = [tool for tool in request.tools if tool.name != read_attachment.name]


def _may_have_text(part: object) -> TypeGuard[File]:
    return isinstance(part, File) and part.data is None and not part.mime_type.startswith("image/")


def _excerpt_budget(ctx: Context) -> int:
    with suppress(ConfigError):  # a root agent need not have a model
        if window := ctx.model.context_window:
            return min(EXCERPT_TOKENS, window // EXCERPTS_PER_WINDOW)
    return EXCERPT_TOKENS


def _has_text_attached(ctx: Context) -> bool:
    """The log only grows, so each event is looked at once."""
    events, memo = ctx.session.events, ctx.session.memo
    seen, found = memo.get(Attachments, (0, False))
    new_parts = (part for event in events[seen:] for part in event.content)
    found = found or any(isinstance(part, File) and part.excerpt for part in new_parts)
    memo[Attachments] = len(events), found
    return bool(found)
