import runpy

import httpx
import pytest
from django.contrib.auth.models import User

from agentsite.accounts import invitations, roles
from agentsite.accounts.models import Invitation
from agentsite.settings import accounts as account_settings
from tests.accounts.identity_provider import CLIENT_ID, CLIENT_SECRET, IdentityProvider
from tests.accounts.steps import is_signed_in

LOGIN = "/accounts/oidc/sso/login/"


@pytest.fixture
def identity(settings, monkeypatch):
    with IdentityProvider() as provider:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("AGENTSITE_OIDC_ISSUER", provider.url)
        monkeypatch.setenv("AGENTSITE_OIDC_CLIENT_ID", CLIENT_ID)
        monkeypatch.setenv("AGENTSITE_OIDC_CLIENT_SECRET", CLIENT_SECRET)
        read = runpy.run_path(account_settings.__file__, run_name=account_settings.__name__)
        settings.AGENTSITE_OIDC_ISSUER = read["AGENTSITE_OIDC_ISSUER"]
        settings.SOCIALACCOUNT_PROVIDERS = read["SOCIALACCOUNT_PROVIDERS"]
        settings.SOCIALACCOUNT_ADAPTER = read["SOCIALACCOUNT_ADAPTER"]
        yield provider


def continue_with_provider(client, process="login"):
    at_provider = client.post(f"{LOGIN}?process={process}").url
    return client.get(httpx.get(at_provider).headers["location"])


def test_the_sign_in_page_offers_the_provider(client, identity):
    assert LOGIN in client.get("/accounts/login/").text


def test_a_stranger_gets_an_account_only_if_the_setting_says_so(client, identity, settings):
    assert "Sign-up is closed" in continue_with_provider(client).text
    assert not User.objects.exists()
    settings.AGENTSITE_OIDC_SIGNUP = True
    continue_with_provider(client)
    assert is_signed_in(client) and User.objects.get().username == "ann"


@pytest.mark.parametrize(("taken", "given"), [("Ann", "ann"), ("émile", "Émile")])
def test_a_name_that_is_taken_in_another_case_is_not_used(client, identity, settings, taken, given):
    settings.AGENTSITE_OIDC_SIGNUP = True
    User.objects.create(username=taken)
    identity.claims["preferred_username"] = given
    continue_with_provider(client)
    assert is_signed_in(client)
    assert len({user.username.casefold() for user in User.objects.all()}) == 2


@pytest.mark.parametrize("verified", [True, False])
def test_an_invitation_admits_a_verified_address(client, identity, verified):
    invitations.issue(Invitation(email="ann@example.com", role="Operators"))
    identity.claims["email_verified"] = verified
    continue_with_provider(client)
    assert is_signed_in(client) == verified
    assert roles.users_with(roles.Role.OPERATORS).exists() == verified
    assert invitations.pending().exists() != verified


def test_an_account_is_reached_only_after_its_owner_connects_it(client, identity, owner, settings):
    settings.AGENTSITE_OIDC_SIGNUP = True
    identity.claims["email"] = owner.email
    continue_with_provider(client)
    assert not is_signed_in(client)

    client.force_login(owner)
    continue_with_provider(client, "connect")
    client.logout()
    continue_with_provider(client)
    assert client.get("/accounts/3rdparty/").context["user"] == owner


def test_a_token_for_another_client_is_refused(client, identity, settings):
    settings.AGENTSITE_OIDC_SIGNUP = True
    identity.audience = "another client"
    assert continue_with_provider(client).status_code == 401
    assert not User.objects.exists()


def test_a_provider_that_is_down_gets_a_page_that_says_so(client, identity):
    identity.is_down = True
    assert "provider does not answer" in client.post(LOGIN).text


def unverified(identity, client):
    invitations.issue(Invitation(email="ann@example.com"))
    identity.claims["email_verified"] = False


def invited_elsewhere(identity, client):
    client.get(invitations.issue(Invitation(email="ann@work.example")))


def has_a_password(identity, client):
    User.objects.create(username="annie", email="Ann@Example.com")


def deactivated(identity, client):
    user = User.objects.create(username="ann", is_active=False)
    user.socialaccount_set.create(provider="sso", uid="1")


@pytest.mark.parametrize(
    ("prepare", "open_to_all", "cause"),
    [
        (unverified, False, "has not verified the address ann@example.com"),
        (lambda *_: None, False, "no invitation is for ann@example.com"),
        (
            invited_elsewhere,
            False,
            "is for ann@work.example, but the provider signed you in as ann@example.com",
        ),
        (invited_elsewhere, True, "is for ann@work.example"),
        (has_a_password, False, "already uses ann@example.com"),
        (has_a_password, True, "already uses ann@example.com"),
        (deactivated, True, "is deactivated"),
        (lambda identity, _: identity.claims.pop("email"), False, "gave no email address"),
        (lambda identity, _: setattr(identity, "secret", "another"), True, "client ID or secret"),
        (lambda identity, _: setattr(identity, "audience", "another"), True, "Audience"),
    ],
)
def test_a_refusal_says_and_logs_its_cause(client, identity, settings, caplog, prepare, open_to_all, cause):
    settings.AGENTSITE_OIDC_SIGNUP = open_to_all
    prepare(identity, client)
    before = User.objects.count()
    page = continue_with_provider(client)
    assert page.status_code >= 400 and cause in page.text and cause in caplog.text
    assert CLIENT_SECRET not in page.text + caplog.text
    assert not is_signed_in(client) and User.objects.count() == before


@pytest.mark.parametrize("document", [b"", b"{}", b"[]", b"null", b"<html>", b'{"issuer": "x"}'])
def test_a_faulty_discovery_document_is_named_on_the_way_out_and_back(client, identity, caplog, document):
    way_back = httpx.get(client.post(LOGIN).url).headers["location"]
    identity.discovery = document
    for page in (client.get(way_back), client.post(LOGIN)):
        assert page.status_code == 502 and "discovery document" in page.text
    assert caplog.text.count("discovery document") == 2


def test_a_cancelled_or_stale_sign_in_says_so(client, identity):
    way_back = httpx.get(client.post(LOGIN).url).headers["location"]
    assert "access_denied" in client.get(way_back.replace("code=", "error=access_denied&x=")).text
    assert "has expired" in client.get(way_back).text


@pytest.mark.embedded_only
def test_a_site_that_is_started_with_a_provider_offers_it(make_site):
    site = make_site(env={"AGENTSITE_OIDC_ISSUER": "http://127.0.0.1:1", "AGENTSITE_OIDC_CLIENT_ID": "site"})

    assert LOGIN in site.client().get("/accounts/login/").text
    assert "has expired" in site.client().get(f"{LOGIN}callback/?code=1&state=2").text
