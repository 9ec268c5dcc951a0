"""Sequential, Loop and Parallel, and the signals that end them."""

import asyncio

import pytest

from runtime import AgentTool, LoopAgent, ParallelAgent, SequentialAgent
from runtime.errors import ModelError
from runtime.models.scripted import call
from runtime.tools.control import break_loop, escalate, exit_turn
from tests.runtime.harness import Chat, Latch, counted, custom, heard, llm, results, texts

SIGNALS = [break_loop, escalate, exit_turn]


def says(name):
    async def run(ctx):
        yield name

    return custom(name, run)


async def test_a_loop_runs_its_children_in_order_up_to_its_maximum():
    writer, critic = llm("Draft 1", "Draft 2", name="writer"), llm("Bad", "Better", name="critic")
    events = await Chat(LoopAgent("loop", sub_agents=[writer, critic], max_iterations=2)).send()

    assert texts(events) == ["Draft 1", "Bad", "Draft 2", "Better"]
    assert "[critic] said: Bad" in heard(writer)


async def test_a_loop_with_no_maximum_does_not_run_for_ever():
    async def nothing(ctx):
        pass

    [event] = await Chat(LoopAgent("loop", sub_agents=[custom("idle", nothing)])).send()
    assert event.error.kind == "limit"


@pytest.mark.parametrize(
    ("signal", "said"),
    [
        (call("break_loop"), ["after_inner", "after_inner", "after_outer"]),
        (call("escalate"), ["after_outer"]),
        (call("exit_turn", answer="Bye"), []),
    ],
)
async def test_how_far_each_signal_reaches(signal, said):
    steps = SequentialAgent("steps", sub_agents=[llm(signal, signal, tools=SIGNALS), says("skipped")])
    inner = LoopAgent("inner", sub_agents=[steps], max_iterations=5)
    outer = LoopAgent("outer", sub_agents=[inner, says("after_inner")], max_iterations=2)
    chat = Chat(SequentialAgent("root", sub_agents=[outer, says("after_outer")]))

    assert texts(await chat.send()) == said
    assert await chat.status() == "finished"


async def test_exit_goes_no_further_than_an_agent_as_tool():
    quitter = llm(call("exit_turn", answer="Enough"), name="quitter", tools=SIGNALS)
    helper = SequentialAgent("helper", "Helps.", sub_agents=[quitter, says("skipped")])
    events = await Chat(llm(call("helper", request="Try"), "It gave up.", tools=[AgentTool(helper)])).send()

    assert (results(events)[-1].response, texts(events)) == ("Enough", ["It gave up."])


async def test_parallel_children_run_at_once_blind_to_each_other_and_later_agents_see_all():
    fast_is_done = Latch()
    slow = llm(fast_is_done.reply(call("pay")), "From slow", name="slow", tools=[counted()])
    fast, judge = llm("From fast", name="fast"), llm("Verdict", name="judge")
    both = ParallelAgent("both", sub_agents=[slow, fast])
    branches = {}
    async for event in Chat(SequentialAgent("root", sub_agents=[says("intro"), both, judge])).run():
        branches[event.author] = event.branch
        if event.author == "fast":
            fast_is_done.open()

    assert branches == {"intro": "", "fast": "both.fast", "slow": "both.slow", "judge": ""}
    assert "intro" in heard(slow)
    assert "From fast" not in heard(slow)
    assert "From fast" in heard(judge)
    assert "From slow" in heard(judge)


async def test_parallel_children_see_each_others_earlier_rounds():
    a, b = llm("a1", "a2", name="a"), llm("b1", "b2", name="b")
    await Chat(
        LoopAgent("loop", sub_agents=[ParallelAgent("both", sub_agents=[a, b])], max_iterations=2)
    ).send()
    assert "[a] said: a1" in heard(b)
    assert "a2" not in heard(b)


async def test_parallel_streams_can_be_told_apart():
    both = ParallelAgent("both", sub_agents=[llm("a a a", name="a"), llm("b b b", name="b")])
    events = await Chat(both).send(streaming=True)
    for whole in (event for event in events if not event.partial):
        assert "".join(event.text for event in events if event.partial and event.id == whole.id) == whole.text
    assert sorted(texts(events)) == ["a a a", "b b b"]


async def test_one_childs_failure_cancels_its_siblings_and_a_retry_runs_only_what_is_left():
    latch = Latch()

    async def fail(request):
        await latch.reached.wait()
        await asyncio.wait_for(done.wait(), 30)
        return ModelError("Down.")

    done = asyncio.Event()
    children = [llm(fail, "A", name="a"), llm(latch.reply("never"), "B", name="b"), llm("C", name="c")]
    chat = Chat(ParallelAgent("all", sub_agents=children))
    async for event in chat.run():
        done.set()
        last = event

    assert (last.author, last.error.kind, latch.passed) == ("a", "provider", 0)
    assert sorted(texts(await chat.resume())) == ["A", "B"]
