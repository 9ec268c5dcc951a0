from django.apps import AppConfig


class LocalModelConfig(AppConfig):
    name = "agentsite.localmodel"
