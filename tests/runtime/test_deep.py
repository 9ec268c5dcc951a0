import pytest

from runtime import Callbacks, DeepAgent, Runner, SequentialAgent
from runtime.errors import ConfigError
from runtime.models.scripted import ScriptedModel, call
from tests.runtime.harness import Chat, check_log, counted, heard, llm, prompt, results, statuses, waiting
from tests.runtime.plugins.kit import after_every_crash, by_round, files_of

PLAN = [{"content": "Research", "status": "completed"}, {"content": "Write", "status": "in_progress"}]


def deep(*replies, **options):
    return DeepAgent("lead", model=ScriptedModel(*replies), **options)


def task(agent, request="Do it."):
    return call("task", agent=agent, request=request)


async def test_the_to_do_list_is_session_state():
    bad = call("write_todos", todos=[{"content": "x", "status": "someday"}])
    chat = Chat(deep(call("write_todos", todos=PLAN), bad, "Done."))
    events = await chat.send()
    assert events[1].actions.state_delta == await chat.state() == {"todos": PLAN}
    assert statuses(events) == ["ok", "not_run"]


async def test_a_list_that_is_not_in_the_history_is_put_in_the_instruction():
    agent = deep(call("write_todos", todos=PLAN), "Done.")
    await Chat(agent).send(state_delta={"todos": PLAN})
    assert ["Research" in request.instruction for request in agent.model.requests] == [True, False]


async def test_a_task_goes_to_a_sub_agent_that_sees_only_the_request():
    critic = llm("Too long.", name="critic", description="Judges drafts.")
    agent = deep(task("critic", "Judge this."), task("nobody"), "Done.", sub_agents=[critic])
    events = await Chat(agent).send("A secret.")

    assert prompt(critic) == [("user", "Judge this.")]
    assert (results(events)[0].response, statuses(events)) == ("Too long.", ["ok", "not_run"])
    assert events[1].run_path == ("lead", "critic")
    offered = {spec.name: spec.description for spec in agent.model.requests[0].tools}
    assert "transfer_to_agent" not in offered
    assert "- critic: Judges drafts.\n- general: " in offered["task"]


async def test_the_general_agent_has_the_tools_rules_and_files_but_cannot_delegate():
    checked, save = [], call("save_artifact", name="notes.md", text="Found.")
    agent = deep(
        *(
            task("general"),
            [call("pay"), save],
            "See notes.md.",
            call("read_artifact", name="notes.md"),
            "Done.",
        ),
        instruction="Be brief.",
        tools=[counted()],
        callbacks=Callbacks(before_tool=lambda ctx, tool, args: checked.append((ctx.agent.name, tool.name))),
    )
    events = await Chat(agent).send()

    general = agent.model.requests[1]
    assert general.instruction.startswith("Be brief.")
    assert not {"task", "write_todos"} & {spec.name for spec in general.tools}
    assert ("lead_general", "pay") in checked
    assert [result.response for result in results(events)[-2:]] == ["See notes.md.", "Found."]


async def test_two_tasks_for_one_agent_wait_for_approval_and_resume_apart():
    def reply(request):
        asked, last = request.messages[0].text, request.messages[-1]
        if asked == "go":
            return "Done." if last.role == "tool" else [task("general", "1"), task("general", "2")]
        return last.parts[0].text if last.role == "tool" else call("pay", n=int(asked))

    pay = counted(approval=True)
    chat = Chat(DeepAgent("lead", model=ScriptedModel(otherwise=reply), tools=[pay]))
    approvals = waiting(await chat.send())
    chat.restart(DeepAgent("lead", model=ScriptedModel(otherwise=reply), tools=[pay]))
    events = await chat.resume({approval.id: approval.args["n"] == 2 for approval in approvals})

    first, second = events[-2].function_responses
    assert ("denied" in first.text, second.text, pay.runs) == (True, "pay 2 done", [2])
    check_log(await chat.log())


async def test_a_crash_anywhere_needs_no_operator():
    lead = by_round(call("write_todos", todos=PLAN), task("general"), "Done.")
    general = by_round(call("save_artifact", name="a", text="Found."), "Saved.")

    def build():
        model = ScriptedModel(otherwise=lambda r: (lead if r.messages[0].text == "go" else general)(r))
        return DeepAgent("lead", model=model)

    async for chat in after_every_crash(build):
        assert await chat.state() == {"todos": PLAN}
        assert statuses(await chat.log()) == ["ok"] * 3
        assert await files_of(chat).versions("a") == [0]


async def test_built_in_prompts_come_in_chinese():
    agent = deep("好")
    await Chat(agent).send("你好", language="zh")
    [request] = agent.model.requests
    assert heard(agent) == "你好"
    assert not any(text.isascii() for text in (request.instruction, *(t.description for t in request.tools)))


async def test_with_no_sub_agent_there_is_no_task_tool():
    agent = deep("Hi.", general_agent=False)
    await Chat(agent).send()
    assert "task" not in [spec.name for spec in agent.model.requests[0].tools]


def test_an_app_may_hold_several_deep_agents():
    agents = [DeepAgent("x" * 63 + last) for last in "ab"]
    assert len(Runner(app_name="app", agent=SequentialAgent("all", sub_agents=agents)).services.tree) == 5


def test_sub_agents_need_a_description_and_a_name_of_their_own():
    with pytest.raises(ConfigError, match="'a' needs a description"):
        deep(sub_agents=[llm(name="a", description="")])
    with pytest.raises(ConfigError, match="Two agents are named 'a'"):
        deep(sub_agents=[llm(name="a"), llm(name="a")])
