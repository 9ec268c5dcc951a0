"""Builds a model's history from the log. Whatever the log holds, each call gets exactly one result."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from runtime.events import USER, Event, View
from runtime.models.base import Message
from runtime.parts import File, FunctionCall, FunctionResponse, Part, Text, Thought
from runtime.prompt import texts
from runtime.storable import clean_text, digest, to_json

Memo = dict[Hashable, Any]


def build_history(events: Sequence[Event], view: View, language: str, memo: Memo) -> list[Message]:
    """`memo` keeps each event's message between calls, so a long session costs a look-up an event."""
    rendered: dict[str, Message | None] = memo.setdefault((view.agent, language), {})
    messages = [] if view.request is None else [_user_text(view.request)]
    asked: Event | None = None  # the agent's own calls, until their results turn up
    answer_at = 0

    for event in visible_events(events, view):
        if event.id not in rendered:
            rendered[event.id] = _render(event, view.agent, asked, language)
        if (message := rendered[event.id]) is None:
            continue
        if message.role == "tool":
            if asked:
                messages.insert(answer_at, message)
            asked = None
            continue
        if message.role == "assistant" and isinstance(message.parts[-1], FunctionCall):
            if asked:
                messages.insert(answer_at, _results(asked, [], language))
            asked, answer_at = event, len(messages) + 1
        messages.append(message)

    if asked:
        messages.insert(answer_at, _results(asked, [], language))
    if not messages or messages[-1].role == "assistant":
        messages.append(_user_text(texts.CONTINUE(language)))
    return messages


def visible_events(events: Sequence[Event], view: View) -> list[Event]:
    """The events in view, with the latest summary in place of what it covers."""
    seen = [event for event in events if event.content and event.parent_call_id == view.parent_call_id]
    for branch, forked_after in view.hidden:
        seen = [e for e in seen if e.seq <= forked_after or not f"{e.branch}.".startswith(f"{branch}.")]
    summaries = [event for event in seen if event.actions.summarizes_through]
    if not summaries:
        return seen
    through = summaries[-1].actions.summarizes_through or 0
    return [summaries[-1], *(e for e in seen if e.seq > through and not e.actions.summarizes_through)]


def history_digest(messages: Sequence[Message]) -> str:
    return digest("".join([message.digest for message in messages]))


def _render(event: Event, agent: str, asked: Event | None, language: str) -> Message | None:
    if event.finish_reason == "paused":  # that reply is asked for again on resume
        return None
    if event.actions.summarizes_through:
        return _user_text(texts.SUMMARY(language, text=event.text))
    if event.author == USER:
        parts = tuple(_from_user(event, language))
        return Message("user", parts) if parts else None
    if event.author != agent:
        context = "\n".join(_as_context(event, language))
        return _user_text(context) if context else None
    if responses := event.function_responses:
        return _results(asked, responses, language) if asked else None
    if not (calls := event.function_calls) and not event.text.strip():
        return None
    said = [part for part in event.content if isinstance(part, Thought | Text)]
    return Message("assistant", (*said, *calls))


def _from_user(event: Event, language: str) -> Iterator[Part]:
    if text := event.text:
        yield Text(texts.FROM_OPERATOR(language, text=text) if event.operator else text)
    for file in event.content:
        if isinstance(file, File):
            yield Text(texts.ATTACHED(language, name=file.name, mime_type=file.mime_type))
            if file.mime_type.startswith("image/"):
                yield file
            elif file.excerpt:
                yield Text(file.excerpt)
            elif file.data and file.mime_type.startswith("text/"):
                yield Text(clean_text(file.data.decode(errors="replace")))


def _as_context(event: Event, language: str) -> Iterator[str]:
    if event.text.strip():
        yield texts.SAID(language, author=event.author, text=event.text)
    for call in event.function_calls:
        yield texts.CALLED(language, author=event.author, tool=call.name, args=to_json(call.args))
    for response in event.function_responses:
        yield texts.RECEIVED(language, author=event.author, tool=response.name, text=response.text)


def _results(asked: Event, responses: list[FunctionResponse], language: str) -> Message:
    by_id = {response.id: response for response in responses}
    return Message("tool", tuple(by_id.get(c.id) or _lost(c, language) for c in asked.function_calls))


def _lost(call: FunctionCall, language: str) -> FunctionResponse:
    cause = texts.INTERRUPTED(language, cause=texts.NO_RESULT(language))
    return FunctionResponse(call.id, call.name, {"error": cause}, "unknown")


def _user_text(text: str) -> Message:
    return Message("user", (Text(text),))
