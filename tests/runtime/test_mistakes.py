"""Mistakes that are easy to make with ADK or Eino are impossible here, or loud."""

import asyncio
import gc
import threading
from dataclasses import dataclass
from datetime import timedelta

import pytest

from runtime import AgentTool, LlmAgent, Plugin, Runner, SequentialAgent, ToolContext
from runtime.errors import ConfigError, ResumeError, UnsavableState
from runtime.models.scripted import ScriptedModel, call
from runtime.options import RunOptions
from tests.runtime.harness import (
    Chat,
    Latch,
    WatchedStore,
    check_log,
    counted,
    custom,
    llm,
    read,
    results,
    texts,
)


async def assert_stopped_cleanly(chat):
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert (await chat.log())[-1].error.kind == "cancelled"
    check_log(await chat.log())
    assert texts(await chat.send("hello")) == ["Hi"]


async def test_a_stream_closed_half_way_leaves_no_task_and_runs_no_tool():
    chat = Chat(llm(call("pay"), "Hi", tools=[pay := counted()]))
    async with chat.run() as events:
        await anext(events)

    await assert_stopped_cleanly(chat)
    assert pay.runs == []


async def test_a_stream_dropped_half_way_stops_its_turn_with_a_warning(caplog):
    chat = Chat(llm(call("pay"), "Hi", tools=[pay := counted()]))
    async for _ in chat.run():
        break
    gc.collect(0)

    assert "left half-read" in caplog.text
    assert (texts(await chat.send("hello")), pay.runs) == (["Hi"], [])


@pytest.mark.parametrize("during", ["the first commit", "the model's reply"])
async def test_a_reader_that_is_cancelled_stops_its_turn(during):
    latch = Latch()
    if during == "the first commit":
        chat = Chat(llm("Hi"), session_store=WatchedStore(lambda step: latch.hold()))
    else:
        chat = Chat(llm(latch.reply("never said"), "Hi"))
    reader = chat.send_in_background()
    await latch.reached.wait()
    reader.cancel()
    if during == "the first commit":
        latch.open()
    with pytest.raises(asyncio.CancelledError):
        await reader

    await assert_stopped_cleanly(chat)


async def test_closing_a_runner_stops_its_turns():
    latch = Latch()
    chat = Chat(llm(latch.reply("never said"), "Hi"))
    reader = chat.send_in_background()
    await latch.reached.wait()
    await chat.runner.close()
    await reader
    await assert_stopped_cleanly(chat)


@pytest.mark.parametrize(
    ("error", "cause"), [(KeyError("x"), "'inner' raised KeyError: 'x'"), (SystemExit(2), "exit(2)")]
)
async def test_an_exception_inside_a_custom_agent_is_a_stored_error(error, cause):
    async def run(ctx):
        yield "Starting."
        raise error

    chat = Chat(SequentialAgent("steps", sub_agents=[custom("inner", run), llm("never said")]))
    events = await chat.send()

    assert (texts(events), events[-1].error.kind) == (["Starting."], "agent")
    assert cause in (await chat.log())[-1].error.message


async def test_a_resume_with_no_checkpoint_is_refused():
    with pytest.raises(ResumeError, match="has no checkpoint 'task-9'"):
        await read(Chat(llm()).runner.resume("task-9"))


@dataclass(slots=True)
class Job:
    name: str
    lock: object


@pytest.mark.parametrize(
    ("mistake", "field"),
    [
        (lambda ctx: ctx.save({"jobs": [threading.Lock()]}), "The state of agent 'bot'.jobs[0]"),
        (lambda ctx: ctx.save(Job("a", threading.Lock())), "The state of agent 'bot'.lock"),
        (lambda ctx: ctx.interrupt({"file": object()}), "The interrupt of agent 'bot'.file"),
        (lambda ctx: ctx.state.update(ratio=float("nan")), "state.ratio"),
        (lambda ctx: ctx.state.update(by_id={1: "a"}), "state.by_id"),
        (lambda ctx: ctx.values.update(tags={"a"}), "state.temp:tags"),
    ],
)
async def test_unsavable_state_fails_at_once_and_names_the_field(mistake, field):
    async def run(ctx):
        mistake(ctx)
        yield "never said"

    [event] = await Chat(custom("bot", run)).send()
    assert event.error.kind == "state"
    assert event.error.message.startswith(f"{field} cannot be saved")


async def test_a_tool_that_has_run_keeps_its_result_when_its_state_is_unsavable():
    def pay(ctx: ToolContext) -> str:
        ctx.state["receipts"].append(object())
        return "paid"

    [result] = results(await Chat(llm(call("pay"), "Done", tools=[pay])).send(state_delta={"receipts": []}))
    assert (result.status, result.response) == ("ok", "paid")
    assert "state.receipts[0] cannot be saved" in result.note


