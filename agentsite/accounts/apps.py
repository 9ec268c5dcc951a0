from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.translation import gettext_lazy as _


class AccountsConfig(AppConfig):
    name = "agentsite.accounts"
    verbose_name = _("Access")

    def ready(self) -> None:
        from agentsite.accounts import deactivation, roles  # noqa: F401

        post_migrate.connect(roles.create_groups, sender=self)
