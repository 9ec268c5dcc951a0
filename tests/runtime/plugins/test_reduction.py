"""Scenario: an 8k window, a 2 MB result, and 40 medium results in one turn."""

import json

import pytest

from runtime import LlmAgent, OpenAIModel, tool
from runtime.engine.model_call import OVERFLOW_RETRIES
from runtime.models.scripted import ScriptedModel, call
from runtime.plugins.reduction import Reduction
from runtime.prompt.history import rebuild_history
from tests.runtime.harness import Chat, check_log, llm, results, texts
from tests.runtime.plugins.kit import after_every_crash, by_round, chat_with, files_of, use
from tests.support.provider import FakeProvider, http_error

WINDOW = 8000
HUGE = "HEAD " + "lorem ipsum " * 87_000 + "NEEDLE" + " dolor amet." * 87_000 + " TAIL"


@tool(effect="read")
async def dump() -> str:
    return HUGE


@tool(effect="read")
async def fetch(n: int) -> str:
    return f"result {n}: " + "x" * 2000


@pytest.fixture
def provider():
    with FakeProvider(window=WINDOW) as provider:
        yield provider


def chat_over(provider, window=WINDOW):
    model = OpenAIModel("fake", base_url=provider.base_url, api_key="", context_window=window)
    return Chat(LlmAgent("bot", model=model, tools=[dump, fetch]), plugins=[Reduction()])


def fetches(separator):
    return separator.join(f'call fetch {{"n": {n}}}' for n in range(40))


async def test_a_huge_result_becomes_an_artifact_with_head_tail_and_pointer(provider):
    chat = chat_over(provider)
    events = await chat.send("call dump")

    [name] = events[1].actions.artifact_delta
    assert len(HUGE) > 2_000_000
    assert (await files_of(chat).load(name)).text == HUGE
    [sent] = provider.requests[-1].results
    assert sent.startswith("HEAD")
    assert all(word in sent for word in ("TAIL", name, "read_artifact"))
    assert sum(len(event.to_json()) for event in await chat.log()) < 10_000

    [found] = results(await chat.send('call grep_artifacts {"text": "needle"}'))
    assert f"(offset {HUGE.index('NEEDLE') - 100})" in found.text
    arguments = json.dumps({"name": name, "offset": HUGE.index("NEEDLE")})
    [page] = results(await chat.send(f"call read_artifact {arguments}"))
    assert page.text.startswith("NEEDLE dolor")
    assert await files_of(chat).list() == [name]
    assert provider.refusals == []


async def test_forty_rounds_fit_before_each_call_and_old_results_give_way(provider):
    chat = chat_over(provider)
    events = await chat.send(f"call dump then {fetches(' then ')} then say Finished.")

    assert (texts(events), provider.refusals, len(provider.requests)) == (["Finished."], [], 42)
    sent = provider.requests[-1].results
    assert len(sent) == 41
    assert "left out" in sent[1]
    assert sent[-1] == await fetch(39)
    log = await chat.log()
    check_log(log)
    assert [result.text for result in results(log)[1:]] == [await fetch(n) for n in range(40)]
    assert all(rebuild_history(log, event.model_call)[1] for event in log if event.model_call)


async def test_forty_results_of_one_reply_fit(provider):
    events = await chat_over(provider).send(f"{fetches('; ')} then say Finished.")
    assert (texts(events), provider.refusals) == (["Finished."], [])
    assert [text.partition(":")[0] for text in provider.requests[-1].results] == [
        f"result {n}" for n in range(40)
    ]


async def test_an_unknown_window_is_learned_from_the_overflow(provider):
    events = await chat_over(provider, window=None).send(f"{fetches('; ')} then say Finished.")
    assert texts(events) == ["Finished."]
    assert 1 <= len(provider.refusals) <= OVERFLOW_RETRIES
    assert all("maximum context length" in refusal for refusal in provider.refusals)


async def test_overflows_are_retried_a_bounded_number_of_times(provider):
    provider.respond = http_error(400, "The prompt is too long.", code="context_length_exceeded")
    events = await chat_over(provider).send("hello")
    assert (events[-1].error.kind, len(provider.requests)) == ("provider", OVERFLOW_RETRIES + 1)


async def test_old_results_give_way_in_steps_long_before_the_window_is_full():
    agent = llm(*[call("fetch", n=n) for n in range(20)], "Done.", tools=[fetch])
    await Chat(agent, plugins=[Reduction(max_old_tokens=4000)]).send()

    sent = [[m.parts[0].text for m in r.messages if m.role == "tool"] for r in agent.model.requests]
    whole = [sum(len(text) > 2000 for text in request) for request in sent]
    assert [len(request) for request in sent] == list(range(21))
    assert max(whole) <= 8
    assert min(whole[8:]) >= 3
    assert len({count - kept for count, kept in enumerate(whole)}) <= 7


async def test_json_is_saved_as_json_and_some_results_stay_whole():
    async def rows() -> list[int]:
        return list(range(5000))

    tools = [rows, tool(rows, name="kept"), tool(rows, name="final", skip_summarization=True)]
    chat = chat_with(Reduction(keep_whole=["kept"]), tools=tools)
    await use(chat, "rows")
    assert (await use(chat, "kept")).response == (await use(chat, "final")).response == await rows()
    [name] = await files_of(chat).list()
    artifact = await files_of(chat).load(name)
    assert (artifact.mime_type, json.loads(artifact.text)) == ("application/json", await rows())


async def test_a_crash_anywhere_leaves_one_artifact_and_a_true_pointer():
    def build():
        model = ScriptedModel(otherwise=by_round(call("fetch", n=1), "Done."))
        return LlmAgent("bot", model=model, tools=[fetch], callbacks=Reduction(max_result_tokens=100))

    async for chat in after_every_crash(build):
        [name] = await files_of(chat).list()
        assert name in results(await chat.log())[0].text
        assert await files_of(chat).versions(name) == [0]
