import pytest
from pydantic import BaseModel

from runtime import END, START, Chain, Graph, ToolError, tool
from runtime.errors import ConfigError
from tests.runtime.harness import Chat, Latch, check_log, counted, heard, llm, waiting
from tests.support.waiting import async_wait_until


class Case(BaseModel):
    valid: bool
    amount: int


def graph(nodes, *edges, **options):
    """An edge is a pair, or a source with a function and its targets."""
    built = Graph("g")
    for name, action in nodes.items():
        action, inputs = action if isinstance(action, tuple) else (action, None)
        built.add_node(name, action, inputs=inputs)
    for edge in edges:
        (built.add_edge if len(edge) == 2 else built.add_branch)(*edge)
    return built.compile(**options)


def add(text):
    return lambda value: f"{value}{text}"


async def last(agent, message="go", **options):
    return (await Chat(agent).send(message, **options))[-1]


async def test_agents_tools_and_functions_with_a_join_a_branch_and_mapped_fields():
    refunds = []

    @tool(effect="read")
    def find_order(text: str) -> dict:
        return {"id": text[-4:]}

    @tool(approval=True)
    def refund(order: str, amount: int) -> str:
        refunds.append((order, amount))
        return "refunded"

    classifier = llm('{"valid": true, "amount": 5}', name="classifier", output_schema=Case)
    triage = graph(
        {
            "classify": classifier,
            "order": find_order,
            "merge": lambda both: {**dict(both["classify"]), **both["order"]},
            "refund": (refund, {"order": "order.id", "amount": "classify.amount"}),
        },
        *[(START, "classify"), (START, "order"), (["classify", "order"], "merge"), ("refund", END)],
        ("merge", lambda case: "refund" if case["valid"] else END, ["refund", END]),
    )
    chat = Chat(triage)
    events = await chat.send("Refund 1001", streaming=True)
    assert any(event.partial and event.author == "classifier" for event in events)
    chat.restart()
    assert (await chat.resume({waiting(events)[0].id: True}))[-1].output == "refunded"

    assert (refunds, heard(classifier)) == ([("1001", 5)], "Refund 1001")
    check_log(log := await chat.log())
    steps = [(event.node.name, event.node.phase, event.node.value) for event in log if event.node]
    assert len(steps) == 8 and steps[-2] == ("refund", "started", {"order": "1001", "amount": 5})


async def test_a_chain_passes_each_output_on_and_nests():
    inner = Chain("inner", str.upper, add("!"))
    speaker = llm("Short.", name="summarize")
    assert (await last(Chain("tidy", str.strip, inner, speaker, inner), " hi ")).output == "SHORT.!"
    assert heard(speaker) == "HI!"


async def test_a_cycle_ends_by_its_branch_or_by_its_limit():
    def counting(**options):
        again = ("up", lambda n: "up" if n < 5 else END, ["up", END])
        return graph({"up": lambda n: n + 1}, (START, "up"), again, **options)

    assert (await last(counting(), None, input=0)).output == 5
    error = (await last(counting(max_steps=3), None, input=0)).error
    assert (error.kind, "max_steps" in error.message) == ("limit", True)


@pytest.mark.parametrize(
    ("chosen", "output"),
    [(["a"], {"a": "goa"}), (["b"], {"c": "gobc"}), (["a", "b"], {"a": "goa", "c": "gobc"})],
)
async def test_a_join_waits_for_the_branches_that_were_taken_and_no_other(chosen, output):
    nodes = {name: add(name) for name in "abc"}
    edges = (START, lambda _: chosen, ["a", "b"]), ("b", "c"), (["a", "c"], END)
    assert (await last(graph(nodes, *edges))).output == output


async def test_a_join_waits_for_a_cycle_in_one_branch_and_works_inside_one():
    nodes = {"top": str, "a": add("a"), "check": str, "fix": add("f")}
    edges = [(START, "top"), ("top", "a"), ("top", "check"), ("fix", "check"), (["a", "done"], "join")]
    edges += [("check", lambda text: "done" if text.endswith("ff") else "fix", ["done", "fix"])]
    edges += [("join", lambda text: END if len(text) > 6 else "top", [END, "top"])]
    nodes |= {"done": str, "join": lambda both: both["done"] + both["a"][-1]}
    assert (await last(graph(nodes, *edges))).output == "goffaffa"


@pytest.mark.parametrize("target", ["pay", END])
async def test_two_values_at_one_node_say_how_to_join_them_however_long_their_ways(target):
    pay = counted()
    nodes = {"a": len, "b": str, "c": len} | ({"pay": pay} if target == "pay" else {})
    edges = [(START, "a"), (START, "b"), ("b", "c"), ("a", target), ("c", target)]
    error = (await last(graph(nodes, *edges, *([("pay", END)] if target == "pay" else [])))).error
    assert "add_edge(['a', 'c'], " in error.message and pay.runs == []


