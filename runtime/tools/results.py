"""Gives calls their results, and gathers a round's results into one event."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

from runtime.calls import ToolCall
from runtime.events import Actions, Event
from runtime.prompt import texts

if TYPE_CHECKING:
    from runtime.engine.turn import Turn


def give_up(call: ToolCall, cause: str, language: str) -> None:
    """End a call that has no result of its own with whatever is true of it."""
    if settle(call, language):
        return
    if call.status in ("pending", "waiting"):
        call.finish("not_run", texts.NOT_RUN(language, cause=cause).strip())
    else:
        call.finish("unknown", texts.INTERRUPTED(language, cause=cause))


def settle(call: ToolCall, language: str) -> bool:
    """Give an unknown call the result that a person has vouched for, if one has."""
    if call.status != "unknown" or not call.settlement or call.settlement.verdict == "retry":
        return False
    if call.settlement.verdict == "happened":
        call.note = "\n".join(filter(None, [call.note, texts.HAPPENED(language)]))
        call.finish("ok", call.settlement.result)
    else:
        call.finish("not_run", texts.NOT_RUN(language, cause=texts.DID_NOT_HAPPEN(language)))
    return True


def results_event(calls: Sequence[ToolCall]) -> Event:
    """Call order, not the order of finishing, settles conflicting state writes."""
    first = calls[0]
    return Event(
        content=[call.response() for call in calls],
        actions=reduce(Actions.merged, (call.actions for call in calls), Actions()),
        answer_ids=tuple(call.id for call in calls if call.actions.skip_summarization),
        invocation_id=first.invocation_id,
        author=first.run_path[-1],
        run_path=first.run_path,
        branch=first.branch,
        parent_call_id=first.parent_call_id,
    )


def mark_reported(turn: Turn, calls: Sequence[ToolCall]) -> None:
    for call in calls:
        call.reported = True
        turn.save_call(call)
