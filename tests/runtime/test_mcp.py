import asyncio
import socket
import subprocess
import sys

import psutil
import pytest

from runtime import Approval, CancelHandle
from runtime.errors import ToolsUnavailable
from runtime.models.scripted import call
from runtime.tools.base import Toolset
from runtime.tools.mcp import McpToolset
from tests.runtime.harness import Chat, check_log, counted, llm, results, statuses, texts, waiting
from tests.runtime.mcp_fixtures import HttpShop, stdio_shop
from tests.support.waiting import async_wait_until


@pytest.fixture(scope="module")
def shared_shop():
    with HttpShop() as shop:
        yield shop


@pytest.fixture
def shop(shared_shop):
    if shared_shop.process.poll() is not None:
        shared_shop.start()
    shared_shop.ledger.write_text("")
    return shared_shop


def paid(ledger):
    return [int(line) for line in ledger.read_text().split()]


async def test_a_call_needs_approval_whatever_the_server_claims(shop):
    async with shop.toolset() as tools:
        chat = Chat(llm(call("pay", amount=5), "Done.", tools=[tools]))
        [approval] = waiting(await chat.send())
        assert (approval.kind, approval.args, paid(shop.ledger)) == ("approval", {"amount": 5}, [])
        assert {tool.effect for tool in await tools.tools()} == {"write"}

        events = await chat.resume({approval.id: True})

    assert [result.response for result in results(events)] == ["paid 5"]
    assert paid(shop.ledger) == [5]


async def test_the_host_chooses_names_approvals_and_effects(shop):
    options = {"tool_filter": ["pay", "process.id"], "effect": {"process.id": "read"}}
    async with shop.toolset(prefix="shop_", approval=["process.id"], **options) as tools:
        assert {tool.name: (tool.effect, tool.approval) for tool in await tools.tools()} == {
            "shop_pay": ("write", Approval()),
            "shop_process_id": ("read", None),
        }
        events = await Chat(llm(call("shop_process_id"), "Done.", tools=[tools])).send()
    assert results(events)[0].response == str(shop.process.pid)


async def test_a_policy_decides_by_the_arguments(shop):
    async with shop.toolset(
        approval=Approval(when=lambda args: args["amount"] > 9, group="finance")
    ) as tools:
        events = await Chat(llm([call("pay", amount=1), call("pay", amount=10)], tools=[tools])).send()
    assert [(each.args, each.deciders) for each in waiting(events)] == [({"amount": 10}, "group:finance")]
    assert paid(shop.ledger) == [1]


async def test_errors_bad_arguments_and_images(shop):
    async with shop.toolset(approval=False) as tools:
        chat = Chat(llm([call("refuse"), call("pay", amount="lots"), call("chart")], "Done.", tools=[tools]))
        events = await chat.send()
    refused, invalid, chart = results(events)
    assert statuses(events) == ["unknown", "not_run", "ok"]  # a server may fail after it has acted
    assert "The till is closed." in refused.text
    assert "amount" in invalid.text
    [name] = events[1].actions.artifact_delta
    assert name in chart.text
    assert (await chat.runner.artifact_store.load((await chat.session()).key, name)).data == b"\x89PNG\r\n"


async def test_a_file_that_cannot_be_saved_does_not_fail_a_call_that_ran(shop):
    async with shop.toolset(approval=False) as tools:
        events = await Chat(llm(call("chart"), "Done.", tools=[tools]), artifact_store=None).send()
    assert statuses(events) == ["ok"]
    assert "no artifact store" in results(events)[0].text


async def test_a_call_that_times_out_is_unknown(shop):
    async with shop.toolset(approval=False, timeout=0.05) as tools:
        events = await Chat(llm(call("pay_and_hang", amount=1), "Done.", tools=[tools])).send()
    assert statuses(events) == ["unknown"]


async def test_stopping_the_turn_that_connected_does_not_disturb_another(shop):
    before = asyncio.all_tasks()
    async with shop.toolset(approval=False) as tools:
        stopped = Chat(llm(call("pay_and_hang", amount=1), tools=[tools]))
        running = stopped.send_in_background(cancel=(handle := CancelHandle()))
        await async_wait_until(lambda: paid(shop.ledger))
        other = Chat(llm(call("pay", amount=2), "Done.", tools=[tools])).send_in_background()
        handle.cancel()
        await running
        assert statuses(await other) == ["ok"]
        assert statuses(await stopped.log()) == ["unknown"]
    await async_wait_until(lambda: asyncio.all_tasks() == before)


async def test_an_idle_connection_closes_and_the_list_stays_cached(shop):
    before, tools = asyncio.all_tasks(), shop.toolset(idle_timeout=0, cache_seconds=600)
    listed = await tools.tools()
    await async_wait_until(lambda: asyncio.all_tasks() == before)
    assert await tools.tools() is listed


