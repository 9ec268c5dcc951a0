"""A socket lasts no longer than the sign-in that opened it."""

from typing import Any

from django.contrib.auth.models import User
from django.http import HttpRequest

from agentsite.ledger import sql
from agentsite.turns.live import broadcast
from runtime.jsondata import digest


def topic(cookie: str) -> str:
    """The topic that is notified when this sign-in's user signs out."""
    return f"sign-in.{digest(cookie)}"


def notify_signed_out(request: HttpRequest, **kwargs: Any) -> None:
    if cookie := request.session.session_key:
        broadcast.post(topic(cookie), {"type": "signed_out"})


def is_valid(cookie: str, user: User) -> bool:
    """False after a sign-out, expiry, deactivation or password change. `user` is as it was at the sign-in."""
    return bool(sql.select(sql.SIGNED_IN, cookie=cookie, user_id=user.pk, password=user.password))
