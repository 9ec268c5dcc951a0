"""Starts the turn that a chat completion asks for, or finds the one that an earlier attempt started."""

from contextlib import suppress
from itertools import takewhile
from typing import Any, Literal

from django.contrib.auth.models import User
from pydantic import BaseModel, Field

from agentsite.api import transcripts
from agentsite.api.inputs import MAX_PARTS
from agentsite.api.openai import retries
from agentsite.api.openai.retries import Attempt
from agentsite.api.turn_stream import Started
from agentsite.catalog.models import App
from agentsite.ledger import models as rows
from agentsite.turns import actions
from runtime.jsondata import clean_text, digest


class ImageUrl(BaseModel):
    url: str


class InlineFile(BaseModel):
    file_data: str = ""
    filename: str | None = None


class ChatPart(BaseModel):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: ImageUrl | None = None
    file: InlineFile | None = None


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ChatPart] | None = None

    @property
    def parts(self) -> list[ChatPart]:
        return self.content if isinstance(self.content, list) else [ChatPart(type="text", text=self.content)]

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (part.text or part.refusal for part in self.parts)))

    @property
    def files(self) -> list[tuple[str, str | None]]:
        """The URL and the name of each."""
        images = [(part.image_url.url, None) for part in self.parts if part.image_url]
        return [*images, *((part.file.file_data, part.file.filename) for part in self.parts if part.file)]


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """Other fields, such as `temperature`, are ignored: the app's own settings apply."""

    model: str = Field(description="The name of an app.")
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: int | None = None
    tools: list[Any] | None = None
    tool_choice: Any = None
    functions: list[Any] | None = None  # the older form of those two
    function_call: Any = None
    response_format: dict[str, Any] | None = None

    @property
    def conversation(self) -> list[ChatMessage]:
        """Front ends may end it with a reminder, or with an empty reply for their page to fill."""
        said = [each for each in self.messages if each.role != "assistant" or each.text.strip()]
        reminders = [*takewhile(lambda each: each.role in ("system", "developer"), reversed(said))]
        spoken = said[: len(said) - len(reminders)]
        return [*spoken[:-1], *reversed(reminders), *spoken[-1:]]


def check(request: ChatRequest, *, answers_in_json: bool) -> None:
    """Refuses what cannot be ignored without giving a wrong answer."""
    if request.n not in (None, 1):
        raise actions.Invalid("`n` must be 1, since an app's turn may have side effects.")
    for offered, choice in (("tools", "tool_choice"), ("functions", "function_call")):
        chosen = getattr(request, choice)
        if chosen != "none" and (getattr(request, offered) or chosen not in (None, "auto")):
            raise actions.Invalid(
                f"An app runs its own tools and calls none of yours, so leave out `{offered}` and "
                f'`{choice}`, or set `{choice}` to "none".'
            )
    if request.response_format and request.response_format.get("type") != "text" and not answers_in_json:
        raise actions.Invalid("This app answers in text, so leave out `response_format`.")
    if not (messages := request.conversation) or (last := messages[-1]).role != "user":
        raise actions.Invalid("The last message must be the user's.")
    if len(last.parts) > MAX_PARTS:
        raise actions.TooLarge(f"A message has at most {MAX_PARTS} parts.")
    if not all(part.type == "text" or part.image_url or part.file for part in last.parts):
        raise actions.Invalid("Each part of the last message is text, an image_url or a file.")


def start(
    actor: User, app: App, request: ChatRequest, attempt: Attempt, fingerprint: str
) -> tuple[Started, bool]:
    """The turn, and whether an earlier request started it."""
    last = request.conversation[-1]
    uploads = [transcripts.upload_from_url(url, n, name) for n, (url, name) in enumerate(last.files, 1)]
    session, is_new = _session_for(actor, app, request, attempt, fingerprint)
    if is_new and not attempt.key:
        retries.note_arrival(attempt, session)
    try:
        sent = actions.send(actor, session.pk, last.text, uploads=uploads, mode="alone", key="request")
    except actions.Refused:
        if is_new:
            actions.delete_session(actor, session.pk)
        raise
    return transcripts.started_by(sent), not is_new


def _session_for(
    actor: User, app: App, request: ChatRequest, attempt: Attempt, fingerprint: str
) -> tuple[rows.Session, bool]:
    """The session, and whether it is new. A retry finds it by its id, and a taken id settles a race.

    The id is `openai-FINGERPRINT-N` for the Nth such request, or `openai-KEY-MESSAGES`.
    """
    key = attempt.key and digest(clean_text(attempt.key))
    content = key and digest(clean_text(request.model_dump_json(include={"messages"})))
    stem = f"openai-{key or fingerprint}-"
    history = [
        transcripts.Said(each.role == "assistant", each.text)
        for each in request.conversation[:-1]
        if each.role not in ("tool", "function")
    ]
    alike = actions.own_sessions(actor).filter(app=app, public_id__range=(f"{stem}0", f"{stem}z"))
    number = 0
    while True:
        latest = alike.order_by("-pk").first()
        suffix = latest.public_id.removeprefix(stem) if latest else ""
        if latest and key and suffix != content:
            raise actions.Conflict("That Idempotency-Key was used for other messages.")
        if latest and key:
            return latest, False
        if latest and (earlier := retries.repeated(attempt, alike.order_by("-pk")[: retries.CANDIDATES])):
            return earlier, False
        number = max(number, int(suffix) if suffix.isdecimal() and len(suffix) < 10 else 0) + 1
        with suppress(actions.SessionTaken):
            return transcripts.restore(actor, app, f"{stem}{content or number}", history), True