async def test_wrong_credentials_are_named_and_the_url_is_not(shop):
    async with McpToolset.http(f"{shop.url}?key=hush", connect_timeout=90) as tools:
        with pytest.raises(ToolsUnavailable, match=r"refused the credentials \(HTTP 401\)") as raised:
            await tools.tools()
    assert "hush" not in str(raised.value)


async def test_an_http_server_that_dies_mid_call_stays_down_and_returns(shop):
    async with shop.toolset(approval=["pay_and_die"], cache_seconds=600) as tools:
        approved = Chat(llm(call("pay", amount=2), "Done.", tools=[tools]))
        [approval] = waiting(await approved.send())

        dying = Chat(llm(call("pay_and_die", amount=1), "Hm.", tools=[tools]))
        assert statuses(await dying.send()) == ["unknown"]
        await asyncio.to_thread(shop.process.wait)

        # A call that was never sent is a plain error.
        events = await Chat(llm(call("pay_and_die", amount=3), "Sorry.", tools=[tools])).send()
        assert statuses(events) == ["error"]
        assert f"The MCP server at 127.0.0.1:{shop.port} is unavailable" in results(events)[0].text

        async with shop.toolset() as unlisted:  # as in a new process
            events = await Chat(llm("Hello.", tools=[unlisted])).send()
            assert (events[0].error.kind, events[0].error.recoverable) == ("tools", True)
            assert texts(events) == ["Hello."]

            approved.restart(llm("Done.", tools=[unlisted]))
            events = await approved.resume({approval.id: True})
            assert (events[-1].error.kind, await approved.status()) == ("tools", "failed")

            await asyncio.to_thread(shop.start)
            assert statuses(await approved.resume()) == ["ok"]
            check_log(await approved.log())

        dying.restart(llm(call("process_id"), "Back.", tools=[tools]))
        [approval] = waiting(await dying.send())
        assert results(await dying.resume({approval.id: True}))[0].response == str(shop.process.pid)
    assert paid(shop.ledger) == [1, 2]


async def test_a_call_that_was_never_sent_keeps_its_approval(shop):
    async with shop.toolset(cache_seconds=600) as tools:
        chat = Chat(llm(call("pay", amount=2), "Done.", tools=[tools]))
        [approval] = waiting(await chat.send())
        await asyncio.to_thread(shop.stop)

        events = await chat.resume({approval.id: True})
        assert (events[-1].error.kind, results(events)) == ("tools", [])

        await asyncio.to_thread(shop.start)
        assert statuses(await chat.resume()) == ["ok"]
    assert paid(shop.ledger) == [2]


async def test_an_outage_keeps_decided_approvals_and_asks_again_for_the_rest():
    class Flaky(Toolset):
        down = False

        async def tools(self):
            if self.down:
                raise ToolsUnavailable("Down.")
            return [pay]

    pay, flaky = counted(approval=True), Flaky()
    chat = Chat(llm([call("pay", n=1), call("pay", n=2)], "Done.", tools=[flaky]))
    first, _ = waiting(await chat.send())
    flaky.down = True
    assert (await chat.resume({first.id: True}))[-1].error.kind == "tools"
    flaky.down = False
    [second] = waiting(await chat.resume())
    assert (second.args, pay.runs) == ({"n": 2}, [1])


async def test_a_stdio_server_is_kept_restarted_when_it_dies_and_ended_on_close(tmp_path):
    async def use(*calls):
        return results(await Chat(llm(list(calls), "Done.", tools=[tools])).send())

    async with stdio_shop(tmp_path / "ledger", approval=False) as tools:
        [first], [again] = await asyncio.gather(use(call("process_id")), use(call("process_id")))
        assert first.response == again.response

        [died] = await use(call("pay_and_die", amount=1))
        assert died.status == "unknown"

        payment, second = await use(call("pay", amount=2), call("process_id"))
        assert payment.status == "ok"
        assert second.response != first.response
    assert paid(tmp_path / "ledger") == [1, 2]
    assert not psutil.pid_exists(int(second.response))


@pytest.mark.parametrize(
    ("command", "args", "cause"),
    [("no-such-program", [], "No such file"), (sys.executable, ["-c", "pass"], "Connection closed")],
)
async def test_a_stdio_server_that_will_not_start(command, args, cause):
    async with McpToolset.stdio(command, args) as tools:
        with pytest.raises(ToolsUnavailable, match=cause):
            await tools.tools()


async def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"
        async with McpToolset.http(url, connect_timeout=0.2) as tools:
            with pytest.raises(ToolsUnavailable, match=r"did not answer within 0\.2 seconds"):
                await tools.tools()


def test_the_sdk_is_not_imported_until_a_server_is_used():
    code = (
        "import sys; from runtime.tools.mcp import *; McpToolset.stdio('x'); sys.exit('mcp' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
