"""The email backend and view decorator for a site with no mail server."""

import logging
from collections.abc import Callable, Sequence
from functools import wraps

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

logger = logging.getLogger(__name__)

View = Callable[..., HttpResponse]


class NoServerBackend(BaseEmailBackend):
    """Drops messages without logging them, since their links may give access to an account."""

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        if email_messages:
            logger.warning("An email was not sent, because EMAIL_URL is not set.")
        return 0


def needs_server(view: View) -> View:
    @wraps(view)
    def guarded(request: HttpRequest, **kwargs: str) -> HttpResponse:
        if not settings.EMAIL_URL:
            return render(request, "accounts/no_mail_server.html", status=404)
        return view(request, **kwargs)

    return guarded
