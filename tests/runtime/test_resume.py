import asyncio

import pytest

from runtime import LoopAgent, ParallelAgent, SequentialAgent, Settlement, ToolContext, tool
from runtime.checkpoint import Checkpoint
from runtime.errors import ConfigError, ResumeError
from runtime.models.scripted import call
from tests.runtime.crashing import Crash, Tripwire
from tests.runtime.harness import Chat, check_log, counted, custom, llm, results, statuses, texts, waiting


def asker(name):
    async def run(ctx):
        if not ctx.targeted:
            ctx.interrupt(f"{name}?")
        yield f"{name}: {ctx.answer}"

    return custom(name, run)


def payer(pay, name="bot"):
    return llm(call("pay"), "Done", name=name, tools=[pay])


async def test_the_checkpoint_is_saved_before_anyone_sees_the_interrupt():
    chat = Chat(asker("a"))
    stream = chat.run()
    [interrupt] = (await anext(stream)).actions.interrupted
    stored = await chat.runner.checkpoint_store.load(stream.checkpoint_id)

    assert (stored.status, stored.interrupts) == ("waiting", {interrupt.id: interrupt})
    assert texts(await chat.resume({"a": 1})) == ["a: 1"]


async def test_later_steps_wait_and_a_loop_keeps_its_count():
    steps = SequentialAgent(
        "steps", sub_agents=[llm("1", "2", name="first"), asker("a"), llm("x", "y", name="last")]
    )
    chat = Chat(LoopAgent("loop", sub_agents=[steps], max_iterations=2))

    assert texts(await chat.send()) == ["1"]
    assert texts(await chat.resume({"a": "yes"})) == ["a: yes", "x", "2"]
    assert texts(await chat.resume({"a": "no"})) == ["a: no", "y"]


async def test_a_parallel_finishes_what_it_can_and_reports_its_interrupts_together():
    chat = Chat(ParallelAgent("all", sub_agents=[asker("a"), payer(pay := counted()), asker("b")]))
    events = await chat.send()
    a, b = waiting(events)
    assert (a.run_path, b.run_path, texts(events)) == (("all", "a"), ("all", "b"), ["Done"])

    events = await chat.resume({b.id: 2})
    assert (texts(events), waiting(events)) == (["b: 2"], [a])
    assert (texts(await chat.resume({"a": 1})), pay.runs) == (["a: 1"], [0])


async def test_a_wrong_target_is_refused_and_changes_nothing():
    pay = counted(approval=True)
    chat = Chat(llm([call("pay", n=1), call("pay", n=2)], "Done", tools=[pay]))
    one, two = waiting(await chat.send())
    before = await chat.checkpoint()

    for targets, cause in [
        ({one.id: True, "nobody": True}, "No open interrupt matches 'nobody'"),
        ({"bot": True}, f"several answers.*{one.id}.*{two.id}"),
        ({one.id: True, one.call_id: False}, "Two targets"),
    ]:
        with pytest.raises(ResumeError, match=cause):
            await chat.resume(targets)
    assert (await chat.checkpoint(), pay.runs) == (before, [])


async def test_an_interrupt_is_answered_once():
    chat = Chat(ParallelAgent("both", sub_agents=[asker("a"), asker("b")]))
    a, b = waiting(await chat.send())
    await chat.resume({a.id: 1})
    with pytest.raises(ResumeError, match="answered already"):
        await chat.resume({a.id: 2})
    await chat.resume({b.id: 1})
    with pytest.raises(ResumeError, match="has finished"):
        await chat.resume()


@pytest.mark.parametrize("same_runner", [True, False])
async def test_of_two_resumes_at_once_one_is_refused(same_runner):
    chat = Chat(payer(pay := counted(approval=True)))
    await chat.send()
    other = chat if same_runner else Chat(chat.runner.agent, session_store=chat.store)
    won, lost = await asyncio.gather(
        chat.resume({"bot": True}), other.resume({"bot": True}), return_exceptions=True
    )

    assert (texts(won), pay.runs) == (["Done"], [0])
    assert isinstance(lost, ResumeError)


