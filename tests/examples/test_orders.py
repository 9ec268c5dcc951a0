from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from types import SimpleNamespace

import pytest
from django.db import connection

from agentsite.examples.models import Order, Refund
from agentsite.examples.orders import list_orders, look_up_order, refund
from runtime import ToolError
from runtime.errors import InvalidArguments


@pytest.fixture(autouse=True)
def order(db):
    return Order.objects.create(number=7, item="Kettle", status="delivered", total=Decimal("30.30"))


def call(key):
    return SimpleNamespace(idempotency_key=key)


def test_refunds_add_up_to_the_total_at_most():
    assert "$10.10" in refund(call("a"), 7, 10.1)
    assert look_up_order(7) == "Order 7: Kettle, delivered, total $30.30, $10.10 refunded."
    with pytest.raises(ToolError, match=r"Only \$20.20"):
        refund(call("b"), 7, 20.21)
    assert "$20.20" in refund(call("c"), 7)
    with pytest.raises(ToolError, match="already refunded"):
        refund(call("d"), 7)
    assert look_up_order(7) in list_orders()


def test_a_call_that_runs_again_refunds_once():
    assert refund(call("a"), 7) == refund(call("a"), 7)
    assert Refund.objects.count() == 1


def test_what_is_refused():
    with pytest.raises(ToolError, match="two decimal places"):
        refund(call("a"), 7, 0.001)
    with pytest.raises(InvalidArguments, match="greater than 0"):
        refund.validate({"order": 7, "amount": -5})
    with pytest.raises(ToolError, match="The orders are 7"):
        look_up_order(10**30)


@pytest.mark.django_db(transaction=True)
def test_refunds_at_the_same_time_cannot_overdraw():
    def attempt(key):
        try:
            return refund(call(key), 7, 20)
        except ToolError:
            return None
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as threads:
        assert len([*filter(None, threads.map(attempt, "abc"))]) == 1 == Refund.objects.count()


def test_staff_see_refunds_and_cannot_make_one(client, staff):
    refund(call("a"), 7)
    client.force_login(staff)
    assert "7 (Kettle)" in client.get("/admin/examples/refund/").text
    assert client.get("/admin/examples/refund/add/").status_code == 403
