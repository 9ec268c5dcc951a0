from importlib import import_module

from django.apps import AppConfig


class TurnsConfig(AppConfig):
    name = "agentsite.turns"

    def ready(self) -> None:
        import_module("agentsite.turns.worker.process")  # connects the lifecycle signals
        import_module("agentsite.turns.rerun.task")
        import_module("agentsite.turns.deactivation")
