import asyncio

import pytest

from runtime import (
    AgentTool,
    Approval,
    Callbacks,
    Decision,
    LlmAgent,
    LoopAgent,
    ParallelAgent,
    SequentialAgent,
    tool,
)
from runtime.errors import InvalidArguments
from tests.runtime.harness import counted, statuses, texts, waiting
from tests.support.provider import call, calls


async def test_three_gated_calls_decided_out_of_order(start, provider):
    chat = start(pay := counted(approval=True))
    one, two, three = waiting(await chat.send('call pay {"n": 1}; call pay {"n": 2}; call pay {"n": 3}'))

    assert waiting(await chat.resume({three.id: True})) == [one, two]
    assert pay.runs == [3]
    await chat.resume({one.id: Decision(False, reason="Too small")})
    await chat.resume({two.id: True})

    denied, *paid = provider.requests[-1].results
    assert "Reason: Too small" in denied
    assert (paid, pay.runs, provider.request_count) == (["pay 2 done", "pay 3 done"], [3, 2], 2)


async def test_a_free_and_a_gated_call_across_a_restart(start):
    chat = start(mail := counted("mail"), pay := counted(approval=True))
    await chat.send("call mail; call pay")
    assert (mail.runs, pay.runs) == ([0], [])
    chat.restart()

    assert texts(await chat.resume({"bot": True})) == ["Results: mail 0 done; pay 0 done"]
    assert mail.runs == pay.runs == [0]


async def test_a_later_call_with_an_approved_calls_id_inherits_nothing(start, provider):
    chat = start(pay := counted(approval=True))
    provider.script(*[calls(call("pay", {"n": 1}, id="same"))] * 2, "Done")
    [first] = waiting(await chat.send())
    [second] = waiting(await chat.resume({first.id: True}))

    assert (first.id != second.id, first.call_id != second.call_id, pay.runs) == (True, True, [1])
    assert (statuses(await chat.resume({second.id: False})), pay.runs) == (["not_run"], [1])


def two_tools_down(payer):
    return LlmAgent("root", tools=[AgentTool(LlmAgent("middle", "Delegates.", tools=[AgentTool(payer)]))])


@pytest.mark.parametrize(
    ("tree", "way_down", "model_calls"),
    [
        (two_tools_down, [call("middle", {"request": "Go"}), call("payer", {"request": "Go"})], 6),
        (
            lambda payer: LlmAgent("root", sub_agents=[payer]),
            [call("transfer_to_agent", {"agent_name": "payer"})],
            3,
        ),
        (lambda payer: SequentialAgent("root", sub_agents=[payer]), [], 2),
        (lambda payer: ParallelAgent("root", sub_agents=[payer]), [], 2),
        (lambda payer: LoopAgent("root", sub_agents=[payer], max_iterations=1), [], 2),
    ],
    ids=["agent-as-tool", "transfer", "sequential", "parallel", "loop"],
)
async def test_a_gated_tool_deep_in_the_tree_across_a_restart(start, provider, tree, way_down, model_calls):
    pay = counted(approval=True)
    chat = start(agent=tree(LlmAgent("payer", "Pays.", tools=[pay])))
    provider.script(*map(calls, [*way_down, call("pay")]))
    [request] = waiting(await chat.send())
    assert request.run_path == (("root", "middle", "payer") if tree is two_tools_down else ("root", "payer"))

    chat.restart(tree(LlmAgent("payer", "Pays.", tools=[pay])))
    await chat.resume({request.id: True})
    assert (pay.runs, provider.request_count, await chat.status()) == ([0], model_calls, "finished")


async def test_an_approver_edits_the_arguments(start, provider):
    chat = start(refund := counted("refund", approval=True))
    [request] = waiting(await chat.send('call refund {"n": 500}'))
    with pytest.raises(InvalidArguments, match="n: Input should be a valid integer"):
        await chat.resume({request.id: Decision(True, {"n": "abc"})})
    assert (await chat.checkpoint()).interrupts == {request.id: request}

    await chat.resume({request.id: Decision(True, {"n": "50"})})
    assert (request.args, refund.runs) == ({"n": 500}, [50])
    assert provider.requests[-1].results == [
        'The approver changed the arguments to {"n":50}.\nrefund 50 done'
    ]


async def test_predicate_approver_and_tool_see_the_same_values(start):
    seen = []

    @tool(approval=lambda args: seen.append(args) or True)
    def refund(amount: int, currency: str = "EUR") -> None:
        seen.append({"amount": amount, "currency": currency})

    chat = start(refund, plugins=[Callbacks(before_tool=lambda ctx, tool, args: args.update(amount="70"))])
    [request] = waiting(await chat.send('call refund {"amount": 5}'))
    await chat.resume({request.id: True})
    assert [*seen, request.args] == [{"amount": 70, "currency": "EUR"}] * 3


async def test_a_request_expires_with_no_click(start, provider):
    chat, answered = start(pay := counted(approval=Approval(expires_in=0.05))), asyncio.Event()
    async with chat.loop(on_event=lambda event: event.turn_complete and answered.set()) as loop:
        loop.push("call pay")
        await answered.wait()

    assert (pay.runs, provider.request_count) == ([], 2)
    assert "nobody approved this call in time" in provider.requests[-1].results[0]


async def test_a_request_expires_just_before_the_click(start, provider):
    chat = start(pay := counted(approval=Approval(expires_in=0)))
    [request] = waiting(await chat.send("call pay"))

    assert statuses(await chat.resume({request.id: True})) == ["not_run"]
    assert (pay.runs, provider.request_count) == ([], 2)
    assert "nobody approved this call in time" in provider.requests[-1].results[0]


async def test_the_tools_schema_changes_during_the_wait(start, provider):
    cents = []

    @tool(approval=True)
    def pay(n: int = 0, currency: str = "cents") -> None:
        cents.append(n)

    chat = start(old := counted(approval=True))
    await chat.send("call pay then call pay")
    chat.restart(LlmAgent("bot", tools=[pay]))
    events = await chat.resume({"bot": True})

    assert (statuses(events), old.runs, cents) == (["not_run"], [], [])
    assert "parameters changed while this call waited" in provider.requests[-1].results[0]
    assert waiting(events)[0].args == {"n": 0, "currency": "cents"}
