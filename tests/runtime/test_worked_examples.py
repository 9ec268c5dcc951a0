"""Whole conversations, as a first-time user would try them."""

from runtime import Agent, tool
from runtime.models.base import ModelResponse, Usage
from runtime.models.scripted import call
from runtime.parts import Text
from tests.runtime.harness import Chat, Latch, llm, prompt, read, texts, waiting


async def test_one_plain_reply_in_a_new_session():
    chat = Chat(llm("Hi"))
    await chat.send("Hello")
    assert [(event.author, event.text) for event in await chat.log()] == [("user", "Hello"), ("bot", "Hi")]


async def test_seven_times_eight():
    @tool(effect="read")
    def multiply(a: int, b: int) -> int:
        return a * b

    asked, result, answer = events = await Chat(llm(call("multiply", a=7, b=8), "56", tools=[multiply])).send(
        "7*8"
    )

    assert asked.function_calls[0].args == {"a": 7, "b": 8}
    assert (result.function_responses[0].response, answer.text) == (56, "56")
    assert [event.is_final_response() for event in events] == [False, False, True]
    assert [event.turn_complete for event in events] == [False, False, True]
    assert len({event.invocation_id for event in events}) == 1


async def test_a_six_piece_reply():
    reply = "one two three four five six"
    chat = Chat(llm(reply, reply))
    *pieces, whole = await chat.send(streaming=True)

    assert [(piece.partial, piece.id) for piece in pieces] == [(True, whole.id)] * 6
    assert "".join(piece.text for piece in pieces) == whole.text == reply
    assert (await chat.log())[1:] == [whole]
    assert len(await chat.send(streaming=False)) == 1


async def test_time_and_weather_and_what_follows():
    def get_time(city: str) -> str:
        return "noon"

    def get_weather(city: str) -> str:
        return "sunny"

    agent = llm(
        ModelResponse(
            [call("get_time", city="Beijing"), call("get_weather", city="Beijing")], usage=Usage(10, 2)
        ),
        ModelResponse([Text("Noon and sunny.")], usage=Usage(20, 4)),
        call("get_weather", city="Shanghai"),
        "Sunny too.",
        "You're welcome.",
        tools=[get_time, get_weather],
    )
    chat = Chat(agent)
    asked, result, answer = await chat.send("Time and weather in Beijing?")
    assert len(asked.function_calls) == 2
    assert [response.response for response in result.function_responses] == ["noon", "sunny"]
    assert (asked.usage + answer.usage).total_tokens == 36

    assert len(await chat.send("And Shanghai?")) == 3
    assert len(await chat.send("Thanks")) == 1
    assert [text for _, text in prompt(agent) if text] == [
        *("Time and weather in Beijing?", "Noon and sunny.", "And Shanghai?", "Sunny too.", "Thanks")
    ]


async def test_a_state_delta_reaches_the_instruction():
    await Chat(agent := llm("你好", instruction="Greet {{username}}.")).send(state_delta={"username": "秀才"})
    assert agent.model.requests[0].instruction == "Greet 秀才."


async def test_a_model_that_takes_longer_than_the_timeout():
    chat = Chat(llm(Latch().reply("Too late")))
    [event] = await chat.send(timeout=0.05)

    assert (event.error.kind, event.error.message) == ("timeout", "The turn ran past its 0.05 s limit.")
    assert not event.is_final_response()
    assert (await chat.log())[-1] == event


async def test_a_custom_agent_is_resumed_by_name():
    class Reviewer(Agent):
        name = "reviewer"

        async def run(self, ctx):
            if not ctx.targeted:
                ctx.interrupt({"question": "Ship it?"})
            yield f"It was {ctx.answer}."

    chat = Chat(Reviewer())
    [interrupt] = waiting(await chat.send(checkpoint_id="task-1"))
    assert interrupt.payload == {"question": "Ship it?"}

    events = await read(chat.runner.resume("task-1", targets={"reviewer": "approved"}))
    assert (texts(events), await chat.status()) == (["It was approved."], "finished")


async def test_a_joke_is_preempted():
    latch = Latch()
    chat = Chat(agent := llm(latch.reply("A long joke"), "It works on my machine."))
    async with chat.loop() as loop:
        loop.push("a joke")
        await latch.reached.wait()
        loop.preempt("one about programmers")

    _, stopped, _, answer = await chat.log()
    assert (stopped.error.kind, answer.text) == ("cancelled", "It works on my machine.")
    assert prompt(agent) == [("user", "a joke"), ("user", "one about programmers")]
