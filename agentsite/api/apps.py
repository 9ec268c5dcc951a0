from django.apps import AppConfig


class ApiConfig(AppConfig):
    name = "agentsite.api"
