from django.core.validators import RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from agentsite.catalog.models.approvals import ApprovalRule, Approver
from agentsite.catalog.sealing import unseal


class McpServer(ApprovalRule):
    name = models.SlugField(_("name"), max_length=24, unique=True)
    url = models.CharField(
        _("URL"), max_length=500, help_text=_("Its streamable HTTP endpoint, which often ends in /mcp.")
    )
    header_name = models.CharField(
        _("header name"),
        max_length=100,
        default="Authorization",
        validators=[RegexValidator(r"^[A-Za-z0-9_-]+\Z", _("Use only letters, digits, _ and -."))],
    )
    sealed_header = models.TextField(blank=True, editable=False)
    approver = models.CharField(
        _("approved by"), max_length=10, choices=Approver, blank=True, default=Approver.OPERATORS
    )
    listed_tools = models.JSONField(default=list, editable=False)  # [name, description], as last seen
    trusted_tools = models.JSONField(_("tools that need no approval"), default=list, blank=True)

    class Meta:
        ordering = ["name"]
        verbose_name = _("MCP server")
        verbose_name_plural = _("MCP servers")

    def __str__(self) -> str:
        return self.name

    def open_headers(self) -> dict[str, str]:
        value = unseal(self.sealed_header, self.url, f"The header of MCP server {self.name!r}")
        return {self.header_name: value} if value else {}
