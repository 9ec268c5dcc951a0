from datetime import date

import pytest
from pydantic import BaseModel

from runtime import Actions, Event, LlmAgent, SequentialAgent
from runtime.models.scripted import ScriptedModel, call
from tests.runtime.harness import Chat, Latch, check_log, counted, custom, llm, texts, waiting


async def test_anything_with_a_name_a_description_and_a_run_is_an_agent():
    class Echo:
        name, description = "echo", "Repeats."

        async def run(self, ctx):
            yield Event.say(ctx.request)

    [event] = await Chat(SequentialAgent("steps", sub_agents=[Echo()])).send("Hello")
    assert (event.author, event.text) == ("echo", "Hello")


async def test_private_state_survives_a_restart_and_is_nobody_elses():
    class Progress(BaseModel):
        due: date

    async def run(ctx):
        if (progress := ctx.load(Progress)) is None:
            ctx.save(Progress(due=date(2030, 1, 2)))
            ctx.interrupt()
        yield f"{ctx.address} {progress.due.year} {ctx.resumed}"

    async def peek(ctx):
        yield f"{ctx.load()} {ctx.resumed}"

    chat = Chat(SequentialAgent("steps", sub_agents=[custom("a", run), custom("b", peek)]))
    await chat.send()
    chat.restart()

    assert texts(await chat.resume()) == ["steps/a 2030 True", "None False"]
    assert await chat.state() == {}
    assert waiting(await chat.send("A new turn starts afresh."))


async def test_an_agent_can_ask_several_times():
    async def run(ctx):
        answers = (ctx.load() or []) + [ctx.answer] * ctx.targeted
        ctx.save(answers)
        if len(answers) < 2:
            ctx.interrupt(f"Question {len(answers) + 1}")
        yield str(answers)

    chat = Chat(custom("bot", run))
    await chat.send()
    [second] = waiting(await chat.resume({"bot": "a"}))

    assert second.payload == "Question 2"
    assert waiting(await chat.resume()) == [second]
    assert texts(await chat.resume({"bot": None})) == ["['a', None]"]


async def test_a_sub_agent_that_finished_gives_its_text_again_without_running():
    async def run(ctx):
        draft = await ctx.run(writer)
        if not ctx.targeted:
            ctx.interrupt(draft)
        yield f"Published: {draft}"

    writer = llm("A poem", name="writer")
    chat = Chat(custom("editor", run, sub_agents=[writer]))
    await chat.send()

    assert texts(await chat.resume({"editor": True})) == ["Published: A poem"]
    assert len(writer.model.requests) == 1


@pytest.mark.parametrize("new_round", [True, False])
async def test_running_a_sub_agent_twice_takes_a_new_round(new_round):
    async def run(ctx):
        for lap in range(ctx.load() or 0, 2):
            await ctx.run(ctx.agent.sub_agents[0])
            ctx.save(lap + 1, new_round=new_round)

    events = await Chat(custom("boss", run, sub_agents=[llm("One", "Two")])).send()
    if new_round:
        assert texts(events) == ["One", "Two"]
    else:
        assert "new_round=True" in events[-1].error.message


async def test_a_call_left_behind_by_a_sub_agent_that_is_not_run_again_gets_its_result():
    async def run(ctx):
        if not ctx.resumed:
            await ctx.run(ctx.agent.sub_agents[0])

    pay = counted(approval=True)
    boss = custom("boss", run, sub_agents=[llm(call("pay"), name="payer", tools=[pay])])
    chat = Chat(SequentialAgent("steps", sub_agents=[boss, llm("The end")]))
    await chat.send()
    await chat.resume()

    session = await chat.session()
    check_log(session.events)
    assert (pay.runs, session.calls) == ([], [])


async def test_a_custom_agent_can_transfer():
    async def route(ctx):
        yield Event(actions=Actions(transfer_to_agent=ctx.request))
        yield "never said"

    chat = Chat(custom("router", route, sub_agents=[llm("From a", name="a"), llm("From b", name="b")]))
    assert texts(await chat.send("b")) == ["From b"]
    assert "cannot transfer to 'c', only to: a, b" in (await chat.send("c"))[-1].error.message


async def test_an_agent_without_a_model_takes_its_nearest_ancestors():
    root = llm(
        call("transfer_to_agent", agent_name="child"), "From the root's", sub_agents=[LlmAgent("child")]
    )
    assert texts(await Chat(root, model=ScriptedModel()).send()) == ["From the root's"]


async def test_a_new_round_asks_again():
    async def run(ctx):
        if ctx.answer == "redo":
            ctx.save(None, new_round=True)
        draft = await ctx.run(ctx.agent.sub_agents[0])
        if not ctx.targeted:
            ctx.interrupt(draft)

    chat = Chat(custom("editor", run, sub_agents=[llm("First", "Second")]))
    await chat.send()
    assert waiting(await chat.resume({"editor": "redo"}))[0].payload == "Second"


async def test_what_a_failed_sub_agent_had_streamed_is_not_the_last_word():
    async def stumble(ctx):
        yield Event.say("Half", partial=True)
        raise OSError

    async def run(ctx):
        try:
            await ctx.run(ctx.agent.sub_agents[0])
        except OSError:
            await ctx.run(ctx.agent.sub_agents[1])

    chat = Chat(custom("either", run, sub_agents=[custom("first", stumble), llm("Whole")]))
    assert texts(await chat.send(streaming=True)) == ["Whole"]


async def test_an_agents_own_timeout_names_it():
    chat = Chat(SequentialAgent("steps", sub_agents=[llm(Latch().reply("Late"))]))
    [event] = await chat.send(for_agents={"bot": {"timeout": 0.01}})
    assert event.error.message == "Agent 'bot' ran past its 0.01 s limit."
