"""/healthz and /readyz. They answer ahead of Django, as probes send no credentials and any Host header."""

import asyncio
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.conf import settings
from django.db import connection

from agentsite.serving.startup import check_redis
from agentsite.turns import watchdog

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 3
MAX_STALL_SECONDS = 1


class Probe:
    """A blocking check, on one thread of its own: a server that hangs blocks nothing else."""

    def __init__(self, name: str, check: Callable[[], None]) -> None:
        self.name = name
        self._check = check
        self._thread = ThreadPoolExecutor(1, f"probe-{name}")

    async def passes(self) -> bool:
        try:
            await asyncio.wait_for(asyncio.wrap_future(self._thread.submit(self._check)), TIMEOUT_SECONDS)
        except Exception as error:
            logger.warning("Not ready: %s: %s", self.name, str(error) or "no answer")
            return False
        return True


def with_health_routes(application: Any) -> Any:
    needed = [Probe("database", _check_database), Probe("turns", _check_turns)]
    if not settings.AGENTSITE_EMBEDDED:
        needed.append(Probe("redis", check_redis))
    routes = {"/healthz": [], "/readyz": needed}

    async def route(scope: dict[str, Any], receive: Any, send: Any) -> None:
        probes = routes.get(scope["path"].rstrip("/"))
        await (application(scope, receive, send) if probes is None else _report(probes, send))

    return route


async def _report(probes: list[Probe], send: Any) -> None:
    results = await asyncio.gather(*(probe.passes() for probe in probes))
    down = [probe.name for probe, passed in zip(probes, results, strict=True) if not passed]
    headers = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]
    await send({"type": "http.response.start", "status": 503 if down else 200, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps({"ok": not down, "down": down}).encode()})


def _check_turns() -> None:
    if (seconds := watchdog.stalled_seconds()) > MAX_STALL_SECONDS:
        raise TimeoutError(f"their event loop has been blocked for {seconds:.0f} seconds")


def _check_database() -> None:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    finally:
        connection.close()
