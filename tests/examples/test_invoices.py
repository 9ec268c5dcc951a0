import json
from decimal import Decimal
from types import SimpleNamespace

import pytest
from django.db.models.signals import post_save

from agentsite.examples.invoices import pay_invoice
from agentsite.examples.models import Order, Payment
from agentsite.turns import actions


@pytest.fixture
def submit(bank, owner):
    """Starts a session in which the model reads these fields."""
    for number in (7, 8):
        Order.objects.create(number=number, item="Kettle", status="delivered", total=Decimal("30.30"))

    def submit(**fields):
        bank.provider.script(json.dumps({"number": "INV-1", "order": 7, "total": 30.3} | fields))
        return bank.session(owner, "Invoice INV-1, INV-2 or inv-1.", app="invoices")

    return submit


@pytest.fixture
def decide(bank, operator):
    def decide(session, decision, **options):
        [approval] = [each for each in actions.waiting_for(operator) if each.session_id == session.pk]
        actions.decide(operator, approval.pk, decision, **options)
        bank.settle(session)
        return bank.events(session)[-1].output

    return decide


def payments():
    return list(Payment.objects.values_list("invoice", "order", "amount"))


def test_an_invoice_is_read_once_and_paid_once_after_approval(bank, submit, decide):
    session = submit()
    assert payments() == []
    assert decide(session, "approve") == {
        "status": "paid",
        "detail": "Paid $30.30 on invoice INV-1, for order 7.",
    }
    assert len(bank.provider.requests) == 1
    assert bank.events(submit())[-1].output["status"] == "already_paid"
    assert payments() == [("INV-1", 7, Decimal("30.30"))]


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"total": None}, "unreadable"),
        ({"number": "123456789"}, "unreadable"),
        ({"order": 9}, "no_match"),
        ({"order": 10**30}, "no_match"),
        ({"total": 30.31}, "mismatch"),
    ],
)
def test_a_doubtful_invoice_never_reaches_an_approver(bank, submit, operator, fields, status):
    assert bank.events(submit(**fields))[-1].output["status"] == status
    assert not actions.waiting_for(operator)


def test_a_denial_gives_its_reason(submit, decide):
    outcome = decide(submit(), "deny", reason="Wrong supplier.")
    assert outcome["status"] == "denied" and "Wrong supplier." in outcome["detail"]
    assert payments() == []


def test_an_edit_must_still_match_the_order(submit, decide):
    edited = {"invoice": "INV-1", "order": 7, "amount": "99"}
    assert decide(submit(), "approve", args=edited)["status"] == "refused"
    assert payments() == []


def test_of_duplicates_that_are_all_approved_one_is_paid(submit, decide):
    sessions = [submit(), submit(number="INV-2"), submit(number=" inv-1", order=8)]
    assert [decide(each, "approve")["status"] for each in sessions] == ["paid", "refused", "refused"]
    assert len(payments()) == 1


def test_a_payment_in_doubt_is_left_to_an_operator(submit, decide, operator):
    def lose_connection(**kwargs):
        raise ConnectionError

    post_save.connect(lose_connection, sender=Payment)
    try:
        assert decide(submit(), "approve") is None
    finally:
        post_save.disconnect(lose_connection, sender=Payment)
    assert [each.kind for each in actions.waiting_for(operator)] == ["unknown_outcome"]


def test_a_call_that_runs_again_pays_once(submit):
    call = SimpleNamespace(idempotency_key="a"), "INV-1", 7, Decimal("30.30")
    assert pay_invoice(*call) == pay_invoice(*call)
    assert len(payments()) == 1