async def test_a_checkpoint_id_can_be_used_again_but_not_taken_from_a_waiting_turn():
    chat = Chat(asker("a"))
    other = Chat(chat.runner.agent, session_store=chat.store, session_id="s2")
    await chat.send(checkpoint_id="c")
    with pytest.raises(ConfigError, match="unfinished turn of the session 's1'"):
        await other.send(checkpoint_id="c")

    await chat.send(checkpoint_id="c")
    await chat.resume({"a": 1})
    await other.send(checkpoint_id="c")
    assert texts(await other.resume({"a": 2})) == ["a: 2"]


async def test_a_turn_whose_agent_is_gone_ends_and_names_it():
    chat = Chat(SequentialAgent("steps", sub_agents=[payer(pay := counted(approval=True), "old")]))
    await chat.send()
    chat.restart(SequentialAgent("steps", sub_agents=[llm("Hi", name="new")]))
    events = await chat.resume({"old": True})

    assert "agent 'old' is gone" in events[-1].error.message
    assert (statuses(events), pay.runs, texts(await chat.send())) == (["not_run"], [], ["Hi"])


async def test_a_call_whose_agent_has_moved_gets_its_result():
    chat = Chat(SequentialAgent("steps", sub_agents=[payer(pay := counted(approval=True))]))
    await chat.send()
    chat.restart(SequentialAgent("steps", sub_agents=[SequentialAgent("inner", sub_agents=[llm("Hi")])]))
    await chat.resume({"bot": True})

    check_log(await chat.log())
    assert pay.runs == []


async def test_discarding_a_turn_gives_its_calls_results():
    chat = Chat(payer(counted(approval=True)))
    await chat.send(checkpoint_id="c")
    await chat.runner.discard("c")
    assert (statuses(await chat.log()), await chat.status()) == (["not_run"], "finished")


async def crashed_after(pay):
    """A chat whose process died between the tool's effect and the commit of its result."""
    chat = Chat(payer(pay))
    Tripwire(4, "before").arm(chat.store)
    with pytest.raises(Crash):
        await chat.send()
    chat.restart()
    with pytest.raises(ResumeError, match="takeover=True"):
        await chat.resume()
    return chat


@pytest.mark.parametrize("effect", ["read", "idempotent"])
async def test_after_a_crash_a_harmless_call_runs_again_with_the_same_key(effect):
    keys = []

    def pay(ctx: ToolContext) -> None:
        keys.append(ctx.idempotency_key)

    chat = await crashed_after(tool(pay, effect=effect))
    assert texts(await chat.resume(takeover=True)) == ["Done"]
    assert keys == [keys[0]] * 2


@pytest.mark.parametrize(
    ("answer", "status", "told", "runs"),
    [
        (Settlement("happened", "Receipt 7"), "ok", "took effect.\nReceipt 7", 1),
        ("did_not_happen", "not_run", "had no effect", 1),
        ("retry", "ok", "pay 0 done", 2),
    ],
)
async def test_after_a_crash_a_write_waits_to_be_settled(answer, status, told, runs):
    chat = await crashed_after(pay := counted())
    [doubt] = waiting(await chat.resume(takeover=True))
    assert (doubt.kind, doubt.deciders, len(pay.runs)) == ("unknown_outcome", "operators", 1)

    [result] = results(await chat.resume({doubt.call_id: answer}))
    assert (result.status, len(pay.runs)) == (status, runs)
    assert told in result.text


async def test_a_checkpoint_holds_no_history_and_has_a_version():
    chat = Chat(llm("A long answer " * 50, call("pay"), tools=[counted(approval=True)]))
    await chat.send("A long question " * 50)
    await chat.send()
    stored = (await chat.checkpoint()).to_json()

    assert "A long" not in stored
    with pytest.raises(ResumeError, match="format 3"):
        Checkpoint.from_json(stored.replace('"version":2', '"version":3'))
