from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import partial

from django.http import HttpResponseBase
from ninja import Router

from agentsite.api import errors, inputs, outputs, starting
from agentsite.api.auth import Request
from agentsite.api.responses import KEEP_ALIVE, STREAM_OF_EVENTS, Deferred, EventStream, frame, json_response
from agentsite.api.uploads import on_upload_thread
from agentsite.api.watching import Watch
from agentsite.turns.live.subscription import Quiet
from runtime.errors import SessionNotFound

router = Router(tags=["Running"])


@router.post("/run_sse", openapi_extra=STREAM_OF_EVENTS)
def run_sse(request: Request, body: inputs.Run) -> Deferred:
    """Run a turn, and stream its events until it ends or waits. Disconnecting does not stop it."""
    return _start(request, body, partial(_streamed, streaming=body.streaming))


@router.post("/run", response=list[outputs.Event])
def run(request: Request, body: inputs.Run) -> Deferred:
    """Run a turn, and reply with its events once it ends or waits. Disconnecting does not stop it."""
    return _start(request, body, _gathered)


def _start(
    request: Request, body: inputs.Run, reply: Callable[[starting.Started], Awaitable[HttpResponseBase]]
) -> Deferred:
    start = partial(starting.start, request.auth, body)
    if not any(part.inline_data for part in body.new_message.parts):
        return Deferred(partial(reply, start()))

    async def after_reading() -> HttpResponseBase:
        return await reply(await on_upload_thread(start))

    return Deferred(after_reading)


async def _streamed(started: starting.Started, *, streaming: bool) -> HttpResponseBase:
    return EventStream(_frames(Watch(started, streaming=streaming)))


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


async def _gathered(started: starting.Started) -> HttpResponseBase:
    watch = Watch(started, streaming=False)
    events = [event async for event in watch.events() if not isinstance(event, Quiet)]
    return errors.detail(500, watch.failure.message) if watch.failure else json_response(events)
