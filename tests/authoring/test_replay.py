"""Re-runs and `agentsite replay` on workflows and graphs that a real worker ran."""

import json

import pytest

from agentsite.ledger.export import export
from agentsite.turns import actions
from tests.console.steps import decide, page_of, rerun, signed_in, with_token

SAME = (0, "Turn 1: same\nNo difference.\n")

HEAD = """
import itertools, secrets, uuid
from datetime import UTC, datetime
from decimal import Decimal
from pydantic import BaseModel, Field, SecretStr
from runtime import *
from tests.support.agents.bank import note, payment, risky_pay, write

pay, numbers = payment("pay", True), itertools.count()
"""

WORKFLOW = f"""{HEAD}
class Job(BaseModel):
    items: list[str]
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    rate: int = 2

@tool
def price():
    '''It declares no type, and gives each item another result for the same call.'''
    note("price")
    return Decimal(next(numbers))

reader = LlmAgent("reader")

@workflow(tools=[price, pay, write], sub_agents=[reader])
async def root_agent(ctx, job: Job):
    reference = await ctx.record(uuid.uuid4)

    async def one(ctx, item):
        if item == "a":
            await ctx.call(write, label="first")
        cost = await ctx.call(price)
        colour = ctx.interrupt(f"Colour of {{item}}?")
        return [str(cost.quantize(Decimal("0.1"))), colour, await ctx.run(reader, f"say {{item}}")]

    lines = await ctx.map(one, job.items)
    await ctx.call(pay, amount=5 * job.rate, to=f"{{reference}} {{job.id}}")
    return {{"lines": lines, "at": await ctx.record(lambda: datetime.now(UTC))}}
"""

GRAPH = f"""{HEAD}
graph = Graph("triage")
graph.add_node("stamp", lambda text: {{"id": uuid.uuid4().hex, "size": len(text)}})
graph.add_node("keep", write, inputs={{"label": "stamp.id"}})
graph.add_node("small", lambda case: "small")
graph.add_edge(START, "stamp")
graph.add_branch("stamp", lambda case: "keep" if case["size"] > 3 else "small", ["keep", "small"])
graph.add_edge("keep", END)
graph.add_edge("small", END)
root_agent = graph.compile()
"""


@pytest.fixture
def replay(command, operator, tmp_path):
    def replay(session, *options, exported=None):
        file = tmp_path / "session.json"
        file.write_text(json.dumps(exported or signed_in(operator).get(page_of(session, "export/")).json()))
        return command("replay", file, *options)

    return replay


@pytest.fixture
def ordered(bank, folder, owner, operator):
    folder.write("shop", WORKFLOW)
    session = bank.session(owner, '{"items": ["a", "b"]}', app="shop")
    for question in reversed(bank.pending(session)):
        actions.decide(owner, question.pk, "answer", result=f"red for {question.payload}")
        bank.settle(session)
    decide(operator, bank.pending(session)[0], "approve")
    assert bank.settle(session) == "idle"
    assert len(bank.events(session)[-1].output["lines"]) == 2
    return session


def test_an_unchanged_workflow_shows_no_difference(bank, ordered, operator, replay, settings):
    runs = bank.effects.runs()
    assert "No difference." in rerun(operator, ordered).text
    assert bank.effects.runs() == runs
    assert replay(ordered) == SAME

    asked, settings.OPENAI_BASE_URL, settings.AGENTSITE_MODEL = len(bank.provider.requests), "", ""
    assert replay(ordered, "--offline") == SAME
    assert len(bank.provider.requests) == asked
    assert replay(ordered)[0] == replay(ordered, "--offline", "--model", "any")[0] == 2


@pytest.mark.embedded_only
def test_each_kind_of_change_to_a_workflow_shows(ordered, folder, replay):
    changes = [
        ("rate: int = 2", "rate: int = 3", """calls 'pay' with '{"amount": 15"""),
        ("items: list[str]", "items: list[int]", "fails with"),
        ('f"say {item}"', 'f"say {item}!"', "reader is given 'say a!'"),
        ("Colour of", "Size of", """asks '"Size of a?"'"""),
        ('"lines": lines', '"lines": lines[:1]', "returns"),
    ]
    for old, new, shown in changes:
        folder.edit("shop", old, new)
        status, output = replay(ordered, "--offline")
        assert (status, shown in output.partition("re-run:")[2]) == (1, True), output
        folder.edit("shop", new, old)


@pytest.mark.embedded_only
def test_a_graphs_functions_and_branches_run_again(bank, folder, owner, replay):
    folder.write("triage", GRAPH)
    session = bank.session(owner, "hello", app="triage")
    assert replay(session) == replay(actions.fork(owner, session.pk, None)) == SAME

    folder.edit("triage", "> 3", "> 9")
    assert "re-run:   node 'small' of triage" in replay(session)[1]
    folder.edit("triage", "len(text)", "len(text) * 2")
    status, output = replay(session, "--ignore-wording")
    assert (status, '"size":10' in output) == (1, True)


