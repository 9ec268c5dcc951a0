"""The worker role: a Celery worker, on a thread of its own.

Celery has no public way to run a worker off the main thread, which the turns need. This file holds all that
relies on its internals: `WorkController`, `state.should_stop` and the class that `celery worker` starts.
"""

import logging
import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx_aiohttp  # noqa: F401 (or the first model call would hold up every turn while it is imported)
from celery.concurrency import get_implementation
from celery.worker import state
from django.core.management import CommandError

from agentsite import lifecycle, supervisor
from agentsite.celery import app
from agentsite.serving import process, startup


def run(**celery_options: Any) -> None:
    """Be a worker process, until Ctrl-C or SIGTERM."""
    startup.require_production_size("worker")
    with process.until_stopped() as roles:
        startup.check_redis()
        startup.migrate_in_child()
        roles.enter_context(working(**celery_options))
        print("agentsite is running a worker (Ctrl-C stops it)", flush=True)


@contextmanager
def working(hostname: str | None = None, **celery_options: Any) -> Iterator[None]:
    """Run tasks for the length of the block."""
    consuming = threading.Event()
    os.environ["CELERY_SKIP_CHECKS"] = "true"  # Django's system checks, which import every page
    worker = app.WorkController(
        hostname=hostname or f"{os.getpid()}@{socket.gethostname()}",
        ready_callback=lambda consumer: consuming.set(),
        **celery_options | {"without_gossip": True, "without_heartbeat": True, "without_mingle": True},
    )
    process.start_thread("worker", worker.start, consuming)
    try:
        lifecycle.worker_started.send(None)
        yield
    finally:
        state.should_stop = os.EX_OK  # what Celery's own SIGTERM handler sets
        lifecycle.worker_stopping.send_robust(None)
        # The consumer takes seconds to notice, and its messages are only wake-ups, so only join the tasks.
        worker.pool.stop()


class CommandLineWorker:
    """What `celery -A agentsite.celery worker` starts: `agentsite worker`, with Celery's options."""

    exitcode = os.EX_OK

    def __init__(self, **options: Any) -> None:
        self._options = options

    def start(self) -> None:
        try:
            self._check_options()
            supervisor.attach()
            if (level := self._options["loglevel"]) < logging.getLogger().level:
                logging.getLogger().setLevel(level)
            run(**self._options)
        except CommandError as error:
            sys.exit(str(error))

    def _check_options(self) -> None:
        if self._options["pool"] is not get_implementation("threads"):
            raise CommandError(
                "A worker's turns share one event loop, so it needs --pool=threads, which is the default. "
                "To use more cores, start more workers."
            )
        for option, reason in _UNSUPPORTED.items():
            if self._options.get(option):
                raise CommandError(f"A worker does not take --{option}: {reason}.")


_UNSUPPORTED = {
    "autoscale": "AGENTSITE_TURNS_PER_WORKER limits its turns",
    "beat": "the site needs no scheduler",
    "logfile": "it logs to standard error",
    "purge": "use `celery purge`",
}
