"""A wait leaves the code through an exception. What `finally`, `except` and a timeout do with it."""

import asyncio
from decimal import Decimal

import pytest
from pydantic import BaseModel, ValidationError

from runtime import ToolFailed, tool, workflow
from runtime.models.scripted import call
from tests.runtime.harness import Chat, Latch, counted, custom, llm, waiting


class Declined(Exception):
    def __init__(self, short):
        super().__init__(f"{short} short")
        self.short = short


class Amount(BaseModel):
    cents: int


async def approve(chat, events):
    chat.restart()
    return await chat.resume({request.id: True for request in waiting(events)})


async def test_a_finally_block_takes_effect_after_the_wait_and_not_at_it():
    pay, book, unlock = counted(approval=True), counted("book"), counted("unlock")

    @workflow(tools=[pay, book, unlock])
    async def settle(ctx):
        try:
            await ctx.call(pay)
            await ctx.call(book)
        finally:
            ctx.state["released"] = ctx.state.get("released", 0) + 1
            await ctx.call(unlock)

    chat = Chat(settle)
    events = await chat.send()
    assert (unlock.runs, await chat.state()) == ([], {})
    await approve(chat, events)
    assert (pay.runs, book.runs, unlock.runs) == ([0], [0], [0])
    assert (await chat.status(), await chat.state()) == ("finished", {"released": 1})


async def test_a_timeout_around_a_call_stops_the_workflow_before_it_pays_again():
    latch = Latch()
    pay = latch.tool("pay")

    @workflow(tools=[pay])
    async def insist(ctx):
        for _ in range(3):
            attempt = asyncio.ensure_future(ctx.call(pay))
            await latch.reached.wait()
            attempt.cancel()  # as asyncio.wait_for does
            latch.open()
            await asyncio.wait([attempt])

    events = await Chat(insist).send()
    assert "cancelled the call of 'pay' and went on" in events[-1].error.message
    assert latch.entered == 1


async def test_a_sub_agent_that_timed_out_is_not_run_on_a_resume():
    first, second, latch = counted("first"), counted("second"), Latch()
    slow = llm(latch.reply(call("first")), call("first"), "done", name="slow", tools=[first])
    quick = llm(call("second"), "done", name="quick", tools=[second])

    async def run(ctx):
        try:
            async with asyncio.timeout(0.05):
                await ctx.run(slow)
        except TimeoutError:
            await ctx.run(quick)
        if not ctx.targeted:
            ctx.interrupt("Receipt?")
        yield "done"

    chat = Chat(custom("either", run, sub_agents=[slow, quick]))
    [question] = waiting(await chat.send())
    latch.open()
    await chat.resume({question.id: "yes"})
    assert (first.runs, second.runs, await chat.status()) == ([], [0], "finished")


def decline():
    raise Declined(Decimal("2.50"))


@pytest.mark.parametrize(
    ("failing", "kind", "read", "expected"),
    [
        (decline, Declined, lambda error: error.short, Decimal("2.50")),
        (lambda: Amount(cents="x"), ValidationError, lambda error: error.errors()[0]["loc"], ("cents",)),
    ],
)
async def test_a_caught_exception_is_the_same_on_a_replay(failing, kind, read, expected):
    seen, pay = [], counted(approval=True)

    @workflow(tools=[pay])
    async def recover(ctx):
        try:
            await ctx.record(failing)
        except kind as error:
            seen.append(read(error))
        await ctx.call(pay)

    chat = Chat(recover)
    await approve(chat, await chat.send())
    assert (seen, pay.runs) == ([expected, expected], [0])


async def test_a_tools_own_timeout_can_be_caught_and_is_replayed():
    runs, pay = [], counted(approval=True)

    @tool(effect="read", timeout=0.01)
    async def quote() -> int:
        runs.append(1)
        await asyncio.Event().wait()

    @workflow(tools=[quote, pay])
    async def buy(ctx):
        try:
            price = await ctx.call(quote)
        except ToolFailed:
            price = 50
        await ctx.call(pay, n=price)

    chat = Chat(buy)
    await approve(chat, await chat.send())
    assert (runs, pay.runs) == ([1], [50])


async def test_an_answer_is_not_given_to_a_question_that_a_deploy_changed():
    def version(question):
        @workflow
        async def dun(ctx):
            return ctx.interrupt(question)

        return dun

    chat = Chat(version("Send a reminder?"))
    [asked] = waiting(await chat.send())
    chat.restart(version("Write off the debt?"))
    message = (await chat.resume({asked.id: True}))[-1].error.message
    assert "Send a reminder?" in message and "Write off the debt?" in message
