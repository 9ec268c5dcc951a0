"""Interrupting and resuming at any point gives the same tool runs and final state as running straight."""

import random

import pytest

from runtime import CancelHandle
from tests.runtime.harness import Chat, WatchedStore, check_log, results
from tests.runtime.trees import World, answer_to, random_tree, what_was_said
from tests.runtime.workflows import random_workflow

SEEDS = range(24)
OPTIONS = {"max_model_calls": 10_000, "streaming": True}


async def outcome(chat, world):
    session = await chat.session()
    check_log(session.events)
    assert {event.error.kind for event in session.events if event.error} <= {"provider"}
    assert (await chat.status(), session.calls) == ("finished", [])
    return world.writes, world.reads, session.state, what_was_said(session.events)


async def run_in_pieces(seed, tree, *, asks=False, pause_chance=0, failure_chance=0):
    """Each piece runs in a new Runner. A wait gets answers to a random few of its interrupts."""
    chance, world, handle = random.Random(seed), World(asks=asks), CancelHandle()

    def maybe_pause():
        if chance.random() < pause_chance:
            handle.pause(chance.choice(["immediate", "immediate", "after_model", "after_tools"]))

    world.on_moment, world.model_fails = maybe_pause, lambda: chance.random() < failure_chance
    chat = Chat(tree(seed, world), session_store=WatchedStore(lambda step: world.moment()))
    await chat.send(cancel=handle, **OPTIONS)
    while (checkpoint := await chat.checkpoint()).status != "finished":
        answers = {id: answer_to(each) for id, each in checkpoint.interrupts.items() if chance.random() < 0.8}
        handle = CancelHandle()
        chat.restart()
        await chat.resume(answers, cancel=handle, **OPTIONS)
    return await outcome(chat, world), world.replies


@pytest.mark.parametrize("tree", [random_tree, random_workflow])
@pytest.mark.parametrize("seed", SEEDS)
async def test_waits_pauses_and_retries_change_nothing(seed, tree):
    straight, replies = await run_in_pieces(seed, tree)

    assert await run_in_pieces(seed, tree, asks=True) == (straight, replies)
    assert (await run_in_pieces(seed, tree, pause_chance=0.15))[0] == straight
    assert (await run_in_pieces(seed, tree, asks=True, pause_chance=0.08, failure_chance=0.15))[0] == straight


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_stop_at_any_point_gives_every_call_a_true_result(seed):
    chance, world = random.Random(seed), World(asks=False)
    chat = Chat(random_tree(seed, world), session_store=WatchedStore(lambda step: world.moment()))
    for _ in range(5):
        handle, mode = CancelHandle(), chance.choice(["immediate", "immediate", "after_model", "after_tools"])
        world.on_moment = lambda handle=handle, mode=mode: chance.random() < 0.1 and handle.cancel(mode)
        await chat.send(cancel=handle, **OPTIONS)
    if (checkpoint := await chat.checkpoint()).status == "waiting":  # a tool left unknown needs approval
        await chat.runner.discard(checkpoint.id)

    check_log(log := await chat.log())
    assert {event.error.kind for event in log if event.error} <= {"cancelled"}
    for result in results(log):
        if result.name in ("write", "gated", "ask", "conclude") and result.status != "unknown":
            assert world.written_keys.count(result.id) == (result.status == "ok")
