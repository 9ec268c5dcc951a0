"""Who may use a model's admin pages."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest

from agentsite.accounts.roles import Visitor, is_administrator


class AdministratorsOnly:
    """A mixin for `ModelAdmin` and inline classes. Model permissions granted to others are ignored."""

    def has_module_permission(self, request: HttpRequest) -> bool:
        return visitor_is(request, is_administrator)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return visitor_is(request, is_administrator)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return visitor_is(request, is_administrator)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return visitor_is(request, is_administrator)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return visitor_is(request, is_administrator)


def visitor_is(request: HttpRequest, check: Callable[[Visitor], bool]) -> bool:
    """Cached per request, since one admin page checks many times."""
    answers: dict[object, bool] = vars(request).setdefault("_roles", {})
    if check not in answers:
        answers[check] = check(request.user)
    return answers[check]
