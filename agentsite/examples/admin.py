"""Shows the sample shop, so that a refund can be seen to have been made once."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest

from agentsite.accounts.roles import is_staff_member
from agentsite.examples.models import Refund


@admin.register(Refund)
class RefundAdmin(admin.ModelAdmin[Refund]):
    list_display = ["created_at", "order", "amount"]

    def has_module_permission(self, request: HttpRequest) -> bool:
        return settings.AGENTSITE_EXAMPLES and is_staff_member(request.user)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_module_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
