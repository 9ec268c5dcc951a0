"""Controls, crashes and expiry in a session that may not run."""

import pytest

from agentsite.ledger import models as rows
from agentsite.turns import actions
from agentsite.turns.status import status_of
from tests.support.provider import GREETING, call, calls, http_error
from tests.support.waiting import wait_until
from tests.turns.mishaps import killed_in_a_write

STOPPED = "The turn was stopped."


def said(bank, session):
    return [event.error.message if event.error else event.text for event in bank.events(session)]


def test_a_stop_ends_a_retry_that_has_not_started(bank, owner, operator):
    bank.provider.script(http_error(401))
    session = bank.session(owner, 'call write {"label": "x"}')
    budget = rows.Budget.objects.create(user=owner, tokens=0)
    actions.retry(owner, session.pk)
    assert bank.settle(session) == "paused"

    assert actions.cancel(owner, session.pk)
    assert bank.settle(session) == "idle"
    actions.top_up(operator, budget, 10**6)
    bank.check_answers_hello(session)
    assert bank.effects.runs() == []


def test_a_stop_ends_a_held_message_at_once(bank, owner, operator):
    budget = rows.Budget.objects.create(user=owner, tokens=0)
    session = bank.session(owner, "say first")
    assert actions.cancel(owner, session.pk)
    assert bank.settle(session) == "idle"

    assert bank.say(session, "hello") == "paused"
    actions.top_up(operator, budget, 10**6)
    bank.settle(session)
    assert said(bank, session) == ["say first", STOPPED, "hello", GREETING]


@pytest.mark.parametrize("mode", ["queue", "preempt"])
def test_a_stop_does_not_reach_a_message_sent_after_it(bank, owner, mode):
    session = bank.session(owner)
    bank.stop_worker()
    actions.send(owner, session.pk, "say first")
    actions.cancel(owner, session.pk)
    actions.send(owner, session.pk, "hello", mode=mode)
    bank.start_worker()
    bank.settle(session)
    assert said(bank, session) == ["say first", STOPPED, "hello", GREETING]


def test_a_preempt_of_an_earlier_turn_lifts_no_pause(bank, owner):
    session = bank.session(owner, "hello")
    earlier = session.turn_id
    actions.send(owner, session.pk, 'call slow_look {"gate": "g"} then call write {"label": "x"}')
    wait_until(bank.effects.runs)
    actions.pause(owner, session.pk)
    bank.settle(session)
    bank.effects.open("g")

    assert bank.say(session, "hello", mode="preempt", seen_turn=earlier) == "paused"
    assert bank.effects.runs("write") == []


def test_a_write_caught_by_a_crash_can_be_settled_while_its_app_is_paused(bank, owner, operator, monkeypatch):
    session = killed_in_a_write(bank, owner, monkeypatch)
    actions.set_app_paused(operator, session.app, True)
    bank.start_worker()
    assert bank.settle(session) == "paused"

    [unknown] = bank.pending(session)
    actions.decide(operator, unknown.pk, "happened", result="Paid.")
    assert bank.settle(session) == "paused"
    actions.set_app_paused(operator, session.app, False)
    assert bank.settle(session) == "idle"
    assert [result.response for result in bank.results(session)] == ["Paid."]
    assert len(bank.effects.runs()) == 1


def test_a_session_whose_approval_expires_under_a_hold_no_longer_waits(bank, owner, operator):
    session = bank.session(owner, 'call pay {"amount": 1}')
    actions.set_app_paused(operator, session.app, True)
    assert bank.settle(session) == "waiting"
    session.approvals.update(expires_at=session.created_at)
    assert status_of(session.pk).state == "paused"


def test_a_budget_that_is_made_during_a_turn_holds_that_turn(bank, owner, administrator):
    bank.provider.respond = lambda request: calls(call("slow_look", {"gate": "g"}), usage=(90, 10))
    session = bank.session(owner)
    actions.send(owner, session.pk, "Go on for ever.")
    wait_until(bank.effects.runs)
    with actions.changing_budget(administrator, budget := rows.Budget(user=owner, tokens=200)):
        budget.save()
    bank.effects.open("g")

    assert bank.settle(session) == "paused"
    budget.refresh_from_db()
    assert budget.spent == 200
