"""A tool gets what one parse of the approved arguments gives, and its model gets all of its result."""

import dataclasses
import enum
import itertools
import json
import random
import uuid
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Json,
    PlainSerializer,
    RootModel,
    SecretStr,
    computed_field,
    create_model,
    model_validator,
)

from runtime import Callbacks, Decision, ToolContext, tool
from runtime.errors import ConfigError
from runtime.models.scripted import call
from tests.runtime.harness import Chat, llm, results, statuses, waiting

Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]


async def through_approval(function, args, edit=None, **runner_options):
    """Returns what the predicate and the approver saw. The approval is given in another Runner."""
    predicate_saw = []
    gated = tool(function, name="act", approval=lambda args: predicate_saw.append(args) or True)
    chat = Chat(llm(call("act", **args), "Done", tools=[gated]), **runner_options)
    [request] = waiting(await chat.send())
    chat.restart()
    events = await chat.resume({request.id: Decision(True, edit and request.args | edit)})
    assert statuses(events) == ["ok"], results(events)
    return predicate_saw[0], request.args


@pytest.mark.parametrize(
    "hooks", [[], [Callbacks(before_tool=lambda ctx, tool, args: args.update(note="x"))]]
)
async def test_validators_run_once_secrets_arrive_and_defaults_are_not_validated(hooks):
    got = []

    def pay(amount: Cents, pin: SecretStr, fee: Cents = 30, city: str = None, note: str = ""):  # noqa: RUF013
        got.append((amount, pin.get_secret_value(), fee, city))

    predicate, approver = await through_approval(pay, {"amount": 25, "pin": "1234"}, plugins=hooks)
    assert got == [(2500, "1234", 30, None)]
    assert (predicate["amount"], approver["amount"], approver["fee"]) == (2500, 25, 30)


async def test_an_edit_is_parsed_once_and_leaves_the_defaults_alone():
    got = []

    class Payment(BaseModel):
        amount: Cents
        fee: Cents = 30
        total: int = 0
        reference: uuid.UUID = Field(default_factory=uuid.uuid4)

        @model_validator(mode="after")
        def add_up(self):
            self.total = self.amount + self.fee
            return self

    def pay(payment: Payment):
        got.append(payment)

    chat = Chat(llm(call("pay", payment={"amount": 25}), "Done", tools=[tool(pay, approval=True)]))
    [request] = waiting(await chat.send())
    shown = request.args["payment"]
    await chat.resume({request.id: Decision(True, {"payment": shown | {"amount": 2}})})

    assert [(p.amount, p.fee, p.total, str(p.reference)) for p in got] == [(200, 30, 230, shown["reference"])]


async def test_a_guard_compares_the_coerced_value():
    seen = []

    def pay(amount: int, urgent: bool):
        pass

    guard = Callbacks(before_tool=lambda ctx, tool, args: seen.append(args))
    await Chat(llm(call("pay", amount="5000", urgent="yes"), "Done", tools=[pay]), plugins=[guard]).send()
    assert seen == [{"amount": 5000, "urgent": True}]


async def test_a_validator_that_breaks_refuses_the_call():
    def pay(to: Annotated[str, AfterValidator({}.__getitem__)]):
        raise AssertionError

    assert statuses(await Chat(llm(call("pay", to="x"), "Sorry", tools=[pay])).send()) == ["not_run"]


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: Cents
    y: Cents = 7


