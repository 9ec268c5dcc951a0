import csv
import io

import pytest
from asgiref.sync import async_to_sync
from django.urls import reverse

from agentsite.ledger import models as rows
from agentsite.turns import actions
from tests.console.steps import INBOX, decide, page_of, signed_in, store_approvals, url_of
from tests.support.waiting import wait_until
from tests.turns.mishaps import killed_in_a_write

AUDIT = "/admin/ledger/approval/"


def exported(user, **query):
    async def read(response):
        return b"".join([chunk async for chunk in response])

    content = async_to_sync(read)(signed_in(user).get(f"{AUDIT}export/", query))
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def test_the_export_holds_what_the_filters_match(owner, staff):
    store_approvals(owner, 2, status="denied")
    [edited] = store_approvals(owner, 1, status="approved", edited_args={"to": "李"}, decided_by="kim")
    assert len(exported(staff)) == 3
    [line] = exported(staff, status__exact="approved", q="kim")
    assert (line["id"], line["arguments"], line["edited_arguments"]) == (
        edited.pk,
        '{"amount":1}',
        '{"to":"李"}',
    )
    assert signed_in(staff).get(f"{AUDIT}export/", {"created_at__gte": "soon"}).url == f"{AUDIT}?e=1"


def test_no_cell_is_a_formula(owner, staff):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r\n=1", "＝1", '=1","=2']
    for reason in [*formulas, "plain, with\nlines"]:
        store_approvals(owner, 1, reason=reason)
    reasons = {line["reason"] for line in exported(staff)}
    assert reasons == {"plain, with\nlines", *(f"'{formula}" for formula in formulas)}


def test_a_decision_is_still_shown_when_its_session_is_gone(owner, staff):
    [approval] = store_approvals(owner, 1, status="denied", reason="Too much.")
    approval.session.delete()
    page = signed_in(staff).get(f"{AUDIT}{approval.pk}/change/", follow=True).text
    assert "Too much." in page
    assert "Its session has been deleted." in page


def approved(bank, owner, operator, ending):
    session = bank.session(owner, f'call risky_pay {{"ending": "{ending}"}}')
    decide(operator, session.approvals.get(), "approve")
    return session


def outcomes(session):
    return list(session.approvals.order_by("created_at").values_list("status", "outcome"))


def test_the_outcome_of_each_approved_call_outlives_its_session(bank, owner, operator):
    paid = approved(bank, owner, operator, "paid")
    wait_until(bank.effects.runs)
    assert outcomes(paid) == [("approved", "running")]
    bank.effects.open("paid")
    declined = approved(bank, owner, operator, "declined")
    stopped = bank.session(owner, 'call risky_pay {"ending": "stopped"}')
    actions.pause(owner, stopped.pk)
    decide(operator, stopped.approvals.get(), "approve")
    actions.cancel(owner, stopped.pk)
    for session in (paid, declined, stopped):
        assert bank.settle(session) == "idle"
        actions.delete_session(owner, session.pk)

    assert bank.effects.args("risky_pay") == [{"ending": "paid"}]
    assert [(line["status"], line["outcome"]) for line in reversed(exported(operator))] == [
        ("approved", "succeeded"),
        ("approved", "failed"),
        ("approved", "not_run"),
    ]
    page = signed_in(operator).get(AUDIT).text
    assert all(f'outcome">{word}</td>' in page for word in ("Succeeded", "Failed", "Not run"))


@pytest.mark.embedded_only
@pytest.mark.parametrize(("verdict", "outcome"), [("happened", "succeeded"), ("did_not_happen", "not_run")])
def test_settling_an_unknown_call_updates_its_approval(bank, owner, operator, verdict, outcome):
    session = approved(bank, owner, operator, "lost")
    bank.settle(session)
    assert outcomes(session) == [("approved", "unknown"), ("pending", "unknown")]
    decide(operator, bank.pending(session)[0], verdict)
    bank.settle(session)
    assert outcomes(session) == [("approved", outcome), (verdict, outcome)]


def test_a_retry_is_followed_to_its_end(bank, owner, operator, monkeypatch):
    session = killed_in_a_write(bank, owner, monkeypatch)
    bank.start_worker()
    [unknown] = wait_until(lambda: bank.pending(session))
    assert 'value="retry"' in signed_in(operator).get(INBOX).text
    decide(operator, unknown, "retry", despite_late_result="on")
    bank.settle(session)
    assert (outcomes(session), len(bank.effects.runs())) == ([("retry", "succeeded")], 2)


def stopped_while_it_ran(bank, owner, operator):
    session = approved(bank, owner, operator, "late")
    wait_until(bank.effects.runs)
    actions.cancel(owner, session.pk)
    bank.settle(session)
    return session, bank.pending(session)[0]


def test_a_late_success_is_contradicted_only_with_a_confirmation(bank, owner, operator):
    session, unknown = stopped_while_it_ran(bank, owner, operator)
    page = signed_in(operator).get(INBOX).text
    assert 'value="retry"' not in page and "despite_late_result" not in page
    bank.effects.open("late")
    wait_until(lambda: session.calls.get().late_result)

    refused = decide(operator, unknown, "did_not_happen")
    assert (refused.status_code, bank.pending(session)) == (409, [unknown])
    assert "has reported success" in refused.text and 'name="despite_late_result"' in refused.text
    decide(operator, unknown, "did_not_happen", despite_late_result="on")
    assert outcomes(session) == [("approved", "not_run"), ("did_not_happen", "not_run")]


@pytest.mark.embedded_only
def test_a_success_that_comes_after_the_settlement_corrects_the_audit(bank, owner, operator):
    session, unknown = stopped_while_it_ran(bank, owner, operator)
    decide(operator, unknown, "did_not_happen")
    bank.effects.open("late")
    wait_until(lambda: {outcome for _, outcome in outcomes(session)} == {"succeeded_late"})


@pytest.mark.embedded_only
def test_an_edit_voids_the_calls_earlier_approval(bank, owner, operator):
    session = bank.session(owner, 'call confirm_pay {"amount": 10}')
    asked, earlier = session.approvals.get(), session.approvals.get()
    earlier.pk, earlier.status, earlier.deciders = "earlier", "approved", "operators"
    earlier.save()
    actions.decide(owner, asked.pk, "approve", args={"amount": 99})
    bank.settle(session)
    assert rows.Approval.objects.get(pk="earlier").outcome == "voided"
    assert "Voided by a later edit" in signed_in(operator).get(url_of(earlier)).text


@pytest.mark.embedded_only
def test_a_traceback_is_for_staff_and_never_for_the_user(bank, owner, operator):
    session = approved(bank, owner, operator, "lost")
    bank.settle(session)
    [unknown] = bank.pending(session)
    frame, staff, user = "in risky_pay", signed_in(operator), signed_in(owner)
    for url in (INBOX, url_of(unknown), page_of(session, "events/2/")):
        page = staff.get(url).text
        assert frame in page and "ToolError(" in page, url
    assert "Cause:</b> ConnectionError: The reply was lost.</p>" in staff.get(INBOX).text

    decide(operator, unknown, "happened")
    bank.settle(session)
    exports = [reverse("files:export", args=[session.pk, kind]) for kind in ("json", "md")]
    for url in (f"/sessions/{session.pk}/", *exports):
        page = user.get(url).text
        assert "risky" in page and frame not in page, url
