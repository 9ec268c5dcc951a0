import asyncio

import pytest

from runtime import ToolContext, turn_loop
from runtime.cancel import Cancel
from runtime.errors import ConfigError, ModelError, ResumeError
from runtime.models.scripted import call
from tests.runtime.harness import Chat, Latch, check_log, counted, let_tasks_run, llm, prompt, statuses, texts


def errors(events):
    return [event.error.kind for event in events if event.error]


def gated_chat():
    pay = counted(approval=True)
    return Chat(llm(call("pay"), "First", "Second", tools=[pay])), pay


async def test_messages_queued_during_a_turn_start_the_next_one_together():
    latch, seen = Latch(), []
    chat = Chat(agent := llm(latch.reply("First"), "Second"))
    async with chat.loop(on_event=seen.append) as loop:
        loop.push("a")
        await latch.reached.wait()
        loop.push("b")
        loop.push("c")
        await let_tasks_run()
        assert len(agent.model.requests) == 1
        latch.open()

    assert texts(seen) == ["First", "Second"]
    assert [text for _, text in prompt(agent)] == ["a", "First", "b", "c"]


async def test_an_idle_preempt_is_a_push():
    chat = Chat(llm("First", "Second"))
    async with chat.loop() as loop:
        for message in "ab":
            loop.preempt(message)
            await loop.idle()
    assert (texts(await chat.log()), errors(await chat.log())) == (["a", "First", "b", "Second"], [])


async def test_a_preempt_never_cancels_a_later_turn():
    latch = Latch()
    chat = Chat(llm(latch.reply("First"), call("pay"), "Second", tools=[counted()]))
    async with chat.loop() as loop:
        loop.push("a")
        await latch.reached.wait()
        loop.preempt("b", "after_tools")  # the turn it saw ends before it reaches that point
        latch.open()
    assert (texts(await chat.log()), errors(await chat.log())) == (["a", "First", "b", "Second"], [])


@pytest.mark.parametrize(("effect", "status"), [("write", "ok"), ("read", "unknown")])
async def test_a_preempt_lets_only_a_running_write_finish(effect, status):
    latch = Latch()
    chat = Chat(llm(call("slow"), "Second", tools=[latch.tool(effect=effect)]))
    async with chat.loop() as loop:
        loop.push("a")
        await latch.reached.wait()
        loop.preempt("b")
        await let_tasks_run()
        latch.open()

    log = await chat.log()
    assert (statuses(log), errors(log), texts(log)) == ([status], ["cancelled"], ["a", "b", "Second"])


async def test_a_preempt_waits_only_so_long_for_a_write(monkeypatch):
    assert turn_loop.PREEMPT.grace == 10
    monkeypatch.setattr(turn_loop, "PREEMPT", Cancel("preempt", grace=0.01))
    latch = Latch()
    chat = Chat(llm(call("slow"), "Second", tools=[latch.tool()]))
    async with chat.loop() as loop:
        loop.push("a")
        await latch.reached.wait()
        loop.preempt("b")
    assert statuses(await chat.log()) == ["unknown"]


async def test_a_preempt_starts_no_new_tool():
    chat = Chat(llm(call("pay"), "Second", tools=[pay := counted()]))
    async with chat.loop(on_event=lambda event: event.function_calls and loop.preempt("b")) as loop:
        loop.push("a")
    assert (statuses(await chat.log()), pay.runs) == (["not_run"], [])


async def test_a_push_waits_behind_an_approval():
    chat, pay = gated_chat()
    async with chat.loop() as loop:
        loop.push("a")
        await loop.idle()
        loop.push("b")
        await loop.idle()
        assert texts(await chat.log()) == ["a"]
        await loop.answer("bot", True)
        with pytest.raises(ResumeError, match="answered already"):
            await loop.answer("bot", False)
    assert (texts(await chat.log()), pay.runs) == (["a", "First", "b", "Second"], [0])


@pytest.mark.parametrize(
    "end", [lambda loop: loop.preempt("b"), lambda loop: (loop.push("b"), loop.cancel())]
)
async def test_a_preempt_or_a_stop_withdraws_an_approval(end):
    chat, pay = gated_chat()
    async with chat.loop() as loop:
        loop.push("a")
        await loop.idle()
        [request] = loop.checkpoint.interrupts
        end(loop)
        await loop.idle()
        with pytest.raises(ResumeError, match="No open interrupt"):
            await loop.answer(request, True)

    log = await chat.log()
    assert (statuses(log), texts(log), pay.runs) == (["not_run"], ["a", "b", "First"], [])


