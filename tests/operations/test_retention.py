from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from agentsite.ledger import models as rows
from agentsite.turns import actions
from tests.support.waiting import wait_until


def prune(*arguments):
    call_command("prune", *arguments, stdout=(said := StringIO()))
    return said.getvalue().strip()


def test_only_old_sessions_that_wait_for_nothing_are_deleted(bank, owner):
    bank.session(owner, 'call make_file {"name": "f", "text": "x"}')
    waiting = bank.session(owner, 'call pay {"amount": 1}')
    paused, unknown, queued = bank.session(owner), bank.session(owner), bank.session(owner)
    actions.pause(owner, paused.pk)
    bank.say(paused, "hello")
    actions.send(owner, unknown.pk, 'call slow_write {"gate": "g"}')
    wait_until(bank.effects.runs)
    actions.cancel(owner, unknown.pk)
    assert bank.settle(unknown) == "idle"
    bank.effects.open("g")
    bank.stop_worker()
    actions.send(owner, queued.pk, "hello")
    rows.Session.objects.update(updated_at=timezone.now() - timedelta(days=31))
    recent = actions.create_session(owner, "bank")

    assert prune("--days=30", "--dry-run") == "Sessions that would be deleted: 1"
    assert prune("--days=30", "--app=assistant") == "Sessions deleted: 0"
    assert prune("--days=30") == "Sessions deleted: 1"
    assert set(rows.Session.objects.all()) == {waiting, paused, unknown, queued, recent}
    assert not rows.Artifact.objects.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--days=-1"], "--days must be"), (["--days=1", "--app=x"], "no app 'x'")]
)
def test_a_wrong_argument_is_named(transactional_db, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        prune(*arguments)
