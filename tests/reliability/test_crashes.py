"""A worker is killed. Embedded, that is the whole server."""

import pytest

from tests.reliability.conversation import LEASE_SECONDS, Conversation
from tests.support.provider import Gate, default_reply, stall
from tests.support.waiting import wait_until


def test_turns_go_on_after_a_kill_and_no_write_is_repeated_unasked(site, provider, effects):
    provider.script(stall("one", " two"))
    streaming = Conversation(site, "say one two three")
    with streaming.watched() as watcher:
        wait_until(lambda: watcher.draft == "one two")
        streaming.send("say four")
        reading = Conversation(site, 'call write {"label": "a"} then call slow_look {"gate": "look"}')
        writes = {
            verdict: Conversation(site, f'call slow_write {{"gate": "{verdict}"}}')
            for verdict in ("happened", "did_not_happen", "retry", "moved_on")
        }
        wait_until(lambda: len(effects.runs("slow_write")) == 4 and effects.runs("slow_look"))

        for worker in site.workers:
            worker.kill()
        for gate in ("look", *writes):
            effects.open(gate)
        site.start()

        streaming.wait_for("idle")
        assert streaming.texts() == ["say one two three", "one two three", "say four", "four"]
        watcher.check_saw_all(streaming)

    reading.wait_for("idle")
    assert reading.texts()[-1] == "Results: wrote a; passed look"
    assert (len(effects.runs("write")), len(effects.runs("slow_look"))) == (1, 2)

    for verdict, conversation in writes.items():
        conversation.wait_for("waiting")
        [approval] = conversation.approvals()
        assert (approval["kind"], approval["args"]) == ("unknown_outcome", {"gate": verdict})
        assert effects.args("slow_write").count({"gate": verdict}) == 1
        if verdict == "moved_on":
            conversation.send("say never mind", mode="preempt")
        else:
            conversation.decide(approval, verdict)
        conversation.wait_for("idle")

    assert [each.statuses() for each in writes.values()] == [["ok"], ["not_run"], ["ok"], ["unknown"]]
    assert [effects.args("slow_write").count({"gate": verdict}) for verdict in writes] == [1, 1, 2, 1]
    assert len(writes["moved_on"].approvals()) == 1
    for conversation in (streaming, reading, *writes.values()):
        conversation.check_answers_hello()


def test_a_map_goes_on_after_a_kill_and_takes_the_operators_result_for_the_item_that_was_cut(site, effects):
    for gate in ("look-first", "first", "look-cut"):
        effects.open(gate)
    conversation = Conversation(site, app="batch")
    conversation.post("messages", input=["first", "cut", "last"])
    wait_until(lambda: len(effects.runs("slow_write")) == 2 and len(conversation.results()) == 4)
    conversation.worker().kill()
    site.start()

    effects.open("look-last")
    wait_until(lambda: len(effects.runs("slow_write")) == 3)  # "last" goes on, as far as its write's gate
    [unknown] = wait_until(conversation.approvals)
    conversation.decide(unknown, "happened", result="seen on the statement")
    wait_until(lambda: "seen on the statement" in [result.response for result in conversation.results()])
    effects.open("last")
    conversation.wait_for("idle")

    assert conversation.events()[-1].output == ["passed first", "seen on the statement", "passed last"]
    assert sorted(each["gate"] for each in effects.args("slow_write")) == ["cut", "first", "last"]
    assert [each["label"] for each in effects.args("write")] == ["opened", "closed"]


def test_a_write_that_timed_out_is_not_run_again_unasked(site, effects):
    call = 'call hasty_write {"gate": "g"}'
    conversation = Conversation(site, f"{call} then {call}")
    conversation.wait_for("waiting")

    unknown, again = conversation.approvals()
    assert (unknown["kind"], again["kind"]) == ("unknown_outcome", "approval")
    effects.open("g")
    assert wait_until(conversation.late_results) == [{"status": "ok", "result": "passed g"}]
    conversation.decide(again, "deny")
    conversation.wait_for("idle")

    assert (conversation.statuses(), len(effects.runs())) == (["unknown", "not_run"], 1)
    conversation.check_answers_hello()


@pytest.mark.production_only
def test_a_blocking_tool_three_leases_long_runs_once(site, effects):
    conversation = Conversation(site, 'call slow_write {"gate": "g"}')
    wait_until(effects.runs)
    lease = "SELECT lease_number, lease_until FROM ledger_session WHERE id = %s"
    [(number, first_end)] = site.query(lease, conversation.pk)

    wait_until(lambda: (site.query("SELECT now()")[0][0] - first_end).total_seconds() > 2 * LEASE_SECONDS)
    assert site.query(lease, conversation.pk)[0][0] == number
    effects.open("g")
    conversation.wait_for("idle")

    assert (conversation.statuses(), len(effects.runs())) == (["ok"], 1)
    conversation.check_answers_hello()


@pytest.mark.production_only
@pytest.mark.timeout(300)
def test_a_turn_that_keeps_killing_workers_fails_and_its_neighbours_finish(site, provider, effects):
    site.workers[1].kill()
    worker, gate = site.workers[0], Gate()
    provider.respond = lambda request: (
        stall("fine", gate=gate) if request.user_text == "wait" else default_reply(request)
    )
    neighbours = [Conversation(site, "wait") for _ in range(3)]
    wait_until(lambda: len(provider.requests) == 3)
    killer = Conversation(site, "call crash")

    def has_failed():
        if not worker.running:
            if len(effects.runs("crash")) == 2:  # so the neighbours have died twice, and are suspects too
                gate.release()
            worker.launch()
        return any(event.error for event in killer.events())

    wait_until(has_failed, timeout=240)

    error = killer.events()[-1].error
    assert (error.kind, len(effects.runs("crash"))) == ("crash", 4)
    assert "worker died 4 times" in error.message
    for neighbour in neighbours:
        neighbour.wait_for("idle")
        assert neighbour.texts() == ["wait", "fine"]
    killer.check_answers_hello()
