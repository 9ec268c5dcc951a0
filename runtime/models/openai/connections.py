"""One pool of connections for each event loop, shared by every model.

The pool is aiohttp's: httpx's own scans all its connections on every request and stalls at about 200 streams.
"""

import asyncio
import ssl
import urllib.request
from collections.abc import AsyncGenerator
from functools import cache, lru_cache

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

NETWORK_ERRORS = (httpx.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError)
LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=30)
LOOPBACK = ("localhost", "127.0.0.1", "::1")

_PoolKey = tuple[asyncio.AbstractEventLoop, str | None]
_pools: dict[_PoolKey, tuple[httpx.AsyncBaseTransport, AsyncGenerator[None, None]]] = {}


async def shared_transport(url: httpx.URL) -> httpx.AsyncBaseTransport:
    proxy = _proxy_for(url.scheme, url.host)
    key = asyncio.get_running_loop(), proxy
    if key not in _pools:
        transport = AiohttpTransport(
            _ssl_context(), limits=LIMITS, proxy=httpx.Proxy(proxy) if proxy else None
        )
        closer = _close_with_loop(key)
        _pools[key] = transport, closer
        await anext(closer)
    return _pools[key][0]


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
def _proxy_for(scheme: str, host: str) -> str | None:
    if host in LOOPBACK or urllib.request.proxy_bypass(host):
        return None
    proxy = urllib.request.getproxies().get(scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
