"""The Runner: sessions, input, the order of a run, and its options."""

import asyncio
from dataclasses import dataclass

import pytest

from runtime import Callbacks, File, LlmAgent, Runner, SequentialAgent, Text
from runtime.errors import ConfigError, ModelError, SessionBusy, SessionExists, SessionNotFound
from runtime.models.base import Message
from runtime.models.scripted import ScriptedModel, call
from runtime.stores.checkpoints import InMemoryCheckpointStore
from tests.runtime.harness import Chat, Latch, WatchedStore, counted, custom, llm, prompt, read, texts


def pipeline(*agents):
    return Chat(SequentialAgent("steps", sub_agents=agents))


async def test_an_unknown_session_is_an_error_that_names_it():
    runner = Runner(app_name="app", agent=llm("Hi"))
    with pytest.raises(SessionNotFound, match="'s9' of user 'ann' in app 'app'"):
        await read(runner.run("ann", "s9", "Hello"))

    await runner.create_session("ann", "s9")
    assert texts(await read(runner.run("ann", "s9", "Hello"))) == ["Hi"]
    with pytest.raises(SessionExists):
        await runner.create_session("ann", "s9")


async def test_a_session_is_an_app_a_user_and_an_id():
    chat = Chat(agent := llm("One", "Two", "Three"))
    await chat.send("ann's")
    await read(chat.runner.run("bob", "s1", "bob's"))
    other_app = Runner(app_name="other", agent=agent, session_store=chat.store, auto_create_session=True)
    await read(other_app.run("ann", "s1", "elsewhere"))

    assert [len(request.messages) for request in agent.model.requests] == [1, 1, 1]
    assert texts(await chat.log()) == ["ann's", "One"]


async def test_query_needs_no_session():
    runner = Runner(app_name="app", agent=LlmAgent("bot"), model=ScriptedModel("Hi"))
    assert texts(await read(runner.query("Hello"))) == ["Hi"]


@pytest.mark.parametrize(
    ("message", "history"),
    [
        ("a", [("user", "a")]),
        ([Text("a"), Text("b")], [("user", "ab")]),
        (["a", "b"], [("user", "a"), ("user", "b")]),
        (
            [Message("user", (Text("a"),)), Message("assistant", (Text("b"),)), "c"],
            [("user", "a"), ("assistant", "b"), ("user", "c")],
        ),
    ],
)
async def test_a_run_takes_text_parts_or_messages(message, history):
    await Chat(agent := llm("Hi")).send(message)
    assert prompt(agent) == history


@pytest.mark.parametrize("message", ["", [], 7])
def test_what_is_not_a_message_is_refused_at_once(message):
    with pytest.raises(ConfigError, match="message"):
        Chat(llm()).run(message)


async def test_nothing_happens_until_the_events_are_read():
    chat = Chat(agent := llm("Hi"))
    stream = chat.run()
    await asyncio.sleep(0)
    assert await chat.store.list("app", "ann") == []

    await stream.aclose()
    assert await read(stream) == agent.model.requests == []


async def test_the_order_of_a_run():
    order = []

    def note(name):
        return lambda *args: order.append(name)

    async def on_message(ctx, message):
        order.append(f"on_user_message, artifacts {await ctx.artifacts.list()}")

    async def on_step(step):
        order.extend(
            f"store {e.author} {e.actions.state_delta} {e.actions.artifact_delta}" for e in step.events
        )

    hooks = {name: note(name) for name in ("before_run", "on_event", "after_run")}
    plugin = Callbacks(on_user_message=on_message, **hooks)
    chat = Chat(llm("Hi"), session_store=WatchedStore(on_step), plugins=[plugin])
    async for event in chat.run(
        File("a.txt", data=b"a"), state_delta={"k": 1}, save_input_blobs_as_artifacts=True
    ):
        order.append(f"yield {event.author}")

    assert order == [
        "on_user_message, artifacts []",
        "store user {'k': 1} {'a.txt': 0}",
        "before_run",
        "on_event",
        "store bot {} {}",
        "yield bot",
        "after_run",
    ]


async def test_a_run_overrides_the_runners_default_for_streaming():
    chat = Chat(llm("a b", "a b"), streaming=True)
    assert len(await chat.send()) == 3
    assert len(await chat.send(streaming=False)) == 1


