"""Starts the model's process, and reads its status reports."""

import json
import logging
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agentsite.catalog.providers import HOW_TO_CONNECT

logger = logging.getLogger(__name__)

CONTEXT_WINDOW = 8192
LOGGED_STEP = 10  # percent


@dataclass(frozen=True, slots=True)
class Status:
    stage: Literal["starting", "downloading", "converting", "loading", "ready", "failed"]
    percent: int = 0
    address: str = ""  # once ready
    cause: str = ""  # once failed

    @property
    def is_ready_or_failed(self) -> bool:
        return self.stage in ("ready", "failed")

    @property
    def failure(self) -> str:
        return f"The built-in model is not available. {self.cause.rstrip('.')}. {HOW_TO_CONNECT}"


class ModelProcess:
    """One attempt to serve the model. The child exits when its stdin closes, so it cannot be orphaned."""

    def __init__(self, source: str, folder: Path, on_ready: Callable[[], object] = lambda: None) -> None:
        self.key = secrets.token_urlsafe()
        self.status = Status("starting")
        self.startup: Future[None] = Future()  # done once it is ready or has failed
        self.startup.set_running_or_notify_cancel()  # so that a turn which stops waiting cannot cancel it
        self._on_ready = on_ready
        self._stopping = False
        self._log = folder / "server.log"
        self._process: subprocess.Popen[bytes] | None = None
        config = {"source": source, "folder": str(folder), "key": self.key, "context_window": CONTEXT_WINDOW}
        self._thread = threading.Thread(target=self._run, args=[config], name="built-in model", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        if self._process:
            self._process.kill()
        self._thread.join()

    def _run(self, config: dict[str, object]) -> None:
        try:
            self._log.parent.mkdir(exist_ok=True)
            with self._log.open("wb") as log, self._launch(log.fileno()) as process:
                self._process = process
                if not self._stopping:
                    self._read_reports(process, config)
            cause = (
                f"Its process ended with status {process.returncode}. See {self._log.name} in the data folder"
            )
        except OSError as error:
            cause = f"Its process cannot start: {error}"
        if self.status.stage != "failed":
            self._update(Status("failed", cause=cause))

    def _launch(self, log: int) -> subprocess.Popen[bytes]:
        # The child inherits our import path, and runs in its own session so that Ctrl-C misses it.
        program = f"import sys; sys.path[:] = {sys.path!r}; from {__package__}.child.main import main; main()"
        return subprocess.Popen(
            [sys.executable, "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )

    def _read_reports(self, process: subprocess.Popen[bytes], config: dict[str, object]) -> None:
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps(config).encode() + b"\n")  # not an argument: it holds the key
            process.stdin.flush()
        for line in process.stdout:
            self._update(Status(**json.loads(line)))
            if self.status.stage == "failed":
                return

    def _update(self, status: Status) -> None:
        before, self.status = self.status, status
        changed = (
            status.stage != before.stage or status.percent // LOGGED_STEP != before.percent // LOGGED_STEP
        )
        if changed and not self._stopping:
            _log_status(status)
        if status.is_ready_or_failed and not self.startup.done():
            self.startup.set_result(None)
        if status.stage == "ready":
            threading.Thread(target=self._on_ready, name="built-in model warm-up", daemon=True).start()


def _log_status(status: Status) -> None:
    if status.stage == "failed":
        logger.error("%s", status.failure)
    elif status.stage in ("downloading", "converting"):
        logger.info("Built-in model: %s, %d%%", status.stage, status.percent)
    else:
        logger.info("Built-in model: %s", status.stage)
