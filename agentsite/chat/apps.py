from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_out


class ChatConfig(AppConfig):
    name = "agentsite.chat"

    def ready(self) -> None:
        from agentsite.rendering import sign_in

        user_logged_out.connect(sign_in.notify_signed_out)
