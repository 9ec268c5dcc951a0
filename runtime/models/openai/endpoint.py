"""A provider's URL and credentials, the retry backoff, and error messages."""

import asyncio
import logging
import os
import random
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from runtime.errors import ConfigError, ContextOverflow, ModelError
from runtime.jsondata import clean_text
from runtime.models.openai.connections import NETWORK_ERRORS, shared_transport
from runtime.models.openai.faults import Fault, Setting, http_fault
from runtime.models.openai.profiles import PLACEHOLDER, PROFILES, Profile, profile_for

logger = logging.getLogger(__name__)

CONNECT_SECONDS = 10
MAX_SHOWN_DETAIL = 500
UPLOAD_SLICE = 512 * 1024


class Endpoint:
    def __init__(
        self,
        route: str,
        base_url: str | None,
        api_key: str | None,
        profile: Profile | str | None,
        setting_names: Mapping[Setting, str] | None,
        transport: httpx.AsyncBaseTransport | None,
    ) -> None:
        if isinstance(profile, str):
            if profile not in PROFILES:
                raise ConfigError(
                    f"There is no provider profile {profile!r}. Use one of {', '.join(PROFILES)}."
                )
            profile = PROFILES[profile]
        base_url = base_url or (profile.base_url if profile else None)
        self._names: dict[Setting, str] = {
            "base_url": "base_url" if base_url else "OPENAI_BASE_URL",
            "api_key": "OPENAI_API_KEY" if api_key is None else "api_key",
            "model": "the model name",
            **(setting_names or {}),
        }
        url = self._read_url(base_url or _environment_url())
        self.profile = profile or profile_for(url.host)
        self._url = url.copy_with(path=f"{_base_path(url, self.profile)}/{route}")
        if api_key is None and _is_environment_address(url, self.profile):
            api_key = os.environ.get("OPENAI_API_KEY")
        elif api_key is None and "api_key" not in (setting_names or {}):
            self._names["api_key"] = (
                "api_key (OPENAI_API_KEY goes only to OPENAI_BASE_URL, or else to OpenAI)"
            )
        self._key = self._read_key(api_key or "")
        self._headers = {"Content-Type": "application/json", "User-Agent": "agentsite"}
        if self._key and self.profile.key_header:
            self._headers[self.profile.key_header] = self._key
        elif self._key and not url.userinfo:  # a password in the URL takes this header
            self._headers["Authorization"] = f"Bearer {self._key}"
        self._transport = transport

    def _read_url(self, text: str) -> httpx.URL:
        name = self._names["base_url"]
        if PLACEHOLDER in text:
            raise ConfigError(f"Set {name}, with the name of your resource in place of {PLACEHOLDER}.")
        try:
            url = httpx.URL(text.strip())
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ConfigError(f"Check {name}: it must be an address such as https://api.openai.com/v1.")
        return url

    def _read_key(self, text: str) -> str:
        key = text.strip().removeprefix("Bearer ")
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"Check {self._names['api_key']}: it holds a character that no key has.")
        return key

    async def post(self, body: bytes) -> httpx.Response:
        """A successful response, with its body unread. The caller must close it."""
        request = httpx.Request(
            "POST",
            self._url,
            headers={**self._headers, "Content-Length": str(len(body))},
            content=body if len(body) <= UPLOAD_SLICE else _slices(body),
            extensions={"timeout": {"connect": CONNECT_SECONDS}},
        )
        transport = self._transport or await shared_transport(self._url)
        try:
            response = await transport.handle_async_request(request)
        except NETWORK_ERRORS as error:
            raise Fault("could not be reached", _cause(error), check=("base_url",), transient=True) from None
        if response.is_success:
            return response
        try:
            with reading():
                await response.aread()
        finally:
            await response.aclose()
        raise http_fault(response)

    def explain(self, fault: Fault, attempts: int = 1) -> ModelError:
        message = f"The provider at {self._url.netloc.decode()} {fault.what}"
        if detail := " ".join(self._hide_secrets(fault.detail).split())[:MAX_SHOWN_DETAIL]:
            message += f": {clean_text(detail).rstrip('.')}"
        message += f" (tried {attempts} times)." if attempts > 1 else "."
        if fault.retry_after:
            message += f" It asks for a wait of {fault.retry_after:.0f} seconds."
        if fault.check:
            message += f" Check {' and '.join(self._names[setting] for setting in fault.check)}."
        return ContextOverflow(message, window=fault.window) if fault.overflow else ModelError(message)

    def _hide_secrets(self, text: str) -> str:
        for secret in filter(None, (self._key, self._url.password, self._url.query.decode())):
            # A dummy key such as "x" must not be cut out of other words.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "[hidden]", text)
        return text


@dataclass(frozen=True, slots=True)
class Backoff:
    max_retries: int = 3
    first_delay: float = 1
    max_delay: float = 60

    def delay(self, fault: Fault, attempts: int) -> float | None:
        """Seconds to wait before the next attempt, or None to give up."""
        if not fault.transient or attempts > self.max_retries:
            return None
        if fault.retry_after is not None:
            return fault.retry_after if fault.retry_after <= self.max_delay else None
        return min(self.first_delay * 2.0 ** (attempts - 1), self.max_delay) * random.uniform(0.5, 1)

    @staticmethod
    async def wait(seconds: float, error: ModelError) -> None:
        logger.warning("%s Trying again in %.1f seconds.", error, seconds)
        await asyncio.sleep(seconds)


@contextmanager
def reading() -> Iterator[None]:
    """Turns a network error in the middle of a reply into a `Fault`."""
    try:
        yield
    except NETWORK_ERRORS:
        raise Fault("dropped the connection before its reply ended", transient=True) from None


def _environment_url() -> str:
    return os.environ.get("OPENAI_BASE_URL", "").strip() or PROFILES["openai"].base_url


def _base_path(url: httpx.URL, profile: Profile) -> str:
    path = url.path.rstrip("/").removesuffix("/chat/completions") or httpx.URL(profile.base_url).path
    return path.rstrip("/")


def _is_environment_address(url: httpx.URL, profile: Profile) -> bool:
    """Whether OPENAI_API_KEY was set for `url`. The path counts: a gateway picks the provider by it."""
    try:
        own = httpx.URL(_environment_url())
    except httpx.InvalidURL:
        return False
    same_origin = (url.scheme, url.host, url.port) == (own.scheme, own.host, own.port)
    return same_origin and _base_path(url, profile) == _base_path(own, profile)


def _cause(error: Exception) -> str:
    # aiohttp wraps the system's error in text that holds the address of its SSL context.
    system_error = getattr(error.__cause__, "os_error", None)
    return str(system_error or error) or type(error).__name__


async def _slices(body: bytes) -> AsyncIterator[bytes]:
    """A large body is sent in slices, so that it does not block other streams."""
    for start in range(0, len(body), UPLOAD_SLICE):
        yield body[start : start + UPLOAD_SLICE]
