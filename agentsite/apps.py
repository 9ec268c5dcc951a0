from importlib import import_module

from django.apps import AppConfig


class ProjectConfig(AppConfig):
    """The project is an app too, so that Django finds its commands and translations."""

    name = "agentsite"

    def ready(self) -> None:
        import_module("agentsite.celery")  # so that shared tasks are sent through our broker
        import_module("agentsite.tool_results")
