from contextlib import contextmanager

from agentsite.catalog import changes, from_code
from agentsite.ledger import models as rows
from agentsite.turns import actions
from agentsite.turns.worker import commits, leases
from tests.support.waiting import wait_until


@contextmanager
def broken_app(monkeypatch):
    with monkeypatch.context() as broken:
        broken.delitem(from_code.files().apps, "bank")
        changes.bump_revisions()
        yield
    changes.bump_revisions()


def killed_in_a_write(bank, user, monkeypatch, tool="slow_write", app="bank", *, tool_ends=True):
    """A session whose worker committed nothing after `started`. No worker runs afterwards."""

    def refuse(*_, **__):
        raise leases.LeaseLost("killed")

    session = bank.session(user, app=app)
    actions.send(user, session.pk, f'call {tool} {{"gate": "g"}}')
    wait_until(bank.effects.runs)
    with monkeypatch.context() as dead:
        dead.setattr(commits, "write", refuse)
        bank.stop_worker()
    if tool_ends:
        bank.effects.open("g")
    rows.Session.objects.update(lease_until=session.created_at)
    assert session.calls.get().status == "started"
    return session
