"""Holds the site's logs against what its users asked for and what its tools really did."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.chaos.people import Message
from runtime.events import USER, Event


@dataclass
class Transcript:
    """One session, from both sides."""

    name: str
    messages: list[Message]
    events: list[Event]
    streamed: list[int]
    stuck: bool


@dataclass
class Evidence:
    transcripts: list[Transcript]
    effects: Counter[str]  # by label
    approved: set[str]  # labels
    refusals: list[str]  # the strict provider's


def check(evidence: Evidence) -> dict[str, list[str]]:
    """Each kind of violation, with its cases."""
    sessions, effects = evidence.transcripts, evidence.effects
    return {
        "Messages lost": [case for each in sessions for case in _lost_messages(each)],
        "Effects repeated": [label for label, times in effects.items() if times > 1],
        "Unapproved runs": sorted(
            {label for label in effects if label.startswith("pay")} - evidence.approved
        ),
        "Gaps in a log": [
            each.name for each in sessions if _numbers(each) != list(range(1, len(each.events) + 1))
        ],
        "Stuck sessions": [each.name for each in sessions if each.stuck],
        "Untrue tool results": [case for each in sessions for case in _untrue_results(each, effects)],
        "Streams with a gap or a repeat": [each.name for each in sessions if each.streamed != _numbers(each)],
        "Requests the provider refused": evidence.refusals,
    }


def _numbers(session: Transcript) -> list[int]:
    return [event.seq for event in session.events]


def _lost_messages(session: Transcript) -> Iterator[str]:
    """Each is in the log once and in order. Its turn has the right answer, unless its sender ended it."""
    logged = [event for event in session.events if event.author == USER]
    if [event.text for event in logged] != [message.text for message in session.messages]:
        yield f"{session.name}: the log's messages are not the {len(session.messages)} that were accepted"
        return
    turns: dict[str, list[Message]] = defaultdict(list)
    for event, message in zip(logged, session.messages, strict=True):
        turns[event.invocation_id].append(message)
    for turn_id, messages in turns.items():
        replies = [e for e in session.events if e.invocation_id == turn_id and e.author != USER]
        cancelled = bool(replies and replies[-1].error and replies[-1].error.kind == "cancelled")
        if cancelled and any(message.interrupted for message in messages):
            continue
        if (said := [event.text for event in replies if event.text]) != [messages[-1].answer]:
            yield f"{session.name}: {messages[-1].text!r} was answered with {said}"


def _untrue_results(session: Transcript, effects: Counter[str]) -> Iterator[str]:
    """Each call has one result. "ok" means that it took effect, and "not_run" that it did not."""
    statuses = defaultdict(list)
    for event in session.events:
        for result in event.function_responses:
            statuses[result.id].append(result.status)
    for call in (call for event in session.events for call in event.function_calls):
        label, told = call.args["label"], statuses[call.id]
        denial = "not_run" if effects[label] else "ok"
        if len(told) != 1 or (call.name != "look" and told == [denial]):
            yield f"{label} took effect {effects[label]} times, and its results are {told}"
