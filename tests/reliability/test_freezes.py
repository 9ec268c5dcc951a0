"""A worker is frozen past its lease, another takes over, and the first wakes up."""

from contextlib import closing
from signal import SIGCONT, SIGSTOP

import pytest

from tests.reliability.conversation import Conversation
from tests.support.provider import Gate, call, calls
from tests.support.waiting import wait_until

pytestmark = pytest.mark.production_only

BLOCKED = "SELECT pid FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"


def thaw(worker, conversation):
    """Returns once the worker has found out that the session is no longer its own."""
    worker.signal(SIGCONT)
    wait_until(lambda: f"Session {conversation.pk} is left to another run" in worker.log)


@pytest.mark.parametrize("in_transaction", [False, True], ids=["between steps", "inside a transaction"])
def test_a_thawed_worker_writes_no_event_and_starts_no_tool(site, provider, effects, in_transaction):
    provider.script(calls(call("write", {"label": "stale"}), gate=(gate := Gate())))
    conversation = Conversation(site, 'call write {"label": "fresh"}')
    wait_until(gate.reached.is_set)
    worker = conversation.worker()

    if in_transaction:  # it freezes while it waits for the row's lock, and then gets the lock
        with closing(site.connect()) as connection:
            connection.execute("SELECT FROM ledger_session WHERE id = %s FOR UPDATE", [conversation.pk])
            gate.release()
            wait_until(lambda: site.query(BLOCKED, connection.info.backend_pid))
            worker.signal(SIGSTOP)
    else:
        worker.signal(SIGSTOP)
        gate.release()
    conversation.wait_for("idle")
    log = conversation.events()
    thaw(worker, conversation)

    assert conversation.events() == log
    assert effects.args("write") == [{"label": "fresh"}]
    conversation.check_answers_hello()


def test_a_write_that_ends_after_the_thaw_is_only_noted(site, effects):
    conversation = Conversation(site, 'call slow_write {"gate": "g"} then call write {"label": "next"}')
    wait_until(effects.runs)
    worker = conversation.worker()

    worker.signal(SIGSTOP)
    conversation.wait_for("waiting")
    log = conversation.events()
    effects.open("g")
    thaw(worker, conversation)

    assert wait_until(conversation.late_results) == [{"status": "ok", "result": "passed g"}]
    assert (conversation.events(), effects.runs("write")) == (log, [])
    conversation.decide(conversation.approvals()[0], "happened", result="passed g")
    conversation.wait_for("idle")
    assert [run["tool"] for run in effects.runs()] == ["slow_write", "write"]
    conversation.check_answers_hello()
