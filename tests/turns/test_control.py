import pytest

from agentsite.turns import actions
from agentsite.turns.live import broadcast
from agentsite.turns.status import status_of
from tests.support.provider import GREETING, call, calls, http_error
from tests.support.waiting import wait_until

TWO_STEPS = 'call look {"label": "a"} then call slow_look {"gate": "g"} then say done'


def in_a_tool(bank, user):
    session = bank.session(user)
    actions.send(user, session.pk, TWO_STEPS)
    wait_until(lambda: bank.effects.runs("slow_look"))
    return session


@pytest.mark.parametrize("nudges", ["sent", "lost"])
def test_stop_ends_a_turn_whose_model_is_silent(bank, owner, monkeypatch, nudges):
    if nudges == "lost":
        monkeypatch.setattr(broadcast, "post", lambda *_: None)
    session = bank.session(owner)
    actions.send(owner, session.pk, "stall one two")
    wait_until(lambda: bank.provider.requests)
    assert actions.cancel(owner, session.pk)
    assert bank.settle(session) == "idle"
    assert bank.events(session)[-1].error.kind == "cancelled"
    assert not actions.cancel(owner, session.pk)
    bank.check_answers_hello(session)


def test_a_stored_stop_keeps_the_next_tool_from_starting_though_the_worker_was_not_told(
    bank, owner, monkeypatch
):
    monkeypatch.setattr(broadcast, "post", lambda *_: None)
    bank.worker._renewer.stop()
    session = bank.session(owner)
    actions.send(owner, session.pk, 'call slow_look {"gate": "g"} then call write {"label": "x"}')
    wait_until(bank.effects.runs)
    actions.cancel(owner, session.pk)
    bank.effects.open("g")
    bank.settle(session)
    assert bank.effects.runs("write") == []


def test_a_stop_at_a_safe_point_lets_the_round_finish(bank, owner):
    session = in_a_tool(bank, owner)
    actions.cancel(owner, session.pk, "after_tools")
    assert status_of(session.pk).stopping
    bank.effects.open("g")
    bank.settle(session)
    assert [result.status for result in bank.results(session)] == ["ok", "ok"]
    assert len(bank.provider.requests) == 2


def test_a_paused_turn_goes_on_where_it_was_and_messages_queue_behind_it(bank, owner):
    session = in_a_tool(bank, owner)
    actions.pause(owner, session.pk)
    assert bank.say(session, "hello") == "paused"
    bank.effects.open("g")
    actions.resume(owner, session.pk)
    assert bank.settle(session) == "idle"
    assert [event.text for event in bank.events(session)][-3:] == ["done", "hello", GREETING]
    assert len(bank.effects.runs("look")) == 1


def test_only_an_operator_lifts_an_operators_pause(bank, owner, operator):
    session = in_a_tool(bank, owner)
    actions.pause(operator, session.pk, as_operator=True)
    actions.pause(owner, session.pk)
    with pytest.raises(actions.Forbidden):
        actions.resume(owner, session.pk)
    assert bank.say(session, "hello", mode="preempt") == "paused"
    actions.resume(operator, session.pk, as_operator=True)
    assert bank.settle(session) == "idle"
    assert bank.events(session)[-1].text == GREETING


def test_stop_ends_the_users_own_pause_with_the_turn(bank, owner):
    session = in_a_tool(bank, owner)
    actions.pause(owner, session.pk)
    assert bank.settle(session) == "paused"
    actions.cancel(owner, session.pk)
    assert bank.settle(session) == "idle"


def test_a_paused_app_holds_running_and_new_turns(bank, owner, operator, staff):
    running, new = in_a_tool(bank, owner), bank.session(owner)
    with pytest.raises(actions.Forbidden):
        actions.set_app_paused(staff, running.app, True)
    actions.set_app_paused(operator, running.app, True)
    assert (bank.settle(running), bank.say(new, "hello")) == ("paused", "paused")
    bank.effects.open("g")
    actions.set_app_paused(operator, running.app, False)
    assert (bank.settle(running), bank.settle(new)) == ("idle", "idle")
    assert (bank.events(running)[-1].text, bank.events(new)[-1].text) == ("done", GREETING)


def test_retry_repeats_no_finished_tool(bank, owner):
    bank.provider.script(calls(call("write", {"label": "x"})), http_error(401))
    session = bank.session(owner, 'call write {"label": "x"}')
    assert status_of(session.pk).can_retry
    assert session.turns.get().error_kind == "provider"
    actions.retry(owner, session.pk)
    bank.settle(session)
    assert (len(bank.effects.runs()), bank.events(session)[-1].text) == (1, "Results: wrote x")
    assert (session.turns.get().status, session.turns.get().error_kind) == ("finished", "")
    with pytest.raises(actions.Conflict):
        actions.retry(owner, session.pk)


def test_a_turn_of_a_broken_app_fails_readably_and_can_be_retried_once_it_is_fixed(bank, owner, monkeypatch):
    from agentsite.catalog import changes, from_code

    session = bank.session(owner)
    with monkeypatch.context() as broken:
        broken.delitem(from_code.files().apps, "bank")
        changes.bump_revisions()
        bank.say(session, "hello")
    assert "App 'bank' cannot load" in bank.events(session)[-1].error.message
    actions.retry(owner, session.pk)
    bank.settle(session)
    assert bank.events(session)[-1].text == GREETING


def test_a_stopping_worker_hands_its_turn_over(bank, owner):
    session = in_a_tool(bank, owner)
    bank.stop_worker()
    status = status_of(session.pk)
    assert (status.state, status.session.lease_holder, status.session.takeovers) == ("queued", "", 0)
    bank.effects.open("g")
    bank.start_worker()
    bank.settle(session)
    assert bank.events(session)[-1].text == "done"


def test_a_renamed_user_keeps_their_waiting_turn(bank, owner, operator):
    session = bank.session(owner, 'call pay {"amount": 1}')
    owner.username = "renamed"
    owner.save()
    actions.decide(operator, session.approvals.get().pk, "approve")
    assert (bank.settle(session), len(bank.effects.runs())) == ("idle", 1)
