"""Requests that reach a running turn from another process."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.reliability.conversation import Conversation
from tests.support.provider import Gate, stall
from tests.support.waiting import wait_until

pytestmark = pytest.mark.production_only


@pytest.fixture(params=["with a nudge", "with Redis down"])
def silent(request, site, provider):
    """A conversation whose model has said "one two" and gone silent."""
    provider.script(stall("one", " two"))
    conversation = Conversation(site, "say one two three")
    with conversation.watched(web=-1) as watcher:
        wait_until(lambda: watcher.draft == "one two")
    if request.param == "with a nudge":
        yield conversation
    else:
        site.redis.stop()
        yield conversation
        site.redis.start()
    assert len(provider.hang_ups) == 1
    conversation.check_answers_hello()


def replies(conversation):
    return [(e.text, e.finish_reason) for e in conversation.events() if e.text and e.author != "user"]


def test_stop(silent):
    silent.post("cancel")
    silent.wait_for("idle")
    assert replies(silent) == [("one two", "stopped")]


def test_preempt(silent):
    silent.send("say instead", mode="preempt")
    silent.wait_for("idle")
    assert replies(silent) == [("one two", "stopped"), ("instead", "stop")]


def test_pause_and_resume(silent):
    silent.post("pause")
    silent.wait_for("paused")
    assert replies(silent) == [("one two", "paused")]
    silent.post("resume")
    silent.wait_for("idle")
    assert replies(silent) == [("one two", "paused"), ("one two three", "stop")]


def test_two_messages_at_once_are_both_answered_in_order(site, provider):
    provider.respond = lambda request: " + ".join(
        message["content"] for message in request["messages"] if message["role"] == "user"
    )
    conversation = Conversation(site)

    def send(web):
        site.api("owner", web).post(f"{conversation.path}/messages", json={"text": f"m{web}"})

    with ThreadPoolExecutor() as threads:
        list(threads.map(send, [0, 1]))
    conversation.wait_for("idle")

    sent = [event.text for event in conversation.events() if event.author == "user"]
    assert sorted(sent) == ["m0", "m1"]
    assert conversation.texts()[-1] == " + ".join(sent)
    provider.reset()
    conversation.check_answers_hello()


def test_a_state_patch_and_a_rename_leave_the_turn_undisturbed(site, provider):
    provider.script(stall("one", " two", gate=(gate := Gate())))
    conversation = Conversation(site, "count")
    wait_until(gate.reached.is_set)

    owner = site.api("owner", web=1)
    owner.patch(conversation.path, json={"stateDelta": {"colour": "red"}}).raise_for_status()
    site.python(f"""
        from agentsite.ledger.models import Session
        from agentsite.turns import actions
        actions.rename(Session.objects.get(pk={conversation.pk}).user, {conversation.pk}, "Renamed")
    """)
    gate.release()
    conversation.wait_for("idle")

    assert (conversation.texts(), len(provider.requests)) == (["count", "one two"], 1)
    assert owner.get(conversation.path).json()["state"] == {"colour": "red"}
    assert site.query("SELECT title FROM ledger_session WHERE id = %s", conversation.pk) == [("Renamed",)]
    conversation.check_answers_hello()
