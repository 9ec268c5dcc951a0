"""Freezes a turn of each app in `apps.py`, in the format of the `runtime` that is imported.

Run it once for each new format, into a new folder: `python -m tests.runtime.stored.freeze FOLDER`.
"""

import asyncio
import json
import sys
from pathlib import Path

from runtime import CancelHandle, Decision, Runner
from runtime.errors import ModelError

from .apps import NESTS, SITUATIONS, World, build

FIRST_ANSWERS = {
    "second_question": 4,
    "second_approval_after_edit": Decision(True, args={"amount": 50}),
    "agent_interrupt_answered_then_paused": "yes",
}


class Freezer(World):
    def __init__(self, situation, nest):
        super().__init__()
        self.situation, self.frozen, self.handle = situation, None, CancelHandle()
        self.runner = Runner(app_name="app", agent=build(self, situation, nest), auto_create_session=True)

    async def reach(self, point):
        if point == "clerk after 0":
            await asyncio.sleep(0.1)  # a parallel sibling finishes meanwhile
        match self.situation, point:
            case ("paused", "clerk after 1") | ("agent_interrupt_answered_then_paused", "sender after 0"):
                self.handle.pause()
                await asyncio.Event().wait()
            case "failed", "clerk after 1":
                raise ModelError("The provider is down.")
            case "crashed_in_write" | "crashed_in_read", "tool":
                self.frozen = await self.read_stores()

    async def freeze(self):
        async with self.runner as runner:
            answering = self.situation in FIRST_ANSWERS
            turn = runner.run("ann", "s1", "Go.", cancel=None if answering else self.handle)
            events = [event async for event in turn]
            if answering:
                targets = {events[-1].actions.interrupted[0].id: FIRST_ANSWERS[self.situation]}
                async for _ in runner.resume(turn.checkpoint_id, targets=targets, cancel=self.handle):
                    pass
            return self.frozen or await self.read_stores()

    async def read_stores(self):
        session = await self.runner.get_session("ann", "s1")
        checkpoint = await self.runner.checkpoint_store.load(session.checkpoint_id)
        return {
            "effects": list(self.effects),
            "state": session.state,
            "checkpoint": json.loads(checkpoint.to_json()),
            "calls": [json.loads(call.to_json()) for call in session.calls],
            "events": [json.loads(event.to_json()) for event in session.events],
        }


async def main(folder):
    folder.mkdir()
    for situation in SITUATIONS:
        turns = [{"nest": nest} | await Freezer(situation, nest).freeze() for nest in NESTS]
        lines = (json.dumps(turn, separators=(",", ":")) + "\n" for turn in turns)
        (folder / f"{situation}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
