from datetime import timedelta
from decimal import Decimal

from django.utils import timezone

from agentsite.console.dashboard import totals
from agentsite.console.models import DayTotal
from agentsite.ledger import models as rows
from runtime.events import new_id
from tests.console.steps import signed_in, store_approvals, store_session


def store_turn(user, days_ago, app="shop", model="small", status="finished", seconds=2, **fields):
    session, at = store_session(user, app), timezone.now() - timedelta(days=days_ago)
    usage = {"model": model, "prompt_tokens": 90, "output_tokens": 10, "cost": Decimal("0.5")}
    if not fields.get("inherited"):
        rows.Event.objects.create(session=session, seq=1, created_at=at, **usage)
    times = {"started_at": at, "changed_at": at, "worked": timedelta(seconds=seconds)}
    return session.turns.create(turn_id=new_id(), status=status, model=model, first_seq=1, **times, **fields)


def charts(user, **query):
    """The last three days of each."""
    shown = signed_in(user).get("/admin/", query).context["charts"]
    return {chart.name: [column.value for column in chart.columns[-3:]] for chart in shown}


def test_charts_are_the_same_from_the_ledger_and_from_stored_totals(owner, staff):
    store_turn(owner, 2)
    store_turn(owner, 2, app="desk", model="large", seconds=4)
    store_turn(owner, 2, inherited=True)
    store_turn(owner, 0, status="failed")
    expected = {
        "turns": ["2", "0", "1"],
        "failed": ["0", "0", "1"],
        "latency": ["3.0 s", "–", "–"],
        "tokens": ["200", "0", "100"],
    }
    assert charts(staff) == expected
    totals.store_past_days()
    assert (DayTotal.objects.count(), charts(staff)) == (2, expected)
    assert charts(staff, app="shop")["turns"] == ["1", "0", "1"]
    assert charts(staff, model="large", days=7)["latency"] == ["4.0 s", "–", "–"]
    assert charts(staff, app="\0", days="many")["turns"] == ["0", "0", "0"]

    by_app, by_model = (dict(groups) for _, groups in signed_in(staff).get("/admin/").context["tables"])
    assert (by_app["shop"].cost, by_model["large"].tokens) == (1, 100)


def test_a_turn_that_ends_on_a_later_day_is_counted_again(owner, staff):
    turn = store_turn(owner, 2, status="waiting")
    totals.store_past_days()
    rows.Turn.objects.filter(pk=turn.pk).update(status="failed")
    totals.store_past_days()
    assert charts(staff)["failed"] == ["1", "0", "0"]


def test_it_says_what_needs_a_person(owner, staff):
    store_approvals(owner, 2)
    store_approvals(owner, 1, kind="unknown_outcome")
    store_session(owner, turn_status="failed")
    page = signed_in(staff).get("/admin/now/").text
    for text in ("No worker is running", "3 requests wait", "1 call has an unknown", "1 session failed"):
        assert text in page
