from django.apps import AppConfig

from agentsite import lifecycle


class LocalModelConfig(AppConfig):
    name = "agentsite.localmodel"

    def ready(self) -> None:
        from agentsite.localmodel import service

        lifecycle.up_starting.connect(service.start)
        lifecycle.worker_started.connect(service.warn_if_no_model)
        lifecycle.web_stopping.connect(service.stop)  # after the worker has handed its turns over
