"""Which approvals a call needs, and which of those that it was given still count."""

from typing import NoReturn

from runtime.calls import ToolCall
from runtime.engine import waits
from runtime.engine.journal import Journal
from runtime.interrupts import Approval
from runtime.prompt import texts
from runtime.tools.arguments import Arguments
from runtime.tools.base import Tool

OPERATORS = Approval()

_DECLARED = "approval"  # the slot of the tool's own policy
_AFTER_UNKNOWN = "after_unknown"


def standing(journal: Journal, call: ToolCall) -> list[waits.Answer]:
    """The decisions on a call, from its last edit on. An edit voids every approval before it."""
    answers = waits.answers_at(journal, call.address).values()
    decided = [answer for answer in answers if answer.interrupt.kind == "approval"]
    last_edit = max((n for n, answer in enumerate(decided) if answer.data["args"] is not None), default=0)
    return decided[last_edit:]


def require(journal: Journal, call: ToolCall, slot: str, policy: Approval, note: object) -> None:
    """Return if the approval that a tool's body asks for stands, and was given under the same policy."""
    for answer in standing(journal, call):
        asked = answer.interrupt
        same_people = asked.deciders == policy.deciders and (policy.allow_self or not asked.allow_self)
        if _slot_of(answer) == slot and same_people:
            return
    _ask(journal, call, slot, policy, note)


async def require_declared(journal: Journal, tool: Tool, call: ToolCall, language: str) -> None:
    """Return if the call has what its tool's policy asks for. It needs more after an unknown outcome."""
    decided = standing(journal, call)
    if call.attempts and not any(answer.data["args"] is not None for answer in decided):
        return  # it has passed this check with these arguments
    given = {_slot_of(answer): answer.interrupt.deciders for answer in decided}
    policy = None if _DECLARED in given else await tool.approval_for(Arguments(call.args, call.defaults))
    may_repeat = any(_may_repeat(call, other) for other in journal.calls.values() if other.unsettled)
    if policy and (policy.by == "user" or not (may_repeat or _AFTER_UNKNOWN in given)):
        _ask(journal, call, _DECLARED, policy, None)
    # The user cannot know whether this repeats that call, so their consent is not enough.
    if may_repeat and _AFTER_UNKNOWN not in given and given.get(_DECLARED, "user") == "user":
        declared = policy or tool.approval
        stricter = declared if declared and declared.by != "user" else OPERATORS
        _ask(journal, call, _AFTER_UNKNOWN, stricter, texts.AFTER_UNKNOWN(language))


def _may_repeat(call: ToolCall, unknown: ToolCall) -> bool:
    """A model may reword the arguments of a call that it repeats. Code, such as a map's items, does not."""
    same_args = (
        Arguments(call.args, call.defaults).given() == Arguments(unknown.args, unknown.defaults).given()
    )
    return (
        call.id != unknown.id
        and call.tool == unknown.tool
        and (same_args or not call.by_code or bool(unknown.edits))
    )


def _ask(journal: Journal, call: ToolCall, slot: str, policy: Approval, note: object) -> NoReturn:
    """An answer is recorded once, so a request that is made again gets a numbered slot."""
    asked = sum(_slot_of(answer) == slot for answer in waits.answers_at(journal, call.address).values())
    raise waits.AnswerNeeded("approval", f"{slot}#{asked}" if asked else slot, note, policy)


def _slot_of(answer: waits.Answer) -> str:
    return answer.interrupt.slot.partition("#")[0]
