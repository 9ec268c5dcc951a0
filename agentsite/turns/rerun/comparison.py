"""Lines up what agents did in a recorded turn with what they did in its re-run."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from typing import Literal

from agentsite.turns.rerun.playback import written_arguments
from runtime.events import USER, Event
from runtime.jsondata import to_json


@dataclass(frozen=True, slots=True)
class ReplayItem:
    """One thing that an agent did."""

    kind: Literal["reply", "call", "error"]
    agent: str
    text: str  # the reply, the call's arguments, or the error's message
    name: str = ""  # of the tool, or of the kind of error
    status: str = ""  # of the call's result
    result: str = ""
    unrecorded: bool = False  # a call that the record lacks
    approval: str = ""  # who was asked to approve the call


@dataclass(frozen=True, slots=True)
class Pair:
    recorded: ReplayItem | None
    rerun: ReplayItem | None
    same: bool


@dataclass(frozen=True, slots=True)
class ComparedTurn:
    number: int
    message: str
    compared: bool = True  # False if the turn was taken over from the record
    pairs: list[Pair] = field(default_factory=list)
    tokens: int = 0  # that the re-run spent

    @property
    def first_difference(self) -> Pair | None:
        return next((pair for pair in self.pairs if not pair.same), None)


def compare(
    recorded: Sequence[ReplayItem], rerun: Sequence[ReplayItem], *, ignore_wording: bool
) -> list[Pair]:
    if ignore_wording:
        recorded, rerun = _without_asides(recorded), _without_asides(rerun)

    def likeness(item: ReplayItem) -> tuple[object, ...]:
        counts = item.kind == "call" or (item.kind == "reply" and not ignore_wording)
        return (
            item.kind,
            item.agent,
            item.name,
            item.text if counts else "",
            item.status,
            item.unrecorded,
            item.approval,
        )

    matcher = SequenceMatcher(None, [*map(likeness, recorded)], [*map(likeness, rerun)], autojunk=False)
    return [
        Pair(then, now, tag == "equal")
        for tag, then_start, then_end, now_start, now_end in matcher.get_opcodes()
        for then, now in zip_longest(recorded[then_start:then_end], rerun[now_start:now_end])
    ]


def items_of(
    events: Sequence[Event], approvals: Mapping[str, str], unrecorded: Collection[str] = ()
) -> list[ReplayItem]:
    """A turn's items in an order that does not depend on which of two parallel agents was quicker."""
    responses = {response.id: response for event in events for response in event.function_responses}
    inside: defaultdict[str | None, list[Event]] = defaultdict(list)
    for event in events:
        if event.author != USER and event.finish_reason != "paused" and not event.actions.summarizes_through:
            inside[event.parent_call_id].append(event)

    def walk(call_id: str | None) -> Iterator[ReplayItem]:
        for event in _by_branch(inside.pop(call_id, [])):
            output = "" if event.custom_output is None else to_json(event.custom_output)
            if text := event.text.strip() or output:
                yield ReplayItem("reply", event.author, text)
            for call in event.function_calls:
                response, arguments = responses.get(call.id), written_arguments(call)
                status, result = (response.status, response.text) if response else ("", "")
                yield ReplayItem(
                    "call",
                    event.author,
                    arguments,
                    call.name,
                    status,
                    result,
                    call.id in unrecorded,
                    approvals.get(call.id, ""),
                )
                yield from walk(call.id)

    items = list(walk(None))
    # Any earlier error was retried, or did not end the turn.
    last = next((event for event in reversed(events) if event.error or event.text), None)
    if last and last.error and not last.error.recoverable:
        items.append(ReplayItem("error", last.author, last.error.message, last.error.kind))
    return items


def _by_branch(events: list[Event]) -> Iterator[Event]:
    # An event that only marks a wait has no branch, and must not split its branches' stretch in two.
    telling = (event for event in events if event.content or event.custom_output is not None)
    for _, stretch in groupby(telling, lambda event: bool(event.branch)):
        yield from sorted(stretch, key=lambda event: event.branch)


def _without_asides(items: Sequence[ReplayItem]) -> list[ReplayItem]:
    """Whether an agent says "Let me look" before a call is wording too."""
    return [
        item
        for item, following in zip_longest(items, items[1:])
        if not (
            item.kind == "reply" and following and (following.kind, following.agent) == ("call", item.agent)
        )
    ]
