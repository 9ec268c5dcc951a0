"""Turns that failed because their app was broken for a while."""

import threading

import pytest

from agentsite.catalog import building
from agentsite.turns import actions
from tests.support.waiting import wait_until
from tests.turns.mishaps import broken_app, killed_in_a_write


def test_a_retried_turn_can_wait_and_go_on(bank, owner, operator, monkeypatch):
    with broken_app(monkeypatch):
        session = bank.session(owner, 'call pay {"amount": 1}')
    actions.retry(owner, session.pk)
    assert bank.settle(session) == "waiting"

    actions.decide(operator, bank.pending(session)[0].pk, "approve")
    assert bank.settle(session) == "idle"
    assert len(bank.effects.runs("pay")) == 1


def test_a_settlement_that_comes_as_a_retry_starts_is_not_missed(bank, owner, operator, monkeypatch):
    session = killed_in_a_write(bank, owner, monkeypatch)
    with broken_app(monkeypatch):
        bank.start_worker()
        bank.settle(session)
    load, loading, settled = building.load_for, threading.Event(), threading.Event()

    def load_once_settled(*arguments):
        loading.set()
        settled.wait(30)
        return load(*arguments)

    monkeypatch.setattr(building, "load_for", load_once_settled)
    actions.retry(owner, session.pk)
    wait_until(loading.is_set)
    actions.decide(operator, bank.pending(session)[0].pk, "happened")
    settled.set()

    assert bank.settle(session) == "idle"
    assert [result.status for result in bank.results(session)] == ["ok"]


def test_a_turn_with_results_that_are_not_logged_is_not_forked(bank, owner, operator, monkeypatch):
    session = bank.session(owner, 'call write {"label": "x"}; call pay {"amount": 1}')
    with broken_app(monkeypatch):
        actions.decide(operator, bank.pending(session)[0].pk, "approve")
        bank.settle(session)

    with pytest.raises(actions.Conflict, match="failed among its tool calls"):
        actions.fork(owner, session.pk, None)
    assert actions.fork(owner, session.pk, session.turn_id).last_seq == 0
