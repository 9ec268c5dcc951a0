"""Celery, the channel layer and the cache. Their messages are only nudges, so sending gives up quickly."""

from typing import Any

from .size import AGENTSITE_EMBEDDED, REDIS_URL

CHANNEL_LAYERS: dict[str, dict[str, Any]]
CACHES: dict[str, dict[str, Any]]
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any]

if AGENTSITE_EMBEDDED:
    CELERY_BROKER_URL = "memory://localhost"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.01}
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
    CELERY_BROKER_URL = REDIS_URL
    # A sweep makes up for a lost task, so Redis need not keep each one until it is acknowledged.
    CELERY_BROKER_TRANSPORT_OPTIONS = {**_timeouts, "max_retries": 0, "ack_emulation": False}
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "agentsite.turns.live.redis_layer.BatchingLayer",
            "CONFIG": {"hosts": [{"address": REDIS_URL, "socket_connect_timeout": 1}]},
        }
    }
    CACHES = {
        "default": {
            "BACKEND": "agentsite.serving.cache.ResilientCache",
            "LOCATION": REDIS_URL,
            "OPTIONS": _timeouts,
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
