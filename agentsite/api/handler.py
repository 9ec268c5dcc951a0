"""Serves the API beside Django's handler, which costs a thread per request and a switch per middleware.

Here a view, with its authentication, is one job on a database thread. Whatever must wait for a turn does so
afterwards, on the event loop, and holds neither a thread nor a connection.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest
from django.middleware.security import SecurityMiddleware
from django.urls import Resolver404, ResolverMatch, resolve

from agentsite.api import cors, errors
from agentsite.api.openai import replies as openai_replies
from agentsite.api.responses import Deferred, EventStream
from agentsite.ledger import database

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

PREFIX = "/api/"


def with_api(site: Any) -> Any:
    security = SecurityMiddleware(site)  # only for its two hooks, which do no I/O
    # A burst of requests waits here, so that it does not queue ahead of the updates of open streams.
    admitted = asyncio.Semaphore(2 * settings.AGENTSITE_DATABASE_THREADS)

    async def view(request: HttpRequest) -> Any:
        async with admitted:
            return await database.run(_view, request)

    async def respond(request: HttpRequest, send: Send) -> None:
        response: Any
        try:
            response = security.process_request(request) or cors.preflight(request)
            response = response or await view(request)
            if isinstance(response, Deferred):
                response = await response.make()
        except Exception as error:
            response = errors.response_for(request, error)
        if response.status_code >= 400 and request.path.startswith(openai_replies.PREFIX):
            response = openai_replies.as_error(response)
        cors.allow(request, response)
        await _send(security.process_response(request, response), send)

    async def route(scope: Message, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith(PREFIX) or _is_page(match := _match(scope["path"])):
            await site(scope, receive, send)
        elif (body := await _read_body(receive)) is not None:
            request = ASGIRequest(scope, body)
            request.resolver_match = match
            await _unless_disconnected(respond(request, send), receive)

    return route


def _match(path: str) -> ResolverMatch | None:
    try:
        return resolve(path)
    except Resolver404:
        return None


def _is_page(match: ResolverMatch | None) -> bool:
    return match is not None and (match.namespace != "api" or match.url_name == "openapi-view")


def _view(request: HttpRequest) -> Any:
    if (match := request.resolver_match) is None:
        return errors.detail(404, "There is no such route. See /api/docs.")
    return match.func(request, **match.kwargs)


async def _read_body(receive: Receive) -> BytesIO | None:
    """None if the client disconnected. The server has already refused a body that is too large."""
    body = BytesIO()
    while (message := await receive())["type"] == "http.request":
        body.write(message.get("body", b""))
        if not message.get("more_body"):
            body.seek(0)
            return body
    return None


async def _unless_disconnected(work: Awaitable[None], receive: Receive) -> None:
    working, disconnect = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            working.result()
    finally:
        working.cancel()
        disconnect.cancel()


async def _send(response: Any, send: Send) -> None:
    if not response.streaming:
        response["Content-Length"] = len(response.content)
    headers = [(name.encode(), value.encode("latin-1")) for name, value in response.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    if not isinstance(response, EventStream):
        await send({"type": "http.response.body", "body": response.content})
        return
    await send({"type": "http.response.body", "more_body": True})  # this flushes the headers
    async with aclosing(response.frames) as frames:
        async for frame in frames:
            await send({"type": "http.response.body", "body": frame, "more_body": True})
    await send({"type": "http.response.body"})
