"""A step in one statement writes all or nothing, and nothing once its row or lease has changed."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.db.models.functions import Now

from agentsite.catalog.models import App
from agentsite.ledger import log
from agentsite.ledger import models as rows
from agentsite.turns import actions
from agentsite.turns.worker import leases
from agentsite.turns.worker.shortcut import Shortcut
from runtime.checkpoint import Checkpoint
from runtime.events import Actions, Event
from runtime.stores.sessions import Step


@pytest.fixture
def commit(db, owner):
    """Commits a first step, from the row as it was when its lease was taken."""
    App.objects.create(name="app")
    sent = actions.send(owner, actions.create_session(owner, "app").pk, "hello")
    _, row = leases.claim(sent.session.pk, "test", lambda: True)

    def commit(**fields):
        checkpoint = Checkpoint(id="c", session=row.key, agent="a", invocation_id="turn", revision=1)
        step = Step(checkpoint=checkpoint, events=[Event.say("hi", **fields)], handled=[sent.message_id])
        return Shortcut(row).commit(step, log.FREE, known=0, heard=row.inbox_version)

    return commit


def stored():
    tables = (rows.Event, rows.Checkpoint, rows.Turn, rows.InboxItem, rows.SharedState)
    return [rows.Session.objects.get().last_seq, *(table.objects.count() for table in tables)]


def test_an_undisturbed_step_is_written_whole_and_once(commit):
    assert commit()
    assert commit() is None
    assert stored() == [1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    "change",
    [{"version": F("version") + 1}, {"lease_number": 2}, {"lease_until": Now() - timedelta(seconds=1)}],
    ids=["an action", "a takeover", "the lease's end"],
)
def test_nothing_is_written_after(commit, change):
    rows.Session.objects.update(**change)

    assert commit() is None
    assert stored() == [0, 0, 0, 0, 1, 0]


def test_shared_state_is_left_to_the_general_way(commit):
    assert commit(actions=Actions(state_delta={"user:name": "Ada"})) is None
    assert stored() == [0, 0, 0, 0, 1, 0]
