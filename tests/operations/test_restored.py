"""A restore takes the site back in time, but not the world. Nothing that ran since may run again unasked."""

import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.api.client import Session
from tests.support.bank import AGENTS_DIR, Effects
from tests.support.provider import FakeProvider, http_error
from tests.support.waiting import wait_until


def decide(operator, request, decision, **fields):
    return operator.post(f"/api/approvals/{request['id']}", json={"decision": decision, **fields})


class Case(Session):
    """A session of its own for each situation, and the operator who sees to it."""

    def __init__(self, site):
        super().__init__(site.api())
        self.move_to(site)

    def move_to(self, site):
        self.site, self.api, self.operator = site, site.api(), site.api("operator")

    def request_of_kind(self, kind):
        def pending():
            return [each for each in self.approvals(self.operator) if each["kind"] == kind]

        wait_until(pending, f"a request of the kind {kind}")
        [request] = pending()
        return request

    def decide(self, kind, decision, **fields):
        request = self.request_of_kind(kind)
        decide(self.operator, request, decision, **fields).raise_for_status()
        return request

    def settle(self, verdict):
        request = self.decide("unknown_outcome", verdict)
        assert "restored from a backup" in request["payload"]
        return request

    def resume_as_operator(self):
        self.site.python(f"""
            from django.contrib.auth.models import User
            from agentsite.turns import actions
            from runtime.checkpoint import SessionKey
            operator = User.objects.get(username="operator")
            actions.resume(operator, SessionKey("bank", "owner", {self.id!r}), as_operator=True)
        """)

    def runs(self, **args):
        return sum(args.items() <= run["args"].items() for run in Effects(self.site.data_dir).runs())


@pytest.fixture(scope="module")
def restored(site_factory, tmp_path_factory):
    """One backup holds every situation. Runs are counted on the restored site, where each is a repeat."""
    file = tmp_path_factory.mktemp("backup") / "site.zip"
    with FakeProvider() as provider:
        options = {"provider_url": provider.base_url, "agents_dir": AGENTS_DIR}
        with site_factory(**options) as old:
            cases = prepare(old, provider)
            old.command("backup", file)
            cases.waiting.old_request = cases.waiting.decide("approval", "approve")
            cases.waiting.reaches("idle")
            assert cases.waiting.runs(amount=1) == 1
        with site_factory(**options, empty=True, start=False) as new:
            new.command("restore", file)
            new.command("mark_restored")  # a second marking changes nothing
            new.tokens = old.tokens
            new.start()
            for case in vars(cases).values():
                case.move_to(new)
            yield cases


def prepare(site, provider):
    names = ["waiting", "not_run", "approved", "denied", "running", "chained", "queued", "failed"]
    cases = SimpleNamespace(**{name: Case(site) for name in names})
    cases.waiting.run('call pay {"amount": 1}')
    cases.not_run.run('call pay {"amount": 2}')
    for case, amount, decision, edit in [(cases.approved, 3, "approve", 30), (cases.denied, 4, "deny", None)]:
        case.run(f'call pay {{"amount": {amount}}}')
        case.post("/pause").raise_for_status()
        case.decide("approval", decision, args=edit and {"amount": edit})
    cases.running.send('call slow_write {"gate": "running"}')
    wait_until(lambda: cases.running.runs(gate="running"), "the write to start")
    cases.chained.run(
        'call pay {"amount": 5} then call look {"label": "a"} then call write {"label": "chained"}'
    )
    cases.queued.post("/pause").raise_for_status()
    cases.queued.send('call write {"label": "queued"}')
    provider.script(http_error(400))
    cases.failed.try_run('call write {"label": "failed"}')
    return cases


def test_a_call_that_waited_cannot_be_approved_as_if_nothing_had_happened(restored):
    case = restored.waiting
    refusal = decide(case.operator, case.old_request, "approve")
    assert refusal.status_code == 409
    assert "restored from a backup" in refusal.text

    assert case.settle("happened")["args"] == {"amount": 1, "to": "shop"}

    case.reaches("idle")
    assert case.runs(amount=1) == 0


def test_a_call_that_did_not_run_still_needs_its_approval(restored):
    case = restored.not_run
    case.reaches("waiting")
    case.settle("retry")
    case.request_of_kind("approval")
    assert case.runs(amount=2) == 0

    case.decide("approval", "approve")

    case.reaches("idle")
    assert case.runs(amount=2) == 1


def test_a_call_that_was_approved_and_had_not_run_waits_and_keeps_its_edit(restored):
    case = restored.approved
    case.resume_as_operator()
    case.reaches("waiting")
    assert case.runs(amount=30) == 0

    assert case.settle("retry")["args"]["amount"] == 30

    case.reaches("idle")
    assert (case.runs(amount=30), case.runs(amount=3)) == (1, 0)


def test_a_call_that_was_denied_stays_denied(restored):
    case = restored.denied
    assert case.approvals(case.operator) == []
    case.resume_as_operator()
    case.reaches("idle")
    assert case.runs(amount=4) == 0


def test_a_call_that_was_running_is_settled_and_its_session_is_paused(restored):
    case = restored.running
    case.reaches("paused")
    assert case.post("/resume").status_code == 403

    case.settle("happened")
    case.resume_as_operator()

    case.reaches("idle")
    assert case.runs(gate="running") == 0


def test_a_later_call_of_the_same_turn_waits_too_unless_it_only_reads(restored):
    case = restored.chained
    assert case.settle("happened")["tool"] == "pay"

    assert case.settle("happened")["tool"] == "write"

    case.reaches("idle")
    assert (case.runs(amount=5), case.runs(label="a"), case.runs(label="chained")) == (0, 1, 0)
    case.run('call write {"label": "next turn"}')
    assert case.runs(label="next turn") == 1


def test_the_call_of_a_queued_message_waits(restored):
    case = restored.queued
    case.resume_as_operator()
    case.reaches("waiting")
    assert case.runs(label="queued") == 0

    request = case.settle("retry")

    case.reaches("idle")
    assert case.runs(label="queued") == 1
    audit = case.site.query("SELECT outcome FROM ledger_approval WHERE id = %s", request["id"])
    assert audit == [("succeeded",)]


def test_the_call_of_a_failed_turn_waits_after_a_retry(restored):
    case = restored.failed
    case.post("/retry").raise_for_status()

    case.settle("happened")

    case.reaches("idle")
    assert case.runs(label="failed") == 0


def test_a_database_restored_with_other_tools_is_marked_by_a_command(make_bank, tmp_path):
    site = make_bank()
    case, snapshot = Case(site), tmp_path / "snapshot"
    case.run('call pay {"amount": 9}')
    if site.postgres:
        database = f"--dbname={site.postgres.url(site.database)}"
        subprocess.run(["pg_dump", database, "--format=custom", f"--file={snapshot}"], check=True)
    else:
        site.query("VACUUM INTO %s", str(snapshot))
    approval = case.decide("approval", "approve")
    case.reaches("idle")
    site.stop()
    if site.postgres:
        subprocess.run(["pg_restore", database, "--clean", snapshot], check=True)
    else:
        with closing(sqlite3.connect(snapshot)) as source, closing(site.connect()) as target:
            source.backup(target)

    assert "to settle: 1" in site.command("mark_restored").stdout

    site.start()
    assert decide(case.operator, approval, "approve").status_code == 409
    case.settle("happened")
    case.reaches("idle")
    assert case.runs(amount=9) == 1
