"""A model behind an HTTP API: one attempt, its retries, then the fallback."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from itertools import count
from typing import Any, ClassVar

import httpx

from runtime.errors import ConfigError, ContextOverflow, ModelError
from runtime.jsondata import digest
from runtime.models.base import (
    GenerationSettings,
    Model,
    ModelOutput,
    ModelRequest,
    ModelResponse,
    Piece,
    Restart,
)
from runtime.models.http.api import Api, with_schema
from runtime.models.http.connections import network_errors
from runtime.models.http.endpoint import Backoff, Endpoint, reading
from runtime.models.http.faults import Fault, Setting
from runtime.models.http.ollama import OllamaWindow
from runtime.models.http.profiles import ApiName, Profile
from runtime.models.http.reader import ReplyReader
from runtime.models.http.sse import EventDecoder
from runtime.models.http.stall import StallGuard

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 0.25
MAX_REPLY_BYTES = 200_000_000  # of frames: about 600,000 tokens
STALL_SECONDS = 180


class HttpModel(Model):
    """`profile` is a `Profile` or a key of `PROFILES`; by default the base URL picks one.

    `setting_names` says what errors call "base_url", "api_key" and "model". Times are in seconds.
    """

    endpoint_type: ClassVar[type[Endpoint]] = Endpoint
    apis: ClassVar[Mapping[ApiName, type[Api]]]  # the first is the default

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        profile: Profile | str | None = None,
        api: ApiName | None = None,
        context_window: int | None = None,
        accepts_images: bool | None = None,
        settings: GenerationSettings | None = None,
        extra_body: Mapping[str, Any] | None = None,
        fallback: Model | None = None,
        max_retries: int = 3,
        retry_delay: float = 1,
        max_retry_delay: float = 60,
        stall_timeout: float = STALL_SECONDS,
        setting_names: Mapping[Setting, str] | None = None,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        if not name.strip():
            raise ConfigError("A model needs a name: the one its provider lists it under.")
        if stall_timeout <= 0:
            raise ConfigError("stall_timeout must be above zero.")
        if api is not None and api not in self.apis:
            raise ConfigError(f"api must be {' or '.join(map(repr, self.apis))}, not {api!r}.")
        self._endpoint = endpoint = self.endpoint_type(base_url, api_key, profile, setting_names, transport)
        self.name = name.strip()
        self.profile = endpoint.profile
        self.api = api or self._default_api(endpoint)
        self.context_window = context_window
        self.accepts_images = self.profile.accepts_images if accepts_images is None else accepts_images
        self.fallback = fallback
        self._backoff = Backoff(max_retries, retry_delay, max_retry_delay, self.profile.quota_is_per_minute)
        self._stall_timeout = stall_timeout
        self._window = (
            OllamaWindow(endpoint, self.name, context_window) if self.profile.cuts_prompts else None
        )
        self._apis = {
            key: kind(
                model=self.name,
                origin=digest(f"{key} {endpoint.address} {self.name}")[:12],
                profile=self.profile,
                accepts_images=self.accepts_images,
                context_window=context_window,
                settings=settings or GenerationSettings(),
                extra_body={**self.profile.extra_body, **(extra_body or {})},
            )
            for key, kind in self.apis.items()
            if api in (None, key)
        }

    async def generate(self, request: ModelRequest) -> AsyncGenerator[ModelOutput, None]:
        if self._window:
            self.context_window = await self._window.size(self._stall_timeout)
            self._window.check(request)
        api, sent = self._api_for(request), request
        body = api.write(sent)
        for attempts in count(1):
            reader, shown = api.reader(api.origin), False
            try:
                async with aclosing(self._attempt(api.route, body, reader)) as pieces:
                    async for piece in pieces:
                        if request.stream:
                            shown = True
                            yield piece
                response = reader.finish(request)
            except Fault as fault:
                error, delay = self._endpoint.explain(fault, attempts), self._backoff.delay(fault, attempts)
                if fault.about_schema and sent.output_schema is not None:
                    sent = replace(sent, instruction=with_schema(sent), output_schema=None)
                    body, delay = api.write(sent), 0
                # Signed reasoning is void under another key, or once the history before it has changed.
                elif fault.about_reasoning and api.drop_reasoning(sent):
                    body, delay = api.write(sent), 0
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

    def _default_api(self, endpoint: Endpoint) -> ApiName:
        """A gateway that is given a provider's profile may lack that provider's newer API."""
        preferred = self.profile.api
        return preferred if preferred in self.apis and endpoint.is_hosted else next(iter(self.apis))

    def _api_for(self, request: ModelRequest) -> Api:
        return self._apis[self.api]

    async def _attempt(self, route: str, body: bytes, reader: ReplyReader) -> AsyncGenerator[Piece, None]:
        guard, response = StallGuard(self._stall_timeout), None
        try:
            with guard:
                response = await self._endpoint.send(route, body)
            with reading():
                if "text/event-stream" not in response.headers.get("content-type", ""):
                    with guard:
                        await response.aread()
                    for piece in reader.read_body(response.content.decode(errors="replace")):
                        yield piece
                    return
                chunks, decoder = response.aiter_bytes(), EventDecoder()
                async with aclosing(chunks):  # type: ignore[type-var]
                    while not reader.done:
                        try:
                            with guard:
                                chunk = await anext(chunks)
                        except StopAsyncIteration:
                            return
                        except network_errors(Fault):
                            if reader.finish_reason:
                                return  # the reply is whole; only its usage may be missing
                            raise
                        if response.num_bytes_downloaded > MAX_REPLY_BYTES:
                            raise Fault("sent a reply that does not end")
                        for event, data in decoder.feed(chunk):
                            for piece in reader.read_frame(data, event):
                                yield piece
                            if reader.done:
                                break
                        if reader.progressed:
                            reader.progressed = False
                            guard.reset()
                    await _drain(chunks)
        finally:
            guard.close()
            if response is not None:
                await response.aclose()


async def _drain(chunks: AsyncIterator[object]) -> None:
    """A connection is reused only if its response was read to the end."""
    with suppress(*network_errors(TimeoutError)):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in chunks:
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
