"""Lets a websocket reach its consumer only from one of our own pages, for a signed-in user."""

from collections.abc import Callable
from typing import Any

from channels.auth import AuthMiddlewareStack
from channels.routing import URLRouter
from channels.security.websocket import WebsocketDenier
from django.conf import settings
from django.http.request import split_domain_port, validate_host
from django.urls import URLPattern, re_path

Scope = dict[str, Any]

_refuse = WebsocketDenier.as_asgi()


def guarded_router(routes: list[URLPattern]) -> Any:
    router = URLRouter([*routes, re_path("", _refuse)])
    return _only_if(_is_same_origin, AuthMiddlewareStack(_only_if(_is_signed_in, router)))


def _only_if(allowed: Callable[[Scope], bool], application: Any) -> Any:
    async def guard(scope: Scope, receive: Any, send: Any) -> None:
        await (application if allowed(scope) else _refuse)(scope, receive, send)

    return guard


def _is_same_origin(scope: Scope) -> bool:
    # Channels' own validator ignores the port, and cookies are shared between a host's ports.
    headers = dict(scope["headers"])
    origin, host = (headers.get(name, b"").decode("latin-1").lower() for name in (b"origin", b"host"))
    own_origins = [f"http://{host}", f"https://{host}", *settings.CSRF_TRUSTED_ORIGINS]
    return origin in own_origins and validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)


def _is_signed_in(scope: Scope) -> bool:
    return bool(scope["user"].is_authenticated)
