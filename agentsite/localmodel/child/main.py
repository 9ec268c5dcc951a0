"""Reads its config as a JSON line on stdin, reports in JSON lines, and exits when stdin closes."""

import json
import os
import sys
import threading
from pathlib import Path

from agentsite.localmodel.child import UnusableModel


def main() -> None:
    config = json.loads(sys.stdin.readline())
    reports = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what the libraries print goes to the log
    watcher = threading.Thread(target=_exit_with_parent)
    watcher.start()

    def send(**fields: object) -> None:
        reports.write(json.dumps(fields) + "\n")

    def report(stage: str, done: float) -> None:
        send(stage=stage, percent=int(done * 100))

    # OpenMP's busy-waiting is very slow as soon as another process competes for a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        from agentsite.localmodel.child import fetch, serve

        model = fetch.obtain(config["source"], Path(config["folder"]), report)
        report("loading", 0)
        server = serve.start(model, config["key"], config["context_window"])
    except ModuleNotFoundError as error:
        send(stage="failed", cause=f"It needs the extra `local`, and {error.name} is not installed.")
    except Exception as error:
        send(stage="failed", cause=str(error) if isinstance(error, UnusableModel) else repr(error))
    else:
        send(stage="ready", address=server.listening_address)
    watcher.join()


def _exit_with_parent() -> None:
    """The kernel closes the pipe when the parent exits, even on SIGKILL."""
    sys.stdin.read()
    os._exit(0)
