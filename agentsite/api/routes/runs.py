from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from django.http import HttpResponse
from ninja import Router

from agentsite.api import errors, inputs, outputs, starting
from agentsite.api.auth import Request
from agentsite.api.responses import KEEP_ALIVE, STREAM_OF_EVENTS, Deferred, EventStream, frame, json_response
from agentsite.api.watching import Watch
from agentsite.turns.following import Quiet
from runtime.errors import SessionNotFound

router = Router(tags=["Running"])


@router.post("/run_sse", openapi_extra=STREAM_OF_EVENTS)
def run_sse(request: Request, body: inputs.Run) -> EventStream:
    """Run a turn, and stream its events until it ends or waits. Leaving does not stop it."""
    return EventStream(_frames(Watch(starting.start(request.auth, body), streaming=body.streaming)))


@router.post("/run", response=list[outputs.Event])
def run(request: Request, body: inputs.Run) -> Deferred:
    """Run a turn, and reply with its events once it ends or waits. Leaving does not stop it."""
    return Deferred(partial(_gathered, Watch(starting.start(request.auth, body), streaming=False)))


async def _frames(watch: Watch) -> AsyncGenerator[bytes, None]:
    try:
        async with aclosing(watch.events()) as events:
            async for event in events:
                yield KEEP_ALIVE if isinstance(event, Quiet) else frame(event)
    except SessionNotFound:
        yield _error_frame("deleted", "The session was deleted.")
    if watch.failure:
        yield _error_frame(watch.failure.kind, watch.failure.message)


def _error_frame(kind: str, message: str) -> bytes:
    return frame({"error": message, "error_details": {"error_type": kind, "error_message": message}})


async def _gathered(watch: Watch) -> HttpResponse:
    events = [event async for event in watch.events() if not isinstance(event, Quiet)]
    return errors.detail(500, watch.failure.message) if watch.failure else json_response(events)
