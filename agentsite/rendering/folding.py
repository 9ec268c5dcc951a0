"""Keeps a live page small while a turn takes thousands of steps: past a limit, they are only counted."""

from collections.abc import Mapping

from django.template.loader import render_to_string

from agentsite.rendering import swaps
from agentsite.turns.live.subscription import Piece
from runtime.calls import ToolCall
from runtime.events import Event

LIVE_STEPS = 150  # of one turn, on one connection


class Fold:
    """Messages, errors, and what the turn's own agent says are never folded."""

    def __init__(self) -> None:
        self._turn_id = self._marker_id = ""
        self._steps = self._reported = 0

    def hides_piece(self, piece: Piece) -> bool:
        is_full = piece.invocation_id == self._turn_id and self._steps >= LIVE_STEPS
        return is_full and bool(piece.branch or piece.parent_call_id)

    def take(self, event: Event, calls: Mapping[str, ToolCall], container_id: str) -> str | None:
        """The swaps to send in place of this event's entry, or None if the entry is to be shown."""
        by_code = any(calls[call.id].by_code for call in event.function_calls if call.id in calls)
        if event.error or not (event.branch or event.parent_call_id or event.node or by_code):
            return None
        if event.invocation_id != self._turn_id:
            self._turn_id, self._steps, self._reported = event.invocation_id, 0, 0
        self._steps += 1
        if self._steps <= LIVE_STEPS:
            return None
        if self._steps > LIVE_STEPS + 1:
            return ""
        self._marker_id = f"folded-{event.id}"
        return swaps.append(container_id, render_to_string("transcript/folded.html", {"id": self._marker_id}))

    def count(self) -> str:
        """The swap that brings the number of folded steps up to date."""
        if (folded := self._steps - LIVE_STEPS) <= self._reported:
            return ""
        self._reported = folded
        return swaps.fill(self._marker_id, f"{folded:,}")
