"""Checks an answer before anything is changed, so that a bad one leaves its interrupt open."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from runtime.checkpoint import Checkpoint
from runtime.engine.services import Services
from runtime.errors import ResumeError
from runtime.interrupts import Decision, Interrupt, Settlement
from runtime.jsondata import coerce_json, require_json, to_json
from runtime.tools.toolbox import gather_tools

_DECISION = TypeAdapter(Decision)
_SETTLEMENT = TypeAdapter(Settlement)
_WORDS = {"approve": True, "approved": True, "deny": False, "denied": False}


def find_interrupt(checkpoint: Checkpoint, target: str) -> Interrupt:
    found = checkpoint.find(target)
    if len(found) == 1:
        return found[0]
    choices = ", ".join(f"{each.id} ({each.agent})" for each in found or checkpoint.interrupts.values())
    if found:
        raise ResumeError(f"Agent {target!r} waits for several answers. Target one by id: {choices}.")
    raise ResumeError(
        f"No open interrupt matches {target!r}; it may be answered already. Open: {choices or 'none'}."
    )


async def check_answer(services: Services, interrupt: Interrupt, data: Any) -> Any:
    """The answer in the form that is stored."""
    if interrupt.kind == "approval":
        return await _check_decision(services, interrupt, data)
    if interrupt.kind == "unknown_outcome":
        try:
            settlement = _SETTLEMENT.validate_python({"verdict": data} if isinstance(data, str) else data)
        except ValidationError:
            raise ResumeError(
                f'An unknown outcome is settled with "happened", "did_not_happen" or "retry", not {data!r}.'
            ) from None
        return replace(settlement, result=require_json(settlement.result, "The result"))
    return require_json(data, "The answer")


def _as_decision(data: Any) -> Decision:
    """Strict: nothing merely truthy may move money, and a misspelt edit must not be dropped."""
    if isinstance(data, str):
        data = _WORDS.get(data.strip().lower(), data)
    if isinstance(data, bool):
        return Decision(data)
    with suppress(ValidationError, TypeError):
        fields = coerce_json(data)
        _DECISION.validate_json(to_json(fields), strict=True)
        return Decision(**fields)
    raise ResumeError(f"An approval is answered with True, False or a Decision, not {data!r}.")


async def _check_decision(services: Services, interrupt: Interrupt, data: Any) -> Decision:
    decision = _as_decision(data)
    if not decision.approved or decision.args is None:
        return replace(decision, args=None)
    if interrupt.agent not in services.tree:
        raise ResumeError(f"The arguments cannot be checked: agent {interrupt.agent!r} is gone.")
    agent = services.tree[interrupt.agent]
    tools = await gather_tools(agent.tools, (*services.plugins, *agent.callbacks))
    if interrupt.tool not in tools:
        raise ResumeError(f"The arguments cannot be checked: tool {interrupt.tool!r} is gone.")
    args = tools[interrupt.tool].validate(decision.args)
    return replace(decision, args=None if args == interrupt.args else args)
