"""allauth's OpenID Connect views, with a page for when the provider cannot be reached."""

import logging
from collections.abc import Callable
from functools import wraps

from allauth.socialaccount.providers.openid_connect import views
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

logger = logging.getLogger(__name__)

View = Callable[..., HttpResponse]


def _needs_provider(view: View) -> View:
    @wraps(view)
    def guarded(request: HttpRequest, provider_id: str) -> HttpResponse:
        try:
            return view(request, provider_id)
        except OSError as error:  # the base class of `requests` errors
            logger.error("Cannot reach the sign-in provider (AGENTSITE_OIDC_ISSUER): %s", error)
            return render(request, "accounts/provider_unreachable.html", status=502)

    return guarded


login = _needs_provider(views.login)
callback = _needs_provider(views.callback)
