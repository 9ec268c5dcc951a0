import pytest
from django.contrib.auth.models import Group

from agentsite.catalog.models import App
from agentsite.turns import actions
from tests.support.provider import call, calls

TRANSFER = 'call transfer_to_agent {"agent_name": "payroll"}'


@pytest.fixture
def finance(bank, owner):
    """The group that may use `payroll`, which lies below `desk` and above `archive`."""
    desk, payroll, archive = (App.objects.create(name=name) for name in ("desk", "payroll", "archive"))
    desk.sub_agents.add(payroll)
    payroll.sub_agents.add(archive)
    payroll.tools.create(name="calculate", approver="operators")
    group = Group.objects.create(name="Finance")
    payroll.groups.add(group)
    owner.groups.add(group)
    return group


def speakers(bank, session):
    return {event.author for event in bank.events(session) if event.content}


def test_only_members_reach_it(bank, finance, owner, outsider):
    for user, reaches in [(outsider, False), (owner, True), (outsider, False)]:
        before = len(bank.provider.requests)
        assert ("payroll" in speakers(bank, bank.session(user, TRANSFER, app="desk"))) == reaches
        assert ("payroll" in bank.provider.requests[before].instruction) == reaches


@pytest.mark.parametrize("loss", ["leaves", "group deleted", "limited later"])
def test_a_conversation_does_not_stay_with_it(bank, finance, owner, loss):
    payroll = App.objects.get(name="payroll")
    if loss == "limited later":
        payroll.groups.clear()
    session = bank.session(owner, TRANSFER, app="desk")
    assert bank.events(session)[-1].author == "payroll"
    if loss == "group deleted":
        finance.delete()
    else:
        owner.groups.clear()
        payroll.groups.add(finance)
    bank.check_answers_hello(session)
    assert bank.events(session)[-1].author == "desk"


@pytest.mark.parametrize("same_turn", [True, False])
def test_a_waiting_turn_does_not_resume_in_it(bank, finance, owner, operator, same_turn):
    bank.provider.script(
        calls(call("transfer_to_agent", {"agent_name": "payroll"})),
        *([] if same_turn else ["Payroll here."]),
        calls(call("calculate", {"expression": "6 * 7"})),
    )
    session = bank.session(owner, *["go"] * (1 if same_turn else 2), app="desk")
    [request] = bank.pending(session)
    owner.groups.clear()
    actions.decide(operator, request.pk, "approve")
    assert bank.settle(session) == "idle"
    assert not session.calls.filter(tool="calculate", status="ok")
    bank.check_answers_hello(session)
    assert bank.events(session)[-1].author == "desk"
