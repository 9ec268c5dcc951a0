import pytest

from runtime import Callbacks, LlmAgent, OpenAIModel, ParallelAgent, Text
from runtime.errors import ModelError
from runtime.models.base import Message, ModelResponse
from runtime.models.scripted import ScriptedModel, call
from runtime.plugins.summarization import Summarization
from runtime.prompt.history import rebuild_history
from tests.runtime.harness import Chat, check_log, counted, heard, llm, prompt, texts, waiting
from tests.runtime.plugins.kit import after_every_crash, by_round
from tests.support.provider import FakeProvider, default_reply


def long(label):
    return f"{label} " + "word " * 120  # about 200 tokens


def plugin(*summaries, **model_options):
    return Summarization(max_tokens=500, keep_tokens=250, model=ScriptedModel(*summaries, **model_options))


def summaries(events):
    return [event for event in events if event.actions.summarizes_through]


async def talk(chat, *labels):
    for label in labels:
        await chat.send(long(label))


def agreeable(name="bot", **options):
    return LlmAgent(name, model=ScriptedModel(otherwise="OK."), **options)


async def test_a_summary_stands_in_for_old_turns_and_the_log_keeps_them():
    agent, summarizer = agreeable(), plugin("First summary.", "Second summary.")
    chat = Chat(agent, plugins=[summarizer])
    await talk(chat, "one", "two")
    assert summarizer.model.requests == []

    await talk(chat, "three")
    assert [text for _, text in prompt(agent)] == [
        "Summary of the conversation so far:\nFirst summary.",
        *(long("two"), "OK.", long("three")),
    ]
    await talk(chat, "four")
    assert "First summary." in heard(summarizer)
    assert "one" not in heard(summarizer)
    assert [word in heard(agent) for word in ("Second", "First", "two", "three")] == [
        True,
        False,
        False,
        True,
    ]

    log = await chat.log()
    assert [event.text for event in log if event.author == "user"][:2] == [long("one"), long("two")]
    assert [event.usage.total_tokens > 0 for event in summaries(log)] == [True, True]
    assert all(rebuild_history(log, event.model_call)[1] for event in log if event.model_call)


@pytest.mark.parametrize("failure", [ModelError("Down."), " ", ModelResponse([Text("Cut")], "max_tokens")])
async def test_a_failed_summary_costs_nothing_and_is_tried_again_next_turn(failure):
    agent = llm("OK.", "OK.", call("pay"), "Paid.", "OK.", tools=[counted()])
    chat = Chat(agent, plugins=[plugin(failure, "Summary.")])
    await talk(chat, "one", "two", "three")
    assert (texts(await chat.log())[-1], summaries(await chat.log())) == ("Paid.", [])
    assert "one" in heard(agent)
    await talk(chat, "four")
    assert texts(summaries(await chat.log())) == ["Summary."]


async def test_a_resume_does_not_summarize_again():
    agent = llm("OK.", "OK.", call("pay"), "Paid.", tools=[counted(approval=True)])
    chat = Chat(agent, plugins=[summarizer := plugin(otherwise="Summary.")])
    await talk(chat, "one", "two")
    [approval] = waiting(await chat.send(long("three")))
    chat.restart()
    assert texts(await chat.resume({approval.id: True})) == ["Paid."]
    assert len(summarizer.model.requests) == 1
    assert [role for role, _ in prompt(agent)][-3:] == ["user", "assistant", "tool"]


async def test_a_crash_anywhere_leaves_one_summary():
    def build():
        model = ScriptedModel(otherwise=by_round("OK."))
        return LlmAgent("bot", model=model, callbacks=plugin("Summary."))

    async for chat in after_every_crash(build, long("three"), lambda chat: talk(chat, "one", "two")):
        assert texts(await chat.log())[-2:] == ["Summary.", "OK."]
        assert len(summaries(await chat.log())) == 1


async def test_what_an_earlier_plugin_redacts_reaches_neither_model():
    def redact(ctx, request):
        request.messages = [Message(m.role, (Text(m.text.replace("hush", "*")),)) for m in request.messages]

    agent, summarizer = agreeable(), plugin("Summary.")
    await talk(Chat(agent, plugins=[Callbacks(before_model=redact), summarizer]), "hush", "hush", "hush")
    assert "Summary." in heard(agent)
    assert "hush" not in heard(agent) + heard(summarizer)


async def test_a_history_longer_than_the_summarizers_window_is_read_in_passes():
    chat = Chat(agreeable())
    await talk(chat, *"abcdef")
    summarizer = plugin("S1", "S2", "S3", context_window=800)
    chat.restart(agent := agreeable(callbacks=summarizer))
    await talk(chat, "g")
    assert "S3" in heard(agent)
    assert "S2" in heard(summarizer)
    assert all(request.messages[0].tokens < 600 for request in summarizer.model.requests)


async def test_parallel_agents_each_get_a_summary_and_stay_apart():
    left, right = agreeable("left"), agreeable("right")
    chat = Chat(ParallelAgent("both", sub_agents=[left, right]), plugins=[plugin(otherwise="Summary.")])
    await talk(chat, "one", "two", "three")
    for agent in (left, right):
        assert "Summary." in prompt(agent)[0][1]
        assert prompt(agent)[-1] == ("user", long("three"))


async def test_a_long_session_with_tools_satisfies_a_strict_provider():
    with FakeProvider(window=2000) as provider:
        provider.respond = lambda request: "Summary." if request.instruction else default_reply(request)
        model = OpenAIModel("fake", base_url=provider.base_url, api_key="", context_window=2000)
        chat = Chat(LlmAgent("bot", model=model, tools=[counted()]), plugins=[Summarization()])
        for n in range(10):
            await chat.send(f'call pay {{"n": {n}}} then say {long("paid")}', streaming=True)
    log = await chat.log()
    check_log(log)
    assert provider.refusals == []
    assert not any(event.error for event in log)
    assert 2 <= len(summaries(log)) <= 5
