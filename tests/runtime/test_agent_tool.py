from runtime import AgentTool, Callbacks, LlmAgent, ToolContext
from runtime.errors import ModelError
from runtime.models.scripted import ScriptedModel, call
from tests.runtime.harness import Chat, counted, heard, llm, prompt, results, texts


async def test_it_sees_only_the_request_and_its_last_text_is_the_result():
    helper = llm(
        ["Thinking aloud.", call("pay")], "Found it.", name="helper", description="Finds.", tools=[counted()]
    )
    boss = llm(call("helper", request="Find it"), "Done.", "Hi", tools=[AgentTool(helper)])
    chat = Chat(boss)
    events = await chat.send("The user's words")

    [spec] = boss.model.requests[0].tools
    assert (spec.name, spec.description, spec.parameters["required"]) == ("helper", "Finds.", ["request"])
    assert prompt(helper, 0) == [("user", "Find it")]
    assert results(events)[-1].response == "Found it."
    assert [event.run_path for event in await chat.log() if event.author == "helper"] == [
        ("bot", "helper")
    ] * 3
    assert "Thinking aloud" not in heard(boss)
    assert [event.author for event in await chat.send()] == ["bot"]


async def test_it_shares_state_artifacts_and_plugins():
    async def note(ctx: ToolContext) -> None:
        ctx.state["found"] = ctx.state["topic"]
        await ctx.artifacts.save("notes.txt", "notes")

    asked = []
    helper = llm(call("note"), "Noted.", name="helper", tools=[note])
    boss = llm(
        call("helper", request="Go"),
        "Done.",
        tools=[AgentTool(helper)],
        instruction="{found?} {artifact.notes.txt?}",
    )
    plugin = Callbacks(before_model=lambda ctx, request: asked.append(ctx.agent.name))
    await Chat(boss, plugins=[plugin]).send(state_delta={"topic": "tea"})

    assert boss.model.requests[-1].instruction == "tea notes"
    assert asked == ["bot", "helper", "helper", "bot"]


async def test_two_calls_at_once_do_not_see_each_other():
    model = ScriptedModel(otherwise=lambda request: "+".join(message.text for message in request.messages))
    helper = AgentTool(LlmAgent("helper", "Echoes.", model=model))
    events = await Chat(
        llm([call("helper", request="a"), call("helper", request="b")], "Done", tools=[helper])
    ).send()
    assert [result.response for result in results(events)] == ["a", "b"]


async def test_its_failure_fails_the_turn_and_a_retry_resumes_it():
    pay = counted()
    helper = llm(call("pay"), ModelError("Down."), "Paid.", name="helper", tools=[pay])
    chat = Chat(llm(call("helper", request="Pay"), "Done.", tools=[AgentTool(helper)]))

    assert (await chat.send())[-1].run_path == ("bot", "helper")
    assert (texts(await chat.resume()), pay.runs) == (["Paid.", "Done."], [0])
