from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from agentsite.console.permissions import reads


class Console(admin.AdminSite):
    site_title = site_header = "agentsite"
    index_title = _("Settings")
    enable_nav_sidebar = False

    def has_permission(self, request: HttpRequest) -> bool:
        return reads(request)

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        return super().each_context(request)
