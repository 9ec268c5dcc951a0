"""Tells django-allauth who may sign up."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest

from agentsite.accounts import invitations
from agentsite.accounts.models import Invitation


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return settings.AGENTSITE_OPEN_SIGNUP

    def add_message(
        self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kwargs: Any
    ) -> None:
        if message_template != "account/messages/logged_in.txt":  # the page that follows shows as much
            super().add_message(request, level, message_template, *args, **kwargs)


class SocialAccountAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        open_to_all = settings.AGENTSITE_OPEN_SIGNUP or settings.AGENTSITE_OIDC_SIGNUP
        return open_to_all or _invitation_for(sociallogin) is not None

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: Any, form: Any = None) -> User:
        invitation = _invitation_for(sociallogin)
        user: User = super().save_user(request, sociallogin, form)
        if invitation:
            invitations.accept(invitation, user)
        return user


def _invitation_for(sociallogin: Any) -> Invitation | None:
    """An invitation to an address that the provider vouches for."""
    verified = [address.email.lower() for address in sociallogin.email_addresses if address.verified]
    return invitations.pending().filter(email__in=verified, for_first_administrator=False).first()
