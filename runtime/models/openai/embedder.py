"""Embeddings from an OpenAI-compatible API."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing

import httpx

from runtime.jsondata import clean_text, to_json
from runtime.models.openai.endpoint import Backoff, Endpoint, reading
from runtime.models.openai.faults import Fault, Setting
from runtime.models.openai.profiles import Profile
from runtime.models.openai.stall import StallGuard


class OpenAIEmbedder:
    """Its options mean what they do for `OpenAIModel`."""

    def __init__(
        self,
        name: str,
        base_url: str | None = None,
        api_key: str | None = None,
        *,
        profile: Profile | str | None = None,
        max_retries: int = 3,
        retry_delay: float = 1,
        max_retry_delay: float = 60,
        stall_timeout: float = 60,
        setting_names: Mapping[Setting, str] | None = None,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self.name = name.strip()
        self._endpoint = Endpoint("embeddings", base_url, api_key, profile, setting_names, transport)
        self._backoff = Backoff(max_retries, retry_delay, max_retry_delay)
        self._stall_timeout = stall_timeout

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector for each text, in order. Raises `ModelError` once retries are used up."""
        size = self._endpoint.profile.embedding_batch
        vectors = []
        for start in range(0, len(texts), size):
            vectors += await self._embed_batch(texts[start : start + size])
        return vectors

    async def _embed_batch(self, texts: Sequence[str]) -> list[list[float]]:
        # Providers refuse an empty string.
        body = to_json({"model": self.name, "input": [clean_text(text) or " " for text in texts]}).encode()
        attempts = 0
        while True:
            attempts += 1
            try:
                return _vectors(await self._fetch(body), len(texts))
            except Fault as fault:
                error, delay = self._endpoint.explain(fault, attempts), self._backoff.delay(fault, attempts)
            if delay is None:
                raise error
            await self._backoff.wait(delay, error)

    async def _fetch(self, body: bytes) -> bytes:
        with closing(StallGuard(self._stall_timeout)) as guard, guard, reading():
            response = await self._endpoint.post(body)
            try:
                return await response.aread()
            finally:
                await response.aclose()


def _vectors(body: bytes, expected: int) -> list[list[float]]:
    try:
        items = sorted(json.loads(body)["data"], key=lambda item: item.get("index") or 0)
        vectors = [[float(number) for number in item["embedding"]] for item in items]
    except (ValueError, TypeError, LookupError, AttributeError):
        vectors = []
    if len(vectors) != expected or not all(vectors):
        raise Fault("did not send one embedding for each text", check=("base_url", "model"))
    return vectors
