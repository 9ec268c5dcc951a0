"""Unfinished turns that release 0.1.0 stored go on, and the imports that its docs gave still work."""

import importlib
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from runtime import Event, Runner, Settlement
from runtime.calls import ToolCall
from runtime.checkpoint import Checkpoint
from runtime.stores.sessions import InMemorySessionStore, Step
from tests.runtime.stored.apps import NESTS, SITUATIONS, World, build

STORED = Path(__file__).parent / "stored"

REFUNDED = "refund 20 EUR to Ann"
ASKED = ["pay drafter", "pay sender", "heard yes to drafter is done."]

# By situation: the stored status, the answer to each kind of interrupt, and all the effects of the clerk.
EXPECTED = {
    "approval": ("waiting", {"approval": True}, ["pay clerk", REFUNDED]),
    "second_question": ("waiting", {"question": "Friday"}, ["pay clerk", "book 4 on Friday"]),
    "second_approval_after_edit": ("waiting", {"approval": True}, ["pay clerk", "wire 50"]),
    "long_running": ("waiting", {"result": "42 rows"}, ["pay clerk", "export"]),
    "half_a_round": ("waiting", {"approval": True}, ["pay clerk", "pay courier", REFUNDED]),
    "agent_interrupt": ("waiting", {"question": "yes"}, ASKED),
    "agent_interrupt_answered_then_paused": ("paused", {}, ASKED),
    "paused": ("paused", {}, ["pay clerk", "ship"]),
    "failed": ("failed", {}, ["pay clerk", "ship"]),
    "crashed_in_write": (
        "running",
        {"unknown_outcome": Settlement("happened", "Sent.")},
        ["pay clerk", "ship"],
    ),
    "crashed_in_read": ("running", {}, ["pay clerk", "track", "track"]),
}

# By nest: how often the steps before and after the clerk pay in the whole turn, and the turn's last words.
AROUND = {
    "sequential": (1, 1, "after is done."),
    "parallel": (1, 1, "after is done."),
    "loop": (3, 3, "after is done."),
    "transfer": (1, 0, "clerk is done."),
    "agent_tool": (1, 1, "root is done."),
    "custom": (1, 1, "before is done. clerk is done. after is done."),
}

each_nest = pytest.mark.parametrize("nest", NESTS)


class StoredTurn:
    def __init__(self, situation, nest):
        lines = (STORED / "format-1" / f"{situation}.jsonl").read_text().splitlines()
        [self.frozen] = [turn for turn in map(json.loads, lines) if turn["nest"] == nest]
        self.checkpoint = Checkpoint.from_json(json.dumps(self.frozen["checkpoint"]))
        self.world, self.store = World(), InMemorySessionStore()
        self.world.effects += self.frozen["effects"]
        self.runner = Runner(
            app_name="app", agent=build(self.world, situation, nest), session_store=self.store
        )

    async def __aenter__(self):
        await self.store.create(self.checkpoint.session)
        step = Step(
            checkpoint=replace(self.checkpoint, revision=1),
            events=[Event.from_json(json.dumps(event)) for event in self.frozen["events"]],
            calls=[ToolCall.from_json(json.dumps(call)) for call in self.frozen["calls"]],
        )
        await self.store.commit(step, self.store.checkpoints)
        assert (await self.session()).state == self.frozen["state"]
        return self

    async def __aexit__(self, *exc_info):
        await self.runner.close()

    async def session(self):
        return await self.runner.get_session("ann", "s1")

    async def resume(self, targets=None, **options):
        return [event async for event in self.runner.resume(self.checkpoint.id, targets=targets, **options)]

    async def finish(self, answers):
        """Go on, with one answer for each kind of interrupt in `answers`. Returns the new events."""
        events, waiting = [], (await self.session()).events[-1].actions.interrupted
        if self.checkpoint.status != "waiting":
            events = await self.resume(takeover=self.checkpoint.status == "running")
            waiting = events[-1].actions.interrupted
        assert [interrupt.kind for interrupt in waiting] == list(answers)
        if waiting:
            events += await self.resume({interrupt.id: answers[interrupt.kind] for interrupt in waiting})
        return events

    async def check_log(self):
        log = (await self.session()).events
        assert [event.id for event in log[: len(self.frozen["events"])]] == [
            e["id"] for e in self.frozen["events"]
        ]
        calls = Counter(call.id for event in log for call in event.function_calls)
        assert calls == Counter(response.id for event in log for response in event.function_responses)
        assert set(calls.values()) == {1}
        assert (await self.store.checkpoints.load(self.checkpoint.id)).status == "finished"
        return log


