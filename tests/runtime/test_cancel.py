import pytest

from runtime import AgentTool, Callbacks, CancelHandle, Event, ParallelAgent, SequentialAgent
from runtime.errors import ConfigError
from runtime.models.scripted import call
from tests.runtime.harness import (
    Chat,
    Latch,
    check_log,
    counted,
    custom,
    heard,
    let_tasks_run,
    llm,
    results,
    statuses,
    texts,
    waiting,
)


async def brake_at(latch, chat, brake, *, then_open=True):
    """Start a turn, apply `brake` to its handle once it reaches the latch, and give its events."""
    handle = CancelHandle()
    turn = chat.send_in_background(cancel=handle)
    await latch.reached.wait()
    brake(handle)
    await let_tasks_run()
    if then_open:
        latch.open()
    return await turn


def nested(agent):
    steps = SequentialAgent("steps", "Helps.", sub_agents=[ParallelAgent("all", sub_agents=[agent])])
    return llm(call("steps", request="Go"), name="boss", tools=[AgentTool(steps)])


@pytest.mark.parametrize("wrap", [lambda agent: agent, nested], ids=["root", "nested"])
@pytest.mark.parametrize(
    ("mode", "outcomes", "runs"),
    [("immediate", [], []), ("after_model", ["not_run"], []), ("after_tools", ["ok"], [0])],
)
async def test_each_mode_stops_at_its_own_point(wrap, mode, outcomes, runs):
    latch, pay = Latch(), counted()
    chat = Chat(wrap(llm(latch.reply(call("pay")), "never said", tools=[pay])))
    events = await brake_at(latch, chat, lambda handle: handle.cancel(mode))

    assert [result.status for result in results(events) if result.name == "pay"] == outcomes
    assert (pay.runs, texts(events), events[-1].error.kind) == (runs, [], "cancelled")
    check_log(await chat.log())


async def test_a_timeout_turns_a_safe_point_cancel_into_an_immediate_one():
    latch = Latch()
    chat = Chat(llm(call("slow"), tools=[latch.tool()]))
    events = await brake_at(
        latch, chat, lambda handle: handle.cancel("after_tools", timeout=0.01), then_open=False
    )

    assert (statuses(events), events[-1].error.kind) == (["unknown"], "cancelled")
    assert "Interrupted, may have taken effect" in results(events)[0].text


async def test_a_cancel_before_the_turn_keeps_the_message_and_runs_nothing():
    chat, handle = Chat(llm()), CancelHandle()
    handle.cancel()
    [event] = await chat.send("Hello", cancel=handle)
    assert (event.error.kind, texts(await chat.log())) == ("cancelled", ["Hello"])


def test_an_unknown_mode_is_refused():
    with pytest.raises(ConfigError, match="'later' is not a cancel mode"):
        CancelHandle().cancel("later")


async def test_text_already_streamed_is_stored_as_stopped():
    async def run(ctx):
        yield Event.say("one", partial=True)
        yield Event.say(" two", partial=True)
        await latch.hold()

    latch = Latch()
    chat = Chat(custom("bot", run), streaming=True)
    first, _, stopped, _ = await brake_at(latch, chat, CancelHandle.cancel)

    assert (stopped.id, stopped.text, stopped.finish_reason) == (first.id, "one two", "stopped")
    assert (await chat.log())[1] == stopped


async def test_a_paused_reply_is_asked_for_again_and_not_shown_to_the_model():
    agent, handle = llm("word " * 1000, "Afresh"), CancelHandle()
    chat = Chat(agent, streaming=True)
    async for _ in chat.run(cancel=handle):
        handle.pause()

    assert ((await chat.log())[-1].finish_reason, await chat.status()) == ("paused", "paused")
    assert texts(await chat.resume()) == ["Afresh"]
    assert "word" not in heard(agent)


@pytest.mark.parametrize(("effect", "entered"), [("write", 1), ("read", 2)])
async def test_a_pause_lets_a_write_finish_and_runs_a_read_again(effect, entered):
    latch = Latch()
    chat = Chat(llm(call("slow"), "Done", tools=[latch.tool(effect=effect)]))
    await brake_at(latch, chat, CancelHandle.pause)
    chat.restart()
    events = await chat.resume()

    assert (statuses(events), texts(events)) == (["ok"], ["Done"])
    assert (latch.entered, latch.passed) == (entered, 1)


async def paused_in_a_write(*, plugins=(), **tool_options):
    latch = Latch()
    chat = Chat(llm(call("slow"), "Summary", tools=[latch.tool(**tool_options)]), plugins=plugins)
    await brake_at(latch, chat, CancelHandle.pause)
    return await chat.resume()


async def test_a_write_that_finishes_during_a_pause_still_passes_the_after_tool_hooks():
    events = await paused_in_a_write(plugins=[Callbacks(after_tool=lambda *args: "[redacted]")])
    assert results(events)[0].response == "[redacted]"


async def test_a_write_that_finishes_during_a_pause_is_still_the_final_answer():
    assert (await paused_in_a_write(skip_summarization=True))[-1].answer == "slow done"


async def test_a_long_running_write_that_finishes_during_a_pause_still_waits_for_its_result():
    [interrupt] = waiting(await paused_in_a_write(long_running=True))
    assert (interrupt.kind, interrupt.payload) == ("result", "slow done")


@pytest.mark.parametrize(("hook_finishes", "told"), [(True, "[redacted]"), (False, "withheld")])
async def test_a_stop_during_an_after_tool_hook_stores_no_unchecked_result(hook_finishes, told):
    async def redact(*args):
        await latch.hold()
        return "[redacted]"

    latch = Latch()
    chat = Chat(llm(call("pay"), tools=[counted()]), plugins=[Callbacks(after_tool=redact)])
    [result] = results(await brake_at(latch, chat, CancelHandle.cancel, then_open=hook_finishes))
    assert result.status == "ok"
    assert told in result.text
