"""What has a recorded outcome does not happen again, and a change that would hide one stops the turn."""

import pytest

from runtime import AgentTool, ParallelAgent, SequentialAgent
from runtime.errors import ModelError, ResumeError
from runtime.models.scripted import call
from runtime.stores.sessions import InMemorySessionStore
from tests.runtime.harness import Chat, Latch, check_log, counted, custom, llm, texts, waiting
from tests.support.waiting import async_wait_until


class Declined(Exception):
    def __init__(self, code, *, bank):
        super().__init__(f"{bank} says {code}")
        self.code = code


@pytest.mark.parametrize("error", [ModelError("The provider is down."), Declined(51, bank="Ours")])
async def test_a_failure_that_was_caught_is_the_same_failure_on_resume(error):
    pay, caught = counted(), []

    async def run(ctx):
        first, second = ctx.agent.sub_agents
        try:
            await ctx.run(first)
        except type(error) as failure:
            caught.append((str(failure), getattr(failure, "code", None)))
            await ctx.run(second)
        if not ctx.targeted:
            ctx.interrupt("Go on?")

    first = llm(error, call("pay", n=1), "A paid", name="a", tools=[pay])
    chat = Chat(
        custom("boss", run, sub_agents=[first, llm(call("pay", n=2), "B paid", name="b", tools=[pay])])
    )
    await chat.send()
    chat.restart()
    await chat.resume({"boss": "yes"})

    assert (pay.runs, await chat.status()) == ([2], "finished")
    assert caught == [(str(error), getattr(error, "code", None))] * 2


async def test_a_caught_failure_of_parallel_agents_does_not_continue_the_cancelled_ones():
    pay, latch = counted(), Latch()

    async def fail(ctx):
        await latch.reached.wait()
        raise ValueError("No.")

    async def run(ctx):
        with pytest.raises(ValueError, match="No"):
            await ctx.run_parallel(ctx.agent.sub_agents)
        if not ctx.targeted:
            ctx.interrupt("Go on?")

    slow = llm(latch.reply("Late"), call("pay"), "Paid", name="slow", tools=[pay])
    chat = Chat(custom("boss", run, sub_agents=[slow, custom("fail", fail)]))
    await chat.send()
    await chat.resume({"boss": "yes"})
    assert (pay.runs, len(slow.model.requests), await chat.status()) == ([], 1, "finished")


async def test_a_failure_that_ends_the_turn_is_tried_again():
    chat = Chat(SequentialAgent("steps", sub_agents=[llm("One", name="a"), llm(ModelError("Down."), "Two")]))
    assert (await chat.send())[-1].error.kind == "provider"
    assert texts(await chat.resume()) == ["Two"]


async def test_a_sub_agent_runs_any_number_of_times_and_each_run_once():
    pay = counted(approval=True)

    async def run(ctx):
        yield " ".join([await ctx.run(ctx.agent.sub_agents[0]) for _ in range(3)])

    replies = [reply for n in range(3) for reply in (call("pay", n=n), f"paid{n}")]
    chat = Chat(custom("boss", run, sub_agents=[llm(*replies, tools=[pay])]))
    events = await chat.send()
    while requests := waiting(events):
        chat.restart()
        events = await chat.resume({requests[0].id: True})
    assert (pay.runs, texts(events)[-1]) == ([0, 1, 2], "paid0 paid1 paid2")


async def test_the_checkpoint_does_not_grow_with_finished_work():
    async def sizes(steps):
        async def run(ctx):
            for _ in range(steps):
                await ctx.run(ctx.agent.sub_agents[0])
            ctx.interrupt()

        await (chat := Chat(custom("boss", run, sub_agents=[llm(*["Done"] * steps)]))).send()
        return len((await chat.checkpoint()).to_json())

    assert await sizes(90) == await sizes(30)


def pipeline(pay, shape):
    def payer(name):
        return llm(call("pay"), "Paid", name=name, tools=[pay])

    def steps(name, *agents):
        return SequentialAgent(name, sub_agents=agents)

    confirm = llm(call("confirm"), "Confirmed", name="confirm", tools=[counted("confirm", approval=True)])
    return {
        "original": steps("all", steps("first", payer("payer")), confirm),
        "renamed": steps("all", steps("first", payer("cashier")), confirm),
        "container renamed": steps("all", steps("opening", payer("payer")), confirm),
        "moved out": steps("all", steps("first", llm("Hi", name="hi")), payer("payer"), confirm),
        "wrapped": steps("outer", steps("all", steps("first", payer("payer")), confirm)),
    }[shape]


@pytest.mark.parametrize(
    ("shape", "named"),
    [("renamed", "cashier"), ("container renamed", "opening"), ("moved out", "hi"), ("wrapped", "outer")],
)
async def test_a_change_of_the_tree_that_hides_finished_work_stops_the_turn(shape, named):
    chat = Chat(pipeline(pay := counted(), "original"))
    [request] = waiting(await chat.send())
    chat.restart(pipeline(pay, shape))
    error = (await chat.resume({request.id: True}))[-1].error

    assert (pay.runs, error.kind) == ([0], "config")
    assert "is gone from its place" in error.message and repr(named) in error.message
    check_log(await chat.log())


async def test_a_change_of_the_tree_that_hides_nothing_goes_on():
    chat = Chat(pipeline(pay := counted(), "original"))
    [request] = waiting(await chat.send())
    steps = chat.runner.agent.sub_agents
    chat.restart(SequentialAgent("all", sub_agents=[*steps, llm("Bye", name="bye")]))
    assert (texts(await chat.resume({request.id: True})), pay.runs) == (["Confirmed", "Bye"], [0])


async def test_an_answer_applies_while_other_branches_run():
    pay, latch = counted(approval=True), Latch()
    clerk = llm(call("pay"), "Paid", name="clerk", tools=[pay])
    payer = llm(call("clerk", request="Pay."), "Done", name="payer", tools=[AgentTool(clerk)])
    slow = llm(call("slow"), "Slept", name="sleeper", tools=[latch.tool()])
    chat = Chat(ParallelAgent("both", sub_agents=[payer, slow]))
    async with chat.loop() as loop:
        loop.push("go")
        await latch.reached.wait()
        await async_wait_until(lambda: loop.checkpoint.interrupts)
        await loop.answer("clerk", True)
        await async_wait_until(lambda: pay.runs)
        latch.open()
    assert (sorted(texts(await chat.log())), pay.runs) == (["Done", "Paid", "Slept", "go"], [0])


async def test_a_store_that_drops_outcomes_is_refused_before_anything_repeats():
    class Forgetful(InMemorySessionStore):
        async def commit(self, step, checkpoints):
            step.operations = ()
            await super().commit(step, checkpoints)

    chat = Chat(pipeline(pay := counted(), "original"), session_store=Forgetful())
    [request] = waiting(await chat.send())
    with pytest.raises(ResumeError, match=r"Step\.operations"):
        await chat.resume({request.id: True})
    assert pay.runs == [0]
