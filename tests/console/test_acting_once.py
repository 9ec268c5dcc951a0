"""A form that is posted twice, or from a page that is out of date, acts once."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsite.ledger import database
from agentsite.ledger import models as rows
from agentsite.turns import actions
from tests.console.steps import control, page_of, signed_in
from tests.support.provider import http_error


def field(client, url, name):
    return {name: re.search(f'name="{name}" value="(\\w+)"', client.get(url).text)[1]}


def test_a_top_up_posted_four_times_at_once_adds_once(transactional_db, owner, operator):
    budget = rows.Budget.objects.create(user=owner, tokens=1)
    url, clients = f"/admin/ledger/budget/{budget.pk}/top-up/", [signed_in(operator) for _ in range(4)]
    key = field(clients[0], url, "form_key")
    assert clients[0].post(url, key | {"tokens": 0}).status_code == 400  # a refusal does not use the key up

    def post(client):
        return database.with_connection(lambda: client.post(url, key | {"tokens": 50}, follow=True).text)

    with ThreadPoolExecutor(4) as pool:
        pages = list(pool.map(post, clients))
    assert all("owner: Topped up by 50 tokens." in page for page in pages)
    assert sum("sent already" in page for page in pages) == 3
    clients[0].post(url, field(clients[0], url, "form_key") | {"tokens": 7})
    assert rows.Budget.objects.get().topped_up == 57


@pytest.mark.embedded_only
def test_a_repeated_rerun_or_fork_leads_to_the_first(bank, owner, operator):
    session, client = bank.session(owner, "hello"), signed_in(operator)
    for page, action, made in [("reruns/", "reruns/", session.reruns), ("", "fork/", session.forks)]:
        form = field(client, page_of(session, page), "form_key") | {"turn_limit": 1}
        first, second = (client.post(page_of(session, action), form).url for _ in range(2))
        assert (second, made.count()) == (first, 1)


@pytest.mark.embedded_only
def test_a_repeated_resume_does_not_lift_a_later_pause_of_the_app(bank, owner, operator):
    app, client = bank.session(owner).app, signed_in(operator)
    resume = field(client, "/admin/live/", "form_key") | {"resume": ""}
    client.post(f"/admin/live/apps/{app.pk}/", resume)
    actions.set_app_paused(operator, app, True)
    client.post(f"/admin/live/apps/{app.pk}/", resume)
    app.refresh_from_db()
    assert app.paused


@pytest.mark.embedded_only
def test_pause_resume_and_retry_act_on_the_state_that_was_shown(bank, owner, operator):
    session = bank.session(owner)

    def seen():
        return field(signed_in(operator), f"/admin/live/{session.pk}/state/", "seen_version")

    def post(do, form):
        return control(operator, session, do, **form).status_code, bank.settle(session)

    assert post("pause", pause := seen()) == (200, "paused")
    assert post("resume", resume := seen()) == (200, "idle")
    assert post("pause", pause) == (409, "idle")
    assert post("pause", seen()) == (200, "paused")
    assert post("resume", resume) == (409, "paused")
    assert post("resume", seen()) == (200, "idle")

    bank.provider.script(http_error(401), http_error(401))
    bank.say(session, "hello")
    retry = seen()
    assert [post("retry", retry) for _ in range(2)] == [(200, "idle"), (409, "idle")]
    assert len(bank.provider.requests) == 2
