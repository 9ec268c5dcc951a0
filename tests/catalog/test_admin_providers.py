import re

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection

from agentsite.catalog.models import App, LanguageModel, Provider
from tests.catalog.helpers import add_model, chat, errors, inline, notices
from tests.support.admin_forms import post_fresh
from tests.support.provider import GREETING, call, calls, http_error

KEY = "sk-never-shown-again"
LIST = "/admin/catalog/provider/"
CALL = calls(call("get_code", {"door": "blue"}))


def add(admin, models=({"name": "fake"},), **fields):
    return admin.post(
        f"{LIST}add/", {"name": "p", "profile": "generic", **fields, **inline("models", models)}
    )


def change(admin, models=(), **fields):
    stored = Provider.objects.get()
    unchanged = {"name": stored.name, "profile": stored.profile, "base_url": stored.base_url}
    return post_fresh(admin, f"{LIST}{stored.pk}/change/", unchanged | fields | inline("models", models))


@pytest.mark.parametrize("page", ["app/", "app/add/", "provider/", "provider/add/", "mcpserver/add/"])
def test_only_administrators_configure(client, operator, administrator, page):
    for user, status in [(operator, 403), (administrator, 200)]:
        client.force_login(user)
        assert client.get(f"/admin/catalog/{page}").status_code == status


def test_the_first_model_becomes_the_default_and_gets_the_key(admin, provider):
    provider.api_key = KEY
    App.objects.create(name="a")
    assert not errors(add(admin, base_url=f" {provider.base_url}/ ", secret=f" {KEY}\n"))
    assert not errors(change(admin, name="renamed"))
    assert chat("a", "Hi")[-1].text == GREETING


def test_a_key_is_never_stored_or_shown_in_the_clear(admin, provider, caplog):
    refused = add(admin, base_url="nonsense", secret=KEY)
    provider.script(http_error(400, f"Unwelcome {KEY}"))
    tried = add(admin, base_url=provider.base_url, secret=KEY, _try="on")
    pages = [refused, *map(admin.get, [tried.url, tried.url.replace("change", "history"), LIST])]
    assert "Enter it again" in refused.text and "Unwelcome [hidden]" in pages[1].text
    stored = [*Provider.objects.values(), *LogEntry.objects.values()]
    assert KEY not in f"{[page.text for page in pages]}{stored}{caplog.text}"


def test_a_new_address_needs_the_key_again(admin):
    add(admin, profile="deepseek", secret=KEY)
    assert Provider.objects.get().base_url == "https://api.deepseek.com/v1"
    assert "address has changed" in errors(change(admin, base_url="http://127.0.0.1/v1"))
    assert "address has changed" in errors(change(admin, profile="openai"))
    assert Provider.objects.get().open_key() == KEY
    change(admin, profile="openai", secret="sk-other")
    stored = Provider.objects.get()
    assert (stored.base_url, stored.open_key()) == ("https://api.openai.com/v1", "sk-other")
    change(admin, base_url="http://127.0.0.1/v1", remove_secret="on")
    assert Provider.objects.get().open_key() == ""


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "starts with https://"),
        ({"base_url": "localhost:8000/v1"}, "starts with https://"),
        ({"base_url": "https://me:pw@example.com"}, "password"),
        ({"profile": "azure"}, "YOUR-RESOURCE"),
        ({"profile": "openai", "secret": "sk-…"}, "character that no key has"),
        ({"profile": "openai", "models": [{"name": "m"}, {"name": "m"}]}, "duplicate"),
        ({"profile": "openai", "models": [{"name": "m", "prompt_price": -1}]}, "greater than"),
        ({"profile": "openai", "models": [{"name": n, "is_default": "on"} for n in "ab"]}, "Only one"),
    ],
)
def test_what_cannot_work_is_refused(admin, fields, cause):
    assert cause in errors(add(admin, **fields))
    assert not Provider.objects.exists()


def test_the_default_moves_between_providers(admin):
    add_model("http://127.0.0.1/v1", "old", is_default=True)
    assert not errors(add(admin, profile="ollama", models=[{"name": "new", "is_default": "on"}]))
    assert LanguageModel.objects.get(is_default=True).name == "new"


def test_fallbacks_cannot_form_a_cycle(admin):
    a, b = (add_model("http://127.0.0.1/v1", name) for name in "ab")
    rows = [{"id": a.pk, "name": "a", "fallback": b.pk}, {"id": b.pk, "name": "b", "fallback": a.pk}]
    assert "lead back" in errors(change(admin, rows))


@pytest.mark.parametrize(
    ("replies", "report"),
    [
        (["Hi", CALL, lambda request: f"It is {request.results[0]}."], "fake works"),
        ([http_error(401)], "failed at answering.*Check the API key of provider “p”"),
        (["Hi", "I cannot."], "failed at calling a tool.*I cannot."),
        (["Hi", calls(call("get_code", '{"do'))], "failed at calling a tool.*does not fit"),
        (["Hi", CALL, http_error(400, "No tool role")], "failed at reading the tool's result.*No tool role"),
        (["Hi", CALL, "No idea."], "failed at reading the tool's result.*No idea."),
    ],
)
def test_the_trial_names_the_step_that_failed(admin, provider, replies, report):
    provider.script(*replies)
    assert re.search(report, notices(add(admin, base_url=provider.base_url, _try="on")))
    assert [request["stream"] for request in provider.requests] == [True] * len(replies)
    assert not provider.refusals


def test_the_trial_holds_no_transaction(admin, provider):
    depths, outside = [], len(open_blocks := connection.atomic_blocks)
    provider.respond = lambda request: depths.append(len(open_blocks)) or "Hi"
    response = add(admin, base_url=provider.base_url, embedding_model="vectors", _try="on")
    assert set(depths) == {outside}
    assert "Embedding model vectors works" in notices(response)
