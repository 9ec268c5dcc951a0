import asyncio
import threading
from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel

from runtime import OutcomeUnknown, Settlement, ToolContext, tool
from runtime.errors import ConfigError
from runtime.models.scripted import call
from tests.runtime.harness import Chat, Latch, WatchedStore, counted, llm, results, statuses, texts, waiting


class Guest(BaseModel):
    name: str


def book(guest: Guest, day: date, ctx: ToolContext, room: Literal["single", "double"] = "single") -> str:
    """Book a room.

    Args:
        day: The day of arrival.
    """
    return f"{guest.name} {day.year} {room} for {ctx.user_id}"


def test_the_schema_comes_from_type_hints_and_the_docstring():
    spec = tool(book).spec("en")
    assert (spec.name, spec.description, spec.parameters["required"]) == (
        "book",
        "Book a room.",
        ["guest", "day"],
    )
    assert spec.parameters["properties"] == {
        "guest": {"$ref": "#/$defs/Guest"},
        "day": {"type": "string", "format": "date", "description": "The day of arrival."},
        "room": {"type": "string", "enum": ["single", "double"], "default": "single"},
    }


async def test_a_tool_receives_the_types_that_it_declares():
    agent = llm(call("book", guest={"name": "Bo"}, day="2030-01-02"), "Booked", tools=[book])
    assert results(await Chat(agent).send())[0].response == "Bo 2030 single for ann"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tool(lambda *names: 1, name="f"), "only pass named arguments"),
        (lambda: tool(book, effect="safe"), "effect of tool 'book'"),
        (lambda: tool(book, name="a b"), "name is 1 to 64"),
        (lambda: tool(book, approval=lambda amount: True), "predicate of tool 'book' takes 'amount'"),
        (lambda: llm(tools=[book, tool(book)]), "Two tools"),
        (lambda: llm(tools=[llm(name="helper")]), "AgentTool"),
    ],
)
def test_a_tool_that_cannot_work_is_refused_when_declared(make, cause):
    with pytest.raises(ConfigError, match=cause):
        make()


async def test_calls_run_at_once_whether_sync_or_async():
    all_three = threading.Barrier(3, timeout=30)

    def blocking() -> None:
        all_three.wait()

    async def waits() -> None:
        await asyncio.to_thread(all_three.wait)

    agent = llm([call("blocking"), call("blocking"), call("waits")], "Done", tools=[blocking, waits])
    assert statuses(await Chat(agent).send()) == ["ok"] * 3


async def test_results_are_saved_as_they_arrive_and_logged_in_call_order():
    second_is_saved = asyncio.Event()

    async def write(value: str) -> str:
        if value == "first":
            await second_is_saved.wait()
        return value

    async def on_step(step):
        if any(row.result == "second" for row in step.calls):
            second_is_saved.set()

    agent = llm([call("write", value="first"), call("write", value="second")], "Done", tools=[write])
    chat = Chat(agent, session_store=WatchedStore(on_step))
    _, both, _ = await chat.send()

    assert [result.response for result in both.function_responses] == ["first", "second"]


@pytest.mark.parametrize(
    ("asked", "status", "cause"),
    [
        (call("divide", by=0), "error", "ZeroDivisionError: division by zero"),
        (call("divide", by="x"), "not_run", "by: Input should be a valid integer"),
        (call("divide", by=1, more=2), "not_run", "more: Extra inputs"),
        (call("divide"), "not_run", "by: Field required"),
        (call("multiply"), "not_run", "no tool named multiply. The tools are: divide."),
    ],
)
async def test_a_bad_call_goes_back_to_the_model_as_its_result(asked, status, cause):
    @tool(effect="read")
    def divide(by: int) -> float:
        return 1 / by

    events = await Chat(agent := llm(asked, "Sorry", tools=[divide])).send()
    assert (statuses(events), texts(events)) == ([status], ["Sorry"])
    assert cause in agent.model.requests[1].messages[-1].parts[0].text


@pytest.mark.parametrize(
    ("effect", "status"), [("read", "error"), ("idempotent", "unknown"), ("write", "unknown")]
)
async def test_a_tool_has_a_timeout(effect, status):
    events = await Chat(llm(call("slow"), "Sorry", tools=[Latch().tool(effect=effect, timeout=0.01)])).send()
    assert (statuses(events), texts(events)) == ([status], ["Sorry"])
    assert "within 0.01 seconds" in results(events)[0].text


