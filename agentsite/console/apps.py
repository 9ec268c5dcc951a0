from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "agentsite.console"
