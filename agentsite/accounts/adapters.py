"""django-allauth adapters: who may sign up, how email is sent, and which host its links use."""

import logging
from typing import Any
from urllib.parse import urljoin, urlsplit

from allauth.account.adapter import DefaultAccountAdapter
from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest

from agentsite.accounts import names

logger = logging.getLogger(__name__)


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return settings.AGENTSITE_OPEN_SIGNUP

    def add_message(
        self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kwargs: Any
    ) -> None:
        if message_template != "account/messages/logged_in.txt":  # the next page makes it obvious
            super().add_message(request, level, message_template, *args, **kwargs)

    def clean_username(self, username: str, shallow: bool = False) -> str:
        username = super().clean_username(username, shallow)
        return username if shallow else names.unused_username(username)

    def set_password(self, user: User, password: str) -> None:
        user.set_password(password)
        user.save(update_fields=["password"])  # the user may have been deactivated during the hashing

    def should_send_confirmation_mail(self, request: HttpRequest, email_address: Any, signup: bool) -> bool:
        return bool(settings.EMAIL_URL)

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        try:
            super().send_mail(template_prefix, email, context)
        except OSError as error:  # only logged: an error page would tell which addresses have accounts
            logger.error("An email was not sent (EMAIL_URL): %s", error)

    def get_reset_password_from_key_url(self, key: str) -> str:
        return _public(super().get_reset_password_from_key_url(key))

    def get_email_confirmation_url(self, request: HttpRequest, emailconfirmation: Any) -> str:
        return _public(super().get_email_confirmation_url(request, emailconfirmation))

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: str) -> str:
        # allauth's own key includes the Host header, so each spelling of it would get fresh attempts.
        return credentials.get("email", credentials.get("username", "")).lower()


def _public(link: str) -> str:
    """Rebase the link on AGENTSITE_PUBLIC_URL, if it is set, so that the Host header cannot change it."""
    return urljoin(settings.AGENTSITE_PUBLIC_URL or link, urlsplit(link).path)
