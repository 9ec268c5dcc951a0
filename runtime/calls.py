"""The row that every tool call has, from the model's request to its one result."""

import copy
import time
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import TypeAdapter

from runtime.events import Actions
from runtime.interrupts import Settlement
from runtime.jsondata import coerce_json
from runtime.parts import FunctionResponse, ResultStatus

Effect = Literal["read", "idempotent", "write"]

# pending → (waiting, for a person) → started → (detached, if long-running) → a result.
CallStatus = Literal["pending", "waiting", "started", "detached"] | ResultStatus


@dataclass(slots=True, kw_only=True)
class ToolCall:
    id: str
    invocation_id: str
    tool: str
    args: dict[str, Any]  # as the model wrote them until `schema` is set; validated and final after
    agent_address: str
    run_path: tuple[str, ...]
    branch: str = ""
    parent_call_id: str | None = None

    status: CallStatus = "pending"
    effect: Effect = "write"
    schema: str = ""  # digest of the schema that `args` passed
    approval_id: str | None = None
    edits: int = 0  # how often an approver has replaced `args`
    attempts: int = 0
    started_at: float | None = None
    finished_at: float | None = None
    settlement: Settlement | None = None
    traceback: str = ""  # of the exception that it failed with; for staff, never for the model or the user

    # Held here only until the round's event is written.
    result: Any = None
    note: str = ""
    actions: Actions = field(default_factory=Actions)
    reported: bool = False

    @property
    def address(self) -> str:
        return f"{self.agent_address}/tool:{self.id}"

    @property
    def done(self) -> bool:
        """It has its result. An unknown call that is not done is holding up its turn."""
        return self.finished_at is not None

    @property
    def unsettled(self) -> bool:
        """It may have changed the world, and nobody has said whether it did."""
        undecided = self.settlement is None or self.settlement.verdict == "retry"
        return self.status == "unknown" and self.effect != "read" and undecided

    def finish(self, status: ResultStatus, result: Any) -> None:
        self.status, self.finished_at = status, time.time()
        self.result = coerce_json(result if status == "ok" else {"error": result})

    def response(self) -> FunctionResponse:
        assert self.status in ("ok", "error", "not_run", "unknown")
        edited_args = self.args if self.edits else None
        return FunctionResponse(self.id, self.tool, self.result, self.status, self.note, edited_args)

    def as_stored(self) -> "ToolCall":
        """A copy to commit. Once the log holds its result, its row need not."""
        return replace(self, result=None, note="", actions=Actions()) if self.reported else copy.copy(self)

    def to_json(self) -> str:
        return _CALL.dump_json(self, exclude_defaults=True).decode()

    @staticmethod
    def from_json(text: str | bytes) -> "ToolCall":
        return _CALL.validate_json(text)


_CALL = TypeAdapter(ToolCall)


@dataclass(frozen=True, slots=True)
class LateResult:
    """How a call really ended, learned after its turn had stopped listening."""

    status: ResultStatus
    result: Any
