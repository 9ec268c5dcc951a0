"""A socket lasts no longer than the sign-in that opened it."""

from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest

from agentsite.turns.live import broadcast
from runtime.jsondata import digest


def group(cookie: str) -> str:
    """It hears when that sign-in is ended by signing out."""
    return f"sign-in.{digest(cookie)}"


def announce_end(request: HttpRequest, **kwargs: Any) -> None:
    if cookie := request.session.session_key:
        broadcast.post(group(cookie), {"type": "signed_out"})


def is_valid(cookie: str) -> bool:
    """It may also have expired, or its user been deactivated or given another password."""
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(cookie)
    return auth.get_user(request).is_authenticated
