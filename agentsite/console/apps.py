from django.apps import AppConfig
from django.contrib.admin import apps as stock


class ConsoleConfig(AppConfig):
    name = "agentsite.console"
    default = True

    def ready(self) -> None:
        from agentsite.console.approvals import notices  # noqa: F401
        from agentsite.console.dashboard import totals  # noqa: F401


class AdminConfig(stock.AdminConfig):
    """Makes the console `admin.site`, on which the other apps register."""

    default = False
    default_site = "agentsite.console.site.Console"
