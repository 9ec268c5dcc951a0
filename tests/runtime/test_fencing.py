"""What keeps a tool from running when the store knows better than the turn."""

import pytest

from runtime.calls import LateResult
from runtime.cancel import Cancel
from runtime.errors import InboxChanged
from runtime.inbox import Incoming, Stop
from runtime.models.scripted import call
from runtime.parts import Text
from runtime.stores.sessions import InMemorySessionStore
from tests.runtime.crashing import Crash, Tripwire
from tests.runtime.harness import Chat, WatchedStore, counted, llm, statuses


async def test_a_call_is_stored_as_started_before_it_runs():
    runs_when_started = []

    async def on_step(step):
        if step.starting:
            runs_when_started.append(list(pay.runs))

    pay = counted()
    await Chat(llm(call("pay"), "Paid", tools=[pay]), session_store=WatchedStore(on_step)).send()
    assert (runs_when_started, pay.runs) == ([[]], [0])


@pytest.mark.parametrize(
    ("news", "status", "runs"),
    [
        (lambda turn_id: Stop(turn_id=turn_id, cancel=Cancel()), "not_run", []),
        (lambda turn_id: Incoming(parts=(Text("b"),)), "ok", [0]),
    ],
    ids=["a stop", "a message"],
)
async def test_news_whose_nudge_was_lost_is_read_before_a_tool_starts(news, status, runs):
    class Guarding(InMemorySessionStore):
        refused = False

        async def commit(self, step, checkpoints):
            if step.guarded and not self.refused:
                self.refused = True
                loop.inbox.items.append(news(step.checkpoint.invocation_id))
                raise InboxChanged
            await super().commit(step, checkpoints)

    chat = Chat(llm(call("pay"), "Paid", "Hi", tools=[pay := counted()]), session_store=Guarding())
    async with chat.loop() as loop:
        loop.push("a")
    assert (statuses(await chat.log()), pay.runs) == ([status], runs)


async def test_a_process_that_has_lost_the_session_starts_no_tool_and_writes_nothing_more():
    class Lost(InMemorySessionStore):
        def ensure_owner(self):
            raise Crash

    chat = Chat(llm(call("pay"), tools=[pay := counted()]), session_store=Lost())
    with pytest.raises(Crash):
        await chat.send()
    assert (pay.runs, len(await chat.log()), await chat.status()) == ([], 2, "running")


async def test_a_row_lets_go_of_its_result_once_the_log_holds_it():
    chat = Chat(llm(call("pay"), "Paid", tools=[counted()]), session_store=WatchedStore())
    await chat.send()
    *_, row = (row for step in chat.store.steps for row in step.calls)
    assert (row.status, row.reported, row.result) == ("ok", True, None)


async def test_a_result_that_could_not_be_committed_is_noted_beside_its_call():
    chat = Chat(llm(call("pay"), tools=[counted()]))
    Tripwire(4, "before").arm(chat.store)
    with pytest.raises(Crash):
        await chat.send()
    await chat.runner.close()

    session = await chat.session()
    [row] = session.calls
    assert row.status == "started"
    assert await chat.store.late_result(session.key, row.id) == LateResult("ok", "pay 0 done")
