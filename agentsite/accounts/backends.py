from typing import Any

from allauth.account.auth_backends import AuthenticationBackend
from django.contrib.auth.models import Permission
from django.db.models import QuerySet

from agentsite.accounts.roles import is_administrator


class AccountBackend(AuthenticationBackend):  # type: ignore[misc]
    """Signs in by username or email, and gives administrators every model permission."""

    def _get_group_permissions(self, user_obj: Any) -> QuerySet[Permission]:
        if is_administrator(user_obj):
            return Permission.objects.all()
        return Permission.objects.filter(group__user=user_obj)
