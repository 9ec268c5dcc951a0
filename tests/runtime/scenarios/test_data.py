import enum
import json
from datetime import datetime
from decimal import Decimal

import pytest

from runtime import Event, LlmAgent, ToolError, tool
from runtime.prompt.history import rebuild_history
from tests.runtime.harness import custom, results, statuses, texts
from tests.support.provider import GREETING, call, calls, say

DIRTY, CLEAN = "a\0b\ud83d", "a\ufffdb\ufffd"


class Colour(enum.StrEnum):
    RED = "red"


def family():
    parent = {"children": []}
    parent["children"] += [{"parent": parent}, {"parent": parent}]
    return parent


async def assert_storable(chat):
    def refuse(constant):
        raise AssertionError(f"JSON has no {constant}")

    for event in await chat.log():
        stored = json.loads(event.to_json(), parse_constant=refuse)
        assert b"\\u0000" not in json.dumps(stored, ensure_ascii=False).encode()


async def test_nul_and_half_an_emoji_wherever_text_enters(start, provider):
    runs = []

    def echo(text: str, fail: bool) -> str:
        runs.append(text)
        if fail:
            raise ToolError(DIRTY)
        return {DIRTY: DIRTY}

    chat = start(agent=LlmAgent("bot", instruction=DIRTY + "{k}", tools=[echo]))
    provider.script(
        calls(*(call("echo", {"text": DIRTY, "fail": fail}) for fail in (False, True))), say(DIRTY, ".")
    )
    events = await chat.send(DIRTY, state_delta={"k": DIRTY})

    assert runs == [CLEAN, CLEAN]
    assert [result.response for result in results(events)] == [
        {CLEAN: CLEAN},
        {"error": CLEAN},
    ]
    assert texts(await chat.log()) == [CLEAN, f"{CLEAN}."]
    assert "".join(event.text for event in events if event.partial) == f"{CLEAN}."
    assert provider.requests[0].instruction == CLEAN * 2
    await assert_storable(chat)


async def test_nul_and_half_an_emoji_from_a_custom_agent(start):
    async def run(ctx):
        if ctx.request == "hello":
            yield GREETING
            return
        yield Event.say(DIRTY, partial=True)
        yield Event.say(DIRTY, custom_output=DIRTY)
        raise ValueError(DIRTY)

    chat = start(agent=custom("bot", run))
    piece, whole, failure = await chat.send()
    assert piece.text == whole.text == whole.custom_output == failure.error.message[-4:] == CLEAN
    await assert_storable(chat)


async def test_an_emoji_split_across_pieces_is_whole_again(start, provider):
    provider.script(say("a\ud83d", "\ude00b"))
    assert texts(await start().send()) == ["a😀b"]


@pytest.mark.parametrize(
    ("make", "stored"),
    [
        (lambda: [float("nan"), float("-inf")], ["NaN", "-Infinity"]),
        (lambda: b"\xff\0", "/wA="),
        (lambda: Decimal("1.10"), "1.10"),
        (lambda: datetime(2030, 1, 2, 3, 4), "2030-01-02T03:04:00"),
        (lambda: {1: {Colour.RED}}, {"1": ["red"]}),
        (lambda: 10**5000, "1" + "0" * 5000),
        (family, {"children": [{"parent": "(nested too deeply)"}] * 2}),
    ],
    ids=["nan", "bytes", "decimal", "datetime", "set", "huge", "cycle"],
)
async def test_a_result_that_json_cannot_hold(start, make, stored):
    runs = []
    chat = start(tool(lambda: runs.append(1) or make(), name="fetch"))
    await chat.send("call fetch")

    [result] = results(await chat.log())
    assert (result.status, result.response, runs) == ("ok", stored, [1])
    await assert_storable(chat)


async def test_braces_in_an_instruction_and_a_value_that_looks_like_a_placeholder(start, provider):
    literals = r'Reply as {"a": {"b": []}}. Keep ${HOME}, \{name} and { A }.'
    chat = start(agent=LlmAgent("bot", instruction=literals + " Help {name}."))
    await chat.send(state_delta={"name": "{secret}", "secret": "hidden"})
    assert provider.requests[0].instruction == literals + " Help {secret}."


def fetch(size: int) -> str:
    return "x" * size


async def test_huge_and_many_results_fit_a_small_window_and_stay_whole_in_the_log(start, provider):
    provider.window = 8000
    chat = start(fetch, context_window=8000)
    provider.script(*(calls(call("fetch", {"size": size})) for size in [2_000_000] + [3000] * 40), "Done")
    events = await chat.send()

    assert (statuses(events), texts(events)) == (["ok"] * 41, ["Done"])
    assert provider.requests[-1].results[-1] == "x" * 3000
    log = await chat.log()
    assert len(results(log)[0].response) == 2_000_000
    assert rebuild_history(log, log[-1].model_call)[1]


async def test_an_overflow_shrinks_the_history_and_retries_a_bounded_number_of_times(start, provider):
    chat = start(fetch)
    provider.window = 2000
    assert texts(await chat.send('call fetch {"size": 100000} then say Done')) == ["Done"]
    assert len(provider.refusals) == 1

    provider.window = 1
    assert (await chat.send())[-1].error.kind == "provider"
    assert len(provider.refusals) == 1 + 4
    provider.reset()
