from typing import Any

from django.core.management import BaseCommand

from agentsite.serving import process, startup, worker


class Command(BaseCommand):
    help = "Run turns. Needs PostgreSQL and Redis."

    def handle(self, **options: Any) -> None:
        startup.require_production_size("worker")
        with process.until_stopped() as roles:
            startup.check_redis()
            startup.migrate()
            roles.enter_context(worker.working())
            self.stdout.write("agentsite is running a worker (Ctrl-C stops it)")
            self.stdout.flush()
