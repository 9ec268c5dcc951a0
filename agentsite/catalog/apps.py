from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _

from agentsite import lifecycle


class CatalogConfig(AppConfig):
    name = "agentsite.catalog"
    verbose_name = _("Catalog")

    def ready(self) -> None:
        from agentsite.catalog import changes, discovery, registry
        from agentsite.catalog.tools.calculator import calculate
        from agentsite.catalog.tools.clock import current_time
        from runtime.tools.artifacts import ARTIFACT_TOOLS
        from runtime.tools.memory import MEMORY_TOOLS

        registry.register_tools(calculate, current_time, *ARTIFACT_TOOLS, *MEMORY_TOOLS)
        changes.connect()
        for signal in (lifecycle.up_starting, lifecycle.web_started, lifecycle.worker_started):
            signal.connect(discovery.sync_at_start)
