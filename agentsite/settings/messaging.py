"""Celery, the channel layer and the cache. Their messages are only wake-ups, so sending gives up quickly."""

from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from .size import AGENTSITE_EMBEDDED, DATABASE_URL, REDIS_URL


def _split_redis_url() -> tuple[str, int, dict[str, Any]]:
    """The address, database number and TLS options. Each client would read the URL's query differently."""
    from redis.connection import parse_url  # the embedded size never loads it

    try:
        given: dict[str, Any] = dict(parse_url(REDIS_URL))  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise ImproperlyConfigured(f"REDIS_URL is not valid: {error}") from None
    url, number = urlsplit(REDIS_URL), given.get("db", 0)
    tls = {name: value for name, value in given.items() if name.startswith("ssl_")}
    if url.scheme == "rediss":
        verified = tls.setdefault("ssl_cert_reqs", "required").lower().removeprefix("cert_")
        tls = {"ssl_check_hostname": verified != "none", **tls, "ssl_cert_reqs": verified}
    elif tls:
        raise ImproperlyConfigured(f"REDIS_URL sets {', '.join(tls)}, so it must start with rediss://.")
    query = "&".join(pair for pair in url.query.split("&") if not pair.startswith(("ssl_", "db=")))
    return f"{url.scheme}://{url.netloc}/{number}?{query}".removesuffix("?"), number, tls


CHANNEL_LAYERS: dict[str, dict[str, Any]]
CACHES: dict[str, dict[str, Any]]
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any]

if AGENTSITE_EMBEDDED:
    CELERY_BROKER_URL = "memory://localhost"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.02}
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "channels.layers.InMemoryChannelLayer",
            "CONFIG": {"capacity": 100_000, "group_expiry": 2**31},
        }
    }
    CACHES = {
        "default": {
            "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
            "OPTIONS": {"MAX_ENTRIES": 100_000},  # culling would forget failed sign-ins
        }
    }
else:
    _timeouts = {"socket_connect_timeout": 1, "socket_timeout": 2}
    REDIS_ADDRESS, _number, REDIS_TLS = _split_redis_url()
    CELERY_BROKER_URL = REDIS_ADDRESS
    CELERY_BROKER_USE_SSL = REDIS_TLS
    # A sweep makes up for a lost task, so Redis need not keep each one until it is acknowledged.
    CELERY_BROKER_TRANSPORT_OPTIONS = {**_timeouts, "max_retries": 0, "ack_emulation": False}
    CHANNEL_LAYERS = {
        "default": {
            # The list-based layer silently drops part of a burst.
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {
                # A subscriber writes nothing else, so only the check would find its connection dead.
                "hosts": [
                    {
                        "address": REDIS_ADDRESS,
                        "socket_connect_timeout": 1,
                        "socket_timeout": None,  # `broadcast` has its own, which needs no task for each send
                        "health_check_interval": 10,
                        **REDIS_TLS,
                    }
                ],
                # Pub/sub ignores the database number. A stored id would be shared by a restored copy.
                "prefix": f"agentsite/{_number}{urlsplit(DATABASE_URL).path}/",
            },
        }
    }
    CACHES = {
        "default": {
            "BACKEND": "agentsite.serving.cache.ResilientCache",
            "LOCATION": REDIS_ADDRESS,
            "OPTIONS": _timeouts | REDIS_TLS,
        }
    }

CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_BROKER_CONNECTION_TIMEOUT = 1
CELERY_BROKER_CONNECTION_MAX_RETRIES = None  # a worker waits for Redis to come back
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True

# A task's thread only waits for its turn on the process's event loop. Threads are made on demand.
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = 1024
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
