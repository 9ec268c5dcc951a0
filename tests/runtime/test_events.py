import pytest

from runtime import Actions, Error, Event, File, SequentialAgent, Text
from runtime.models.base import Model, ModelResponse, Piece, Restart, Usage
from runtime.models.scripted import call
from runtime.parts import FunctionResponse, Thought
from tests.runtime.harness import Chat, counted, custom, llm, texts

RESPONSE = FunctionResponse("c", "pay", "paid")


@pytest.mark.parametrize(
    ("event", "final"),
    [
        (Event.say("Hi"), True),
        (Event.say("Hi", partial=True), False),
        (Event(content=[Text("Let me see."), call("pay")]), False),
        (Event(content=[call("pay")], long_running_ids=("c",)), True),
        (Event(content=[RESPONSE]), False),
        (Event(content=[RESPONSE], actions=Actions(skip_summarization=True)), True),
        (Event(error=Error("timeout", "Too slow.", recoverable=False)), False),
        (Event.say("So far", actions=Actions(summarizes_through=4)), False),
        (Event.say("Half", finish_reason="paused"), False),
    ],
)
def test_which_events_are_final_responses(event, final):
    assert event.is_final_response() is final


def test_an_event_survives_json():
    event = Event(
        content=[Text("a"), Thought("b"), call("pay", n=None), RESPONSE, File("f", data=b"\xff\0")],
        custom_output={"z": 1, "a": None},
        actions=Actions(state_delta={"k": None}, artifact_delta={"f": 0}, escalate=True, custom={"x": 1}),
        error=Error("mine", "Oops."),
        finish_reason="safety",
        usage=Usage(1, 2),
        long_running_ids=("c",),
        run_path=("root", "child"),
    )
    assert Event.from_json(event.to_json()) == event


async def test_events_say_who_and_where_and_each_agent_has_a_final_one():
    inner = SequentialAgent("inner", sub_agents=[llm("B", name="b")])
    events = await Chat(SequentialAgent("root", sub_agents=[llm("A", name="a"), inner])).send()

    assert [(event.author, event.run_path, event.is_final_response()) for event in events] == [
        ("a", ("root", "a"), True),
        ("b", ("root", "inner", "b"), True),
    ]


async def test_a_turn_keeps_its_invocation_id_across_resumes():
    chat = Chat(llm(call("pay"), "Paid", "Hi", tools=[counted(approval=True)]))
    first_turn = await chat.send() + await chat.resume({"bot": True})
    [next_turn] = await chat.send()

    [invocation_id] = {event.invocation_id for event in first_turn}
    assert invocation_id != next_turn.invocation_id


async def test_thoughts_and_the_finish_reason_are_kept():
    [event] = await Chat(llm(ModelResponse([Thought("Hm."), Text("Cut")], "max_tokens"))).send()
    assert (event.thought, event.text, event.finish_reason) == ("Hm.", "Cut", "max_tokens")


@pytest.mark.parametrize(("streaming", "count"), [(True, 3), (False, 1)])
async def test_partial_events_change_nothing_and_are_closed_by_the_whole_text(streaming, count):
    async def run(ctx):
        yield Event.say("Hel", partial=True, actions=Actions(state_delta={"k": 1}, exit=True))
        yield Event.say("lo", partial=True)

    chat = Chat(custom("bot", run))
    assert len(await chat.send(streaming=streaming)) == count
    assert (texts(await chat.log()), await chat.state()) == (["go", "Hello"], {})


class Replaying(Model):
    def __init__(self, *outputs):
        self.outputs = outputs

    async def generate(self, request):
        for output in self.outputs:
            yield output


async def test_a_model_that_cannot_stream_gives_complete_events():
    agent = llm()
    agent.model = Replaying(ModelResponse([Text("a b")]))
    assert [event.partial for event in await Chat(agent).send(streaming=True)] == [False]


async def test_a_reply_that_starts_again_says_so():
    agent = llm()
    agent.model = Replaying(Piece("old"), Restart(), Piece("new"), ModelResponse([Text("new")]))
    events = await Chat(agent).send(streaming=True)
    assert [(e.text, e.restarts) for e in events] == [
        ("old", False),
        ("", True),
        ("new", False),
        ("new", False),
    ]


async def test_a_custom_agent_can_report_an_error_and_go_on():
    async def run(ctx):
        yield Event(error=Error("lookup", "One source is down."))
        yield Event(custom_output={"rows": 2}, actions=Actions(custom={"page": 1}))
        yield Event(error=Error("quota", "No more.", recoverable=False))
        yield "never said"

    warning, output, failure = await Chat(custom("bot", run)).send()
    assert warning.error == Error("lookup", "One source is down.")
    assert (output.custom_output, output.actions.custom) == ({"rows": 2}, {"page": 1})
    assert failure.error == Error("quota", "No more.", recoverable=False)


async def test_a_reader_that_changes_an_event_changes_neither_the_log_nor_the_turn():
    chat = Chat(agent := llm(["Paying.", call("pay", n=1)], "Paid", tools=[pay := counted()]))
    async for event in chat.run():
        for asked in event.function_calls:
            asked.args["n"] = 999
        event.content.clear()

    assert pay.runs == [1]
    assert agent.model.requests[1].messages[1].parts[1].args == {"n": 1}
    assert texts(await chat.log()) == ["go", "Paying.", "Paid"]
