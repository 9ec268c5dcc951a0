"""Rows as release 0.1.0 stored them, brought up to date."""

import json

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from agentsite.catalog.models import App
from agentsite.ledger import models as rows
from agentsite.ledger.edits import edits_in


@pytest.fixture
def released(transactional_db):
    """The ledger's models at the release. The test calls `upgrade`, and so does its teardown if it fails."""
    first = [("ledger", "0001_initial")]
    executor = MigrationExecutor(connection)
    executor.migrate(first)
    yield executor.loader.project_state(first).apps.all_models["ledger"]
    upgrade()


def upgrade():
    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes())


def test_outcomes_edits_and_families_are_derived(released, owner):
    app = App.objects.create(name="shop", title="Shop")

    def session(name, source=None):
        fields = {"app_id": app.pk, "user_id": owner.pk, "public_id": name, "forked_from": source}
        return released["session"].objects.create(**fields)

    def call(session, name, status, amount=20, attempts=1, **fields):
        body = {"id": name, "invocation_id": "t", "tool": "pay", "agent_address": "a", "run_path": ["a"]}
        body |= {"args": {"amount": amount}, "status": status, "attempts": attempts, "approval_id": name}
        stored = {"call_id": name, "status": status, "open": False, "body": json.dumps(body)}
        released["toolcall"].objects.create(session=session, **stored, **fields)

    def approval(session, name, call_id=None, **fields):
        asked = {"kind": "approval", "status": "approved", "run_path": ["a"], "args": {"amount": 20}} | fields
        released["approval"].objects.create(id=name, session=session, call_id=call_id or name, **asked)

    root = session("root")
    fork = session("fork of a fork", session("fork", root))
    approval(root, "before the edit", "edited")
    approval(root, "edited", edited_args={"amount": 2})
    for version in (root, fork):
        call(version, "edited", "ok", amount=2)
    approval(root, "edit in the inbox", edited_args={"amount": 3})
    call(root, "edit in the inbox", "waiting", attempts=0)
    for name, status, fields in [
        ("failed", "error", {}),
        ("stopped", "not_run", {"attempts": 0}),
        ("lost", "unknown", {}),
        ("settled", "unknown", {"settlement": {"verdict": "happened"}}),
    ]:
        approval(fork, name)
        call(fork, name, status, **fields)
    approval(None, "deleted")
    approval(None, "deleted and denied", status="denied")
    approval(root, "question", kind="question", status="answered")

    upgrade()

    assert dict(rows.Approval.objects.values_list("id", "outcome")) == {
        "before the edit": "voided",
        "edited": "succeeded",
        "edit in the inbox": "not_run",
        "failed": "failed",
        "stopped": "not_run",
        "lost": "unknown",
        "settled": "succeeded",
        "deleted": "unknown",
        "deleted and denied": "not_run",
        "question": "",
    }
    assert edits_in(root.pk) == edits_in(fork.pk) == {"edited": {"amount": 2}}
    assert {each.family_id for each in rows.Session.objects.all()} == {root.pk}
    assert {each.family_id for each in rows.Approval.objects.exclude(session=None)} == {root.pk}
