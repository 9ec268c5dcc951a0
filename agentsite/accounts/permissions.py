"""Who may use a model's admin pages."""

from typing import Any

from django.http import HttpRequest

from agentsite.accounts.roles import is_administrator


class AdministratorsOnly:
    """Goes before `ModelAdmin` or an inline class. Model permissions given to others count for nothing."""

    def has_module_permission(self, request: HttpRequest) -> bool:
        return _administers(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return _administers(request)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return _administers(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return _administers(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return _administers(request)


def _administers(request: HttpRequest) -> bool:
    # One admin page asks several times for each model in its sidebar.
    answers = vars(request)
    if "_administers" not in answers:
        answers["_administers"] = is_administrator(request.user)
    return bool(answers["_administers"])
