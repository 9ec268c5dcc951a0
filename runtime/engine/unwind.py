"""The ways in which control leaves an agent early. Only the engine catches these."""

from collections.abc import Iterable

from runtime.events import ControlAction


class Unwind(BaseException):
    """Not an Exception, so that an agent's or a tool's `except Exception` lets it pass."""


class Aborted(Unwind):
    """A commit failed or the lease is lost, so nothing more may be written."""


class TurnCancelled(Unwind):
    """A stop or a pause has reached its safe point."""


class TurnFailed(Unwind):
    """The turn must fail, whatever its agents would catch."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Suspended(Unwind):
    """This branch waits for the answer to an interrupt. It can run again once any of them has one."""

    def __init__(self, interrupt_ids: Iterable[str]) -> None:
        self.interrupt_ids = frozenset(interrupt_ids)


class ControlRequested(Unwind):
    """An agent asked to exit, escalate or break the loop."""

    def __init__(self, action: ControlAction) -> None:
        self.action = action


class Transferred(Unwind):
    """The agent's last event transfers the turn, so its own work is over."""
