from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from agentsite.catalog.models import App
from agentsite.ledger import models as rows
from agentsite.turns import actions
from agentsite.turns.status import status_of
from tests.catalog.helpers import add_model
from tests.support.provider import GREETING, call, calls, say
from tests.support.waiting import wait_until


def spent(budget):
    budget.refresh_from_db()
    return budget.spent


def test_sessions_that_call_tools_for_ever_pause_within_one_call_each_and_go_on_when_topped_up(
    bank, owner, operator
):
    budget = rows.Budget.objects.create(user=owner, tokens=1000)
    bank.provider.respond = lambda request: calls(call("look", {"label": "x"}), usage=(90, 10))
    sessions = [bank.session(owner) for _ in range(5)]
    for session in sessions:
        actions.send(owner, session.pk, "Go on for ever.")
    assert [bank.settle(session) for session in sessions] == ["paused"] * 5
    assert status_of(sessions[0].pk).hold.reason == "budget"
    assert 1000 <= spent(budget) < 1000 + 5 * 100

    bank.provider.respond = lambda request: say("Enough.", usage=(1, 1))
    actions.top_up(operator, budget, 1000)
    assert [bank.settle(session) for session in sessions] == ["idle"] * 5
    assert {bank.events(session)[-1].text for session in sessions} == {"Enough."}


def test_a_stopped_stream_counts(bank, owner):
    budget = rows.Budget.objects.create(app=App.objects.get(name="bank"), tokens=10**6)
    session = bank.session(owner)
    actions.send(owner, session.pk, "stall one two")
    wait_until(lambda: bank.provider.requests)
    actions.cancel(owner, session.pk)
    bank.settle(session)
    assert spent(budget) == sum(event.usage.total_tokens for event in bank.events(session) if event.usage) > 0


def test_a_priced_model_books_its_cost_to_the_budgets_that_cover_it(bank, owner, outsider):
    model = add_model(bank.provider.base_url, prompt_price=2, output_price=10)
    app = App.objects.get(name="bank")
    app.model = model
    app.save()
    own, other = (rows.Budget.objects.create(user=user, tokens=10**6) for user in (owner, outsider))
    bank.provider.script(say("Hi.", usage=(1000, 100)))
    bank.session(owner, "hello")
    assert (spent(own), own.cost, spent(other)) == (1100, Decimal("0.003"), 0)


def test_removing_a_used_up_budget_releases_its_turns(bank, owner, operator, administrator):
    budget = rows.Budget.objects.create(user=owner, tokens=0, period="day")
    session = bank.session(owner, "hello")
    assert session.wake_at == budget.renews_at
    with pytest.raises(actions.Forbidden), actions.changing_budget(operator, budget):
        pass
    with actions.changing_budget(administrator, budget):
        budget.delete()
    bank.settle(session)
    assert bank.events(session)[-1].text == GREETING


def test_a_new_period_starts_the_count_again(bank, owner):
    yesterday = timezone.localdate() - timedelta(days=1)
    budget = rows.Budget.objects.create(
        user=owner, tokens=5000, spent=9000, period="day", counted_from=yesterday
    )
    bank.provider.script(say("Hi.", usage=(7, 1)))
    bank.session(owner, "hello")
    assert spent(budget) == 8


@pytest.mark.parametrize(
    ("period", "renews_at"),
    [("day", datetime(2025, 2, 1, tzinfo=UTC)), ("month", datetime(2025, 2, 1, tzinfo=UTC)), ("never", None)],
)
def test_when_a_budget_renews(period, renews_at):
    assert rows.Budget(period=period, counted_from=date(2025, 1, 31)).renews_at == renews_at
