from importlib import import_module

from django.apps import AppConfig


class TurnsConfig(AppConfig):
    name = "agentsite.turns"

    def ready(self) -> None:
        import_module("agentsite.turns.worker.process")  # it listens for the process's start and stop
        import_module("agentsite.turns.rerun.task")
        import_module("agentsite.turns.deactivation")