async def test_an_answer_given_while_a_sibling_still_runs_is_kept():
    latch, asked, paid = Latch(), asyncio.Event(), asyncio.Event()

    async def pay(ctx: ToolContext) -> None:
        asked.set()
        ctx.require_approval()
        paid.set()

    chat = Chat(llm([call("slow"), call("pay")], "Done", tools=[latch.tool(), pay]))
    async with chat.loop() as loop:
        loop.push("a")
        await asked.wait()
        await let_tasks_run()
        await loop.answer("bot", True)
        latch.open()
    assert (paid.is_set(), statuses(await chat.log())) == (True, ["ok", "ok"])


@pytest.mark.parametrize(("lift", "said"), [("resume", ["a", "First", "b", "Second"]), ("cancel", ["a"])])
async def test_while_paused_messages_queue_and_a_stop_ends_the_turn(lift, said):
    latch = Latch()
    chat = Chat(llm(latch.reply("never said"), "First", "Second"))
    async with chat.loop() as loop:
        loop.push("a")
        await latch.reached.wait()
        loop.pause()
        loop.push("b")
        await loop.idle()
        assert await chat.status() == "paused"
        getattr(loop, lift)()
    assert (texts(await chat.log()), await chat.status()) == (said, "finished")


async def test_a_failed_turn_can_be_retried_and_holds_up_no_message():
    down = ModelError("Down.")
    chat = Chat(llm(call("pay"), down, "Paid", down, "Hi", tools=[pay := counted()]))
    async with chat.loop() as loop:
        for step in (lambda: loop.push("a"), loop.retry, lambda: loop.push("b"), lambda: loop.push("c")):
            step()
            await loop.idle()
        with pytest.raises(ResumeError, match="no failed turn"):
            loop.retry()
    assert (texts(await chat.log()), pay.runs) == (["a", "Paid", "b", "c", "Hi"], [0])


async def stopped_loop(when):
    """A loop stopped while its model is writing a call, with one more message queued."""
    latch, pay = Latch(), counted()
    chat = Chat(llm(latch.reply(call("pay")), "First", "Second", tools=[pay]))
    async with chat.loop() as loop:
        loop.push("a")
        await latch.reached.wait()
        loop.push("b")
        stopping = asyncio.create_task(loop.stop(when))
        await let_tasks_run()
        latch.open()
        return chat, pay, await stopping


@pytest.mark.parametrize(
    ("when", "status", "runs"),
    [
        ("after_turn", "finished", [0]),
        ("after_tools", "paused", [0]),
        ("after_model", "paused", []),
        ("immediate", "paused", []),
    ],
)
async def test_a_stopped_loop_keeps_its_checkpoint_and_its_messages(when, status, runs):
    chat, pay, left = await stopped_loop(when)
    assert (await chat.status(), pay.runs) == (status, runs)
    assert (left.checkpoint_id is None) == (status == "finished")
    assert [message.parts[0].text for message in left.messages] == ["b"]


@pytest.mark.parametrize(
    ("unfinished", "said", "runs"),
    [("resume", ["a", "First", "b", "Second"], [0]), ("discard", ["a", "b", "First"], [])],
)
async def test_a_new_loop_resumes_or_discards_as_declared(unfinished, said, runs):
    chat, pay, left = await stopped_loop("after_model")
    chat.restart()
    with pytest.raises(ConfigError, match="has an unfinished turn"):
        await chat.loop().drain()

    async with chat.loop(inbox=left.inbox, unfinished=unfinished):
        pass
    check_log(log := await chat.log())
    assert (texts(log), pay.runs) == (said, runs)


async def test_a_handover_lets_any_tool_finish_and_doubles_no_text():
    latch = Latch()
    chat = Chat(llm(call("slow"), "word " * 1000, "Whole", tools=[latch.tool(effect="read")]), streaming=True)
    first = chat.loop()
    first.push("a")
    working = asyncio.create_task(first.drain())
    await latch.reached.wait()
    first.hand_over(grace=30)
    await let_tasks_run()
    latch.open()
    await working

    second = chat.loop(unfinished="resume", on_event=lambda event: event.partial and second.hand_over(30))
    await second.drain()
    await chat.loop(unfinished="resume").drain()
    assert (texts(await chat.log()), latch.entered) == (["a", "Whole"], 1)


async def test_a_message_for_a_loop_that_has_stopped_is_refused():
    async with Chat(llm()).loop() as loop:
        pass
    with pytest.raises(ConfigError, match="has stopped"):
        loop.push("a")
