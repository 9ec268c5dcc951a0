"""Asking a running turn to end or to pause."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from runtime.errors import ConfigError

CancelMode = Literal["immediate", "after_model", "after_tools"]
CancelReason = Literal["stop", "preempt", "timeout", "abandoned", "pause", "handover"]

WRITE_GRACE_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Cancel:
    reason: CancelReason = "stop"
    mode: CancelMode = "immediate"
    timeout: float | None = None  # turns a safe-point cancel into an immediate one
    grace: float = 0  # how long a running `write` tool may go on; in a handover, any tool
    agent: str | None = None  # whose own timeout this is

    def __post_init__(self) -> None:
        if self.mode not in get_args(CancelMode):
            raise ConfigError(f"{self.mode!r} is not a cancel mode. Use one of {get_args(CancelMode)}.")

    @property
    def keeps_checkpoint(self) -> bool:
        return self.reason in ("pause", "handover")


PREEMPT = Cancel("preempt", grace=WRITE_GRACE_SECONDS)
ABANDON = Cancel("abandoned", grace=WRITE_GRACE_SECONDS)
PAUSE = Cancel("pause", grace=WRITE_GRACE_SECONDS)


class CancelHandle:
    """Pass one to `Runner.run(cancel=...)`. It serves that run only, and may be used from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._early: list[Cancel] = []
        self._deliver: Callable[[Cancel], object] = self._early.append

    def cancel(self, mode: CancelMode = "immediate", *, timeout: float | None = None) -> None:
        """End the turn."""
        self._send(Cancel("stop", mode, timeout))

    def pause(self, mode: CancelMode = "immediate", *, timeout: float | None = None) -> None:
        """Stop the turn but keep its checkpoint for `resume`. A running `write` tool may finish first."""
        self._send(Cancel("pause", mode, timeout, WRITE_GRACE_SECONDS))

    def _send(self, cancel: Cancel) -> None:
        with self._lock:
            self._deliver(cancel)

    def connect(self, deliver: Callable[[Cancel], object]) -> list[Cancel]:
        """For the engine: send later requests to `deliver`, and return the earlier ones."""
        with self._lock:
            early, self._early, self._deliver = self._early, [], deliver
        return early
