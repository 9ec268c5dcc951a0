"""The admin's log: who used which control, and who changed which setting."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from agentsite.accounts import roles
from agentsite.console.permissions import StaffMayRead


@admin.register(LogEntry)
class ActivityAdmin(StaffMayRead, admin.ModelAdmin[LogEntry]):
    list_display = ["action_time", "user", "target", "what"]
    list_display_links = None
    list_filter = ["action_time"]
    list_select_related = ["user", "content_type"]
    search_fields = ["user__username", "object_repr"]
    ordering = ["-pk"]
    show_full_result_count = False

    def get_queryset(self, request: HttpRequest) -> QuerySet[LogEntry]:
        entries = super().get_queryset(request)
        if roles.is_administrator(request.user):
            return entries
        return entries.filter(Q(content_type__app_label="ledger") | Q(content_type__model="app"))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"title": _("Activity")})

    @admin.display(description=_("target"))
    def target(self, entry: LogEntry) -> str:
        return f"{entry.content_type.name if entry.content_type else ''} {entry.object_repr}"

    @admin.display(description=_("action"))
    def what(self, entry: LogEntry) -> str:
        return entry.get_change_message() or entry.get_action_flag_display()
