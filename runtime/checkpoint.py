"""Where a turn stands: a position and private state for each address, and what it waits for."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter

from runtime.errors import ResumeError
from runtime.events import Signal
from runtime.interrupts import Interrupt

FORMAT_VERSION = 1

TurnStatus = Literal["running", "waiting", "paused", "failed", "finished"]


class SessionKey(NamedTuple):
    app_name: str
    user_id: str
    session_id: str

    def __str__(self) -> str:
        return f"session {self.session_id!r} of user {self.user_id!r} in app {self.app_name!r}"


@dataclass(frozen=True, slots=True)
class Answer:
    interrupt: Interrupt
    data: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Frame:
    """One address: an agent, such as `root/loop/critic`, or a call, such as `root/tool:call_1f…`."""

    agent: str | None = None
    state: Any = None  # private to the agent
    round: tuple[str, ...] = ()  # the calls whose results it has yet to log
    answers: dict[str, Answer] = field(default_factory=dict)  # by slot
    forked_after: int | None = None  # the last event before its children went parallel
    last_answer: str | None = None  # the id of the last event with text, here or below
    finished: bool = False  # its own work is over; `signal` and `transfer_to` say what follows
    signal: Signal | None = None
    transfer_to: str | None = None
    closed: bool = False  # the transfer and the after-agent hooks are over too


@dataclass(slots=True, kw_only=True)
class Checkpoint:
    id: str
    session: SessionKey
    invocation_id: str
    agent: str  # the one the turn starts with
    revision: int = 0  # rises by one with each save, so a stale writer is refused
    status: TurnStatus = "running"
    frames: dict[str, Frame] = field(default_factory=dict)
    interrupts: dict[str, Interrupt] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)  # `temp:` state
    agent_values: dict[str, dict[str, Any]] = field(default_factory=dict)  # the same, for one agent
    model_calls: dict[str, int] = field(default_factory=dict)  # by agent

    def next_revision(self) -> "Checkpoint":
        """A copy to store while the turn goes on changing this one. A finished turn keeps nothing."""
        if self.status == "finished":
            return Checkpoint(
                id=self.id,
                session=self.session,
                invocation_id=self.invocation_id,
                agent=self.agent,
                revision=self.revision + 1,
                status="finished",
            )
        return replace(
            self,
            revision=self.revision + 1,
            frames=dict(self.frames),
            interrupts=dict(self.interrupts),
            values=dict(self.values),
            model_calls=dict(self.model_calls),
        )

    def find(self, target: str) -> list[Interrupt]:
        """The open interrupts that an interrupt id, a call id or an agent's name picks out."""
        interrupts = self.interrupts.values()
        by_id = [interrupt for interrupt in interrupts if target in (interrupt.id, interrupt.call_id)]
        return by_id or [interrupt for interrupt in interrupts if interrupt.agent == target]

    def to_json(self) -> str:
        body = _CHECKPOINT.dump_python(self, mode="json", exclude_defaults=True)
        return json.dumps({"version": FORMAT_VERSION, **body}, ensure_ascii=False, separators=(",", ":"))

    @staticmethod
    def from_json(text: str | bytes) -> "Checkpoint":
        body = json.loads(text)
        if (version := body.pop("version", None)) != FORMAT_VERSION:
            raise ResumeError(f"This checkpoint has format {version}; this release reads {FORMAT_VERSION}.")
        return _CHECKPOINT.validate_python(body)


_CHECKPOINT = TypeAdapter(Checkpoint)


def is_within(address: str, ancestor: str) -> bool:
    return address == ancestor or address.startswith(f"{ancestor}/")
