"""An exported session, read back."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from agentsite.ledger.export import FORMAT, VERSION
from agentsite.ledger.models.sessions import UNDER_WAY
from runtime.errors import ConfigError
from runtime.events import USER, Event
from runtime.tools.base import describe_errors


class Unusable(ConfigError):
    """The re-run cannot be done. The message is fit to show."""


class RecordedApproval(BaseModel):
    id: str
    kind: str
    turn_id: str
    run_path: tuple[str, ...]
    call_id: str
    payload: Any
    status: str
    edited_args: dict[str, Any] | None
    result: Any


@dataclass(slots=True)
class RecordedTurn:
    number: int
    under_way: bool
    approvals: list[RecordedApproval]
    patches: list[Event]  # changes to the state from outside, since the turn before began
    events: list[Event] = field(default_factory=list)

    @property
    def messages(self) -> list[Event]:
        return [event for event in self.events if event.author == USER and event.content]

    @property
    def is_whole(self) -> bool:
        """Where a person cut a turn short, the record does not say what the agent would have done."""
        stopped = any(event.error and event.error.kind == "cancelled" for event in self.events)
        return bool(self.messages) and not (stopped or self.under_way)


class _TurnEntry(BaseModel):
    id: str
    status: str


class Recording(BaseModel):
    app: str
    user: str
    id: str
    initial_state: dict[str, Any]
    shared_state: dict[str, Any]
    turns: list[_TurnEntry]
    events: list[Event]
    approvals: list[RecordedApproval]

    @classmethod
    def read(cls, exported: Any) -> "Recording":
        if not isinstance(exported, dict) or exported.get("format") != FORMAT:
            raise Unusable("This is not an exported session.")
        if (version := exported.get("version")) != VERSION:
            raise Unusable(f"This export has version {version!r}; this release reads {VERSION}.")
        try:
            return cls.model_validate(exported)
        except ValidationError as error:
            raise Unusable(f"This export is damaged. {describe_errors(error)}") from None

    def by_turn(self) -> list[RecordedTurn]:
        under_way = {turn.id for turn in self.turns if turn.status in UNDER_WAY}
        approvals = defaultdict(list)
        for approval in self.approvals:
            approvals[approval.turn_id].append(approval)
        turns: dict[str, RecordedTurn] = {}
        patches: list[Event] = []
        answered: set[str] = set()
        for event in self.events:
            answered.update(response.id for response in event.function_responses)
            # State that follows its call's result comes from an operator's settlement.
            if not (turn_id := event.invocation_id) or event.call_id in answered:
                patches.append(event)
                continue
            if turn_id not in turns:
                turns[turn_id] = RecordedTurn(
                    len(turns) + 1, turn_id in under_way, approvals[turn_id], patches
                )
                patches = []
            turns[turn_id].events.append(event)
        return list(turns.values())