@pytest.mark.embedded_only
def test_a_reply_that_is_passed_on_is_wording(bank, folder, owner, replay):
    folder.write("chain", f'{HEAD}root_agent = Chain("c", LlmAgent("poet"), lambda text: {{"poem": text}})')
    session = bank.session(owner, "hello", app="chain")
    bank.provider.script(*['A "rose".'] * 3)
    assert (replay(session)[0], replay(session, "--ignore-wording")) == (1, SAME)
    folder.edit("chain", '"poem"', '"verse"')
    assert replay(session, "--ignore-wording")[0] == 1


@pytest.mark.embedded_only
def test_a_workflow_inside_a_tool_and_hooks_that_rewrite_replies(bank, folder, owner, replay):
    source = f"""{HEAD}
inner = LlmAgent("inner")

@workflow(tools=[write], sub_agents=[inner], description="Files.")
async def filing(ctx, text: str):
    await ctx.call(write, label=await ctx.record(secrets.token_hex))
    return await ctx.run(inner, text)

sign = Callbacks(after_model=lambda ctx, reply: f"{{reply.text}} Yours." if reply.text else None)
root_agent = LlmAgent("desk", tools=[AgentTool(filing)], callbacks=sign)
"""
    folder.write("desk", source)
    session = bank.session(
        owner, 'call filing {"request": "say a"}; call filing {"request": "say b"}', app="desk"
    )
    assert bank.events(session)[-1].text.endswith("Yours.")
    assert replay(session) == replay(session, "--offline") == SAME
    folder.edit("desk", "inner, text)", "inner, text + ' ')")
    assert "inner is given" in replay(session)[1]
    folder.edit("desk", "    return await", "    await ctx.model.complete(None)\n    return await")
    assert replay(session, "--offline")[0] == 2


@pytest.mark.embedded_only
@pytest.mark.parametrize("verdict", ["happened", "did_not_happen"])
def test_a_failed_turn_is_retried_where_it_was(bank, folder, owner, operator, replay, verdict):
    body = "@workflow(tools=[risky_pay])\nasync def root_agent(ctx):\n"
    folder.write("shop", f'{HEAD}{body}    return [await ctx.call(risky_pay, ending="lost")]')
    session = bank.session(owner, "go", app="shop")
    decide(operator, bank.pending(session)[0], "approve")
    assert (bank.settle(session), session.turn_status) == ("idle", "failed")
    assert replay(session) == SAME

    bank.effects.open("mended")
    decide(operator, bank.pending(session)[0], verdict, result="paid")
    actions.retry(owner, session.pk)
    if bank.settle(session) == "waiting":
        decide(operator, bank.pending(session)[0], "approve")
    assert (bank.settle(session), session.turn_status) == ("idle", "finished")
    assert replay(session) == SAME


def test_a_user_gets_no_value_that_their_events_do_not_show(bank, folder, owner, staff, operator, replay):
    source = f"""{HEAD}
@workflow
async def root_agent(ctx):
    await ctx.record(lambda: SecretStr("hunter2"))
    await ctx.record(lambda: "pin-4711")
    await ctx.record(lambda: 1)
    await ctx.record(uuid.uuid4)
    return [await ctx.record(uuid.uuid4), await ctx.record(lambda: datetime.now(UTC)), 1]
"""
    folder.write("game", source)
    session = bank.session(owner, "go", app="game")
    own = with_token(owner).get(f"/api/apps/game/users/owner/sessions/{session.public_id}/export").json()
    assert own == signed_in(owner).get(f"/sessions/{session.pk}/export.json").json()
    assert own == signed_in(staff).get(page_of(session, "export/")).json()
    assert [value["key"] for value in own["values"]] == ["root_agent/#4", "root_agent/#5"]
    whole = signed_in(operator).get(page_of(session, "export/")).text
    assert ("pin-4711" in whole, "hunter2" in whole) == (True, False)
    assert replay(session, exported=own) == SAME

    del own["values"]
    status, output = replay(session, exported=own | {"version": 1})
    assert (status, "lacks a value of ctx.record" in output) == (1, True)


@pytest.mark.embedded_only
def test_a_value_in_a_file_can_only_be_data(bank, folder, owner, replay, tmp_path):
    folder.write(
        "shop", f"{HEAD}@workflow\nasync def root_agent(ctx):\n    return await ctx.record(uuid.uuid4)"
    )
    session = bank.session(owner, "go", app="shop")
    exported = export(session, "masked")
    exported["values"][0]["value"] = {"$type": "logging:FileHandler", "value": str(tmp_path / "made")}
    assert (replay(session, exported=exported)[0], (tmp_path / "made").exists()) == (1, False)
