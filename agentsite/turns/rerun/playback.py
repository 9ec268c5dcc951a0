"""Answers one turn's tool calls and questions from the record."""

import copy
import json
from collections import defaultdict, deque
from dataclasses import dataclass, replace
from typing import Any

from agentsite.turns.rerun.recording import RecordedTurn
from runtime import Context, Plugin, ToolContext
from runtime.events import Actions, Event
from runtime.interrupts import Decision, Interrupt
from runtime.parts import FunctionCall, FunctionResponse
from runtime.prompt import texts
from runtime.prompt.language import Phrase
from runtime.tools.base import Tool

NOT_RECORDED = Phrase(en="The recorded session has no such call.", zh="所记录的会话中没有这次调用。")


def written_arguments(call: FunctionCall) -> str:
    """The same for the same arguments, in whatever order the model wrote them."""
    if call.raw_args is not None:
        return call.raw_args
    return json.dumps(call.args, ensure_ascii=False, sort_keys=True)


@dataclass(frozen=True, slots=True)
class _Outcome:
    response: FunctionResponse
    asked_in: Event
    answered_in: Event


class Playback(Plugin):
    """It must come before every other plugin: a result from its `before_tool` is what keeps a tool still.

    Only a tool that merely hands work to an agent is let through, since that agent's calls come here too.
    """

    def __init__(self, turn: RecordedTurn) -> None:
        self.unrecorded: set[str] = set()  # ids of the calls that the record lacks
        self._messages = deque(turn.messages)
        self._outcomes = _outcomes(turn.events)
        self._edits = {a.call_id: a.edited_args for a in turn.approvals if a.status == "approved"}
        self._answers = [a for a in turn.approvals if a.status == "answered" and not a.call_id]
        self._responses: dict[str, FunctionResponse] = {}
        self._decisions: dict[str, Decision] = {}

    def answers_to(self, interrupts: list[Interrupt]) -> dict[str, Any]:
        """What people said at the time, by interrupt id."""
        answers: dict[str, Any] = {}
        for interrupt in interrupts:
            if interrupt.kind == "approval":
                answers[interrupt.id] = self._decisions.get(interrupt.call_id or "", Decision(False))
            elif given := next((a for a in self._answers if a.run_path == interrupt.run_path), None):
                self._answers.remove(given)
                answers[interrupt.id] = given.result
        return answers

    async def on_user_message(self, ctx: Context, message: Event) -> None:
        recorded = self._messages.popleft()
        message.operator, message.actions = recorded.operator, copy.deepcopy(recorded.actions)

    async def before_tool(self, ctx: ToolContext, tool: Tool, args: dict[str, Any]) -> Any:
        asked_in, call = next(
            (event, call)
            for event in reversed(ctx.session.events)
            for call in event.function_calls
            if call.id == ctx.call_id
        )
        if same_calls := self._outcomes[_key(asked_in, call)]:
            outcome = same_calls.popleft()
            if tool.delegates and outcome.response.status == "ok":
                self._decisions[call.id] = Decision(True, self._edits.get(outcome.response.id))
                return None
            ctx.actions = _actions(outcome, asked_in)
            self._responses[call.id] = replace(outcome.response, id=call.id)
        else:
            self.unrecorded.add(call.id)
            if tool.delegates and not tool.approval:
                return None
            cause = texts.NOT_RUN(ctx.language, cause=NOT_RECORDED(ctx.language))
            self._responses[call.id] = FunctionResponse(call.id, call.name, {"error": cause}, "not_run")
        return self._responses[call.id].text

    async def after_tool(self, ctx: ToolContext, tool: Tool, args: dict[str, Any], result: Any) -> Any:
        """A recorded result has been through the app's own hooks, so they do not get it again."""
        if (response := self._responses.get(ctx.call_id)) is None:
            return None
        if response.status != "ok" and tool.skip_summarization:  # the gate took it for a success
            ctx._call.actions.skip_summarization = False
        return response.text

    async def on_event(self, ctx: Context, event: Event) -> Event | None:
        """A hook can only give a plain result. This puts back the recorded value, status and note."""
        if not any(response.id in self._responses for response in event.function_responses):
            return None
        return replace(event, content=[self._responses.get(r.id, r) for r in event.function_responses])


_Key = tuple[str, str, str]


def _key(event: Event, call: FunctionCall) -> _Key:
    return event.author, call.name, written_arguments(call)


def _outcomes(events: list[Event]) -> defaultdict[_Key, deque[_Outcome]]:
    results = {response.id: (response, event) for event in events for response in event.function_responses}
    outcomes: defaultdict[_Key, deque[_Outcome]] = defaultdict(deque)
    for event in events:
        for call in event.function_calls:
            if call.id in results:
                response, answered_in = results[call.id]
                outcomes[_key(event, call)].append(_Outcome(response, event, answered_in))
    return outcomes


def _actions(outcome: _Outcome, asked_in: Event) -> Actions:
    """The log has them by round, not by call. So only the very same round may transfer or end the turn."""
    actions = copy.deepcopy(outcome.answered_in.actions)
    then, now = (sorted(_key(e, call) for call in e.function_calls) for e in (outcome.asked_in, asked_in))
    return actions if then == now else Actions(state_delta=actions.state_delta)