class Derived(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")
    first: Annotated[str, AfterValidator(lambda text: f"<{text}>")] = Field(validation_alias="in")
    hidden: int = Field(exclude=True)

    @computed_field
    def twice(self) -> int:
        return self.hidden * 2


#: A type, a JSON value for it, and a default.
FEATURES = [
    (Cents, 25, 3),
    (Cents, "25", None),
    (int, "12", 0),
    (float, 3, 0.5),
    (bool, "yes", False),
    (SecretStr, "hush", SecretStr("default")),
    (Annotated[SecretStr, Field(max_length=4)], "hush", None),
    (Annotated[str, AfterValidator(str.upper)], "abc", "low"),
    (Annotated[list[str], BeforeValidator(lambda text: text.split(","))], "a,b", []),
    (Annotated[int, PlainSerializer(lambda number: f"#{number}")], 4, 1),
    (Annotated[date, Field(strict=True)], "2030-01-02", date(2000, 1, 1)),
    (Decimal, "1.10", Decimal("0.5")),
    (bytes, "raw", b"\x00"),
    (Json[list[int]], "[1, 2]", None),
    (Colour, "red", Colour.RED),
    (Literal["a", "b"] | Cents, 2, "a"),
    (set[Cents], [1, 2], frozenset()),
    (tuple[Cents, str], [1, "x"], (1, "y")),
    (dict[int, Cents], {"1": 2}, {}),
    (RootModel[list[Point]], [{"x": 1}], None),
    (Point, {"x": 1}, Point(1)),
    (Derived, {"in": "a", "hidden": 2, "more": 1}, None),
]


def random_model(chance, numbers, depth=2):
    """A model, and JSON for it."""
    fields, given = {}, {}
    for name in [f"f{next(numbers)}" for _ in range(chance.randint(1, 5))]:
        kind, value, default = chance.choice(FEATURES)
        if depth and chance.random() < 0.35:
            kind, value, default = *random_model(chance, numbers, depth - 1), None
        if chance.random() < 0.25:
            kind, value, default = list[kind], [value, value], []
        key = chance.choice([name, name, f"{name}-alias"])
        omitted = chance.random() < 0.3
        fields[name] = (kind, Field(default if omitted else ..., alias=key))
        given |= {} if omitted else {key: value}
    return create_model(f"M{next(numbers)}", **fields), given


def everything_in(value):
    if isinstance(value, BaseModel):
        return value.model_fields_set, value.model_extra, everything_in(vars(value))
    if isinstance(value, dict):
        return {key: everything_in(item) for key, item in value.items()}
    return [everything_in(item) for item in value] if isinstance(value, list) else (type(value), value)


@pytest.mark.filterwarnings("ignore::pydantic.json_schema.PydanticJsonSchemaWarning", "ignore::UserWarning")
@pytest.mark.parametrize("seed", range(60))
async def test_the_tool_sees_what_calling_pydantic_once_would_give(seed):
    model, given = random_model(random.Random(seed), itertools.count())
    got, serial = [], itertools.count(1).__next__

    class Stamp(BaseModel):
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

    def act(
        data: model,
        stamps: list[Stamp],
        number: Annotated[Cents, Field(default_factory=serial)],
        whole: Annotated[Stamp, Field(default_factory=Stamp)],
    ):
        got.append({"data": data, "stamps": stamps, "number": number, "whole": whole})

    predicate, approver = await through_approval(act, {"data": given, "stamps": [{}, {}]})

    [seen] = got
    assert everything_in(seen["data"]) == everything_in(model.model_validate_json(json.dumps(given)))
    assert everything_in(seen) == everything_in(predicate)
    assert [str(stamp.id) for stamp in seen["stamps"]] == [stamp["id"] for stamp in approver["stamps"]]
    assert (seen["number"], str(seen["whole"].id)) == (approver["number"], approver["whole"]["id"])


async def test_output_key_stores_what_the_schema_describes():
    class Invoice(BaseModel):
        total: Cents = Field(alias="totalEuros")
        count: int
        pin: SecretStr
        currency: str = "EUR"

    reply = '{"totalEuros": 25, "count": "2", "pin": "1234", "chatter": true}'
    chat = Chat(llm(reply, output_schema=Invoice, output_key="invoice"))
    await chat.send()

    stored = (await chat.state())["invoice"]
    assert stored == {"totalEuros": 25, "count": 2, "pin": "1234", "currency": "EUR"}
    assert Invoice.model_validate(stored) == Invoice.model_validate_json(reply)


async def test_bound_arguments_are_hidden_and_cannot_be_overridden():
    keys = []

    def pay(amount: int, api_key: str):
        """Pay someone.

        Args:
            amount: In cents.
            api_key: The secret.
        """
        keys.append(api_key)

    bound = tool(partial(pay, api_key="sk-1"))
    assert (bound.name, bound.description) == ("pay", "Pay someone.")
    assert "api_key" not in str(bound.spec("en")) and "sk-1" not in str(bound.spec("en"))
    replies = call("pay", amount=1, api_key="theirs"), call("pay", amount=1), "Done"
    assert statuses(await Chat(llm(*replies, tools=[bound])).send()) == ["not_run", "ok"]
    assert keys == ["sk-1"]


async def test_binding_an_argument_keeps_the_tools_approval():
    @tool(approval=lambda amount: amount > 10, effect="idempotent")
    async def pay(amount: int, api_key: str):
        return api_key

    chat = Chat(llm(call("pay", amount=11), "Done", tools=[partial(pay, api_key="sk-1")]))
    [request] = waiting(await chat.send())
    assert results(await chat.resume({request.id: True}))[0].response == "sk-1"


@pytest.mark.parametrize(
    "docstring",
    [
        "Pay.\n\nArgs:\n    to: An account.\n\nReturns: the amount in cents\n\nNote:\n    Never on Sundays.",
        "Pay.\n\nArgs:\n    to: An account.\n\nReturns:\n    the amount in cents\n\nNever on Sundays.",
        "Pay.\n\n:param to: An account.\n:returns: the amount in cents\n:raises Closed: Never on Sundays.",
        "Pay.\n\nParameters\n----------\nto : str\n    An account.\n\nReturns\n-------\n"
        "the amount in cents\n\nNotes\n-----\nNever on Sundays.",
        "Pay An account. Never on Sundays.\nReturns: the amount in cents",
    ],
)
def test_the_model_gets_all_that_a_docstring_says_once(docstring):
    def pay(to: str):
        pass

    pay.__doc__ = docstring
    spec = str(tool(pay).spec("en"))
    assert [spec.count(part) for part in ("An account.", "the amount in cents", "Never on Sundays")] == [
        1
    ] * 3


async def test_a_method_is_a_tool_of_each_instance():
    class Account:
        def __init__(self, name):
            self.name = name

        @tool(approval=lambda amount: amount > 10)
        def pay(self, amount: int, ctx: ToolContext) -> str:
            """Pay."""
            return f"{self.name} paid {amount}"

    ours, _ = Account("ours").pay, Account("theirs").pay
    assert list(ours.parameters["properties"]) == ["amount"]
    assert (
        results(await Chat(llm(call("pay", amount=1), "Done", tools=[ours])).send())[0].text == "ours paid 1"
    )
    assert ours(2, None) == "ours paid 2"
    with pytest.raises(ConfigError, match="is a method"):
        llm(tools=[Account.pay])


class Opaque:
    def __str__(self):
        return "Opaque #1"


@pytest.mark.parametrize(
    ("effect", "value", "status", "text"),
    [
        ("read", lambda: (n for n in range(30)), "ok", json.dumps([*range(30)], separators=(",", ":"))),
        (
            "read",
            lambda: {"rows": {1: 2}.values(), "odd": Opaque()},
            "ok",
            '{"rows":[2],"odd":"(a Opaque that',
        ),
        ("read", Opaque, "error", "a Opaque, which is not data"),
        ("read", itertools.count, "error", "more than 1,000,000 items"),
        ("write", Opaque, "ok", "The call succeeded, but it returned a Opaque, which is not data."),
    ],
)
async def test_a_result_is_whole_or_says_what_it_lacks(effect, value, status, text):
    fetch = tool(lambda: value(), name="fetch", effect=effect)
    [result] = results(await Chat(llm(call("fetch"), "Done", tools=[fetch])).send())
    assert result.status == status and text in result.text and "#1" not in result.text
