"""The production size's cache. It holds rate limits, which must still apply while Redis is down."""

import logging
import time
from collections.abc import Callable
from typing import Any

from django.core.cache.backends.locmem import LocMemCache
from django.core.cache.backends.redis import RedisCache
from redis import RedisError

logger = logging.getLogger(__name__)

RETRY_SECONDS = 5  # one sign-in makes a dozen calls, and only the first should wait for a timeout

_local = LocMemCache("while-redis-is-down", {"OPTIONS": {"MAX_ENTRIES": 100_000}})


def _or_local(name: str) -> Callable[..., Any]:
    def method(self: "ResilientCache", *args: Any, **kwargs: Any) -> Any:
        if time.monotonic() >= ResilientCache.retry_at:
            try:
                return getattr(RedisCache, name)(self, *args, **kwargs)
            except RedisError as error:
                ResilientCache.retry_at = time.monotonic() + RETRY_SECONDS
                logger.warning("Rate limits are counted per process until Redis is back: %s", error)
        return getattr(_local, name)(*args, **kwargs)

    return method


class ResilientCache(RedisCache):
    """Redis, or this process's memory while Redis is down."""

    retry_at = 0.0  # on the class, as Django makes an instance for each request

    add = _or_local("add")
    clear = _or_local("clear")
    delete = _or_local("delete")
    delete_many = _or_local("delete_many")
    get = _or_local("get")
    get_many = _or_local("get_many")
    has_key = _or_local("has_key")
    incr = _or_local("incr")
    set = _or_local("set")
    set_many = _or_local("set_many")
    touch = _or_local("touch")
