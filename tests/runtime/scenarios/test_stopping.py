import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from runtime import Callbacks, CancelHandle, tool
from runtime.calls import LateResult
from tests.runtime.harness import Latch, counted, results, statuses
from tests.support.provider import call, calls
from tests.support.waiting import async_wait_until


async def stop_when(ready, chat, message):
    handle = CancelHandle()
    turn = chat.send_in_background(message, cancel=handle)
    await async_wait_until(ready)
    handle.cancel()
    return await turn


async def assert_noted_late(chat, result, late):
    key = (await chat.session()).key
    assert await async_wait_until(lambda: chat.store.late_result(key, result.id)) == LateResult("ok", late)
    assert statuses(await chat.log()) == ["ok", "unknown", "not_run"]


async def test_a_stop_with_sync_calls_finished_running_and_not_started(start):
    runs, release = [], threading.Event()

    def work(n: int) -> int:
        runs.append(n)
        if n == 2:
            release.wait(30)
        return n

    with ThreadPoolExecutor(max_workers=1) as one_thread:
        chat = start(work, tool_executor=one_thread)
        message = 'call work {"n": 1}; call work {"n": 2}; call work {"n": 3}'
        _, running, _ = results(await stop_when(lambda: 2 in runs, chat, message))
        release.set()
        await assert_noted_late(chat, running, 2)
    assert runs == [1, 2]


async def test_a_stop_with_async_calls_finished_running_and_not_started(start):
    latch, done, unstarted = Latch(), counted("done"), counted("unstarted")

    @tool
    async def stubborn() -> str:
        try:
            await latch.hold()
        except asyncio.CancelledError:
            await latch.hold()
        return "late"

    def hold_back(ctx, tool, args):
        return Latch().hold() if tool is unstarted else None

    chat = start(done, stubborn, unstarted, plugins=[Callbacks(before_tool=hold_back)])
    events = await stop_when(
        lambda: done.runs and latch.entered, chat, "call done; call stubborn; call unstarted"
    )
    latch.open()
    await assert_noted_late(chat, results(events)[1], "late")
    assert unstarted.runs == []


async def test_a_stop_closes_a_silent_models_connection_and_keeps_its_text(start, provider):
    chat, handle = start(), CancelHandle()
    async for event in chat.run("stall one two", cancel=handle):
        if event.text == " two":
            handle.cancel()

    await provider.until(lambda: provider.hang_ups)
    stopped = (await chat.log())[1]
    assert (stopped.text, stopped.finish_reason, stopped.usage.estimated) == ("one two", "stopped", True)


async def test_arguments_cut_off_mid_json(start, provider):
    chat = start(pay := counted())
    provider.script(calls(call("pay", '{"n": 10'), finish_reason="length"))
    events = await chat.send()

    assert (statuses(events), pay.runs) == (["not_run"], [])
    assert "cut off" in provider.requests[-1].results[0]
    assert (await chat.log())[1].function_calls[0].raw_args == '{"n": 10'
