"""Reads its orders as one line of JSON, reports in such lines, and ends when its input closes."""

import json
import os
import sys
import threading
from pathlib import Path

from agentsite.localmodel.child import Unusable


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    reports = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what the libraries print goes to the log
    watcher = threading.Thread(target=_end_with_parent)
    watcher.start()

    def send(**fields: object) -> None:
        reports.write(json.dumps(fields) + "\n")

    def report(stage: str, done: float) -> None:
        send(stage=stage, percent=int(done * 100))

    # Threads that spin while they wait for each other crawl as soon as anything else wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        from agentsite.localmodel.child import fetch, serve

        model = fetch.obtain(orders["source"], Path(orders["folder"]), report)
        report("loading", 0)
        server = serve.start(model, orders["key"], orders["context_window"])
    except ModuleNotFoundError as error:
        send(stage="failed", cause=f"It needs the extra `local`, and {error.name} is not installed.")
    except Exception as error:
        send(stage="failed", cause=str(error) if isinstance(error, Unusable) else repr(error))
    else:
        send(stage="ready", address=server.listening_address)
    watcher.join()


def _end_with_parent() -> None:
    """The system closes the pipe however the parent ends, even by SIGKILL."""
    sys.stdin.read()
    os._exit(0)
