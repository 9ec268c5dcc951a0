"""A call that fails may have taken effect, unless its tool says otherwise."""

import subprocess
import threading
import urllib.error

import aiohttp
import pytest

from runtime import Retry, Settlement, ToolContext, ToolError, tool
from runtime.errors import ConfigError, InvalidArguments
from runtime.models.scripted import call
from tests.runtime.harness import Chat, llm, results, statuses, texts, waiting
from tests.support.waiting import async_wait_until


@pytest.mark.parametrize(
    "error",
    [
        aiohttp.ServerDisconnectedError(),
        urllib.error.HTTPError("", 504, "Gateway Timeout", None, None),
        subprocess.TimeoutExpired("pay", 1),
        KeyError("receipt"),
        InvalidArguments("From a helper."),
        SystemExit(1),
    ],
)
async def test_a_write_that_raises_is_not_repeated_unasked(error, caplog):
    paid = []

    def pay() -> str:
        paid.append(1)
        raise error

    chat = Chat(llm(call("pay"), call("pay"), tools=[pay]))
    events = await chat.send()

    assert (statuses(events), waiting(events)[0].deciders, paid) == (["unknown"], "operators", [1])
    assert "raise error" in (await chat.session()).calls[0].traceback
    assert "raise error" in caplog.text and "raise runtime.ToolError" in caplog.text
    assert "raise error" not in results(events)[0].text


async def test_a_tool_error_means_that_nothing_happened():
    def pay(ctx: ToolContext) -> str:
        ctx.state["paid"] = True
        raise ToolError("The card was declined.")

    chat = Chat(llm(call("pay"), call("pay"), "Sorry", tools=[pay]))
    events = await chat.send()
    assert [(r.status, r.response) for r in results(events)] == [
        ("error", {"error": "The card was declined."})
    ] * 2
    assert await chat.state() == {}


def failing(*errors, **options):
    """A tool that raises these, one a run, and then succeeds. `keys` has the key of each run."""
    errors = list(errors)

    async def pay(ctx: ToolContext) -> str:
        made.keys.append(ctx.idempotency_key)
        ctx.state["runs"] = ctx.state.get("runs", 0) + 1
        if errors:
            raise errors.pop(0)
        return "paid"

    made = tool(pay, **options)
    made.keys = []
    return made


async def test_an_idempotent_call_is_tried_again_with_the_same_key():
    pay = failing(ConnectionError(), effect="idempotent")
    chat = Chat(llm(call("pay"), "Done", tools=[pay]))
    assert statuses(await chat.send()) == ["ok"]
    assert (len(pay.keys), len(set(pay.keys)), await chat.state()) == (2, 1, {"runs": 1})


@pytest.mark.parametrize(
    ("errors", "runs"), [([OSError()] * 9, 3), ([OSError(), ToolError("The service is down.")], 2)]
)
async def test_an_idempotent_call_that_keeps_failing_is_unknown_and_gets_no_new_key(errors, runs):
    pay = failing(*errors, effect="idempotent", retries=Retry(3, 0))
    events = await Chat(llm(call("pay"), call("pay"), tools=[pay])).send()
    assert (statuses(events), waiting(events)[0].kind) == (["unknown"], "approval")
    assert (len(pay.keys), len(set(pay.keys))) == (runs, 1)


async def test_a_read_is_tried_again_only_if_it_asks_and_a_write_cannot_ask():
    for retries, status in ((None, "error"), (Retry(2, 0), "ok")):
        look = failing(OSError(), effect="read", retries=retries)
        assert statuses(await Chat(llm(call("pay"), "Done", tools=[look])).send()) == [status]
    with pytest.raises(ConfigError, match="a retry could repeat its effect"):
        failing(retries=Retry())


@pytest.mark.parametrize(
    ("settlement", "state"),
    [
        (Settlement("happened"), {"runs": 1}),
        (Settlement("happened", state_delta={"runs": 5}), {"runs": 5}),
        (Settlement("did_not_happen"), {}),
    ],
)
async def test_a_write_that_happened_keeps_the_state_that_it_reported(settlement, state):
    chat = Chat(llm(call("pay"), "Hm.", tools=[failing(KeyError("receipt"))]))
    [result] = results(await chat.send())
    assert await chat.state() == {}

    await chat.store.settle((await chat.session()).key, result.id, settlement)
    assert await chat.state() == state


async def test_a_write_that_outlives_its_timeout_reports_its_state_late():
    release = threading.Event()

    @tool(timeout=0.01)
    def pay(ctx: ToolContext) -> str:
        release.wait(30)
        ctx.state.setdefault("receipts", []).append("late")
        return "paid"

    chat = Chat(llm(call("pay"), "Hm.", "Yes.", tools=[pay]))
    [result], key = results(await chat.send()), (await chat.session()).key
    assert texts(await chat.send(state_delta={"receipts": ["other"]})) == ["Yes."]
    release.set()
    await async_wait_until(lambda: chat.store.late_result(key, result.id))

    await chat.store.settle(key, result.id, Settlement("happened"))
    assert await chat.state() == {"receipts": ["other", "late"]}
