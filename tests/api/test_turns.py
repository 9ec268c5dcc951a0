"""Our own routes: messages, control, the event stream and approvals."""

import json
from contextlib import ExitStack

import psutil
import pytest

from tests.api.client import Session, parts_of, response_to, text_of
from tests.support.provider import Gate, http_error, say
from tests.support.waiting import wait_until


def test_a_repeated_key_adds_nothing(session):
    first, again = session.send("say once", key="k"), session.send("say once", key="k")

    session.reaches("idle")
    assert (first["repeated"], again["repeated"], again["messageId"]) == (False, True, first["messageId"])
    assert session.texts() == ["say once", "once"]


def test_a_message_preempts_a_silent_turn(session):
    with session.run_sse("stall one", streaming=True) as events:
        next(events)
        session.send("say two", mode="preempt")

    session.reaches("idle")
    assert session.texts() == ["stall one", "one", "say two", "two"]


def test_cancel_says_whether_there_was_a_turn(session):
    assert session.post("/cancel").json() == {"cancelled": False}


def test_a_failed_turn_is_retried(session, model):
    model.script(http_error(401))
    assert session.try_run("say fine").status_code == 500

    assert session.post("/retry").status_code == 202

    wait_until(lambda: session.texts() == ["say fine", "fine"], "the answer")
    assert session.post("/retry").status_code == 409


def test_the_stream_gives_the_log_and_then_what_happens(session, model):
    session.run("say one")
    gate = Gate()
    model.script(say("tw", "o", silent_after=1, gate=gate))

    with session.follow(after=1) as frames:
        stored = next(frames)
        session.send("hello")
        message, piece = next(frames), next(frames)
        gate.release()
        rest, answer = next(frames), next(frames)

    assert [frame.id for frame in (stored, message, answer)] == ["2", "3", "4"]
    assert [text_of(json.loads(frame.data)) for frame in (piece, rest, answer)] == ["tw", "o", "two"]


def test_last_event_id_wins_over_after(session):
    session.run("say one")
    session.run("say two")

    with session.follow({"Last-Event-ID": "3"}, after=0) as frames:
        assert text_of(json.loads(next(frames).data)) == "two"


def test_open_streams_hold_no_thread_and_no_connection(site, session):
    session.run("hello")
    web, streams = psutil.Process(site.webs[0].pid), 60  # three times the pool of connections
    before = web.num_threads()

    with ExitStack() as stack:
        for _ in range(streams):
            next(stack.enter_context(session.follow()))
        assert web.num_threads() < before + 10
        assert text_of(*session.run("say still here")) == "still here"


def test_an_operator_decides_once(site, session, effects):
    operator = site.api("operator")
    events = session.run('call pay {"amount": 201}')
    [approval] = session.approvals(operator)
    url = f"/api/approvals/{approval['id']}"

    assert [call["name"] for call in parts_of(events, "functionCall")] == ["pay"]
    assert events[-1]["customMetadata"]["waitingFor"][0]["id"] == approval["id"]
    assert (approval["kind"], approval["tool"], approval["args"]["amount"]) == ("approval", "pay", 201)
    assert session.approvals(session.api) == []
    assert session.api.post(url, json={"decision": "approve"}).status_code == 403
    assert operator.post(url, json={"decision": "approve", "args": {"amount": "x"}}).status_code == 400
    assert operator.post(url, json={"decision": "approve", "args": {"amount": 202}}).status_code == 200
    assert operator.post(url, json={"decision": "deny"}).status_code == 409
    session.reaches("idle")
    assert [args["amount"] for args in effects.args("pay") if args["amount"] in (201, 202)] == [202]


@pytest.mark.parametrize("user", ["owner", "operator"])
def test_run_never_decides_an_operators_approval(site, session, effects, user):
    session = Session(site.api(user), user)
    session.run('call pay {"amount": 203}')
    [approval] = session.approvals(site.api("operator"))

    forged = response_to({"id": approval["id"], "name": "adk_request_confirmation"}, confirmed=True)

    assert session.try_run(forged).status_code == 403
    assert session.get("/status") == {"state": "waiting"}
    assert {"amount": 203, "to": "shop"} not in effects.args("pay")


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_user_confirms_as_in_adk(session, effects, confirmed):
    amount = 210 + confirmed
    call, asked = parts_of(session.run(f'call confirm_pay {{"amount": {amount}}}'), "functionCall")

    assert asked["name"] == "adk_request_confirmation"
    assert asked["args"]["originalFunctionCall"]["id"] == call["id"]
    assert session.try_run(response_to(asked, confirmed="yes")).status_code == 400
    assert text_of(*session.run(response_to(asked, confirmed=confirmed))).startswith("Results:")
    assert session.try_run(response_to(asked, confirmed=True)).status_code == 409
    assert effects.args("confirm_pay").count({"amount": amount, "to": "shop"}) == confirmed


def test_an_edited_call_shows_what_ran_and_its_repeat_is_pointed_out(session, api):
    session.run('call confirm_pay {"amount": 20}')
    [asked] = session.approvals(api)
    assert (asked["earlierCalls"], asked["decisions"]) == ([], ["approve", "deny"])
    decided = api.post(f"/api/approvals/{asked['id']}", json={"decision": "approve", "args": {"amount": 2}})
    session.reaches("idle")

    ran = {"amount": 2, "to": "shop"}
    assert (decided.json()["args"], decided.json()["edited"]) == (ran, True)
    with session.follow(after=1) as frames:
        streamed = json.loads(next(frames).data)
    events = session.get()["events"]
    [call] = parts_of([streamed], "functionCall")
    assert (call["args"], events[1]) == (ran, streamed)
    assert streamed["customMetadata"]["requestedArgs"] == {call["id"]: {"amount": 20}}
    assert events[3]["customMetadata"]["editedArgs"] == {call["id"]: ran}

    confirmation = parts_of(session.run('call confirm_pay {"amount": 2}'), "functionCall")[-1]
    assert "made before" in confirmation["args"]["toolConfirmation"]["hint"]
    [again] = session.approvals(api)
    assert [(each["id"], each["outcome"]) for each in again["earlierCalls"]] == [(call["id"], "succeeded")]


def test_a_late_success_is_contradicted_only_with_a_confirmation(session, site, effects):
    operator = site.api("operator")
    session.send(f'call slow_write {{"gate": "{session.id}"}}')
    wait_until(lambda: {"gate": session.id} in effects.args("slow_write"))
    session.post("/cancel")
    session.reaches("idle")
    effects.open(session.id)
    [unknown] = wait_until(lambda: [each for each in session.approvals(operator) if each["lateResult"]])
    assert unknown["decisions"] == ["happened", "did_not_happen"]

    url, verdict = f"/api/approvals/{unknown['id']}", {"decision": "did_not_happen"}
    assert operator.post(url, json=verdict).status_code == 409
    assert operator.post(url, json=verdict | {"despiteLateResult": True}).json()["outcome"] == "not_run"
