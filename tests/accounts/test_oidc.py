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
