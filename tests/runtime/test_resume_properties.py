"""Interrupting and resuming at any point gives the same tool runs and final state as running straight."""

import random

import pytest

from runtime import CancelHandle
from tests.runtime.harness import Chat, WatchedStore, check_log
from tests.runtime.trees import World, answer_to, random_tree, what_was_said

SEEDS = range(30)
OPTIONS = {"max_model_calls": 10_000, "streaming": True}


async def outcome(chat, world):
    session = await chat.session()
    check_log(session.events)
    assert [event.error for event in session.events if event.error] == []
    assert (await chat.status(), session.calls) == ("finished", [])
    return world.writes, world.reads, session.state, what_was_said(session.events)


async def run_in_pieces(seed, *, asks, pause_chance):
    """Each piece runs in a new Runner. A wait gets answers to a random few of its interrupts."""
    chance, world, handle = random.Random(seed), World(asks=asks), CancelHandle()

    def maybe_pause():
        if chance.random() < pause_chance:
            handle.pause(chance.choice(["immediate", "immediate", "after_model", "after_tools"]))

    world.on_moment = maybe_pause
    chat = Chat(random_tree(seed, world), session_store=WatchedStore(lambda step: world.moment()))
    await chat.send(cancel=handle, **OPTIONS)
    while (checkpoint := await chat.checkpoint()).status in ("waiting", "paused"):
        answers = {id: answer_to(each) for id, each in checkpoint.interrupts.items() if chance.random() < 0.8}
        handle = CancelHandle()
        chat.restart()
        await chat.resume(answers, cancel=handle, **OPTIONS)
    return await outcome(chat, world), world.replies


@pytest.mark.parametrize("seed", SEEDS)
async def test_waits_and_pauses_change_nothing(seed):
    straight, replies = await run_in_pieces(seed, asks=False, pause_chance=0)

    assert await run_in_pieces(seed, asks=True, pause_chance=0) == (straight, replies)
    assert (await run_in_pieces(seed, asks=False, pause_chance=0.15))[0] == straight
    assert (await run_in_pieces(seed, asks=True, pause_chance=0.08))[0] == straight