@pytest.mark.parametrize("error", [OutcomeUnknown("No reply."), ConnectionResetError()])
async def test_after_an_unknown_outcome_that_tool_needs_approval_until_it_is_settled(error):
    runs = []

    def pay() -> str:
        runs.append(1)
        if len(runs) == 1:
            raise RuntimeError("The client failed.") from error
        return "paid"

    chat = Chat(llm(call("pay"), call("pay"), "Left it.", call("pay"), "Paid.", tools=[pay]))
    events = await chat.send()
    assert (statuses(events), waiting(events)[0].kind, len(runs)) == (["unknown"], "approval", 1)

    await chat.resume({"bot": False})
    await chat.store.settle((await chat.session()).key, results(events)[0].id, Settlement("did_not_happen"))
    assert statuses(await chat.send()) == ["ok"]


async def test_a_tool_that_cancels_itself_does_not_cancel_the_turn():
    async def quits() -> None:
        raise asyncio.CancelledError

    events = await Chat(llm(call("quits"), "Sorry", tools=[quits])).send()
    assert (statuses(events), texts(events)) == (["unknown"], ["Sorry"])
    assert "it was cancelled" in results(events)[0].text


async def test_the_context_gives_memory_and_a_key_for_each_call():
    async def recall(ctx: ToolContext) -> list:
        return [ctx.idempotency_key, *[memory.text for memory in await ctx.memory.search("tea")]]

    chat = Chat(llm([call("recall"), call("recall")], "Done", tools=[recall]))
    await chat.runner.memory_store.add("app", "ann", "Likes green tea")
    await chat.runner.memory_store.add("app", "bob", "Hates tea")
    (one_key, *found), (other_key, *_) = (result.response for result in results(await chat.send()))

    assert found == ["Likes green tea"]
    assert one_key != other_key


async def test_a_tool_that_asks_runs_from_its_top_and_gets_its_answers_in_order():
    tops = []

    def order(ctx: ToolContext) -> str:
        tops.append(ctx.idempotency_key)
        return f"{ctx.interrupt('Size?')} {ctx.interrupt('Colour?')}"

    chat = Chat(llm(call("order"), "Ordered", tools=[order]))
    [size] = waiting(await chat.send())
    assert (waiting(await chat.resume()), len(tops)) == ([size], 1)
    [colour] = waiting(await chat.resume({size.id: "large"}))
    events = await chat.resume({colour.id: "red"})

    assert [(each.kind, each.payload) for each in (size, colour)] == [
        ("question", "Size?"),
        ("question", "Colour?"),
    ]
    assert results(events)[0].response == "large red"
    assert tops == [tops[0]] * 3


async def test_skip_summarization_makes_the_result_the_final_answer():
    chat = Chat(llm(call("pay"), tools=[counted(skip_summarization=True)], output_key="answer"))
    _, last = await chat.send()

    assert (last.is_final_response(), last.turn_complete, last.answer) == (True, True, "pay 0 done")
    assert await chat.state() == {"answer": "pay 0 done"}


async def test_a_long_running_tool_waits_for_its_result_by_call_id():
    export = counted("export", long_running=True)
    chat = Chat(llm(call("export"), "Exported", tools=[export]))
    asked, waits = await chat.send()
    [call_id], [interrupt] = asked.long_running_ids, waits.actions.interrupted
    assert asked.is_final_response()
    assert (interrupt.kind, interrupt.payload) == ("result", "export 0 done")

    chat.restart()
    assert waiting(await chat.resume()) == [interrupt]
    events = await chat.resume({call_id: {"rows": 3}})
    assert (results(events)[0].response, texts(events), export.runs) == ({"rows": 3}, ["Exported"], [0])


async def test_only_the_results_that_skip_summarization_are_the_answer():
    tools = [counted("look"), counted("report", skip_summarization=True)]
    chat = Chat(llm([call("look"), call("report")], tools=tools, output_key="out"))
    assert (await chat.send())[-1].answer == (await chat.state())["out"] == "report 0 done"