@each_nest
@pytest.mark.parametrize("situation", SITUATIONS)
async def test_a_stored_turn_ends_and_repeats_nothing(situation, nest):
    status, answers, clerk_effects = EXPECTED[situation]
    before, after, last_words = AROUND[nest]
    async with StoredTurn(situation, nest) as turn:
        assert turn.checkpoint.status == status
        assert "pay before" in turn.world.effects

        events = await turn.finish(answers)

        effects = Counter(clerk_effects + ["pay before"] * before + ["pay after"] * after)
        assert Counter(turn.world.effects) == effects
        paid = {effect.removeprefix("pay "): n for effect, n in effects.items() if effect.startswith("pay ")}
        assert (await turn.session()).state == paid
        assert [event.error for event in events if event.error] == []
        assert [event.text for event in events if event.text][-1] == last_words

        log = await turn.check_log()
        assert {response.status for event in log for response in event.function_responses} == {"ok"}
        said = Counter(event.text for event in log)
        assert said["clerk is done."] == 1
        assert said["Starting."] == (nest == "custom")
        assert said["Drafting."] == situation.startswith("agent_interrupt")
        assert turn.world.model_calls.count("before") == (2 if nest == "loop" else 0)
        assert "drafter" not in turn.world.model_calls


@each_nest
async def test_a_stored_approval_can_be_denied(nest):
    async with StoredTurn("half_a_round", nest) as turn:
        events = await turn.finish({"approval": False})

        assert REFUNDED not in turn.world.effects
        assert turn.world.effects.count("pay courier") == (await turn.session()).state["courier"] == 1
        assert [response.status for response in events[0].function_responses] == ["ok", "not_run"]
        await turn.check_log()


@each_nest
async def test_a_stored_crashed_write_runs_again_when_an_operator_says_so(nest):
    async with StoredTurn("crashed_in_write", nest) as turn:
        await turn.finish({"unknown_outcome": Settlement("retry")})

        assert turn.world.effects.count("ship") == 2
        assert turn.world.effects.count("pay clerk") == 1
        await turn.check_log()


@each_nest
async def test_a_stored_turn_that_is_not_answered_waits_for_the_same_interrupt(nest):
    async with StoredTurn("approval", nest) as turn:
        events = await turn.resume()

        assert [each.id for each in events[-1].actions.interrupted] == list(
            turn.frozen["checkpoint"]["interrupts"]
        )
        assert turn.world.effects == turn.frozen["effects"]
        assert turn.world.model_calls == []


@each_nest
@pytest.mark.parametrize("situation", SITUATIONS)
async def test_a_stored_turn_can_be_discarded(situation, nest):
    async with StoredTurn(situation, nest) as turn:
        if turn.checkpoint.status == "running":
            await turn.resume(takeover=True)
        effects = list(turn.world.effects)
        if (await turn.store.checkpoints.load(turn.checkpoint.id)).status != "finished":
            await turn.runner.discard(turn.checkpoint.id)

        assert turn.world.effects == effects
        await turn.check_log()


@pytest.mark.parametrize("line", (STORED / "imports-0.1.0.txt").read_text().splitlines())
def test_a_documented_import_still_works(line):
    module, *names = line.split()
    assert [name for name in names if not hasattr(importlib.import_module(module), name)] == []
