from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import Group
from django.db.models.functions import Now

from agentsite.ledger import database
from agentsite.ledger import models as rows
from agentsite.turns import actions
from tests.support.waiting import wait_until


def waiting(bank, user, tool="pay", amount=500):
    session = bank.session(user, f'call {tool} {{"amount": {amount}}}')
    return session, session.approvals.get()


def test_an_approved_call_runs_once_and_is_audited(bank, owner, operator):
    session, approval = waiting(bank, owner)
    assert (approval.args, approval.run_path) == ({"amount": 500, "to": "shop"}, ["teller"])
    assert (bank.effects.runs(), session.wake_at, session.lease_holder) == ([], None, "")
    actions.decide(operator, approval.pk, "approve")
    assert bank.settle(session) == "idle"
    assert bank.effects.args("pay") == [{"amount": 500, "to": "shop"}]
    approval.refresh_from_db()
    assert (approval.status, approval.decided_by, approval.username) == ("approved", "operator", "owner")


def test_three_calls_of_one_reply_are_decided_in_any_order(bank, owner, operator):
    session = bank.session(owner, "; ".join(f'call pay {{"amount": {n}}}' for n in (1, 2, 3)))
    by_amount = {approval.args["amount"]: approval.pk for approval in bank.pending(session)}
    for amount, decision in ((3, "approve"), (1, "deny"), (2, "approve")):
        actions.decide(operator, by_amount[amount], decision, reason="Too small.")
        bank.settle(session)
    assert [args["amount"] for args in bank.effects.args("pay")] == [3, 2]
    assert "Too small." in bank.events(session)[-1].text
    bank.check_answers_hello(session)


def test_of_two_operators_deciding_at_once_one_wins(bank, owner, operator, administrator):
    session, approval = waiting(bank, owner)

    def approve(user):
        try:
            return database.with_connection(lambda: actions.decide(user, approval.pk, "approve")).decided_by
        except actions.Conflict as conflict:
            return conflict

    with ThreadPoolExecutor(2) as threads:
        winner, loser = sorted(
            threads.map(approve, [operator, administrator]), key=lambda r: not isinstance(r, str)
        )
    assert str(loser).startswith(f"{winner} has already decided")
    bank.settle(session)
    assert len(bank.effects.runs()) == 1


def test_an_edit_is_validated_and_both_versions_are_kept(bank, owner, operator):
    session, approval = waiting(bank, owner)
    with pytest.raises(actions.Invalid, match="amount"):
        actions.decide(operator, approval.pk, "approve", args={"amount": "abc"})
    assert bank.pending(session) == [approval]
    approval = actions.decide(operator, approval.pk, "approve", args={"amount": "50"})
    bank.settle(session)
    assert bank.effects.args("pay") == [approval.edited_args] == [{"amount": 50, "to": "shop"}]
    assert approval.args["amount"] == 500
    assert '"amount":50' in bank.results(session)[0].note


def test_a_click_after_a_preempt_does_nothing_even_before_a_worker_has_seen_it(bank, owner, operator):
    session, approval = waiting(bank, owner)
    bank.stop_worker()
    actions.send(owner, session.pk, "hello", mode="preempt")
    with pytest.raises(actions.Conflict, match="withdrawn"):
        actions.decide(operator, approval.pk, "approve")
    bank.start_worker()
    bank.settle(session)
    with pytest.raises(actions.Conflict, match="withdrawn"):
        actions.decide(operator, approval.pk, "approve")
    assert (bank.effects.runs(), bank.results(session)[0].status) == ([], "not_run")
    bank.check_answers_hello(session)


def test_a_request_expires_by_itself(bank, owner, operator):
    session, approval = waiting(bank, owner, "urgent_pay")
    wait_until(lambda: session.turns.filter(status="finished").exists())
    with pytest.raises(actions.Conflict, match="expired"):
        actions.decide(operator, approval.pk, "approve")
    assert bank.effects.runs() == []
    assert [result.status for result in bank.results(session)] == ["not_run"]


def test_a_click_just_after_expiry_does_nothing(bank, owner, operator):
    _, approval = waiting(bank, owner)
    rows.Approval.objects.update(expires_at=Now())
    wait_until(lambda: not actions.waiting_for(operator).exists())
    with pytest.raises(actions.Conflict, match="expired"):
        actions.decide(operator, approval.pk, "approve")


