"""One pool of connections for each event loop, shared by every model.

The pool is aiohttp's: httpx's own scans all its connections on every request and stalls at about 200 streams.
It is imported at the first request, which most web processes never make.
"""

import asyncio
import ssl
import urllib.request
from collections.abc import AsyncGenerator
from functools import cache, lru_cache

import httpx
from socksio import SOCKSError

from runtime.models.http.faults import Fault

LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=30)
LOOPBACK = ("localhost", "127.0.0.1", "::1")

_PoolKey = tuple[asyncio.AbstractEventLoop, str | None]
_pools: dict[_PoolKey, tuple[httpx.AsyncBaseTransport, AsyncGenerator[None, None]]] = {}


@cache
def network_errors(*others: type[Exception]) -> tuple[type[Exception], ...]:
    import aiohttp

    return httpx.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, SOCKSError, *others


async def shared_transport(url: httpx.URL) -> httpx.AsyncBaseTransport:
    proxy = proxy_for(url.scheme, url.host, url.port)
    key = asyncio.get_running_loop(), proxy
    if key not in _pools:
        transport = _new_transport(proxy)
        closer = _close_with_loop(key)
        _pools[key] = transport, closer
        await anext(closer)
    return _pools[key][0]


def _new_transport(proxy_url: str | None) -> httpx.AsyncBaseTransport:
    from httpx_aiohttp import AiohttpTransport

    try:
        proxy = httpx.Proxy(proxy_url) if proxy_url else None
    except (ValueError, httpx.InvalidURL):  # its text may hold a password
        advice = "HTTPS_PROXY, HTTP_PROXY and ALL_PROXY take an http, https, socks5 or socks5h address."
        raise Fault("could not be reached through the proxy", advice=advice) from None
    if proxy and proxy.url.scheme.startswith("socks"):  # aiohttp has no SOCKS
        return httpx.AsyncHTTPTransport(_ssl_context(), limits=LIMITS, proxy=proxy)
    return AiohttpTransport(_ssl_context(), limits=LIMITS, proxy=proxy)


async def _close_with_loop(key: _PoolKey) -> AsyncGenerator[None, None]:
    """A loop has no shutdown hook, but `asyncio.run` closes every suspended generator before it returns."""
    try:
        yield
    finally:
        transport, _ = _pools.pop(key)
        await transport.aclose()


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


@lru_cache(maxsize=256)
def proxy_for(scheme: str, host: str, port: int | None) -> str | None:
    """The environment's proxy for an address, by httpx's rules. It applies them only to its own pool."""
    proxies = urllib.request.getproxies()
    port = port or (443 if scheme == "https" else 80)
    exceptions = proxies.get("no", "").lower().split(",")
    if host in LOOPBACK or any(_covers(entry.strip(), scheme, host, port) for entry in exceptions):
        return None
    proxy = proxies.get(scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _covers(entry: str, scheme: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY names this address. A name with a leading dot covers only subdomains."""
    name = entry.removeprefix(f"{scheme}://").removeprefix("all://").partition("/")[0]
    name = name if name == host else name.removesuffix(f":{port}").strip("[]")
    if name in ("*", host):
        return True
    covers_subdomains = "://" not in entry or name.startswith("*")
    return bool(name) and covers_subdomains and host.endswith("." + name.lstrip("*."))
