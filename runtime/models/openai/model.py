"""A chat model behind an OpenAI-compatible API: one attempt, its retries, then the fallback."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from itertools import count
from typing import Any

import httpx
from httpx_sse import EventSource

from runtime.errors import ConfigError, ContextOverflow, ModelError
from runtime.models.base import (
    GenerationSettings,
    Model,
    ModelOutput,
    ModelRequest,
    ModelResponse,
    Piece,
    Restart,
)
from runtime.models.openai.connections import NETWORK_ERRORS
from runtime.models.openai.endpoint import Backoff, Endpoint, reading
from runtime.models.openai.faults import Fault, Setting
from runtime.models.openai.profiles import Profile
from runtime.models.openai.reader import ReplyReader
from runtime.models.openai.stall import StallGuard
from runtime.models.openai.writer import RequestWriter

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 0.25


class OpenAIModel(Model):
    """`base_url` defaults to OPENAI_BASE_URL and, at that address alone, `api_key` to OPENAI_API_KEY.

    `profile` is a `Profile` or a key of `PROFILES`; by default the base URL's host picks one. `setting_names`
    says what errors call "base_url", "api_key" and "model". Times are in seconds.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        profile: Profile | str | None = None,
        context_window: int | None = None,
        accepts_images: bool | None = None,
        settings: GenerationSettings | None = None,
        extra_body: Mapping[str, Any] | None = None,
        fallback: Model | None = None,
        max_retries: int = 3,
        retry_delay: float = 1,
        max_retry_delay: float = 60,
        stall_timeout: float = 180,
        setting_names: Mapping[Setting, str] | None = None,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        if not name.strip():
            raise ConfigError("A model needs a name: the one its provider lists it under.")
        if stall_timeout <= 0:
            raise ConfigError("stall_timeout must be above zero.")
        self._endpoint = Endpoint("chat/completions", base_url, api_key, profile, setting_names, transport)
        self.name = name.strip()
        self.profile = self._endpoint.profile
        self.context_window = context_window
        self.accepts_images = self.profile.accepts_images if accepts_images is None else accepts_images
        self.fallback = fallback
        self._backoff = Backoff(max_retries, retry_delay, max_retry_delay)
        self._stall_timeout = stall_timeout
        self._writer = RequestWriter(
            self.name, self.profile, self.accepts_images, settings or GenerationSettings(), extra_body or {}
        )

    async def generate(self, request: ModelRequest) -> AsyncGenerator[ModelOutput, None]:
        body = self._writer.write(request)
        for attempts in count(1):
            reader, shown = ReplyReader(), False
            try:
                async with aclosing(self._attempt(body, reader)) as pieces:
                    async for piece in pieces:
                        if request.stream:
                            shown = True
                            yield piece
                response = reader.finish(request)
            except Fault as fault:
                error, delay = self._endpoint.explain(fault, attempts), self._backoff.delay(fault, attempts)
            else:
                yield response
                return
            overflow = isinstance(error, ContextOverflow)
            if shown and (delay is not None or overflow or self.fallback):
                yield Restart()
            if delay is None:
                break
            await self._backoff.wait(delay, error)

        if overflow or self.fallback is None:
            raise error
        async with aclosing(_fall_back(self.fallback, request, error)) as outputs:
            async for output in outputs:
                yield output

    async def _attempt(self, body: bytes, reader: ReplyReader) -> AsyncGenerator[Piece, None]:
        guard, response = StallGuard(self._stall_timeout), None
        try:
            with guard:
                response = await self._endpoint.post(body)
            response.encoding = "utf-8"
            with reading():
                if "text/event-stream" not in response.headers.get("content-type", ""):
                    with guard:
                        await response.aread()
                    for piece in reader.read_body(response.text):
                        yield piece
                    return
                async with aclosing(EventSource(response).aiter_sse()) as events:
                    while not reader.done:
                        try:
                            with guard:
                                event = await anext(events)
                        except StopAsyncIteration:
                            return
                        except (Fault, *NETWORK_ERRORS):
                            if reader.finish_reason:
                                return  # the reply is whole; only its usage may be missing
                            raise
                        for piece in reader.read_frame(event.data, event.event):
                            yield piece
                        if reader.progressed:
                            guard.reset()
                    await _drain(events)
        finally:
            guard.close()
            if response is not None:
                await response.aclose()


async def _drain(events: AsyncIterator[object]) -> None:
    """A connection is reused only if its response was read to the end."""
    with suppress(TimeoutError, *NETWORK_ERRORS):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in events:
                pass


async def _fall_back(
    model: Model, request: ModelRequest, cause: ModelError
) -> AsyncGenerator[ModelOutput, None]:
    logger.warning("%s Asking the fallback model %s.", cause, model.name)
    try:
        async with aclosing(model.generate(request)) as outputs:
            async for output in outputs:
                if isinstance(output, ModelResponse):
                    output = replace(output, model=output.model or model.name)
                yield output
    except ContextOverflow:
        raise
    except ModelError as error:
        raise ModelError(f"{cause} The fallback model {model.name} failed too. {error}") from None
