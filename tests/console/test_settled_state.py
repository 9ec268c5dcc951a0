"""The state changes of a call whose outcome was unknown."""

import json

import pytest

from agentsite.ledger import models as rows
from agentsite.ledger.state import whole_state
from agentsite.turns import actions
from tests.console.steps import decide, decide_by_api, signed_in, url_of, with_token
from tests.support.waiting import wait_until
from tests.turns.mishaps import killed_in_a_write

REPORTED = {"app:receipts": ["r1"], "charges": 1}


def in_console(user, approval, delta=None):
    return decide(user, approval, "happened", state_delta="" if delta is None else json.dumps(delta))


def by_api(user, approval, delta=None):
    return decide_by_api(user, approval, "happened", stateDelta=delta)


def logged(till, session):
    return [event.actions.state_delta for event in till.events(session) if event.actions.state_delta]


def lost_reply(till, owner):
    session = till.session(owner, "call charge {}", app="till")
    return session, till.pending(session)[0]


@pytest.mark.parametrize("settle", [in_console, by_api])
def test_reported_state_is_stored_once_after_the_turn_has_moved_on(till, owner, operator, settle):
    session, unknown = lost_reply(till, owner)
    till.say(session, "hello")
    assert whole_state(session) == {}
    assert "app:receipts" in signed_in(operator).get(url_of(unknown)).text
    assert with_token(operator).get("/api/approvals").json()[0]["reportedState"] == REPORTED

    assert settle(operator, unknown).status_code < 400
    assert settle(operator, unknown).status_code == 409
    till.check_answers_hello(session)
    assert (whole_state(session), logged(till, session)) == (REPORTED, [REPORTED])
    assert len(till.effects.runs()) == 1
    page = signed_in(owner).get(f"/sessions/{session.pk}/").text
    assert (page.count('id="entries-'), "Settled: it happened" in page) == (3, True)


@pytest.mark.parametrize(
    ("settle", "entered"), [(in_console, None), (by_api, None), (by_api, {"charges": 7})]
)
def test_a_late_results_state_is_stored_once_while_the_turn_waits(
    till, owner, operator, monkeypatch, settle, entered
):
    session = killed_in_a_write(till, owner, monkeypatch, "charge", app="till")
    till.start_worker()
    [unknown] = wait_until(lambda: till.pending(session))
    assert till.settle(session) == "waiting"
    wait_until(lambda: session.calls.get().late_result)

    assert settle(operator, unknown, entered).status_code < 400
    assert till.settle(session) == "idle"
    assert (whole_state(session), logged(till, session)) == (entered or REPORTED, [entered or REPORTED])
    assert ([result.status for result in till.results(session)], len(till.effects.runs())) == (["ok"], 1)


@pytest.mark.parametrize(("resumed", "entered"), [(True, None), (False, None), (True, {"charges": 7})])
def test_state_that_is_reported_after_the_settlement_is_stored_once(
    till, owner, operator, monkeypatch, resumed, entered
):
    session = killed_in_a_write(till, owner, monkeypatch, "charge", app="till", tool_ends=False)
    till.start_worker()
    [unknown] = wait_until(lambda: till.pending(session))
    if not resumed:
        actions.pause(owner, session.pk)
    by_api(operator, unknown, entered)
    assert till.settle(session) == ("idle" if resumed else "paused")
    till.effects.open("g")
    wait_until(lambda: session.calls.get().late_result)
    if not resumed:
        actions.resume(owner, session.pk)

    assert till.settle(session) == "idle"
    assert (whole_state(session), logged(till, session)) == (entered or REPORTED, [entered or REPORTED])
    assert len(till.effects.runs()) == 1


def test_the_operator_enters_what_a_dead_process_could_not_report(bank, owner, operator, monkeypatch):
    session = killed_in_a_write(bank, owner, monkeypatch)
    bank.start_worker()
    [unknown] = wait_until(lambda: bank.pending(session))
    assert "reported no state changes" in signed_in(operator).get(url_of(unknown)).text
    entered = {"app:total": 5, "user:paid": True, "user_name": "Marker"}
    in_console(operator, unknown, entered)
    assert bank.settle(session) == "idle"
    assert (whole_state(session), logged(bank, session)) == (entered, [entered])
    assert bank.provider.requests[-1].instruction.count("Help Marker.") == 1
    assert len(bank.effects.runs()) == 1


def test_a_collision_names_its_key_and_changes_nothing(till, owner, operator):
    session, unknown = lost_reply(till, owner)
    actions.patch_state(owner, session.pk, {"charges": 5})
    refused = in_console(operator, unknown)
    assert (refused.status_code, "since: charges. Enter the values" in refused.text) == (409, True)
    assert (till.pending(session), logged(till, session)) == ([unknown], [{"charges": 5}])
    assert not rows.SharedState.objects.exists()

    in_console(operator, unknown, {"charges": 6})
    till.settle(session)
    assert whole_state(session) == {"charges": 6}


def test_another_sessions_append_is_kept(till, owner, operator):
    lost = [lost_reply(till, owner) for _ in range(2)]
    for session, unknown in lost:
        by_api(operator, unknown)
        till.settle(session)
    assert whole_state(session) == {"app:receipts": ["r1", "r1"], "charges": 1}


def test_bad_state_is_refused_and_a_call_that_did_not_happen_stores_none(till, owner, operator):
    session, unknown = lost_reply(till, owner)
    causes = {"{oops": "not valid JSON", "[1]": "a JSON object.", '{"temp:a": 1}': "is temporary"}
    for typed, cause in causes.items():
        refused = decide(operator, unknown, "happened", state_delta=typed)
        assert (refused.status_code, cause in refused.text) == (actions.Invalid.status, True)
        assert refused.context["typed"]["state_delta"] == typed
    refused = decide_by_api(operator, unknown, "did_not_happen", stateDelta={"a": 1})
    assert refused.status_code == actions.Invalid.status

    decide(operator, unknown, "did_not_happen", state_delta='{"a": 1}')
    till.settle(session)
    assert (till.pending(session), whole_state(session)) == ([], {})