@pytest.mark.parametrize("option", ["state_delta", "values"])
def test_an_unsavable_option_is_refused_before_anything_changes(option):
    with pytest.raises(UnsavableState, match=f"{option}.lock"):
        Chat(llm()).run(**{option: {"lock": threading.Lock()}})


@pytest.mark.parametrize(
    "tree",
    [
        lambda: llm(sub_agents=[llm(name="twin"), llm(name="twin")]),
        lambda: llm(name="twin", sub_agents=[llm(sub_agents=[llm(name="twin")])]),
        lambda: llm(sub_agents=[llm(name="twin")], tools=[AgentTool(llm(name="twin"))]),
    ],
)
def test_two_agents_with_one_name_are_refused(tree):
    with pytest.raises(ConfigError, match="Two agents are named 'twin'"):
        Runner(app_name="app", agent=tree())


def test_an_agent_as_tool_needs_a_description():
    with pytest.raises(ConfigError, match="'helper' needs a description"):
        AgentTool(LlmAgent("helper"))


def test_an_agent_cannot_run_outside_a_runner():
    with pytest.raises(ConfigError, match="only be run by a Runner"):
        llm().run("Hello")


def not_async(ctx):
    yield "Hi"


async def yields_a_number(ctx):
    yield 7


async def runs_a_stranger(ctx):
    await ctx.run(llm(name="stranger"))


async def calls_run_itself(ctx):
    await llm(name="child").run(ctx)


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (not_async, "must be `async def`"),
        (yields_a_number, "an Event or a string"),
        (runs_a_stranger, "not in its sub_agents"),
        (calls_run_itself, "await ctx.run(agent)"),
    ],
)
async def test_a_custom_agent_written_wrongly_says_how(run, cause):
    [event] = await Chat(custom("bot", run)).send()
    assert cause in event.error.message


async def test_an_agent_with_no_model_says_so():
    [event] = await Chat(LlmAgent("bot")).send()
    assert "'bot' has no model" in event.error.message


@pytest.mark.parametrize(
    ("replies", "cause"), [(["Hi", "Unused"], "never asked.*Unused"), ([], "no reply left")]
)
async def test_a_script_that_does_not_fit_fails_the_test(replies, cause):
    with pytest.raises(AssertionError, match=cause), ScriptedModel(*replies) as model:
        await Chat(LlmAgent("bot"), model=model).send()


@pytest.mark.parametrize(
    "option",
    [{"timeout": "3"}, {"timeout": timedelta(1)}, {"cancel": asyncio.Event()}, {"options": object()}],
)
def test_an_option_of_the_wrong_type_is_refused_before_anything_changes(option):
    with pytest.raises(ConfigError, match=f"The option {next(iter(option))} is a"):
        Chat(llm()).run(**option)


async def test_an_option_that_is_none_has_its_default():
    nothing = dict.fromkeys(RunOptions.__optional_keys__)
    chat = Chat(llm(call("pay"), "Paid", tools=[counted(approval=True)]), plugins=None)
    await chat.send(**nothing)
    assert texts(await chat.resume({"bot": True}, **nothing)) == ["Paid"]


def test_a_model_is_an_object_and_not_a_name():
    with pytest.raises(ConfigError, match=r"Runner must be a Model, such as OpenAIModel\('gpt'\)"):
        Runner(app_name="app", agent=LlmAgent("bot"), model="gpt")


def test_the_names_of_adk_are_not_ignored():
    with pytest.raises(ConfigError, match="Name it before_tool"):
        type("Guard", (Plugin,), {"before_tool_callback": lambda *_: "No."})
    with pytest.raises(ConfigError, match="must annotate tool_context"):
        LlmAgent("bot", tools=[lambda tool_context: None])


async def test_sub_agents_are_not_gathered_by_hand():
    async def run(ctx):
        await asyncio.gather(*map(ctx.run, ctx.agent.sub_agents))

    pay = counted()
    children = [llm(call("pay"), name=name, tools=[pay]) for name in "ab"]
    events = await Chat(custom("both", run, sub_agents=children)).send()
    assert "Use ctx.run_parallel" in events[-1].error.message
    assert (pay.runs, asyncio.all_tasks()) == ([], {asyncio.current_task()})


@pytest.mark.parametrize("method", ["stop", "idle"])
async def test_a_turn_loop_does_not_wait_for_itself(method):
    with pytest.raises(ConfigError, match="cannot wait for its own TurnLoop"):
        async with Chat(llm("Hi")).loop(on_event=lambda event: getattr(loop, method)()) as loop:
            loop.push("Hello")
