from typing import Any

from agentsite.management.base import ServingCommand
from agentsite.serving import process, startup, web


class Command(ServingCommand):
    help = "Serve the site, and leave its turns to workers. Needs PostgreSQL and Redis."

    def handle(self, *, host: str, port: int, **options: Any) -> None:
        startup.require_production_size("web")
        with process.until_stopped() as roles:
            listener = roles.enter_context(web.listen(host, port))
            startup.check_redis()
            startup.migrate_in_child()
            self.announce(roles.enter_context(web.serving(listener)))
