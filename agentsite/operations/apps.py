from django.apps import AppConfig
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured


class OperationsConfig(AppConfig):
    name = "agentsite.operations"

    def ready(self) -> None:
        if not settings.OTEL_EXPORTER_OTLP_ENDPOINT:
            return
        try:
            from agentsite.operations import tracing
        except ImportError as error:
            raise ImproperlyConfigured(
                "OTEL_EXPORTER_OTLP_ENDPOINT is set, but the extra `otel` is not installed."
            ) from error
        tracing.start()
