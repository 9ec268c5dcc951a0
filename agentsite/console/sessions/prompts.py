"""What a model was sent, rebuilt from the log and checked against the hashes that its reply carries."""

import json
from dataclasses import dataclass
from typing import Any

from agentsite.ledger import log
from agentsite.ledger import models as rows
from runtime.events import Event, ModelCall
from runtime.jsondata import digest
from runtime.models.base import Message
from runtime.prompt.history import rebuild_history

FIRST_TRY = 500  # events
GROWTH = 5


@dataclass(frozen=True, slots=True)
class Prompt:
    setup: dict[str, Any] | None  # None if it is missing, or is not what was sent
    messages: list[Message]
    verified: bool  # whether these are provably the messages that were sent


def prompt_of(session: rows.Session, call: ModelCall) -> Prompt:
    stored = session.setups.filter(digest=call.setup).first()
    setup = json.loads(stored.body) if stored and digest(stored.body) == call.setup else None
    return Prompt(setup, *_history(session, call))


def _history(session: rows.Session, call: ModelCall) -> tuple[list[Message], bool]:
    """A window or a summary leaves most of a long log out, so its tail is often enough to match the hash."""
    events: list[Event] = []
    unread, wanted = call.through, FIRST_TRY
    while True:
        after = max(call.through - wanted, 0)
        events[:0] = log.read(session.pk, after=after, through=unread)
        if not after or _may_suffice(events, call):
            messages, verified = rebuild_history(events, call)
            if verified or not after:
                return messages, verified
        unread, wanted = after, wanted * GROWTH


def _may_suffice(tail: list[Event], call: ModelCall) -> bool:
    is_bounded = call.token_budget or call.view.parent_call_id
    return bool(is_bounded or any(event.actions.summarizes_through for event in tail))
