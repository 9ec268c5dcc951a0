"""The runtime's crash test, on the leased store and the inbox of this run's database."""

import pytest
from django.db import OperationalError

from agentsite.catalog.models import App
from agentsite.ledger import database
from agentsite.ledger import models as rows
from agentsite.ledger.stores import DjangoSessionStore
from agentsite.turns import actions, waking
from agentsite.turns.live import broadcast
from agentsite.turns.worker import leases
from agentsite.turns.worker.inbox import Reading
from agentsite.turns.worker.log_cache import CachedLog
from agentsite.turns.worker.store import Contents, LeasedSessionStore
from runtime import Runner, TurnLoop
from tests.runtime.crashing import SIDES, count_commits, crash_and_check


class DatabaseHost:
    def __init__(self, user):
        self.user = user
        self.session = None

    async def send(self, text):
        self.session = self.session or await database.run(actions.create_session, self.user, "app")
        await database.run(actions.send, self.user, self.session.pk, text)

    async def answer(self, interrupt, data):
        def decide():
            pending = rows.Approval.objects.filter(session=self.session, status="pending")
            if interrupt.kind == "unknown_outcome":
                asked = pending.get(call_id=interrupt.call_id)
                actions.decide(self.user, asked.pk, data.verdict, result=data.result)
            elif interrupt.kind == "approval":
                actions.decide(self.user, interrupt.id, "approve" if data.approved else "deny")
            else:
                actions.decide(self.user, interrupt.id, "answer", result=data)

        await database.run(decide)

    async def work(self, agent, tripwire):
        held = tripwire.arm(LeasedSessionStore(*await database.run(self._take_over)))
        async with Runner(app_name="app", agent=agent, session_store=held) as runner:
            options = {"inbox": held.inbox, "unfinished": "resume", "checkpoint_id": held.checkpoint_id}
            await TurnLoop(runner, *held.key[1:], **options).drain()
        await database.run(leases.hand_over, held.lease)

    async def load(self):
        store = DjangoSessionStore()
        session = await store.get(self.session.key)
        return session, session.checkpoint_id and await store.checkpoints.load(session.checkpoint_id)

    def _take_over(self):
        rows.Session.objects.filter(pk=self.session.pk).update(lease_until=None)
        lease, row = leases.claim(self.session.pk, "test", lambda: True)
        return lease, Reading.of(row), (log := CachedLog()), Contents.of(row, log)


@pytest.fixture
def host(transactional_db, operator, settings, monkeypatch):
    settings.AGENTSITE_SENDS_PER_MINUTE = 0
    settings.AGENTSITE_LEASE_SECONDS = 600  # nothing renews these leases
    for module, notify in ((broadcast, "send"), (broadcast, "post"), (waking, "_notify")):
        monkeypatch.setattr(module, notify, lambda *_: None)
    App.objects.create(name="app")
    return lambda: DatabaseHost(operator)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("side", SIDES)
async def test_the_promise_holds_after_a_crash_at_any_commit(host, side):
    commits = await count_commits(host())
    tripped = [(await crash_and_check(host(), number, side)).tripped for number in range(1, commits + 1)]
    assert commits > 25
    assert sum(tripped) >= commits - 3


async def test_a_commit_whose_reply_was_lost_is_not_made_twice(host, monkeypatch):
    write, seen = LeasedSessionStore._write, set()

    def lose_the_first_reply(held, step, *rest):
        written = write(held, step, *rest)
        if step.checkpoint.revision not in seen:
            seen.add(step.checkpoint.revision)
            raise OperationalError("server closed the connection unexpectedly")
        return written

    monkeypatch.setattr(LeasedSessionStore, "_write", lose_the_first_reply)
    await crash_and_check(host(), None, None)
    assert len(seen) > 20
