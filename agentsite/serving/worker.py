"""The worker role: a Celery worker, on a thread of its own."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from celery.worker import state

from agentsite import lifecycle
from agentsite.celery import app
from agentsite.serving.process import start_thread


@contextmanager
def working() -> Iterator[None]:
    """Run tasks for the length of the block."""
    consuming = threading.Event()
    worker = app.WorkController(
        hostname=f"{os.getpid()}@{socket.gethostname()}",
        ready_callback=lambda consumer: consuming.set(),
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    start_thread("worker", worker.start, consuming)
    try:
        lifecycle.worker_started.send(None)
        yield
    finally:
        state.should_stop = os.EX_OK  # what Celery's own SIGTERM handler sets
        lifecycle.worker_stopping.send_robust(None)
        # The consumer holds nothing but nudges, and takes seconds to notice; only the tasks are waited for.
        worker.pool.stop()
