import pytest
from django.contrib.auth.models import User
from django.core.mail import send_mail
from django.test import Client

from tests.accounts.steps import is_signed_in, link_in, new_account, sign_in

RESET = "/accounts/password/reset/"


@pytest.fixture(autouse=True)
def _mail_server(settings):
    settings.EMAIL_URL = ""


def test_no_page_offers_or_sends_a_link(client, owner, mailoutbox, settings):
    assert RESET not in client.get("/accounts/login/").text
    assert "Ask an administrator" in client.post(RESET, {"email": owner.email}).text
    sign_in(client, "owner")
    page = client.get("/accounts/password/change/").text
    assert RESET not in page and "/accounts/email/" not in page
    assert client.post("/accounts/email/", {"email": "new@example.com", "action_add": ""}).status_code == 404
    settings.AGENTSITE_OPEN_SIGNUP = True
    Client().post("/accounts/signup/", new_account("ann", email="ann@example.com"))
    assert User.objects.filter(username="ann") and mailoutbox == []


def test_a_link_from_earlier_does_not_work(client, owner, mailoutbox, settings):
    settings.EMAIL_URL = "smtp://localhost"
    client.post(RESET, {"email": owner.email})
    settings.EMAIL_URL = ""
    assert client.get(link_in(mailoutbox[0])).status_code == 404


def test_no_message_reaches_the_output(settings, capsys, caplog):
    from agentsite.settings.email import EMAIL_BACKEND

    settings.EMAIL_BACKEND = EMAIL_BACKEND
    send_mail("Subject", "a secret link", None, ["ann@example.com"])
    assert "EMAIL_URL is not set" in caplog.text
    assert "secret" not in f"{capsys.readouterr()}{caplog.text}"


def test_an_administrator_passes_on_invitations_and_sets_passwords(client, administrator, owner):
    admin = Client()
    admin.force_login(administrator)
    page = admin.post("/admin/accounts/invitation/add/", {"email": "ann@example.com"}, follow=True).text
    assert "/accounts/invitations/" in page and "Pass the link on yourself" in page
    new = {"password1": "a new passphrase", "password2": "a new passphrase", "usable_password": "true"}
    admin.post(f"/admin/auth/user/{owner.pk}/password/", new)
    sign_in(client, "owner", "a new passphrase")
    assert is_signed_in(client)