async def test_a_checkpoint_store_of_ones_own_is_used():
    chat = Chat(
        llm(call("pay"), "Paid", tools=[counted(approval=True)]), checkpoint_store=InMemoryCheckpointStore()
    )
    await chat.send(checkpoint_id="c")

    assert await chat.store.checkpoints.load("c") is None
    assert texts(await chat.resume({"bot": True})) == ["Paid"]


async def test_a_turn_makes_at_most_a_hundred_model_calls():
    model = ScriptedModel(otherwise=call("pay"))
    chat = Chat(LlmAgent("bot", model=model, tools=[counted()]))

    assert (await chat.send())[-1].error.kind == "limit"
    assert len(model.requests) == 100
    assert "limit of 2 " in (await chat.send(max_model_calls=2))[-1].error.message
    assert len(model.requests) == 102


async def test_a_failure_is_a_stored_event_and_a_retry_repeats_no_tool():
    pay = counted()
    chat = Chat(llm(call("pay"), ModelError("The provider is down."), "Paid", tools=[pay]))
    last = (await chat.send())[-1]

    assert (last.error.kind, last.error.message) == ("provider", "The provider is down.")
    assert not last.error.recoverable
    assert (await chat.log())[-1] == last
    assert texts(await chat.resume()) == ["Paid"]
    assert pay.runs == [0]


async def test_custom_options_go_by_type_to_the_agents_that_ask():
    @dataclass
    class Tone:
        name: str

    async def say_tone(ctx):
        yield f"{ctx.option(Tone).name} {ctx.option(int)}"

    chat = pipeline(custom("a", say_tone), llm("ignores it"), custom("b", say_tone))
    events = await chat.send(options=[Tone("dry")], for_agents={"b": {"options": [Tone("warm")]}})
    assert texts(events) == ["dry None", "ignores it", "warm None"]


async def test_options_can_be_designated_for_one_agent():
    async def report(ctx):
        yield f"{ctx.streaming} {ctx.language} {ctx.values['tier']}"

    own = {
        "streaming": True,
        "language": "zh",
        "values": {"tier": "gold"},
        "callbacks": Callbacks(after_agent=lambda ctx: f"bye {ctx.agent.name}"),
    }
    events = await pipeline(custom("a", report), custom("b", report)).send(
        values={"tier": "free"}, for_agents={"a": own}
    )
    assert texts(events) == ["True zh gold", "bye a", "False en free"]


@pytest.mark.parametrize(("own", "kind"), [({"max_model_calls": 0}, "limit"), ({"timeout": 0.01}, "timeout")])
async def test_limits_can_be_designated_for_one_agent(own, kind):
    events = await pipeline(llm("A", name="a"), llm(Latch().reply("B"), name="b")).send(for_agents={"b": own})
    assert (texts(events), events[-1].error.kind) == (["A"], kind)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"for_agents": {"nobody": {}}}, "'nobody', but the agents are: bot"),
        ({"for_agents": {"bot": {"checkpoint_id": "c"}}}, "not an option of one agent"),
        ({"stream": True}, "'stream' is not an option"),
        ({"language": "fr"}, "'fr'"),
        ({"callbacks": print}, "not a Plugin"),
    ],
)
def test_a_wrong_option_is_refused_at_once(options, cause):
    with pytest.raises(ConfigError, match=cause):
        Chat(llm()).run(**options)


async def test_a_session_runs_one_turn_at_a_time():
    latch = Latch()
    chat = Chat(llm(latch.reply("First")))
    first, at_once = chat.send_in_background("one"), chat.send_in_background("two")
    with pytest.raises(SessionBusy):
        await at_once
    await latch.reached.wait()
    with pytest.raises(SessionBusy, match="has a turn running"):
        await chat.send("three")
    chat.restart()
    with pytest.raises(SessionBusy, match="takeover=True"):
        await chat.send("four")

    latch.open()
    await first
    assert texts(await chat.log()) == ["one", "First"]


@pytest.mark.parametrize(
    ("replies", "commits"),
    [(["Hi"], 2), ([call("pay"), "Paid"], 5), ([[call("pay"), call("pay")], "Paid"], 7)],
)
async def test_a_turn_takes_few_commits(replies, commits):
    chat = Chat(llm(*replies, tools=[counted()]), session_store=WatchedStore())
    await chat.send(streaming=True)
    assert len(chat.store.steps) <= commits
