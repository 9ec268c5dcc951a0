"""What a tool is given while it runs."""

import asyncio
import contextvars
import copy
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from runtime.calls import ToolCall
from runtime.checkpoint import Answer
from runtime.context import BaseContext, Context
from runtime.engine.flow import Interrupted, Unwind
from runtime.events import Actions
from runtime.interrupts import Approval, InterruptKind
from runtime.jsondata import require_json


class Asked(Unwind):
    """A tool's body wants a person. The gate opens the interrupt, since the body may be on a thread."""

    def __init__(self, kind: InterruptKind, slot: str, payload: Any, policy: Approval | None = None) -> None:
        self.kind, self.slot, self.payload, self.policy = kind, slot, payload, policy


class ToolContext(BaseContext):
    """Annotate a tool's parameter with this class to receive one. The model never sees that parameter."""

    def __init__(self, caller: Context, call: ToolCall) -> None:
        super().__init__(caller._turn, caller._place)
        self.call_id = call.id
        self.actions = Actions()
        self._caller = caller
        self._call = call
        self._asked = 0
        self._thread_job: Future[Any] | None = None

    @property
    def idempotency_key(self) -> str:
        """The same every time this call runs, and different for every other call."""
        return self.call_id

    def interrupt(self, question: Any) -> Any:
        """Ask the user. On resume the tool runs from its top and this returns the answer: ask, then act."""
        return copy.deepcopy(self._ask("question", question).data)

    def require_approval(self, note: Any = None, policy: Approval | None = None) -> None:
        """Return only if this call is approved. As with `interrupt`, the tool runs from its top again."""
        self._ask("approval", note, policy or Approval())

    def _ask(self, kind: InterruptKind, payload: Any, policy: Approval | None = None) -> Answer:
        self._asked += 1
        slot = f"{kind}:{self._asked}"
        if answer := self._answers.get(slot):
            return answer
        raise Asked(kind, slot, require_json(payload, f"The question of tool {self._call.tool!r}"), policy)

    @property
    def _answers(self) -> dict[str, Answer]:
        return self._turn.frame(self._call.address).answers

    def _wait_for(self, asked: Asked) -> Interrupted:
        call, policy = self._call, asked.policy
        self._turn.save_call(call)
        return self._turn.interrupt(
            call.address,
            asked.slot,
            kind=asked.kind,
            run_path=call.run_path,
            payload=asked.payload,
            call_id=call.id,
            tool=call.tool,
            args=copy.deepcopy(call.args),
            deciders=policy.deciders if policy else "user",
            allow_self=policy.allow_self if policy else True,
            expires_at=policy.deadline(time.time()) if policy else None,
        )

    def _take_actions(self) -> Actions:
        changes = Actions(state_delta=self.state.take_delta(), artifact_delta=self.artifacts.take_delta())
        actions, self.actions = replace(self.actions, interrupted=[]).merged(changes), Actions()
        return actions.cleaned()

    async def _on_thread(self, function: Callable[[], Any]) -> Any:
        def body() -> Any:
            self._turn.ensure_owner()  # again, since the job may have queued for a thread
            try:
                return function()
            except (StopIteration, SystemExit) as error:  # neither can cross into a coroutine
                raise RuntimeError(repr(error)) from error

        self._thread_job = self._turn.services.tool_executor.submit(contextvars.copy_context().run, body)
        return await asyncio.wrap_future(self._thread_job)