async def test_interrupts_before_and_after_a_node():
    pay = counted()
    steps = graph(
        {"pay": pay}, (START, "pay"), ("pay", END), interrupt_before=["pay"], interrupt_after=["pay"]
    )
    chat = Chat(steps)
    [before] = waiting(await chat.send(None, input=3))
    assert (before.payload, pay.runs) == ({"node": "pay", "when": "before", "value": 3}, [])
    [after] = waiting(await chat.resume({before.id: True}))
    assert after.payload == {"node": "pay", "when": "after", "value": "pay 3 done"}
    assert ((await chat.resume({after.id: True}))[-1].output, pay.runs) == ("pay 3 done", [3])


async def test_a_branch_goes_on_after_its_answer_while_another_runs():
    pay, latch, mailed = counted(approval=True), Latch(), []
    nodes = {"pay": pay, "mail": mailed.append, "slow": latch.tool()}
    edges = (START, "pay"), ("pay", "mail"), (START, "slow"), (["mail", "slow"], END)
    async with Chat(graph(nodes, *edges)).loop() as loop:
        loop.push(input=1)
        await latch.reached.wait()
        await async_wait_until(lambda: loop.checkpoint.interrupts)
        await loop.answer("g", True)
        await async_wait_until(lambda: mailed)
        latch.open()
    assert mailed == ["pay 1 done"]


async def test_a_retry_goes_on_from_the_failed_node():
    ran, down = [], [True]

    def flaky(value):
        if down:
            raise ToolError("Down.")
        return "done"

    for node in (flaky, tool(flaky)):
        down[:], ran[:] = [True], []
        chat = Chat(Chain("steps", ran.append, node))
        assert (await chat.send())[-1].error
        down.clear()
        assert ((await chat.resume())[-1].output, ran) == ("done", ["go"])


def text(value: str) -> str:
    return value


def case(value: str) -> Case:
    return Case(valid=True, amount=1)


def double(n: int) -> int:
    return n * 2


def pay(order: str, amount: int) -> str:
    return "paid"


LINE = [(START, "a"), ("a", "b"), ("b", END)]


@pytest.mark.parametrize(
    ("nodes", "edges", "cause"),
    [
        ({"a": text}, LINE, "There is no node 'b'"),
        ({"a": text, "b": text, "c": text}, [*LINE, ("c", END)], "Node 'c' is unreachable"),
        ({"a": text, "b": text, "c": text}, [*LINE, ("a", "c")], "Node 'c' is a dead end"),
        ({"a": text, "b": double}, LINE, "from 'a' to 'b' cannot fit: it carries str, and 'b' takes int"),
        ({"a": case, "b": tool(text)}, LINE, "it carries Case, and 'b' takes str"),
        ({"a": text, "b": tool(pay)}, LINE, "it carries str, and 'b' takes dict"),
        ({"a": case, "b": (pay, {"order": "START", "amount": "a.total"})}, LINE, "Case has no field 'total'"),
        (
            {"a": case, "b": (pay, {"order": "a.amount", "amount": "a.amount"})},
            LINE,
            "is int, and cannot fit str",
        ),
        ({"a": case, "b": (pay, {"order": "START"})}, LINE, "nothing for its parameter 'amount'"),
        ({"a": (text, "b"), "b": text}, LINE, "no edges lead from there to it"),
        ({"a": Graph("inner")}, [], "Compile it first"),
    ],
)
def test_compile_refuses_by_name(nodes, edges, cause):
    with pytest.raises(ConfigError, match=cause):
        graph(nodes, *edges)


async def test_a_branch_that_chooses_no_target_of_its_own_is_named():
    steps = graph({"a": text}, (START, lambda _: "b", ["a"]), ("a", END))
    assert "chose 'b', which is not one of its targets: a" in (await last(steps)).error.message


async def test_a_join_and_a_cycle_do_not_wait_for_an_approval_elsewhere():
    seen, pay = [], counted(approval=True)
    built = graph(
        {
            "a": lambda _: 1,
            "b": lambda _: 2,
            "sum": lambda both: sum(both.values()),
            "count": lambda n: seen.append(n) or n + 1,
            "five": lambda _: 5,
            "pay": pay,
        },
        *[(START, "a"), (START, "b"), (["a", "b"], "sum"), ("sum", "count")],
        ("count", lambda n: "count" if n < 5 else END, ["count", END]),
        *[(START, "five"), ("five", "pay"), ("pay", END)],
    )
    assert waiting(await Chat(built).send())
    assert seen == [3, 4]


async def test_a_join_refuses_to_drop_values():
    built = graph(
        {"zero": lambda _: 0, "page": lambda n: n + 1, "rows": str, "title": str, "report": str},
        *[(START, "zero"), ("zero", "page"), (START, "title")],
        ("page", lambda n: ["page", "rows"] if n < 3 else "rows", ["page", "rows"]),
        *[(["rows", "title"], "report"), ("report", END)],
    )
    assert "the join takes one value from each" in (await last(built)).error.message


async def test_none_stays_none_in_a_nested_graph():
    assert (await last(Chain("outer", lambda _: None, Chain("inner", repr)))).output == "None"
