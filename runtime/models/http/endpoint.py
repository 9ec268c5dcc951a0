"""A provider's URL and credentials, the retry backoff, and error messages."""

import asyncio
import logging
import os
import posixpath
import random
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import ClassVar

import httpx

from runtime.errors import ConfigError, ContextOverflow, ModelError
from runtime.jsondata import clean_text
from runtime.models.http.connections import network_errors, shared_transport
from runtime.models.http.faults import Fault, Setting, http_fault
from runtime.models.http.profiles import PLACEHOLDER, PROFILES, Profile, profile_for
from runtime.models.http.stall import StallGuard

logger = logging.getLogger(__name__)

CONNECT_SECONDS = 10
MAX_SHOWN_DETAIL = 500
UPLOAD_SLICE = 512 * 1024
PER_MINUTE_FACTOR = 16  # with it, the default three waits outlast a limit on tokens a minute
ROUTE = re.compile(r"/(chat/completions|responses|messages)$")  # people paste it with the base URL


class Endpoint:
    vendor: ClassVar[Profile] = PROFILES["openai"]  # whose address is the default
    unknown_server: ClassVar[Profile] = PROFILES["generic"]
    url_variable: ClassVar[str] = "OPENAI_BASE_URL"
    key_variable: ClassVar[str] = "OPENAI_API_KEY"

    def __init__(
        self,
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
            "base_url": "base_url" if base_url else self.url_variable,
            "api_key": self.key_variable if api_key is None else "api_key",
            "model": "the model name",
            **(setting_names or {}),
        }
        self._url = url = self._read_url(base_url or self._environment_url())
        self.profile = profile or profile_for(url.host, url.port) or self.unknown_server
        self.is_hosted = self.profile.owns(url.host)  # by the profile's provider, and not by a gateway
        self._path = self._path_of(url)
        self.address = url.netloc.decode() + self._path
        self._routes: dict[str, httpx.URL] = {}
        if api_key is None and self._is_environment_address(url):
            api_key = os.environ.get(self.key_variable)
        elif api_key is None and "api_key" not in (setting_names or {}):
            rule = f"{self.key_variable} goes only to {self.url_variable}, or else to {self.vendor.label}"
            self._names["api_key"] = f"api_key ({rule})"
        self._key = self._read_key(api_key or "")
        self._headers = {
            "Content-Type": "application/json",
            "User-Agent": "agentsite",
            **self._api_headers(self._key, bearer=not url.userinfo),  # a URL's password takes that header
        }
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
            raise ConfigError(f"Check {name}: it must be an address such as {self.vendor.base_url}.")
        return url

    def _read_key(self, text: str) -> str:
        key = text.strip().removeprefix("Bearer ")
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"Check {self._names['api_key']}: it holds a character that no key has.")
        return key

    def _api_headers(self, key: str, *, bearer: bool) -> dict[str, str]:
        if key and self.profile.key_header:
            return {self.profile.key_header: key}
        return {"Authorization": f"Bearer {key}"} if key and bearer else {}

    def _api_path(self, path: str) -> str:
        return path or httpx.URL(self.profile.base_url).path.rstrip("/")

    def _path_of(self, url: httpx.URL) -> str:
        return self._api_path(ROUTE.sub("", url.path.rstrip("/")))

    def _environment_url(self) -> str:
        return os.environ.get(self.url_variable, "").strip() or self.vendor.base_url

    def _is_environment_address(self, url: httpx.URL) -> bool:
        """Whether the environment's key was set for `url`. A gateway picks the provider by the path."""
        try:
            own = httpx.URL(self._environment_url())
        except httpx.InvalidURL:
            return False
        same_origin = (url.scheme, url.host, url.port) == (own.scheme, own.host, own.port)
        return same_origin and self._path_of(url) == self._path_of(own)

    async def fetch(self, route: str, body: bytes | None, timeout: float) -> bytes:
        """A successful response's whole body."""
        with closing(StallGuard(timeout)) as guard, guard, reading():
            response = await self.send(route, body)
            try:
                return await response.aread()
            finally:
                await response.aclose()

    async def send(self, route: str, body: bytes | None) -> httpx.Response:
        """POST, or GET if there is no body. Gives a successful response, which the caller must close."""
        if route not in self._routes:
            self._routes[route] = self._url.copy_with(path=posixpath.normpath(f"{self._path}/{route}"))
        request = httpx.Request(
            "GET" if body is None else "POST",
            self._routes[route],
            headers={**self._headers, "Content-Length": str(len(body))} if body else self._headers,
            content=_slices(body) if body and len(body) > UPLOAD_SLICE else body,
            extensions={"timeout": {"connect": CONNECT_SECONDS}},
        )
        transport = self._transport or await shared_transport(self._url)
        try:
            response = await transport.handle_async_request(request)
        except network_errors() as error:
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
        if fault.advice:
            message += f" {fault.advice}"
        if fault.overflow:
            return ContextOverflow(message, window=fault.window, suspected=fault.overflow == "suspected")
        return ModelError(message)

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
    quota_is_per_minute: bool = False

    def delay(self, fault: Fault, attempts: int) -> float | None:
        """Seconds to wait before the next attempt, or None to give up."""
        per_minute = fault.out_of_quota and (fault.transient or self.quota_is_per_minute)
        if not (fault.transient or per_minute) or attempts > self.max_retries:
            return None
        if fault.retry_after is not None:
            return fault.retry_after if fault.retry_after <= self.max_delay else None
        first = self.first_delay * (PER_MINUTE_FACTOR if per_minute else 1)
        return min(first * 2.0 ** (attempts - 1), self.max_delay) * random.uniform(0.5, 1)

    @staticmethod
    async def wait(seconds: float, error: ModelError) -> None:
        logger.warning("%s Trying again in %.1f seconds.", error, seconds)
        await asyncio.sleep(seconds)


@contextmanager
def reading() -> Iterator[None]:
    """Turns a network error in the middle of a reply into a `Fault`."""
    try:
        yield
    except network_errors():
        raise Fault("dropped the connection before its reply ended", transient=True) from None


def _cause(error: Exception) -> str:
    # aiohttp wraps the system's error in text that holds the address of its SSL context.
    system_error = getattr(error.__cause__, "os_error", None)
    return str(system_error or error) or type(error).__name__


async def _slices(body: bytes) -> AsyncIterator[bytes]:
    """A large body is sent in slices, so that it does not block other streams."""
    for start in range(0, len(body), UPLOAD_SLICE):
        yield body[start : start + UPLOAD_SLICE]