@pytest.mark.parametrize(
    ("tool", "asker", "deciders"),
    [
        ("pay", "owner", {"operator", "administrator"}),
        ("pay", "operator", {"operator", "administrator"}),
        ("checked_pay", "operator", {"administrator"}),
        ("confirm_pay", "owner", {"owner"}),
        ("group_pay", "owner", {"outsider"}),
    ],
)
def test_the_policy_says_who_decides(bank, request, tool, asker, deciders):
    names = ("owner", "outsider", "staff", "operator", "administrator")
    users = {name: request.getfixturevalue(name) for name in names}
    users["outsider"].groups.add(Group.objects.create(name="Finance"))
    _, approval = waiting(bank, users[asker], tool)
    assert {name for name, user in users.items() if actions.waiting_for(user)} == deciders
    for name in users.keys() - deciders:
        with pytest.raises(
            actions.NotFound if name in {"owner", "outsider"} - {asker} else actions.Forbidden
        ):
            actions.decide(users[name], approval.pk, "approve")
    assert actions.decide(users[deciders.pop()], approval.pk, "approve").status == "approved"


def test_as_a_user_an_operator_cannot_decide_an_operators_approval(bank, operator):
    _, approval = waiting(bank, operator)
    with pytest.raises(actions.Forbidden, match="An operator must"):
        actions.decide(operator, approval.pk, "approve", as_user=True)


@pytest.mark.parametrize(
    ("call", "result"), [('ask {"question": "Why?"}', "answered so"), ('order {"item": "x"}', "so")]
)
def test_the_user_supplies_answers_and_late_results(bank, owner, call, result):
    session = bank.session(owner, f"call {call}")
    [asked] = actions.waiting_for(owner)
    with pytest.raises(actions.Invalid, match="one of: answer"):
        actions.decide(owner, asked.pk, "approve")
    actions.decide(owner, asked.pk, "answer", result="so")
    bank.settle(session)
    assert bank.results(session)[0].response == result


def test_a_call_does_not_start_on_an_approval_for_other_arguments(bank, owner, operator, caplog):
    session, approval = waiting(bank, owner)
    bank.stop_worker()
    actions.decide(operator, approval.pk, "approve")
    rows.Approval.objects.update(args={"amount": 5, "to": "shop"})
    bank.start_worker()
    wait_until(lambda: "does not cover" in caplog.text)
    assert (bank.effects.runs(), session.calls.get().status) == ([], "waiting")


def stopped_in_a_write(bank, owner):
    session = bank.session(owner)
    actions.send(owner, session.pk, 'call slow_write {"gate": "g"}')
    wait_until(bank.effects.runs)
    actions.cancel(owner, session.pk)
    assert bank.settle(session) == "idle"
    return session


def test_a_stopped_write_is_unknown_and_gates_its_tool_until_it_is_settled(bank, owner, operator):
    session = stopped_in_a_write(bank, owner)
    bank.effects.open("g")
    wait_until(lambda: session.calls.get().late_result == {"status": "ok", "result": "passed g"})
    assert [result.status for result in bank.results(session)] == ["unknown"]

    assert bank.say(session, 'call slow_write {"gate": "g"}') == "waiting"
    unknown, again = bank.pending(session)
    assert (unknown.kind, again.kind) == ("unknown_outcome", "approval")
    with pytest.raises(actions.Conflict, match="moved on"):
        actions.decide(operator, unknown.pk, "retry")
    actions.decide(operator, again.pk, "deny")
    actions.decide(operator, unknown.pk, "happened")
    bank.settle(session)
    assert len(bank.effects.runs()) == 1
    assert bank.say(session, 'call slow_write {"gate": "g"}') == "idle"
    assert len(bank.effects.runs()) == 2


def test_a_session_with_an_unknown_write_is_neither_deleted_nor_forked(bank, owner, operator):
    session = stopped_in_a_write(bank, owner)
    for attempt in (
        lambda: actions.delete_session(owner, session.pk),
        lambda: actions.fork(owner, session.pk, None),
    ):
        with pytest.raises(actions.Conflict, match="whether slow_write took effect"):
            attempt()
    actions.decide(operator, bank.pending(session)[0].pk, "did_not_happen")
    bank.effects.open("g")
    actions.delete_session(owner, session.pk)
    assert rows.Approval.objects.get().status == "did_not_happen"


def test_a_user_who_has_lost_the_app_can_only_deny(bank, owner):
    session, approval = waiting(bank, owner, "confirm_pay")
    session.app.groups.add(Group.objects.create(name="Tellers"))
    with pytest.raises(actions.Forbidden, match="not available to you"):
        actions.decide(owner, approval.pk, "approve")
    assert actions.decide(owner, approval.pk, "deny").status == "denied"


def test_a_renamed_group_keeps_its_requests(bank, owner, outsider):
    outsider.groups.add(group := Group.objects.create(name="Finance"))
    _, approval = waiting(bank, owner, "group_pay")
    group.name = "Treasury"
    group.save()
    assert actions.decide(outsider, approval.pk, "approve").status == "approved"
