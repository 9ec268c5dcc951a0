"""Redis or PostgreSQL goes away in the middle of a turn."""

import time
from concurrent.futures import ThreadPoolExecutor
from signal import SIGKILL, SIGQUIT

import pytest
import redis
from django.db import connections

from tests.reliability.conversation import DATABASE_THREADS, LEASE_SECONDS, Conversation
from tests.support.provider import Gate, stall
from tests.support.waiting import wait_until

pytestmark = pytest.mark.production_only


@pytest.fixture(scope="module", autouse=True)
def _drop_own_connections():
    """The tests that run in this process use the same PostgreSQL server."""
    yield
    connections.close_all()
    connections["default"].close_pool()


def test_turns_and_streams_go_on_without_redis_and_take_it_up_again(site, provider):
    provider.script(stall("one", " two", gate=(gate := Gate())))
    conversation = Conversation(site, "count")
    with conversation.watched(web=1) as watcher:
        wait_until(lambda: watcher.draft == "one two")

        site.redis.stop(SIGKILL)
        try:
            conversation.send("say queued")
            gate.release()
            conversation.wait_for("idle")
            conversation.send("say meanwhile")
            conversation.wait_for("idle")
            watcher.check_saw_all(conversation)
        finally:
            site.redis.start()
        assert conversation.texts()[1::2] == ["one two", "queued", "meanwhile"]

        conversation.send("stall live again")
        wait_until(lambda: watcher.draft == "live again", "pieces, which only Redis carries")
        conversation.post("cancel")
        conversation.check_answers_hello()
        watcher.check_saw_all(conversation)
    with redis.Redis.from_url(site.redis.url()) as broker:
        wait_until(lambda: broker.llen("celery") == 0, "the workers to take tasks again")


def test_turns_and_streams_go_on_after_postgresql_crashes(site, provider, effects):
    provider.script(stall("one", " two", gate=(gate := Gate())))
    streaming = Conversation(site, "say one two")
    with streaming.watched(web=1) as watcher:
        wait_until(lambda: watcher.draft == "one two")
        streaming.send("say queued")
        reading = Conversation(site, 'call write {"label": "a"} then call slow_look {"gate": "g"}')
        wait_until(lambda: effects.runs("slow_look"))

        site.postgres.stop(SIGQUIT)  # no checkpoint is written: it must recover from its log
        gate.release()
        effects.open("g")
        site.postgres.start()

        streaming.wait_for("idle")
        reading.wait_for("idle")
        watcher.check_saw_all(streaming)

    assert streaming.texts() == ["say one two", "one two", "say queued", "queued"]
    assert (reading.texts()[-1], len(effects.runs("write"))) == ("Results: wrote a; passed g", 1)
    streaming.check_answers_hello()


def test_a_write_that_finishes_in_an_outage_longer_than_its_lease_keeps_its_result(site, effects):
    conversation = Conversation(site, 'call slow_write {"gate": "g"} then call write {"label": "next"}')
    wait_until(lambda: effects.runs("slow_write"))
    for other in set(site.workers) - {conversation.worker()}:
        other.kill()  # it might take the session first

    site.postgres.stop()
    lease_over = time.monotonic() + LEASE_SECONDS + 1
    effects.open("g")
    wait_until(lambda: time.monotonic() > lease_over)
    site.postgres.start()

    leased = "SELECT lease_number, lease_holder FROM ledger_session WHERE id = %s"
    wait_until(lambda: site.query(leased, conversation.pk)[0][1] == "")
    assert conversation.statuses() == ["ok", "ok"]
    assert (len(effects.runs()), site.query(leased, conversation.pk)) == (2, [(1, "")])


def test_a_pool_full_of_dead_connections_fails_no_request(site):
    conversation, owner = Conversation(site), site.api("owner")
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = %s"
    with ThreadPoolExecutor(DATABASE_THREADS) as threads, site.connect() as connection:  # make the pool grow
        connection.execute("SELECT FROM ledger_session WHERE id = %s FOR UPDATE", [conversation.pk])
        for _ in range(DATABASE_THREADS):
            threads.submit(owner.post, f"{conversation.path}/resume")
        wait_until(lambda: site.query(waiting, site.database)[0][0] >= DATABASE_THREADS)

    site.postgres.restart()

    conversation.check_answers_hello()
