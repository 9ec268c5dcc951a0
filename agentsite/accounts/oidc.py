"""Single sign-on: allauth's OpenID Connect views, and the cause of each refusal, for its page and the log."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

import requests
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext, gettext_noop

from agentsite.accounts import invitations, names
from agentsite.accounts.models import Invitation

logger = logging.getLogger(__name__)

View = Callable[..., HttpResponse]

ENDPOINTS = ("issuer", "authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")


class SocialAccountAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        return may_sign_up(sociallogin)

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        if refusal := refusal_of_person(request, sociallogin):
            raise ImmediateHttpResponse(refusal)

    def on_authentication_error(
        self,
        request: HttpRequest,
        provider: Any,
        error: Any = None,
        exception: Any = None,
        extra_context: Any = None,
    ) -> None:
        raise ImmediateHttpResponse(failure(request, exception))

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: Any, form: Any = None) -> User:
        invitation = invitation_for(sociallogin)
        user: User = super().save_user(request, sociallogin, form)
        if invitation:
            invitations.accept(invitation, user)
        return user


def invitation_for(sociallogin: Any) -> Invitation | None:
    """A pending invitation to an address that the provider has verified."""
    verified = [address.email.lower() for address in sociallogin.email_addresses if address.verified]
    return invitations.pending().filter(email__in=verified, for_first_administrator=False).first()


def may_sign_up(sociallogin: Any) -> bool:
    return (
        settings.AGENTSITE_OPEN_SIGNUP or settings.AGENTSITE_OIDC_SIGNUP or bool(invitation_for(sociallogin))
    )


def refusal_of_person(request: HttpRequest, sociallogin: Any) -> HttpResponse | None:
    """The provider has signed someone in. None if the site does too."""
    opened = invitations.pending().filter(pk=request.session.pop(invitations.OPENED, 0)).first()
    if sociallogin.state.get("process") == "connect" or (
        sociallogin.is_existing and sociallogin.user.is_active
    ):
        return None
    address = next(iter(sociallogin.email_addresses), None)
    email = address.email.lower() if address else ""
    # Whoever came by an invitation would lose its role and groups in an open sign-up.
    admitted = invitation_for(sociallogin) if opened else may_sign_up(sociallogin)
    if sociallogin.is_existing:
        cause = gettext_noop("The account of %(email)s is deactivated. Ask an administrator.")
    elif not admitted and not address:
        cause = gettext_noop("The provider gave no email address, so no invitation can be matched.")
    elif not admitted and address and not address.verified:
        cause = gettext_noop(
            "The provider has not verified the address %(email)s. Verify it there, and try again."
        )
    elif names.email_is_taken(email):
        cause = gettext_noop(
            "An account here already uses %(email)s. Sign in with its password, "
            "then connect the provider under “Single sign-on”."
        )
    elif admitted:
        return None
    elif opened:
        cause = gettext_noop(
            "The invitation is for %(invited)s, but the provider signed you in as %(email)s. "
            "Use the invited account there, or ask for an invitation to this address."
        )
    else:
        cause = gettext_noop(
            "Sign-up is closed, and no invitation is for %(email)s, the address that the provider gave. "
            "Ask an administrator to invite that address."
        )
    return _refuse(request, 403, cause, email=email or sociallogin.user.username, invited=opened)


def failure(request: HttpRequest, error: Exception | None) -> HttpResponse:
    """The exchange with the provider has failed."""
    if error is None and "error" in request.GET:
        cause = gettext_noop("The provider refused the sign-in, or it was cancelled there (%(code)s).")
        code = request.GET["error"]
        # Anyone can write a link to this page, so it shows nothing but a code.
        shown = code[:40] if code.isidentifier() else "error"
        return _refuse(request, 401, cause, request.GET.get("error_description", ""), code=shown)
    if error is None:
        cause = gettext_noop("This sign-in has expired, or was started in another browser. Start it again.")
        return _refuse(request, 401, cause)
    if page := _faulty_discovery(request):
        return page
    if isinstance(error, requests.RequestException):
        return _unreachable(request, error)
    # allauth gives the token endpoint's answer only as part of its message.
    if "invalid_client" in str(error) or "unauthorized_client" in str(error):
        cause = gettext_noop(
            "The provider rejected this site’s client ID or secret. "
            "An administrator must check AGENTSITE_OIDC_CLIENT_ID and AGENTSITE_OIDC_CLIENT_SECRET."
        )
        return _refuse(request, 502, cause, error)
    cause = gettext_noop("The provider gave no token that this site can accept: %(reason)s")
    return _refuse(request, 401, cause, error, reason=error.__cause__ or gettext("the log has its answer."))


def _faulty_discovery(request: HttpRequest) -> HttpResponse | None:
    """allauth does not check the document, so it is fetched again after a failure."""
    adapter = get_adapter()
    try:
        with adapter.get_requests_session() as session:
            response = session.get(adapter.get_provider(request, "sso").server_url)
        if response.status_code >= 500:
            response.raise_for_status()
        document = response.json()
    except requests.JSONDecodeError:
        document = None
    except requests.RequestException as error:
        return _unreachable(request, error)
    given = document if isinstance(document, dict) else {}
    if missing := [name for name in ENDPOINTS if not (given.get(name) and isinstance(given[name], str))]:
        cause = gettext_noop(
            "The provider’s discovery document is empty or lacks %(missing)s. "
            "An administrator must check AGENTSITE_OIDC_ISSUER."
        )
        return _refuse(
            request, 502, cause, f"{response.url}: HTTP {response.status_code}", missing=", ".join(missing)
        )
    return None


def _unreachable(request: HttpRequest, error: Exception) -> HttpResponse:
    cause = gettext_noop(
        "The sign-in provider does not answer. Try again in a moment, or sign in with a password."
    )
    return _refuse(request, 502, cause, error)


def _refuse(
    request: HttpRequest, status: int, cause: str, detail: object = "", **values: object
) -> HttpResponse:
    """`detail` is for the log alone, which is in English."""
    level = logging.ERROR if status >= 500 else logging.WARNING
    logger.log(level, "Single sign-on was refused: %r", f"{cause % values} {detail}".strip()[:1000])
    return render(request, "accounts/sign_on_refused.html", {"cause": gettext(cause) % values}, status=status)


def _explained(view: View) -> View:
    @wraps(view)
    def guarded(request: HttpRequest, provider_id: str) -> HttpResponse:
        try:
            return view(request, provider_id)
        except requests.RequestException as error:
            return failure(request, error)
        except (AttributeError, KeyError, TypeError):
            if page := _faulty_discovery(request):
                return page
            raise

    return guarded


urlpatterns = [
    path("<provider_id>/login/", _explained(views.login)),
    path("<provider_id>/login/callback/", _explained(views.callback)),
]
