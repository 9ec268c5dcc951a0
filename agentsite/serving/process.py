"""The main thread's part: start the roles, run the turns' loop until a signal, and stop them in reverse."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from django.core.management import CommandError
from django.db import connections

from agentsite import lifecycle, supervisor
from agentsite.turns import loop

EXIT_SECONDS = 3
# After each query a database thread waits this long for the GIL, if the event loop is busy.
SWITCH_SECONDS = 0.0005

_threads: list[threading.Thread] = []


@contextmanager
def until_stopped() -> Iterator[ExitStack]:
    """Start roles on the stack given; the block then lasts until Ctrl-C or SIGTERM."""
    loop.use_main_thread()
    for number in supervisor.STOP_SIGNALS:
        signal.signal(number, _request_stop)
    roles, status = ExitStack(), 1
    try:
        with suppress(KeyboardInterrupt):
            yield roles
            connections.close_all()
            _tune_gc()
            sys.setswitchinterval(SWITCH_SECONDS)
            loop.wait_for(asyncio.to_thread(_wait_for, lifecycle.stop_requested))
        status = os.EX_OK
    finally:
        loop.wait_for(asyncio.to_thread(roles.close))  # the turns need their loop to hand over
        # Python would wait for every executor's threads, and one may be in a tool that never returns.
        forced_exit = threading.Timer(EXIT_SECONDS, os._exit, [status])
        forced_exit.daemon = True
        forced_exit.start()
        loop.wait_for(loop.get().shutdown_asyncgens())  # closes the connections to models


def start_thread(name: str, run: Callable[[], object], ready: threading.Event) -> threading.Thread:
    """Start a thread whose death ends the process, and wait until it sets `ready`."""
    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    _threads.append(thread)
    _wait_for(ready)
    return thread


def _tune_gc() -> None:
    """A full collection stops every turn while it walks all that was imported, which is never garbage."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000, 10, 1)  # the defaults let 7,000 finished turns' cycles pile up


def _wait_for(event: threading.Event) -> None:
    while not event.wait(0.5):
        for thread in _threads:
            if not thread.is_alive():
                raise CommandError(f"The {thread.name} stopped unexpectedly.")


def _request_stop(*_: object) -> None:
    if lifecycle.stop_requested.is_set():
        return  # Ctrl-C comes from the terminal and from the supervisor, which acts on a second one itself
    if not supervisor.is_attached():
        for number in supervisor.STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)  # a second signal does not wait for the handover
    lifecycle.stop_requested.set()
    if not loop.get().is_running():  # abort a slow start, but never some turn's code
        raise KeyboardInterrupt
