"""Annotations on a session's events that are not in the log: edits, and earlier identical calls."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from agentsite.ledger import database
from agentsite.ledger import models as rows
from agentsite.ledger.edits import Edits, edits_in
from agentsite.turns import actions
from agentsite.turns.actions.reviews import EarlierCall
from runtime.events import Event

OUTAGE_RETRY_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Notes:
    edits: Edits = field(default_factory=dict)
    earlier_calls: Mapping[str, list[EarlierCall]] = field(default_factory=dict)  # by interrupt id


NO_NOTES = Notes()


def approvals_asked(events: Iterable[Event]) -> list[str]:
    """The ids of the approvals that these events ask of the session's own user."""
    asked = (each for event in events for each in event.actions.interrupted)
    return [each.id for each in asked if each.kind == "approval" and each.deciders == "user"]


def notes_on(session_id: int, events: Iterable[Event] = ()) -> Notes:
    asked = rows.Approval.objects.filter(pk__in=approvals_asked(events), status=rows.Approval.Status.PENDING)
    reviews = actions.review(list(asked))
    return Notes(edits_in(session_id), {pk: review.earlier_calls for pk, review in reviews.items()})


async def updated(notes: Notes, session_id: int, event: Event) -> Notes:
    """For a stream. Only an event that asks for an approval costs a query."""
    while approvals_asked([event]):
        try:
            return await database.run(notes_on, session_id, [event])
        except database.OUTAGES:  # the request must not go out without its warning
            await asyncio.sleep(OUTAGE_RETRY_SECONDS)
    return notes
