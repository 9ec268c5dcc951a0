from typing import Any

from django.core.management import BaseCommand

from agentsite.serving import worker


class Command(BaseCommand):
    help = "Run turns. Needs PostgreSQL and Redis."
    requires_system_checks = ()  # they would import every page

    def handle(self, **options: Any) -> None:
        worker.run()
