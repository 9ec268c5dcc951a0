"""Responses that a view begins, and the event loop finishes."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

import pydantic_core
from django.http import HttpResponse, HttpResponseBase

from runtime.jsondata import to_json

KEEP_ALIVE = b": keep-alive\n\n"

# Some clients split lines as `str.splitlines` does. JSON has escaped the other line breaks already.
_LINE_BREAKS = {"\x85": "\\u0085", "\u2028": "\\u2028", "\u2029": "\\u2029"}


class Deferred(HttpResponseBase):
    """A placeholder for the response that `make` returns."""

    def __init__(self, make: Callable[[], Awaitable[HttpResponseBase]]) -> None:
        super().__init__()
        self.make = make


class EventStream(HttpResponseBase):
    streaming = True

    def __init__(self, frames: AsyncGenerator[bytes, None]) -> None:
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(content_type="text/event-stream; charset=utf-8", headers=headers)
        self.frames = frames


def json_response(data: object, status: int = 200) -> HttpResponse:
    return HttpResponse(to_json(data), status=status, content_type="application/json")


def frame(data: object, seq: int | None = None) -> bytes:
    text = pydantic_core.to_json(data).decode()  # in a quarter of the standard encoder's time
    if not text.isascii():
        for character, escape in _LINE_BREAKS.items():
            text = text.replace(character, escape)
    label = "" if seq is None else f"id: {seq}\n"
    return f"{label}data: {text}\n\n".encode()


def stream_of(data: str) -> dict[str, Any]:
    """For `openapi_extra`."""
    content = {"text/event-stream": {"schema": {"type": "string"}}}
    return {"responses": {200: {"description": f"Server-sent events, each {data}.", "content": content}}}


STREAM_OF_EVENTS = stream_of("an Event")
