"""A session's log as turns, read from its end backwards."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import groupby

from agentsite.chat.links import SessionLinks
from agentsite.ledger import log
from agentsite.ledger import models as rows
from agentsite.rendering import transcript
from runtime.calls import ToolCall
from runtime.events import USER, Event
from runtime.models.base import Usage

PAGE_EVENTS = 60  # and the rest of the turn that the first of them is in


@dataclass(slots=True)
class Turn:
    id: str
    entries: list[transcript.Entry] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    message_seq: int = 0  # of the user's last message in it, which Regenerate sends again

    def count(self, event: Event) -> None:
        self.usage += event.usage or Usage()
        if is_own_message(event):
            self.message_seq = event.seq


@dataclass(frozen=True, slots=True)
class Page:
    turns: list[Turn]
    earlier: int  # the last event before it, or 0


def page(session_id: int, through: int) -> Page:
    after = _start_of_turn(session_id, through - PAGE_EVENTS + 1)
    stored = log.read(session_id, after=after, through=through)
    events = [event for event in stored if _is_in_turn(event) or event.content]
    calls = calls_by_id(session_id, [call.id for event in events for call in event.function_calls])
    turns = []
    for turn_id, group in groupby(events, lambda event: event.invocation_id):
        own = list(group)
        turns.append(Turn(turn_id, transcript.entries(own, calls=calls, links=SessionLinks(session_id))))
        for event in own:
            turns[-1].count(event)
    return Page(turns, after)


def turn_until(session_id: int, seq: int) -> list[Event]:
    """The events of the turn that event `seq` is in, up to that one."""
    return of_turns(log.read(session_id, after=_start_of_turn(session_id, seq), through=seq))


def of_turns(events: Iterable[Event]) -> list[Event]:
    return list(filter(_is_in_turn, events))


def calls_by_id(session_id: int, call_ids: Collection[str]) -> dict[str, ToolCall]:
    stored = rows.ToolCall.objects.filter(session=session_id, call_id__in=call_ids) if call_ids else ()
    return {row.call_id: row.parsed for row in stored}


def is_own_message(event: Event) -> bool:
    return event.author == USER and not event.operator and bool(event.content and event.invocation_id)


def _is_in_turn(event: Event) -> bool:
    """A client's patches and restored messages have no turn. A call's state may be logged in a later one."""
    return bool(event.invocation_id) and not event.call_id


def _start_of_turn(session_id: int, seq: int) -> int:
    begun = rows.Turn.objects.filter(session=session_id, first_seq__lte=seq).order_by("-first_seq")
    return (begun.values_list("first_seq", flat=True).first() or 1) - 1
